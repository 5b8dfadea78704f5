"""Reads and writes HTTP/1.1 messages. llhttp, through httptools, does the parsing."""

import asyncio
import zlib
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import httptools

Headers: TypeAlias = list[tuple[bytes, bytes]]

MAX_HEAD_BYTES = 1 << 18
READ_BYTES = 1 << 18
LAST_CHUNK = b"0\r\n\r\n"
_END = b""


class ProtocolError(ConnectionError):
    """The other side broke off, or sent what is not HTTP."""


@dataclass(slots=True)
class Head:
    headers: Headers
    by_name: dict[bytes, bytes]
    """By lower-case name. A header that is repeated has its values joined."""
    keep_alive: bool
    target: bytes = b""
    """A request's target, or a response's reason."""
    method: bytes = b""
    version: str = "1.1"
    status: int = 0

    @property
    def is_chunked(self) -> bool:
        return b"transfer-encoding" in self.by_name

    @property
    def has_body(self) -> bool:
        """Of a request."""
        return self.is_chunked or bool(self.by_name.get(b"content-length", b"").strip().lstrip(b"0"))

    @property
    def is_websocket(self) -> bool:
        return self.by_name.get(b"upgrade", b"").lower() == b"websocket"

    def lines(self, without: frozenset[bytes]) -> bytes:
        return header_lines([pair for pair in self.headers if pair[0].lower() not in without])


class Messages:
    """The requests, or the responses, that come over one connection."""

    def __init__(self, reader: asyncio.StreamReader, *, are_requests: bool) -> None:
        self.reader = reader
        self.after_upgrade = b""
        """What followed a head that ended HTTP on this connection."""
        self._are_requests = are_requests
        self._events: deque[Head | bytes] = deque()
        self.restart()

    def restart(self) -> None:
        """Expect a new message. The parser cannot know that the answer to a HEAD has no body."""
        self._events.clear()
        self._parsing = _Parsing(self._events, self._are_requests)
        self._bytes_without_event = 0

    async def head(self) -> Head:
        while not self._events:
            if not await self._read():
                raise ProtocolError
        if not isinstance(head := self._events.popleft(), Head):
            raise ProtocolError
        return head

    def arrived(self) -> tuple[bytes, bool]:
        """The part of the body that needs no waiting, and whether it is the last."""
        parts: list[bytes] = []
        while self._events:
            if not isinstance(part := self._events.popleft(), bytes):
                raise ProtocolError
            if part == _END:
                return b"".join(parts), True
            parts.append(part)
        return b"".join(parts), False

    async def more(self, head: Head) -> tuple[bytes, bool]:
        """As `arrived`, but waits for something."""
        while not self._events:
            if not await self._read():
                if self._are_requests or head.is_chunked or b"content-length" in head.by_name:
                    raise ProtocolError
                return b"", True
        return self.arrived()

    async def body(self, head: Head) -> AsyncIterator[bytes]:
        is_last = False
        while not is_last:
            part, is_last = await self.more(head)
            yield part

    @property
    def is_between_messages(self) -> bool:
        return not self._events and not self._bytes_without_event

    async def _read(self) -> bool:
        if data := await self.reader.read(READ_BYTES):
            self._feed(data)
            self._bytes_without_event = 0 if self._events else self._bytes_without_event + len(data)
            if self._bytes_without_event > MAX_HEAD_BYTES:
                raise ProtocolError
        return bool(data)

    def _feed(self, data: bytes) -> None:
        try:
            self._parsing.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.after_upgrade, head = data[upgrade.args[0] :], self._parsing.head
            if head and head.method not in (b"", b"CONNECT") and not head.is_websocket:
                if len(self._events) > 2:  # No client sends an offer before its earlier answers have come.
                    raise ProtocolError from None
                # The parser skips the body of an offer of HTTP/2, so it gets the request again without it.
                self.restart()
                lines = head.lines(without=frozenset([b"upgrade", b"connection", b"http2-settings"]))
                self._feed(
                    b"%b %b HTTP/1.1\r\n%b\r\n%b" % (head.method, head.target, lines, self.after_upgrade)
                )
        except httptools.HttpParserError as error:
            raise ProtocolError from error


class _Parsing:
    """Turns the parser's callbacks into events for `Messages`.

    It and the parser refer to each other, so only the cycle collector frees them. They must not lead to the
    connection, which holds 300 KB if it has TLS.
    """

    def __init__(self, events: deque[Head | bytes], are_requests: bool) -> None:
        self._events, self._are_requests = events, are_requests
        kind: Any = httptools.HttpRequestParser if are_requests else httptools.HttpResponseParser
        self.parser = kind(self)
        self.parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=not are_requests)
        self.head: Head | None = None
        self.on_message_begin()

    def on_message_begin(self) -> None:
        self._target = b""
        self._headers: Headers = []

    def on_url(self, part: bytes) -> None:
        self._target += part

    on_status = on_url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        by_name: dict[bytes, bytes] = {}
        for name, value in self._headers:
            name = name.lower()
            by_name[name] = b"%b, %b" % (by_name[name], value) if name in by_name else value
        parser = self.parser
        head = self.head = Head(self._headers, by_name, parser.should_keep_alive(), self._target)
        if self._are_requests:
            head.method, head.version = parser.get_method(), parser.get_http_version()
            _check_framing(head)
        else:
            head.status = parser.get_status_code()
        self._headers = []  # Trailers land here, and are dropped.
        self._events.append(head)

    def on_body(self, part: bytes) -> None:
        if part:
            self._events.append(part)

    def on_message_complete(self) -> None:
        self._events.append(_END)


def _check_framing(request: Head) -> None:
    """Refuses a request whose end a server might find elsewhere than the parser does.

    The server would then take part of the next request, key and all, for a body or for a target.
    """
    is_plain_coding = request.by_name.get(b"transfer-encoding", b"chunked").lower() == b"chunked"
    parser_skips_body = request.is_websocket or request.method == b"CONNECT"
    if not is_plain_coding or (parser_skips_body and request.has_body):
        raise ProtocolError


def header_lines(headers: Headers) -> bytes:
    return b"".join([b"%b: %b\r\n" % pair for pair in headers])


def as_chunk(data: bytes, is_last: bool) -> bytes:
    return (b"%x\r\n%b\r\n" % (len(data), data) if data else b"") + (LAST_CHUNK if is_last else b"")


async def inflated(parts: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A gzip or zlib stream, unpacked in bounded pieces."""
    stream = None
    try:
        async for data in parts:
            while data:
                if stream is None or stream.eof:  # One gzip stream may follow another.
                    stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
                yield stream.decompress(data, READ_BYTES)
                data = stream.unused_data if stream.eof else stream.unconsumed_tail
        if stream:
            yield stream.flush()
    except zlib.error as error:
        raise ProtocolError from error
    if stream and not stream.eof:
        raise ProtocolError
