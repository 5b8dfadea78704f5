"""`/mcp`: the SDK's Streamable HTTP transport, behind the HTTP app's gate and within its limits."""

import asyncio
from contextlib import suppress
from functools import partial

from anyio import CancelScope
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillyard.providers import Toolbox
from skillyard.runtime import Runtime
from skillyard.servers.http.exchange import Refusal, Reply, Request, rpc_error
from skillyard.servers.http.intake import Intake, note_refusal
from skillyard.servers.mcp.server import UserServer
from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE

_MODERN = {version.encode() for version in MODERN_PROTOCOL_VERSIONS}
_END = {"type": "http.response.body", "body": b""}


class McpRoute:
    def __init__(self, runtime: Runtime, intake: Intake) -> None:
        self._runtime, self._intake, self._toolbox = runtime, intake, Toolbox(runtime)
        self._users: dict[str | None, _Transports] = {}
        self._standing: set[CancelScope] = set()

    async def handle(self, request: Request) -> ASGIApp:
        if (user := self._users.get(request.user_id)) is None:
            server = UserServer(self._runtime, self._toolbox, request.user_id)
            user = self._users[request.user_id] = _Transports(server, self._runtime)
        await user.started.wait()
        headers, is_post = request.headers, request.scope["method"] == "POST"
        is_modern = headers.get(b"mcp-protocol-version") in _MODERN
        if (headers.get(b"mcp-method") == b"subscriptions/listen" and is_modern) or not is_post:
            return partial(self._stand, user, request.body)
        if not is_modern or b'"progressToken"' in request.body:
            return partial(self._stream, user, request)
        # Nothing comes before this answer, so it needs no stream, nor the SDK's tasks that tend one.
        sent: list[Message] = []

        async def keep(message: Message) -> None:
            sent.append(message)

        await user.plain.handle_request(request.scope, _replaying(request.body, _never), keep)
        return partial(_send_all, sent)

    def end_streams(self) -> None:
        """Ends the streams that only wait for changes, which would hold up a server that is stopping."""
        for user in self._users.values():
            user.server.listeners.close()
        for scope in self._standing:
            scope.cancel()

    async def _stand(
        self, user: "_Transports", body: bytes, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """A stream of changes takes no place in the queue, since it stays for as long as its client does."""
        response = _Response(send)
        with CancelScope() as waiting:
            if scope["method"] == "GET":
                self._standing.add(waiting)
            try:
                await user.streaming.handle_request(scope, _replaying(body, receive), response.send)
            finally:
                self._standing.discard(waiting)
        await response.end()

    async def _stream(
        self, user: "_Transports", request: Request, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """The call runs while its answer is sent, so it takes its place in the queue again."""
        response = _Response(send)

        async def answer(_: Request) -> ASGIApp:
            await user.streaming.handle_request(scope, _replaying(request.body, _never), response.send)
            return Reply(b"")

        async def until_client_leaves() -> Message:
            message = await receive()
            # A server also reports a disconnect once the answer is whole, while the SDK still tidies up.
            return await _never() if response.is_complete else message

        try:
            with suppress(ClientDisconnect):
                await self._intake.handle(answer, request, _replaying(request.body, until_client_leaves))
        except Refusal as refusal:
            note_refusal(self._runtime.executor, scope, request.path, request.user_id, refusal)
            if not response.is_started:
                reply = Reply(jsonvalue.encode(rpc_error(refusal.error)), refusal.status, refusal.headers)
                await reply(scope, receive, response.send)
        await response.end()


class _Transports:
    """One user's. They run until the runtime closes, since a mounted app gets no lifespan events."""

    def __init__(self, server: UserServer, runtime: Runtime) -> None:
        manager = partial(
            StreamableHTTPSessionManager,
            server,
            max_request_body_size=int(runtime.config.max_request_mb * MEGABYTE) + 1,
        )
        self.server, self.plain, self.streaming = server, manager(json_response=True), manager()
        self.started, self._closed = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._run())
        runtime.closing.push_async_callback(self._close)

    async def _run(self) -> None:
        async with self.plain.run(), self.streaming.run():
            self.started.set()
            await self._closed.wait()

    async def _close(self) -> None:
        self.server.listeners.close()
        self._closed.set()
        await self._task
        await self.server.rounds.close()


class _Response:
    is_started = is_complete = False

    def __init__(self, send: Send) -> None:
        self._send = send

    async def send(self, message: Message) -> None:
        self.is_started = True
        self.is_complete = message["type"] == _END["type"] and not message.get("more_body")
        await self._send(message)

    async def end(self) -> None:
        if not self.is_started:
            await self.send({"type": "http.response.start", "status": 503, "headers": []})
        if not self.is_complete:
            await self.send(_END)


def _replaying(body: bytes, then: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await then()

    return receive


async def _never() -> Message:
    """The intake listens for the client's leaving, and cancels the request."""
    return await asyncio.Future()


async def _send_all(messages: list[Message], scope: Scope, receive: Receive, send: Send) -> None:
    for message in messages:
        await send(message)
