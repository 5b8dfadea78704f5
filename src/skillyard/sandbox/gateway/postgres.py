"""Signs in to the operator's PostgreSQL server, so that its password stays out of the worker.

The worker connects to a port on loopback with a stand-in for the password. The gateway connects to the real
server as libpq would, and from then on only copies bytes. The messages are those of PostgreSQL's manual,
"Frontend/Backend Protocol", version 3.0.
"""

import asyncio
import hashlib
import hmac
import os
import socket
import ssl
import sys
from contextlib import closing, suppress

from scramp import ScramClient, ScramException

from skillyard.sandbox.gateway import streams
from skillyard.sandbox.gateway.addresses import HostGrants
from skillyard.sandbox.gateway.dialing import Dialer
from skillyard.sandbox.gateway.granting import POSTGRES_VARIABLE
from skillyard.sandbox.gateway.postgres_url import ServerUrl, parse_server_url
from skillyard.sandbox.gateway.trust import Trust
from skillyard.skills.errors import SkillError, SkillUnavailableError
from skillyard.skills.hosts import parse_host, with_port

_VERSION_3, _TLS_REQUEST = (196608).to_bytes(4), (80877103).to_bytes(4)
_OK, _CLEAR_TEXT, _MD5, _SASL = 0, 3, 5, 10
_CONNECTION_FAILURE = "08006"
_MAX_MESSAGE = 1 << 16


class _Refused(Exception):
    """The server's own error, with its SQLSTATE code."""


class Database:
    """One for each runtime. It reads the operator's URL anew for each connection."""

    def __init__(self, dialer: Dialer, trust: Trust) -> None:
        self._dialer, self._trust = dialer, trust
        self._stand_in = os.urandom(16).hex()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.address: tuple[str, int] = self._listener.getsockname()
        self.url_for_workers = (
            f"postgresql://worker:{self._stand_in}@{with_port(*self.address)}/gateway?sslmode=disable"
        )
        self._tasks = {asyncio.create_task(self._accept())}

    @property
    def label(self) -> str:
        """The server, for the record of hosts. Raises SkillUnavailableError if the URL cannot be used."""
        return with_port(*_operators_url().servers[0])

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        self._listener.close()

    async def _accept(self) -> None:
        while True:
            near, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._tasks.add(task := asyncio.create_task(self._serve(near)))
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, near: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=near)
        with closing(writer), suppress(OSError, EOFError):
            async with asyncio.timeout(10):
                await _body(reader)  # The user and database are the URL's, whatever the worker asks for.
                writer.write(_message(b"R", _CLEAR_TEXT.to_bytes(4)))
                await reader.readexactly(1)
                if not hmac.compare_digest(await _body(reader), self._stand_in.encode() + b"\0"):
                    return
            try:
                far_reader, far = await self._connect(_operators_url())
            except (_Refused, SkillError) as refusal:
                code = refusal.args[1] if isinstance(refusal, _Refused) else _CONNECTION_FAILURE
                fields = b"SFATAL\0C%b\0M%b\0\0" % (code.encode(), refusal.args[0].encode())
                writer.write(_message(b"E", fields))
                return
            try:
                writer.write(_message(b"R", _OK.to_bytes(4)))
                await streams.both_ways(streams.copy(reader, far), streams.copy(far_reader, writer), far)
            finally:
                far.transport.abort()

    async def _connect(self, url: ServerUrl) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Tries the URL's servers in turn."""
        reason = ""
        for host, port in url.servers:
            try:
                async with asyncio.timeout(url.timeout):
                    return await self._connect_to(url, host, port)
            except TimeoutError:
                reason = f"{host} gave no answer in {url.timeout:g} seconds"
            except ssl.SSLCertVerificationError as error:
                reason = f"{host} has an untrusted certificate ({error.verify_message}). See sslrootcert"
            except SkillError as error:
                reason = error.message
            except ScramException:
                reason = f"{host} could not prove that it knows the password"
            except (OSError, EOFError, ValueError) as error:
                reason = f"{with_port(host, port)}: {getattr(error, 'strerror', '') or 'it broke off'}"
        raise SkillUnavailableError(reason)

    async def _connect_to(
        self, url: ServerUrl, host: str, port: int
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if host.startswith("/") and sys.platform != "win32":
            reader, writer = await asyncio.open_unix_connection(f"{host}/.s.PGSQL.{port}")
        else:
            named = HostGrants("PostgreSQL", trusted=(parse_host(with_port(host, port)),))
            connection = await self._dialer.connect([named], host, port)
            reader, writer = await self._with_tls(url, connection.socket, host, bool(connection.forwarder))
        try:
            await _sign_in(url, reader, writer)
        except BaseException:
            writer.transport.abort()
            raise
        return reader, writer

    async def _with_tls(
        self, url: ServerUrl, far: socket.socket, host: str, is_to_proxy: bool
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        loop, tls = asyncio.get_running_loop(), None
        try:
            if is_to_proxy:
                raise SkillUnavailableError(f"The proxy opens no tunnel to {host}. Add the host to NO_PROXY")
            if url.sslmode != "disable":
                await loop.sock_sendall(far, _message(b"", _TLS_REQUEST))
                # One byte alone: whatever followed it would not have come over TLS.
                if await loop.sock_recv(far, 1) == b"S":
                    tls = url.tls_context(self._trust)
                elif url.sslmode not in ("allow", "prefer"):
                    raise SkillUnavailableError(f"{host} offers no TLS, which the URL's sslmode requires")
        except BaseException:
            far.close()
            raise
        return await asyncio.open_connection(sock=far, ssl=tls, server_hostname=host if tls else None)


async def _sign_in(url: ServerUrl, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    pairs = "".join(f"{name}\0{value}\0" for name, value in url.startup.items())
    writer.write(_message(b"", _VERSION_3 + pairs.encode() + b"\0"))
    method, data = await _challenge(reader)
    tls = writer.get_extra_info("ssl_object") if url.channel_binding != "disable" else None
    if url.channel_binding == "require" and not (tls and method == _SASL and b"-PLUS\0" in data):
        raise SkillUnavailableError("The server offers no channel binding, which the URL requires")
    if method in (_CLEAR_TEXT, _MD5, _SASL) and not url.password:
        raise SkillUnavailableError("The server asks for a password, and the URL has none")
    if method == _SASL:
        binding = ("tls-server-end-point", tls) if tls else None
        scram = ScramClient(data.decode().strip("\0").split("\0"), "*", url.password, binding)
        first = scram.get_client_first().encode()
        writer.write(_message(b"p", scram.mechanism_name.encode() + b"\0" + len(first).to_bytes(4) + first))
        scram.set_server_first((await _challenge(reader))[1].decode())
        writer.write(_message(b"p", (await asyncio.to_thread(scram.get_client_final)).encode()))
        scram.set_server_final((await _challenge(reader))[1].decode())
    elif method == _MD5:
        inner = hashlib.md5((url.password + url.startup["user"]).encode()).hexdigest().encode()
        writer.write(_message(b"p", b"md5%b\0" % hashlib.md5(inner + data).hexdigest().encode()))
    elif method == _CLEAR_TEXT:
        writer.write(_message(b"p", url.password.encode() + b"\0"))
    if method not in (_OK, _CLEAR_TEXT, _MD5, _SASL) or (method and (await _challenge(reader))[0]):
        raise SkillUnavailableError("The server asks for a kind of sign-in other than a password")


def _operators_url() -> ServerUrl:
    return parse_server_url(os.environ.get(POSTGRES_VARIABLE, "").strip())


def _message(kind: bytes, body: bytes) -> bytes:
    return kind + (len(body) + 4).to_bytes(4) + body


async def _body(reader: asyncio.StreamReader) -> bytes:
    if not 4 <= (size := int.from_bytes(await reader.readexactly(4))) <= _MAX_MESSAGE:
        raise ConnectionError
    return await reader.readexactly(size - 4)


async def _challenge(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    """The server's next step in the sign-in, and its data."""
    kind, body = await reader.readexactly(1), await _body(reader)
    if kind == b"E":
        fields = {part[:1]: part[1:] for part in body.decode(errors="replace").split("\0")}
        raise _Refused(fields.get("M", ""), fields.get("C", _CONNECTION_FAILURE))
    if kind != b"R":
        raise ConnectionError
    return int.from_bytes(body[:4]), body[4:]
