"""How many requests are taken, how large and slow they may be, and what ends one early."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope

from skillyard.core.executor import SkillExecutor
from skillyard.observe import tracing
from skillyard.servers.http.exchange import CALLER, Handler, Headers, Refusal, Request
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import (
    RETRY_AFTER,
    SkillError,
    SkillLimitError,
    SkillTimeoutError,
    SkillUnavailableError,
)

LARGEST_BODIES_HELD = 16
"""All requests together may hold this many bodies of the largest size."""
_BY_NAME = ("/v1/skills/", "/v1/streams/", "/v1/jobs/")


@dataclass(slots=True)
class _Share:
    """What one user's requests hold."""

    places: int = 0
    size: int = 0


class Intake:
    """Where there are several `users`, none may hold more than it leaves free, so a newcomer finds room."""

    def __init__(self, config: SkillsConfig, users: Sequence[str | None] = ()) -> None:
        self._config = config
        self._shares = {user: _Share() for user in users} if len(users) > 1 else {}
        self._max_body = int(config.max_request_mb * MEGABYTE)
        self._free_places = config.max_concurrent_executions + config.max_queued_requests
        self._free_bytes = LARGEST_BODIES_HELD * self._max_body
        self._waiting: set[_Exchange] = set()

    async def handle(
        self, handler: Handler, request: Request, receive: Receive, streams_body: bool = False
    ) -> ASGIApp:
        """Reads the body and runs the handler. A client that leaves cancels it, with ClientDisconnect.

        With `streams_body`, the handler reads the body itself, and bounds its size.
        """
        declared = request.headers.get(b"content-length", b"")
        if declared.isdigit() and float(declared) > self._max_body and not streams_body:
            raise self._too_large()
        exchange = self._take_place(request, receive)
        # A timer and a listener cost more than a quick skill, so only a request that has to wait gets them.
        on_first_wait = exchange.task.get_loop().call_soon(self._watch, exchange, streams_body)
        try:
            if streams_body:
                request.pieces = self._pieces(receive)
            elif request.scope["method"] != "GET":
                request.body = await self._read_body(exchange)
            exchange.has_body = True
            if exchange.watcher:
                exchange.listen()
            # An MCP session outlives the request that opens it, so there each call finds its own trace.
            is_traced = tracing.is_on and request.path != "/mcp"
            with tracing.continuing(_trace_headers(request) if is_traced else None):
                return await handler(request)
        except asyncio.CancelledError:
            if exchange.ended_by is None or exchange.task.uncancel():
                raise
            raise exchange.ended_by from None
        finally:
            on_first_wait.cancel()
            self._give_back_place(exchange)

    def cut_off(self) -> None:
        """Cancels every request that is still running, and tells its client."""
        for exchange in self._waiting:
            error = SkillUnavailableError("The server stopped before the call ended. Send it again later.")
            exchange.end(Refusal(503, error))

    def _take_place(self, request: Request, receive: Receive) -> "_Exchange":
        # A server's only user gets a new, empty share for each request, and so may fill the whole queue.
        share = self._shares.get(request.user_id) or _Share()
        # The metrics wait for nothing, and matter most when the queue is full.
        if self._free_places <= share.places and not _is_scrape(request):
            raise _busy("max_queued_requests", is_own_share=self._free_places > 0)
        self._free_places -= 1
        share.places += 1
        return _Exchange(receive, share)

    def _give_back_place(self, exchange: "_Exchange") -> None:
        self._free_places += 1
        self._free_bytes += exchange.size
        exchange.share.places -= 1
        exchange.share.size -= exchange.size
        self._waiting.discard(exchange)
        if exchange.watcher:
            exchange.watcher.cancel()
            exchange.watcher = None  # It refers back, and the cycle would keep the whole request in memory.

    async def _read_body(self, exchange: "_Exchange") -> bytes:
        pieces = []
        while (message := await exchange.receive())["type"] == "http.request":
            pieces.append(piece := message.get("body", b""))
            exchange.size += len(piece)
            exchange.share.size += len(piece)
            self._free_bytes -= len(piece)
            if exchange.size > self._max_body:
                raise self._too_large()
            if self._free_bytes < exchange.share.size - exchange.size:
                raise _busy("max_request_mb", is_own_share=self._free_bytes >= 0)
            if not message.get("more_body"):
                return b"".join(pieces)
        raise ClientDisconnect

    async def _pieces(self, receive: Receive) -> AsyncIterator[bytes]:
        """A streamed body may take any time in all, as long as it never pauses for the upload timeout."""
        seconds, has_more = self._config.upload_timeout_seconds, True
        while has_more:
            try:
                message = await asyncio.wait_for(receive(), seconds)
            except TimeoutError:
                raise _too_slow(seconds) from None
            if message["type"] != "http.request":
                raise ClientDisconnect
            has_more = message.get("more_body", False)
            yield message.get("body", b"")

    def _watch(self, exchange: "_Exchange", streams_body: bool) -> None:
        self._waiting.add(exchange)
        if streams_body:
            return
        if exchange.has_body:
            exchange.listen()
        else:
            seconds = self._config.upload_timeout_seconds
            exchange.watcher = exchange.task.get_loop().call_later(seconds, exchange.end, _too_slow(seconds))

    def _too_large(self) -> Refusal:
        error = SkillLimitError(
            f"The body is larger than {self._config.max_request_mb:g} MB. "
            "Upload the data to /v1/files and pass its path, or raise max_request_mb."
        )
        return Refusal(413, error)


class _Exchange:
    """One request that holds a place. Its watcher times the upload, and then listens for the client."""

    size = 0
    has_body = False
    ended_by: Exception | None = None
    watcher: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def __init__(self, receive: Receive, share: _Share) -> None:
        self.receive, self.share = receive, share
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


def _too_slow(seconds: float) -> Refusal:
    error = SkillTimeoutError(
        f"The body took over {seconds:g} seconds. Send it faster, or raise upload_timeout_seconds."
    )
    return Refusal(408, error, [(b"connection", b"close")])


def retry_after(error: SkillError | None) -> Headers:
    seconds = error.metadata.get(RETRY_AFTER) if error and error.http_status == 429 else None
    return [(b"retry-after", b"%d" % seconds)] if isinstance(seconds, int) else []


def note_refusal(
    executor: SkillExecutor,
    scope: Scope,
    path: str,
    user_id: str | None,
    refusal: Refusal,
    runs_skills: bool = True,
) -> None:
    """Other paths can hold arguments, so only one that is just a skill's name is passed on."""
    name = next((path.removeprefix(route) for route in _BY_NAME if path.startswith(route)), None)
    peer = (scope.get("client") or [None])[0]
    executor.note_refusal(
        name, user_id, refusal.error, refusal.status, peer, is_listed=runs_skills and CALLER in scope
    )


def _is_scrape(request: Request) -> bool:
    return request.path == "/metrics" and request.scope["method"] == "GET"


def _trace_headers(request: Request) -> dict[str, str]:
    return {name: request.headers.get(name.encode(), b"").decode("latin-1") for name in tracing.TRACE_HEADERS}


def _busy(setting: str, is_own_share: bool) -> Refusal:
    cause = "Your share of the server is full" if is_own_share else "The server is full"
    error = SkillUnavailableError(f"{cause}. Send the request again later, or raise {setting}.")
    return Refusal(429, error, [(b"retry-after", b"1")])
