"""Where in a request a stand-in becomes the real key."""

import binascii
from base64 import b64decode, b64encode
from urllib.parse import quote

from skillyard.sandbox.gateway.http import Head, header_lines


class Draft:
    """A request's head on its way out. Keys go into its query and the values of its headers.

    Never into the path or a header's name, which servers repeat in forms that no mask would know.
    """

    def __init__(self, request: Head, left_out: frozenset[bytes]) -> None:
        self._path, self._mark, self._query = request.target.partition(b"?")
        self._headers = [pair for pair in request.headers if pair[0].lower() not in left_out]

    @property
    def target(self) -> bytes:
        return self._path + self._mark + self._query

    def lines(self) -> bytes:
        return header_lines(self._headers)

    def holds(self, stand_in: str) -> bool:
        wanted = stand_in.encode()
        values = [value for _, value in self._headers]
        return wanted in self._query or any(wanted in value or wanted in _login_in(value) for value in values)

    def replace(self, stand_in: str, key: str) -> None:
        old, new = stand_in.encode(), key.encode(errors="surrogateescape")
        if old in self._query:
            self._query = self._query.replace(old, quote(new, safe="").encode())
        for index, (name, value) in enumerate(self._headers):
            if old in value:
                self._headers[index] = name, value.replace(old, new)
            elif old in (login := _login_in(value)):
                self._headers[index] = name, b"Basic " + b64encode(login.replace(old, new))


def _login_in(header: bytes) -> bytes:
    """The user and password of a Basic login, or nothing."""
    if header[:6].lower() != b"basic ":
        return b""
    try:
        return b64decode(header[6:].strip(), validate=True)
    except binascii.Error:
        return b""
