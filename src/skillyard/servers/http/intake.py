"""How many requests are taken, how large and slow they may be, and what ends one early."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive

from skillyard.servers.http.messages import Handler, Refusal, Request
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillLimitError, SkillTimeoutError, SkillUnavailableError

LARGEST_BODIES_HELD = 16
"""All requests together may hold this many bodies of the largest size."""


class Intake:
    def __init__(self, config: SkillsConfig) -> None:
        self._config = config
        self._max_body = int(config.max_request_mb * MEGABYTE)
        self._free_places = config.max_concurrent_executions + config.max_queued_requests
        self._free_bytes = LARGEST_BODIES_HELD * self._max_body
        self._waiting: set[_Exchange] = set()

    async def handle(self, handler: Handler, request: Request, receive: Receive) -> ASGIApp:
        """Reads the body and runs the handler. A client that leaves cancels it, with ClientDisconnect."""
        declared = request.headers.get(b"content-length", b"")
        if declared.isdigit() and float(declared) > self._max_body:
            raise self._too_large()
        if not self._free_places:
            raise _busy("max_queued_requests")
        self._free_places -= 1
        exchange = _Exchange(receive)
        # A timer and a listener cost more than a quick skill, so only a request that has to wait gets them.
        on_first_wait = exchange.task.get_loop().call_soon(self._watch, exchange)
        try:
            if request.scope["method"] != "GET":
                request.body = await self._read_body(exchange)
            exchange.has_body = True
            if exchange.watcher:
                exchange.listen()
            return await handler(request)
        except asyncio.CancelledError:
            if exchange.ended_by is None or exchange.task.uncancel():
                raise
            raise exchange.ended_by from None
        finally:
            on_first_wait.cancel()
            self._free_places += 1
            self._free_bytes += exchange.size
            if exchange.watcher:
                exchange.watcher.cancel()
                self._waiting.discard(exchange)

    def cut_off(self) -> None:
        """Cancels every request that is still running, and tells its client."""
        for exchange in self._waiting:
            error = SkillUnavailableError("The server stopped before the call ended. Send it again later.")
            exchange.end(Refusal(503, error))

    async def _read_body(self, exchange: "_Exchange") -> bytes:
        body = bytearray()
        while (message := await exchange.receive())["type"] == "http.request":
            chunk: bytes = message.get("body", b"")
            exchange.size += len(chunk)
            self._free_bytes -= len(chunk)
            if exchange.size > self._max_body:
                raise self._too_large()
            if self._free_bytes < 0:
                raise _busy("max_request_mb")
            if not message.get("more_body"):
                return bytes(body) + chunk if body else chunk
            body += chunk
        raise ClientDisconnect

    def _watch(self, exchange: "_Exchange") -> None:
        self._waiting.add(exchange)
        if exchange.has_body:
            exchange.listen()
        else:
            seconds = self._config.upload_timeout_seconds
            exchange.watcher = exchange.task.get_loop().call_later(seconds, _time_out, exchange, seconds)

    def _too_large(self) -> Refusal:
        error = SkillLimitError(
            f"The body is larger than {self._config.max_request_mb:g} MB. "
            "Pass the data as a file's path, or raise max_request_mb."
        )
        return Refusal(413, error)


class _Exchange:
    size = 0
    has_body = False
    ended_by: Exception | None = None
    watcher: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def __init__(self, receive: Receive) -> None:
        self.receive = receive
        self.task: asyncio.Task[None] = asyncio.current_task()  # type: ignore[assignment]

    def listen(self) -> None:
        """Turns from the upload's clock to the client."""
        if self.watcher:
            self.watcher.cancel()
        self.watcher = asyncio.create_task(self._until_client_leaves())

    def end(self, reason: Exception) -> None:
        if self.ended_by is None:
            self.ended_by = reason
            self.task.cancel()

    async def _until_client_leaves(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass
        self.end(ClientDisconnect())


def _time_out(exchange: _Exchange, seconds: float) -> None:
    error = SkillTimeoutError(
        f"The body took over {seconds:g} seconds. Send it faster, or raise upload_timeout_seconds."
    )
    exchange.end(Refusal(408, error, [(b"connection", b"close")]))


def _busy(setting: str) -> Refusal:
    error = SkillUnavailableError(f"The server is full. Send the request again later, or raise {setting}.")
    return Refusal(429, error, [(b"retry-after", b"1")])
