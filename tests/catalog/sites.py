"""Loopback servers for the web packs' tests, which reach nothing else."""

import json
import threading
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from skillyard import Runtime, SkillsConfig


def reply(body="", status=200, kind=None, **headers):
    if isinstance(body, dict | list):
        body, kind = json.dumps(body), kind or "application/json"
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return (
        status,
        {"Content-Type": kind or "text/html", **headers},
        body.encode() if isinstance(body, str) else body,
    )


def redirect(location, status=302):
    return reply(status=status, Location=location)


def in_turn(*replies):
    left = list(replies)
    return lambda request: left.pop(0)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        target = urlsplit(self.path)
        request = SimpleNamespace(
            method=self.command,
            target=self.path,
            path=target.path,
            query=dict(parse_qsl(target.query)),
            headers=self.headers,
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
            time=time.monotonic(),
        )
        self.server.requests.append(request)
        route = self.server.routes.get(target.path, reply(status=404))
        if (answer := route(request) if callable(route) else route) is None:
            self.close_connection = True
            return
        status, headers, body = answer
        self.close_connection = "Content-Length" in headers
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """A route is a `reply`, or a function of the request that gives one, or None to hang up."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.serve({})

    def serve(self, routes):
        self.routes, self.requests = routes, []
        return self.url

    @property
    def paths(self):
        return [request.path for request in self.requests]


@contextmanager
def running_site(tls=None):
    with Site(tls) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


class Web:
    def __init__(self, runtime):
        self.runtime = runtime

    async def output(self, name, user=None, **params):
        return (await self.runtime.executor.execute(name, params, user)).unwrap().output

    async def error(self, name, user=None, **params):
        error = (await self.runtime.executor.execute(name, params, user)).unwrap_err()
        return f"{error.code}: {error.message}"


@asynccontextmanager
async def web_runtime(workspace, **settings):
    config = SkillsConfig(
        enable_builtin=True, builtin_skills=["default", "http_request"], workspace=workspace, **settings
    )
    async with Runtime(config) as runtime:
        yield Web(runtime)
