"""The gateway's own HTTP connections to the far side."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, urlsplit

from skillyard.sandbox.gateway.dialing import CONNECT_SECONDS, Connection
from skillyard.sandbox.gateway.http import READ_BYTES, Headers, Messages, header_lines
from skillyard.sandbox.gateway.trust import Trust
from skillyard.skills.errors import SkillExecutionError
from skillyard.skills.hosts import origin_of, with_port

IDLE_SECONDS = 1
"""Less than any server keeps an idle connection, so that a request is not sent into one that is closing."""
_MAX_IDLE = 32
_TOKEN_SECONDS = 30
_MAX_TOKEN_BYTES = 1 << 20


@dataclass(eq=False)
class Upstream:
    """One connection, with its TLS verified if it has any."""

    connection: Connection
    host: str
    port: int
    over_tls: bool
    answers: Messages
    writer: asyncio.StreamWriter

    @classmethod
    async def open(cls, connection: Connection, host: str, port: int, tls: ssl.SSLContext | None) -> Self:
        try:
            if tls and connection.forwarder:
                connection.socket.close()
                raise SkillExecutionError(f"The proxy opens no tunnel to {with_port(host, port)} for TLS.")
            reader, writer = await asyncio.open_connection(
                sock=connection.socket,
                limit=READ_BYTES,
                ssl=tls,
                server_hostname=host if tls else None,
                ssl_handshake_timeout=CONNECT_SECONDS if tls else None,
            )
        except ssl.SSLCertVerificationError as error:
            raise SkillExecutionError(
                f"{with_port(host, port)} has an untrusted certificate ({error.verify_message}). "
                "See trusted_certificates in the config."
            ) from None
        except OSError:
            raise SkillExecutionError(
                f"{with_port(host, port)} could not set up TLS. If it serves plain HTTP, start the URL with "
                "http://."
            ) from None
        return cls(connection, host, port, bool(tls), Messages(reader, are_requests=False), writer)

    @property
    def is_open(self) -> bool:
        return not (self.writer.is_closing() or self.answers.reader.at_eof())

    def send_head(self, method: bytes, target: bytes, lines: bytes, body: bytes) -> None:
        if proxy := self.connection.forwarder:
            target = b"http://%b%b" % (with_port(self.host, self.port).encode(), target.removeprefix(b"*"))
            lines += proxy.login
        self.writer.write(b"%b %b HTTP/1.1\r\n%b\r\n%b" % (method, target, lines, body))

    def close(self) -> None:
        self.writer.transport.abort()  # An orderly end of TLS would wait for the far side.


class Upstreams:
    """One worker's. A client that connects anew for each request is spared the far side's handshakes."""

    def __init__(self, dial: Callable[[str, int], Awaitable[Connection]], trust: Trust) -> None:
        self.dial, self._trust = dial, trust
        self._idle: dict[Upstream, asyncio.TimerHandle] = {}
        self._is_closed = False

    def has_idle(self, host: str, port: int) -> bool:
        return any((one.host, one.port) == (host, port) and one.is_open for one in self._idle)

    async def take(self, host: str, port: int, over_tls: bool, unused: Connection | None = None) -> Upstream:
        for one in () if unused else self._idle:
            if (one.host, one.port, one.over_tls) == (host, port, over_tls) and one.is_open:
                self._idle.pop(one).cancel()
                return one
        tls = self._trust.far_side if over_tls else None
        return await Upstream.open(unused or await self.dial(host, port), host, port, tls)

    def keep(self, upstream: Upstream) -> None:
        if self._is_closed or len(self._idle) >= _MAX_IDLE or not upstream.is_open:
            upstream.close()
        else:
            self._idle[upstream] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, upstream)

    def close(self) -> None:
        self._is_closed = True
        for upstream in list(self._idle):
            self._drop(upstream)

    async def post(self, url: str, headers: Headers, body: bytes) -> tuple[int, bytes]:
        """A request of the gateway's own, which carries a client's secret."""
        origin, parts = origin_of(url), urlsplit(url if "://" in url else f"https://{url}")
        host, port = origin.endpoint()
        far = await self.take(host, port, parts.scheme != "http")
        try:
            if not (far.over_tls or far.connection.is_private):
                raise SkillExecutionError(
                    f"A secret goes to {host} only over TLS. Write https:// in token_url."
                )
            stated = str(origin).removesuffix(":443" if far.over_tls else ":80").encode()
            headers = [(b"Host", stated), (b"Content-Length", b"%d" % len(body)), *headers]
            target = quote(parts.path or "/", safe="/%:@,;=+") + (f"?{parts.query}" if parts.query else "")
            lines = header_lines([*headers, (b"User-Agent", b"Skillyard")])
            far.send_head(b"POST", target.encode(), lines, body)
            async with asyncio.timeout(_TOKEN_SECONDS):
                head, answer = await far.answers.head(), b""
                async for part in far.answers.body(head):
                    answer = (answer + part)[:_MAX_TOKEN_BYTES]
            return head.status, answer
        except OSError:
            raise SkillExecutionError(f"{url} broke off, or gave no answer in time.") from None
        finally:
            far.close()

    def _drop(self, upstream: Upstream) -> None:
        self._idle.pop(upstream).cancel()
        upstream.close()
