"""Many sites share one address, so the gateway checks which of them a worker asks for."""

import asyncio
import io
import re
from collections.abc import Awaitable, Callable, Collection

from skillyard.sandbox.gateway.http import MAX_HEAD_BYTES, Head, ProtocolError

TLS_HANDSHAKE = b"\x16"
_CLIENT_HELLO, _SERVER_NAME = 1, b"\0\0"
_BEFORE_SESSION_ID = 38
"""A hello's type, length, version and random bytes."""
REQUEST_LINE = re.compile(rb"\s*[A-Za-z-]+ (?:/|\S+ HTTP/1)")
"""How an HTTP client starts."""
_NAMES_A_SITE = re.compile(rb"\shttp/(?!2\.0)|://", re.IGNORECASE)
_END_OF_LINE = re.compile(rb"[\n\0]")
_NO_METHOD = (b"<", b"{", b"[")
"""Protocols in XML or JSON may have a URL in their first line, and no request can start as they do."""
_OVERLAP_BYTES = 16


def host_headers_for(names: Collection[str], port: int) -> frozenset[bytes]:
    """Only the usual spellings, since a server hands any other to its default site."""
    hosts = [spelled for name in names for spelled in ([f"[{name}]"] if ":" in name else [name, f"{name}."])]
    return frozenset(text.encode() for host in hosts for text in (host, f"{host}:{port}"))


def asks_for(request: Head, host_headers: frozenset[bytes]) -> bool:
    """Any target but a path could name a site of its own. Behind a proxy, even `*@other.example` does."""
    is_own_target = request.target.startswith(b"/") or request.target == b"*"
    return is_own_target and request.by_name.get(b"host", b"").strip().lower() in host_headers


async def copy_unless_http(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Pass on a client's first line as it comes, unless a web server could take it for a request after all.

    Nothing is held back, since a client of another protocol may wait for an answer before its line ends.
    """
    line, has_ended = b"", False
    while not has_ended and (data := await reader.read(MAX_HEAD_BYTES)):
        seen = line[-_OVERLAP_BYTES:] + data if line else data.lstrip()
        may_be_http = bool(line) or not seen.startswith(_NO_METHOD)
        line, *rest = _END_OF_LINE.split(seen, maxsplit=1)
        if may_be_http and _NAMES_A_SITE.search(line):
            raise ProtocolError
        has_ended = bool(rest) or not may_be_http
        writer.write(data)
        await writer.drain()


async def read_hello(read_exactly: Callable[[int], Awaitable[bytes]]) -> tuple[bytes, set[str]]:
    """The records that hold a TLS client's hello, and the server names in it (RFC 8446 and 6066).

    The ssl module could read them too, but it prints a traceback for each name that is not ASCII.
    """
    records, hello = bytearray(), bytearray()
    while len(hello) < 4 + int.from_bytes(hello[1:4]):
        head = await read_exactly(5)
        if not head.startswith(TLS_HANDSHAKE) or len(records) > MAX_HEAD_BYTES:
            raise ProtocolError
        hello += (part := await read_exactly(int.from_bytes(head[3:])))
        records += head + part
    if hello[0] != _CLIENT_HELLO:
        raise ProtocolError
    fields, names = io.BytesIO(hello[_BEFORE_SESSION_ID:]), set()
    for length_bytes in (1, 2, 1):  # The session's id, the ciphers and the kinds of compression.
        _vector(fields, length_bytes)
    extensions = _vector(fields, 2)
    while kind := extensions.read(2):
        extension = _vector(extensions, 2)
        listed = _vector(extension, 2) if kind == _SERVER_NAME else io.BytesIO()
        while listed.read(1):
            names.add(_vector(listed, 2).read().lower().removesuffix(b".").decode("latin-1"))
    return bytes(records), names


def _vector(source: io.BytesIO, length_bytes: int) -> io.BytesIO:
    length = int.from_bytes(source.read(length_bytes))
    if len(content := source.read(length)) < length:
        raise ProtocolError
    return io.BytesIO(content)
