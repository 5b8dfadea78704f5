"""The ASGI app. Every route lies behind the same gate and the same limits."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from skillyard.runtime import Runtime
from skillyard.servers.http.changes import CHANGES, ChangeRoutes
from skillyard.servers.http.console_files import CONSOLE, console_file
from skillyard.servers.http.events import EVENTS, EventStream
from skillyard.servers.http.exchange import (
    CALL_ID_HEADER,
    CALLER,
    ErrorBody,
    Handler,
    Refusal,
    Reply,
    Request,
    error_envelope,
    rpc_error,
)
from skillyard.servers.http.files import FILES, FileRoutes
from skillyard.servers.http.gate import Gate
from skillyard.servers.http.intake import Intake, note_refusal
from skillyard.servers.http.jobs import JOBS, JobRoutes
from skillyard.servers.http.metrics import Metrics
from skillyard.servers.http.openapi import OpenApi
from skillyard.servers.http.overview import DETAILS, OVERVIEW, OverviewRoutes
from skillyard.servers.http.paths import PathRoutes, path_error
from skillyard.servers.http.pictures import PICTURE, Pictures
from skillyard.servers.http.skills import CALLS, SKILLS, STREAMS, SkillRoutes
from skillyard.servers.http.streams import StreamedCall
from skillyard.skills import jsonvalue
from skillyard.skills.definition import TOKEN_VARIABLE
from skillyard.skills.errors import SkillError, SkillNotFoundError, SkillValidationError
from skillyard.toolfs import ToolFS

if TYPE_CHECKING:
    from skillyard.servers.mcp.http import McpRoute

_HEALTHY = Reply(b'{"status":"ok"}')
# Nobody reads it, but the middleware of a host app expects an answer to every request.
_CLIENT_LEFT = Response(status_code=499)


class _Method(NamedTuple):
    handler: Handler
    runs_skills: bool
    """Or otherwise acts for the user, so that no web page may send it unasked, and a refusal is recorded."""
    streams_body: bool


@dataclass(slots=True)
class _Route:
    error_body: ErrorBody = error_envelope
    methods: dict[str, _Method] = field(default_factory=dict)


_NO_ROUTE, _CONSOLE_FILES = _Route(), _Route()


class HttpApp:
    """Serves a runtime, which its owner starts and closes. It can be mounted under any prefix.

    `token` defaults to SKILLYARD_TOKEN. With `auth=False`, programs on this machine alone are answered.
    `cli_options` go into the console's copies of a call as `skillyard run`. `files` opens the workspace to
    uploads and downloads. By default it is open only if the config names it, since a program's current folder
    usually holds its own source.
    """

    def __init__(
        self,
        runtime: Runtime,
        *,
        token: str | None = None,
        auth: bool = True,
        cli_options: Sequence[tuple[str, str]] = (),
        files: bool | None = None,
    ) -> None:
        self.runtime = runtime
        self.gate = Gate(runtime.config, token or os.environ.get(TOKEN_VARIABLE, "").strip(), auth)
        self.intake = Intake(runtime.config, self.gate.users)
        self._routes = dict.fromkeys([CONSOLE[:-1], CONSOLE], _CONSOLE_FILES)
        self._prefixes: list[str] = []
        self._mcp: McpRoute | None = None
        self._app: ASGIApp = self._answer
        if origins := self.gate.origins:
            exposed = [CALL_ID_HEADER.decode(), "retry-after", "mcp-session-id"]
            self._app = CORSMiddleware(self._app, origins, ["*"], ["*"], expose_headers=exposed)

        toolfs = ToolFS(runtime)
        skills, paths = SkillRoutes(runtime, toolfs), PathRoutes(toolfs, runtime.executor)
        self.add_route(SKILLS, ["POST"], skills.call)
        self.add_route(STREAMS, ["POST"], lambda request: StreamedCall(runtime, request).answer())
        self._streams = self._routes[STREAMS]
        is_named = runtime.config.workspace is not None or runtime.executor.workspaces.are_separate
        transfers = FileRoutes(runtime, is_named if files is None else files)
        overview = OverviewRoutes(runtime, auth, cli_options, transfers.is_on)
        self.add_route(PICTURE, ["GET"], Pictures(runtime.executor).get, runs_skills=False)
        self.add_route(OVERVIEW, ["GET", "HEAD"], overview.summary, runs_skills=False)
        self.add_route(DETAILS, ["GET", "HEAD"], overview.details, runs_skills=False)
        self.add_route(CALLS[:-1], ["GET", "HEAD"], overview.calls, runs_skills=False)
        jobs, changes = JobRoutes(runtime), ChangeRoutes(runtime)
        self.add_route(FILES, ["PUT"], transfers.write, streams_body=True)
        self.add_route(FILES, ["DELETE"], transfers.delete)
        self.add_route(CHANGES, ["POST"], changes.undo)
        self.add_route(JOBS, ["POST"], jobs.start)
        self.add_route(JOBS, ["DELETE"], jobs.cancel)
        for end in ("/", ""):
            self.add_route(FILES[:-1] + end, ["GET", "HEAD"], transfers.read)
            self.add_route(JOBS[:-1] + end, ["GET", "HEAD"], jobs.show, runs_skills=False)
            self.add_route(CHANGES[:-1] + end, ["GET", "HEAD"], changes.show, runs_skills=False)
        self.add_route("/toolfs/", ["GET"], paths.read, error_body=path_error)
        self.add_route("/toolfs/skills/execute", ["POST"], paths.execute, error_body=path_error)
        self.add_route(
            "/toolfs/skills", ["GET", "HEAD"], paths.mounts, runs_skills=False, error_body=path_error
        )
        self.add_route("/v1/skills", ["GET", "HEAD"], skills.find, runs_skills=False)
        self.add_route(SKILLS, ["GET", "HEAD"], skills.show, runs_skills=False)
        self.add_route(CALLS, ["GET", "HEAD"], skills.record, runs_skills=False)
        self.add_route("/metrics", ["GET"], Metrics(runtime.executor).get, runs_skills=False)
        self.add_route("/mcp", ["POST", "GET", "DELETE"], self._serve_mcp, error_body=rpc_error)
        self.add_route("/openapi.json", ["GET", "HEAD"], OpenApi(runtime, auth).get, runs_skills=False)

    def add_route(
        self,
        path: str,
        methods: Sequence[str],
        handler: Handler,
        *,
        runs_skills: bool = True,
        streams_body: bool = False,
        error_body: ErrorBody = error_envelope,
    ) -> None:
        """A path that ends in `/` takes all below it. `error_body` shapes the JSON of the path's errors."""
        if self._routes.get(path) is _CONSOLE_FILES:  # A host program's own route takes their place.
            del self._routes[path]
        route = self._routes.setdefault(path, _Route(error_body))
        route.methods |= dict.fromkeys(methods, _Method(handler, runs_skills, streams_body))
        self._prefixes = sorted((known for known in self._routes if known.endswith("/")), reverse=True)

    def end_streams(self) -> None:
        """Ends the streams on which MCP clients wait for changes, so that a server can stop."""
        if self._mcp:
            self._mcp.end_streams()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            for stage in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{stage}.complete"})

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        path: str = scope["path"]
        if (prefix := scope.get("root_path")) and path.startswith(f"{prefix}/"):
            path = path[len(prefix) :]
        route, headers = self._route_for(path), dict(scope["headers"])
        if route is self._streams:
            send = scope[EVENTS] = EventStream(send)
        reply: ASGIApp = _HEALTHY
        user_id, runs_skills = None, False
        try:
            self.gate.check_source(scope, headers)
            if route is _CONSOLE_FILES and scope["method"] in ("GET", "HEAD"):
                reply = console_file(path)
            elif path != "/health" or scope["method"] not in ("GET", "HEAD"):
                method = route.methods.get(scope["method"])
                runs_skills = method is not None and method.runs_skills
                user_id = scope[CALLER] = self.gate.identify(headers, runs_skills)
                if method is None:
                    raise _no_handler(route, path)
                request = Request(scope, headers, path, user_id)
                reply = await self.intake.handle(method.handler, request, receive, method.streams_body)
        except Refusal as refusal:
            note_refusal(self.runtime.executor, scope, path, user_id, refusal, runs_skills)
            reply = Reply(jsonvalue.encode(route.error_body(refusal.error)), refusal.status, refusal.headers)
        except SkillError as error:
            if runs_skills or error.code == "permission_denied":
                note_refusal(
                    self.runtime.executor,
                    scope,
                    path,
                    user_id,
                    Refusal(error.http_status, error),
                    runs_skills,
                )
            reply = Reply(jsonvalue.encode(route.error_body(error)), error.http_status)
        except ClientDisconnect:
            reply = _CLIENT_LEFT
        await reply(scope, receive, send)

    async def _serve_mcp(self, request: Request) -> ASGIApp:
        if self._mcp is None:
            # In a thread, since the SDK takes half a second to import.
            route = await asyncio.to_thread(import_module, "skillyard.servers.mcp.http")
            self._mcp = self._mcp or route.McpRoute(self.runtime, self.intake)
        return await self._mcp.handle(request)

    def _route_for(self, path: str) -> _Route:
        if route := self._routes.get(path):
            return route
        for prefix in self._prefixes:
            if path.startswith(prefix):
                return self._routes[prefix]
        return _CONSOLE_FILES if path == "/" else _NO_ROUTE


def _no_handler(route: _Route, path: str) -> Exception:
    if allowed := "GET, HEAD" if path == "/health" or route is _CONSOLE_FILES else ", ".join(route.methods):
        error = SkillValidationError(f"{path[:200]!r} takes only {allowed}.")
        return Refusal(405, error, [(b"allow", allowed.encode())])
    return SkillNotFoundError(f"There is no route {path[:200]!r}. GET /openapi.json lists the routes.")
