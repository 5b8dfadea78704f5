"""Runs the app on uvicorn, until a signal drains it."""

import asyncio
import errno
import socket
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import cast

import uvicorn

from skillyard.servers.http.app import HttpApp
from skillyard.servers.http.connections import GRACE_SECONDS, Connection, Connections
from skillyard.skills.errors import SkillUnavailableError

_DRAIN_POLL_SECONDS = 0.1


def listen(host: str, port: int) -> socket.socket:
    try:
        # IPv4 first: that is what most clients mean by localhost.
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        return socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            message = f"Port {port} on {host} is in use. Stop what uses it, or pass another with --port."
        else:
            message = f"The server cannot listen on {host}, port {port}: {error}. Check --host and --port."
        raise SkillUnavailableError(message) from error


class Server(uvicorn.Server):
    def __init__(self, app: HttpApp) -> None:
        if audit := app.runtime.executor.audit:
            audit.gathers = True
        before_sending = audit.flush if audit else lambda: None
        self._connections = connections = Connections(app, app.runtime.config, before_sending)
        super().__init__(
            uvicorn.Config(
                connections,
                http=cast(type[asyncio.Protocol], partial(Connection, connections)),
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,  # A query holds a skill's arguments.
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=connections.patience,
            )
        )
        self._app = app

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        """Once it has stopped, jobs get what is left of the time to drain."""
        await super().serve(sockets)
        while self._app.runtime.jobs.are_running and not self.force_exit:
            await asyncio.sleep(_DRAIN_POLL_SECONDS)

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        # uvicorn would raise the signal again, and end the process before the runtime has closed.
        return nullcontext()

    def stop(self) -> None:
        """Takes no more requests and lets the running ones end. Called again, it cuts them off."""
        patience = 0 if self.should_exit else self._app.runtime.config.drain_seconds
        self.should_exit = True
        self._app.end_streams()
        loop = asyncio.get_running_loop()
        loop.call_later(patience, self._app.intake.cut_off)
        loop.call_later(patience + GRACE_SECONDS, self._drop_connections)

    def _drop_connections(self) -> None:
        self.force_exit = True
        self._connections.drop_all()
