"""Runs the app on uvicorn, until a signal drains it."""

import asyncio
import errno
import signal
import socket
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skillyard.servers.http.app import HttpApp
from skillyard.skills.errors import SkillUnavailableError

MAX_HEAD_BYTES = 1 << 17
GRACE_SECONDS = 1
# Above the minute for which proxies keep an idle connection, or they would send into one that is closing.
KEEP_ALIVE_SECONDS = 75
STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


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


def run(work: Coroutine[Any, Any, None]) -> None:
    """On uvloop, where there is one."""
    try:
        from uvloop import run as run_loop
    except ImportError:
        asyncio.run(work)
    else:
        run_loop(work)


def on_stop_signals(react: Callable[[], object]) -> None:
    loop = asyncio.get_running_loop()
    for number in filter(None, (getattr(signal, name, None) for name in STOP_SIGNALS)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(react))


class Server(uvicorn.Server):
    def __init__(self, app: HttpApp) -> None:
        settings = app.runtime.config
        protocol = type("Protocol", (_BoundedProtocol,), {"seconds": settings.upload_timeout_seconds})
        super().__init__(
            uvicorn.Config(
                app,
                http=protocol,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,  # A query holds a skill's arguments.
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
            )
        )
        self._app = app

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        # uvicorn would raise the signal again, and end the process before the runtime has closed.
        return nullcontext()

    def stop(self) -> None:
        """Takes no more requests and lets the running ones end. Called again, it cuts them off."""
        patience = 0 if self.should_exit else self._app.runtime.config.drain_seconds
        self.should_exit = True
        loop = asyncio.get_running_loop()
        loop.call_later(patience, self._app.intake.cut_off)
        loop.call_later(patience + GRACE_SECONDS, self._drop_connections)

    def _drop_connections(self) -> None:
        self.force_exit = True
        for connection in list(self.server_state.connections):
            connection.transport.abort()


class _BoundedProtocol(HttpToolsProtocol):
    """uvicorn waits for ever for a request's head, of any size, and for the rest of a refused body."""

    seconds: float
    _timer: asyncio.TimerHandle | None = None
    _is_arriving = _has_head = False
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._is_arriving = True
        if not self._has_head:
            self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The URL and headers are too long. Send the arguments in a POST's body.")
        elif self._is_arriving and self._timer is None:
            self._start_timer()

    def on_headers_complete(self) -> None:
        self._has_head, self._head_bytes = True, 0
        if self._timer:
            self._stop_timer()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._is_arriving = self._has_head = False
        if self._timer:
            self._stop_timer()
        super().on_message_complete()
        if self.cycle.response_complete and self.timeout_keep_alive_task is None:
            self._start_timer()

    def _start_timer(self) -> None:
        # The grace lets the app answer 408 first.
        self._timer = self.loop.call_later(self.seconds + GRACE_SECONDS, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
