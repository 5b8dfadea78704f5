"""Requests and replies, as the routes see them."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeAlias

from starlette.types import ASGIApp, Receive, Scope, Send

from skillyard.skills import jsonvalue
from skillyard.skills.errors import SkillError, SkillValidationError
from skillyard.skills.result import Err, envelope

MAX_NESTING = 100
CALL_ID_HEADER = b"skillyard-call-id"
CALLER = "skillyard.caller"
"""The key of the user in a request's scope, once its token has been accepted."""

Headers: TypeAlias = Sequence[tuple[bytes, bytes]]

_JSON = (b"content-type", b"application/json")
_NO_STORE = (b"cache-control", b"no-store")
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))


class Refusal(Exception):
    """An error with a status of its own, for a request that gets no further."""

    def __init__(self, status: int, error: SkillError, headers: Headers = ()) -> None:
        self.status, self.error, self.headers = status, error, headers


@dataclass(slots=True, repr=False)  # The headers hold the token.
class Request:
    scope: Scope
    headers: dict[bytes, bytes]
    path: str
    """Without the prefix at which the app is mounted."""
    user_id: str | None
    body: bytes = b""
    pieces: AsyncIterator[bytes] = field(init=False)
    """In place of `body`, on a route that was added with `streams_body`."""

    def json(self) -> Any:
        try:
            body = self.body.decode(json.detect_encoding(self.body)).encode()
            if body.count(b"[") + body.count(b"{") > MAX_NESTING and _nests_too_deeply(body):
                raise SkillValidationError(f"The body nests deeper than {MAX_NESTING} levels. Flatten it.")
            return jsonvalue.decode(body)
        except ValueError as error:
            raise SkillValidationError(
                f'The body is not valid JSON: {error}. Send an object, such as {{"key": "value"}}.'
            ) from error


@dataclass(slots=True)
class Reply:
    """Encoded JSON. Like a Starlette response, which a route may also give, it is an ASGI app."""

    body: bytes
    status: int = 200
    headers: Headers = ()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [_JSON, (b"content-length", b"%d" % len(self.body)), *self.headers]
        if scope["method"] != "POST":
            headers.append(_NO_STORE)  # A GET can run a skill, so no cache may answer one.
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


Handler: TypeAlias = Callable[[Request], Awaitable[ASGIApp]]
ErrorBody: TypeAlias = Callable[[SkillError], Any]


def error_envelope(error: SkillError) -> dict[str, Any]:
    return envelope(Err(error))


def rpc_error(error: SkillError) -> dict[str, Any]:
    """For /mcp, whose clients read JSON-RPC."""
    invalid_request = {"code": -32600, "message": error.with_code}
    return {"jsonrpc": "2.0", "id": None, "error": invalid_request}


def _nests_too_deeply(text: bytes) -> bool:
    """Measured on the bytes, before any object is built."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(marks.split(b'"')[::2])
    return MAX_NESTING + 1 in accumulate(memoryview(outside_strings).cast("b"))
