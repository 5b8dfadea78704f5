import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from skillyard.servers.http import HttpApp
from skillyard.servers.http.server import Server, listen


class Site:
    """A real server on loopback. Each user's token is its name."""

    def __init__(self, runtime, stack, port):
        self.runtime, self.server = runtime, Server(HttpApp(runtime, token="anyone"))
        listener = stack.enter_context(listen("127.0.0.1", port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.serving = asyncio.create_task(self.server.serve([listener]))
        stack.push_async_callback(self.stop)

    async def stop(self):
        self.server.stop()
        self.server.stop()
        await self.serving

    def http(self, token="anyone"):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        return httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60, verify=False)

    @asynccontextmanager
    async def client(self, token="anyone", **options):
        async with (
            self.http(token) as http,
            Client(streamable_http_client(self.url, http_client=http), cache=None, **options) as client,
        ):
            yield client

    async def post(self, method, params, token="anyone", headers=(), capabilities=None):
        envelope = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities or {},
        }
        routing = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
        routing |= {"Mcp-Name": params["name"]} if "name" in params else {}
        meta = envelope | params.get("_meta", {})
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
        async with self.http(token) as http:
            return await http.post(self.url, json=body, headers=routing | dict(headers))


@pytest.fixture
async def serve(start):
    async with AsyncExitStack() as stack:

        async def serve(*skills, port=0, **settings):
            users = {"user_tokens": {"ada": "ada", "bob": "bob"}}
            return Site(await start(*skills, **users | settings), stack, port)

        yield serve


@pytest.fixture(params=["auto", "legacy"], ids=["current", "older"])
def mode(request):
    return request.param


@pytest.fixture
def until():
    async def until(condition):
        async with asyncio.timeout(40):
            while not (found := condition()):
                await asyncio.sleep(0.02)
        return found

    return until
