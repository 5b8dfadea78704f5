"""The gateway as an HTTP proxy, for workers on systems that cannot confine them.

It is no wall there. It keeps keys out of the worker, and gives the guarded client its address check.
"""

import asyncio
import hmac
import os
import socket
from base64 import b64encode
from contextlib import closing, suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from skillyard.sandbox.gateway import streams
from skillyard.sandbox.gateway.http import READ_BYTES, Head, Messages
from skillyard.sandbox.gateway.relay import Relay, error_response
from skillyard.skills.errors import SkillError

if TYPE_CHECKING:
    from skillyard.sandbox.gateway.link import Link


class ProxyDoor:
    """Listens on loopback for one worker, which alone knows the password in `url`."""

    def __init__(self, link: "Link") -> None:
        self._link = link
        listener, password = socket.create_server(("127.0.0.1", 0)), os.urandom(16).hex()
        listener.setblocking(False)
        self.url = f"http://skillyard:{password}@127.0.0.1:{listener.getsockname()[1]}"
        self._login = b"Basic " + b64encode(f"skillyard:{password}".encode())
        link.start(self._accept(listener), listener)

    async def _accept(self, listener: socket.socket) -> None:
        with listener:
            while True:
                near, _ = await asyncio.get_running_loop().sock_accept(listener)
                self._link.start(self._serve(near), near)

    async def _serve(self, near: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=near, limit=READ_BYTES)
        requests = Messages(reader, are_requests=True)
        with closing(writer), suppress(OSError, EOFError, ValueError):
            while hmac.compare_digest(
                (request := await requests.head()).by_name.get(b"proxy-authorization", b""), self._login
            ):
                if not await self._answer(request, requests, writer):
                    return
            writer.write(b"HTTP/1.1 407 No\r\nProxy-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n")

    async def _answer(self, request: Head, requests: Messages, writer: asyncio.StreamWriter) -> bool:
        is_tunnel = request.method == b"CONNECT"
        parts = urlsplit("//" * is_tunnel + request.target.decode("ascii"))
        host, port = (parts.hostname or "").rstrip("."), parts.port or 80
        if not is_tunnel:
            request.target = (parts.path or "/").encode() + (
                f"?{parts.query}".encode() if parts.query else b""
            )
            with closing(Relay(self._link, self._link.target_for(host, port), None)) as relay:
                return await relay.exchange(request, requests, writer)
        try:
            far_reader, far = await asyncio.open_connection(sock=await self._link.open(host, port))
        except SkillError as error:
            writer.write(error_response(error))
            return False
        with closing(far):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            far.write(requests.after_upgrade)
            await streams.both_ways(streams.copy(requests.reader, far), streams.copy(far_reader, writer), far)
        return False
