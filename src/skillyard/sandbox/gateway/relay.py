"""Stands in the middle of a connection that the gateway must read.

For a host with a key, requests get real values in place of stand-ins, and answers lose them again. For any
other, the relay checks which site is asked for, or carries plain HTTP to a company's proxy.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Protocol

from skillyard.sandbox.gateway import sites, streams, tunnels
from skillyard.sandbox.gateway.addresses import WEB_PORTS
from skillyard.sandbox.gateway.dialing import CONNECT_SECONDS, Connection
from skillyard.sandbox.gateway.http import READ_BYTES, Head, Messages, ProtocolError, as_chunk, inflated
from skillyard.sandbox.gateway.keys import Key
from skillyard.sandbox.gateway.substitution import Draft
from skillyard.sandbox.gateway.trust import Trust
from skillyard.sandbox.gateway.upstream import Upstream, Upstreams
from skillyard.skills.errors import SkillError, SkillExecutionError, SkillPermissionError
from skillyard.skills.hosts import with_port

ERROR_HEADER = b"Skillyard-Gateway-Error"
_PEEKED_BYTES = 1024
# Some servers skip the body of any other request, and then read it as the start of the next one.
_TAKE_A_BODY = (b"POST", b"PUT", b"PATCH")
_FOR_A_PROXY = frozenset([b"proxy-authorization", b"proxy-connection"])
# A compressed answer could not be searched for keys.
_NOT_SENT = _FOR_A_PROXY | {b"accept-encoding", b"te", b"sec-websocket-extensions"}
# Each side's connection lasts on its own terms, so a client that closes its own leaves the far one open.
_HOP_BY_HOP = frozenset([b"connection", b"keep-alive"])
_REFRAMED = _HOP_BY_HOP | {b"transfer-encoding"}
_UNPACKED = _REFRAMED | {b"content-length", b"content-encoding"}
_CODINGS = frozenset([b"gzip", b"x-gzip", b"deflate", b"br", b"zstd", b"compress", b"dcb", b"dcz"])
_CAN_UNPACK = ([b"gzip"], [b"x-gzip"], [b"deflate"])


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    names: frozenset[str]
    """All that the worker may call it, such as `localhost` and `127.0.0.1`."""
    keys: Sequence[Key]
    """Those of the host, on any port and for any user. All are masked."""
    opens_tls: bool
    """Whether one of the keys is for this very port."""


class Owner(Protocol):
    """What a relay needs of its link."""

    trust: Trust
    user_id: str | None

    @property
    def upstreams(self) -> Upstreams: ...

    def note(self, target: str) -> None: ...

    def note_failure(self, host: str, port: int | None, error: SkillError) -> None: ...


class Relay:
    """Serves one connection of a worker's."""

    def __init__(self, owner: Owner, target: Target, first: Connection | None) -> None:
        """`first` is a connection to the far side that has not been used, if one was opened."""
        self._owner, self._target, self._first = owner, target, first
        self._far: Upstream | None = None
        self._is_far_idle = True
        self._over_tls = False
        self._host_headers = sites.host_headers_for(target.names, target.port)

    async def serve(self, near: socket.socket) -> None:
        writer = None
        try:
            start = await self._first_bytes(near)
            is_tls = start.startswith(sites.TLS_HANDSHAKE)
            self._over_tls = is_tls and self._target.opens_tls
            if is_tls and not self._over_tls:
                await self._carry_closed_tls(near)
                return
            reader, writer = await self._accept(near)
            may_be_http = self._target.port in WEB_PORTS or sites.REQUEST_LINE.match(start)
            if is_tls or (start and may_be_http):
                requests = Messages(reader, are_requests=True)
                while await self.exchange(await requests.head(), requests, writer):
                    await writer.drain()  # Or answers would pile up here for a worker that reads none.
            else:
                await self._copy_unread(reader, writer)
        except (OSError, EOFError, SkillError):
            pass  # The worker sees its connection end, as it would without a gateway.
        except asyncio.CancelledError:
            if writer:
                writer.transport.abort()
            raise
        finally:
            (writer or near).close()
            self.close()

    def close(self) -> None:
        if self._first:
            self._first.socket.close()
        if self._far and self._is_far_idle:
            self._owner.upstreams.keep(self._far)
        elif self._far:
            self._far.close()

    async def exchange(self, request: Head, requests: Messages, writer: asyncio.StreamWriter) -> bool:
        """One request and its answer. Says whether the connection can take another."""
        uploading = None
        try:
            self._check_host(request)
            if not (self._far and self._far.is_open):
                first, self._first = self._first, None
                if self._far:
                    self._far.close()
                self._far = await self._owner.upstreams.take(
                    self._target.host, self._target.port, self._over_tls, first
                )
            far = self._far
            # A connection can outlast the call that opened it.
            self._owner.note(with_port(far.host, far.port))
            target, lines, used = await self._with_keys(request, far)
            body, is_last = requests.arrived()
            self._is_far_idle = False
            far.send_head(
                request.method, target, lines, as_chunk(body, is_last) if request.is_chunked else body
            )
            if not is_last:
                uploading = asyncio.create_task(_upload(request, requests, far))
            while 100 <= (answer := await far.answers.head()).status < 200 and answer.status != 101:
                far.answers.arrived()
                writer.write(self._head_of(answer, frozenset()))
                await writer.drain()
            for key in used if answer.status == 401 else ():
                key.forget()
            if answer.status == 101:
                await self._copy_websocket(request, answer, requests, writer, far)
                return False
            goes_on = request.keep_alive and request.version != "1.0" and not request.is_websocket
            await self._send_answer(request, answer, writer, far, goes_on)
            is_uploaded = not uploading or uploading.done()
            is_in_step = far.answers.is_between_messages and (
                request.method in _TAKE_A_BODY or not request.has_body
            )
            self._is_far_idle = answer.keep_alive and is_uploaded and is_in_step
            if not self._is_far_idle:
                far.close()
            return goes_on and is_uploaded
        except SkillError as error:
            self._owner.note_failure(self._target.host, self._target.port, error)
            writer.write(error_response(error))
            return False
        finally:
            if uploading:
                uploading.cancel()

    async def _first_bytes(self, near: socket.socket) -> bytes:
        """Nothing where the far side speaks unasked, as SSH and mail servers do."""
        far = [self._first.socket] if self._first else []
        if not _peek(near):
            await _until_readable(near, *far)
        return _peek(near)

    async def _accept(self, near: socket.socket) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(READ_BYTES)
        tls = self._owner.trust.authority.context_for(self._target.names) if self._over_tls else None
        protocol = asyncio.StreamReaderProtocol(reader)  # With TLS, uvloop gives back its own in its place.
        transport, _ = await loop.connect_accepted_socket(
            lambda: protocol,
            near,
            ssl=tls,
            ssl_shutdown_timeout=CONNECT_SECONDS if tls else None,
        )
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)

    def _check_host(self, request: Head) -> None:
        """Many sites share an address, and a request for another of them must not carry this one's key."""
        if not sites.asks_for(request, self._host_headers):
            host = self._target.host
            raise SkillPermissionError(f"A request to {host} must name that host in its Host header.")

    async def _checked_hello(self, near: socket.socket) -> bytes:
        hello, names = await sites.read_hello(partial(tunnels.receive_exactly, near))
        if not names <= self._target.names:
            host = self._target.host
            error = SkillPermissionError(f"A connection to {host} must name that host as its TLS server.")
            self._owner.note_failure(host, self._target.port, error)
            raise error
        return hello

    async def _with_keys(self, request: Head, far: Upstream) -> tuple[bytes, bytes, list[Key]]:
        """The request's target and header lines with real values, and the keys that they hold."""
        if not self._target.keys:
            return request.target, request.lines(_FOR_A_PROXY | {b"sec-websocket-extensions"}), []
        left_out = _NOT_SENT if request.is_websocket else _NOT_SENT | _HOP_BY_HOP
        draft, used = Draft(request, left_out), []
        for key in self._target.keys:
            is_its_own = key.is_for(self._owner.user_id) and key.rule.covers(far.host, far.port)
            if not (is_its_own and draft.holds(key.stand_in)):
                continue
            is_private = far.connection.is_private
            if not key.may_go(far.host, far.port, over_tls=far.over_tls, is_private=is_private):
                target = with_port(far.host, far.port)
                raise SkillPermissionError(f"The key for {target} is sent only over TLS. Use https://.")
            draft.replace(key.stand_in, await key.current(self._owner.upstreams.post))
            used.append(key)
        return draft.target, draft.lines() + b"Accept-Encoding: identity\r\n", used

    def _head_of(self, answer: Head, without: frozenset[bytes], more: bytes = b"") -> bytes:
        """A key becomes its stand-in here, so that a redirect or a link to the next page goes on working."""
        head = b"HTTP/1.1 %d %b\r\n%b%b\r\n" % (answer.status, answer.target, answer.lines(without), more)
        text = head.decode("latin-1")
        for key in self._target.keys:
            text = key.redactor(text)
        return text.encode("latin-1")

    async def _send_answer(
        self, request: Head, answer: Head, writer: asyncio.StreamWriter, far: Upstream, goes_on: bool
    ) -> None:
        closing = b"" if goes_on else b"Connection: close\r\n"
        if request.method == b"HEAD" or answer.status in (204, 304):
            far.answers.restart()
            writer.write(self._head_of(answer, _HOP_BY_HOP, closing))
            return
        mask, codings = streams.Mask(self._target.keys), _codings_of(answer) if self._target.keys else []
        if codings and codings not in _CAN_UNPACK:
            raise SkillExecutionError(
                f"{far.host} compressed its answer as {b', '.join(codings[:3]).decode()}, though it was "
                "asked not to, so the answer cannot be searched for keys."
            )
        has_length = b"content-length" in answer.by_name and not codings
        in_chunks = not has_length and request.version != "1.0"
        framing = closing + b"Transfer-Encoding: chunked\r\n" * in_chunks
        unsent = self._head_of(answer, _UNPACKED if codings else _REFRAMED, framing)
        unpacked: AsyncIterator[bytes] | None = inflated(far.answers.body(answer)) if codings else None
        part, is_last = (b"", False) if unpacked else far.answers.arrived()
        while True:
            part = mask.feed(part, is_last)
            writer.write(unsent + (as_chunk(part, is_last) if in_chunks else part))
            await writer.drain()
            if is_last:
                return
            unsent = b""
            if unpacked:
                await asyncio.sleep(0)  # A little input can unpack to very much.
                piece = await anext(unpacked, None)
                part, is_last = piece or b"", piece is None
            else:
                part, is_last = await far.answers.more(answer)

    async def _copy_websocket(
        self, request: Head, answer: Head, requests: Messages, writer: asyncio.StreamWriter, far: Upstream
    ) -> None:
        if not (request.is_websocket and answer.is_websocket):
            raise ProtocolError
        writer.write(self._head_of(answer, frozenset()))
        far.writer.write(requests.after_upgrade)
        inward = streams.copy_websocket(
            far.answers.after_upgrade, far.answers.reader, writer, self._target.keys
        )
        await streams.both_ways(streams.copy(requests.reader, far.writer), inward, far.writer)

    async def _carry_closed_tls(self, near: socket.socket) -> None:
        """Nothing is masked, since a mask would hold back bytes that look like the start of a key."""
        hello = await self._checked_hello(near)
        far = self._first = self._first or await self._dial()
        if not far.forwarder:  # The worker would talk to the proxy itself, about any host.
            await tunnels.carry(near, far.socket, hello)

    async def _copy_unread(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Another protocol, such as a database's beside an API. It gets no key."""
        first, self._first, self._is_far_idle = self._first, None, False
        first = first or await self._dial()
        far = self._far = await Upstream.open(first, self._target.host, self._target.port, None)
        if not first.forwarder:
            inward = streams.copy(far.answers.reader, writer, self._target.keys)
            await streams.both_ways(self._copy_outward(reader, far.writer), inward, far.writer)

    async def _copy_outward(self, reader: asyncio.StreamReader, far: asyncio.StreamWriter) -> None:
        try:
            await sites.copy_unless_http(reader, far)
        except ProtocolError:
            host, port = self._target.host, self._target.port
            problem = f"What was sent to {host} could be a request for another site."
            fix = f"For a protocol other than HTTP, grant {with_port(host, port)} with its port."
            self._owner.note_failure(host, port, SkillPermissionError(f"{problem} {fix}"))
            raise
        await streams.copy(reader, far)

    async def _dial(self) -> Connection:
        return await self._owner.upstreams.dial(self._target.host, self._target.port)


def error_response(error: SkillError) -> bytes:
    status = HTTPStatus.FORBIDDEN if isinstance(error, SkillPermissionError) else HTTPStatus.BAD_GATEWAY
    body = f"Skillyard's gateway: {error.message}\n".encode()
    return (
        b"HTTP/1.1 %d %b\r\n%b: %b\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\n"
        b"Connection: close\r\n\r\n%b"
    ) % (status, status.phrase.encode(), ERROR_HEADER, error.code.encode(), len(body), body)


def _peek(connection: socket.socket) -> bytes:
    with suppress(BlockingIOError):
        return connection.recv(_PEEKED_BYTES, socket.MSG_PEEK)
    return b""


async def _until_readable(*ends: socket.socket) -> None:
    loop, spoken = asyncio.get_running_loop(), asyncio.Event()
    try:
        for end in ends:
            loop.add_reader(end.fileno(), spoken.set)
        await spoken.wait()
    finally:
        for end in ends:
            loop.remove_reader(end.fileno())


async def _upload(request: Head, requests: Messages, far: Upstream) -> None:
    is_last = False
    try:
        while not is_last:
            part, is_last = await requests.more(request)
            far.writer.write(as_chunk(part, is_last) if request.is_chunked else part)
            await far.writer.drain()
    except OSError:
        far.close()


def _codings_of(answer: Head) -> list[bytes]:
    """Any other word is passed over, as in a browser: servers write "none" and even "UTF-8" there."""
    named = (
        answer.by_name.get(b"content-encoding", b"") + b"," + answer.by_name.get(b"transfer-encoding", b"")
    )
    return [coding for coding in named.lower().replace(b" ", b"").split(b",") if coding in _CODINGS]
