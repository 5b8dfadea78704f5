import asyncio
from contextlib import AsyncExitStack

import httpx2
import pytest
from parity.processes import Command

from skillyard.servers.http import HttpApp
from skillyard.servers.http.server import Server, listen

TOKEN = "the-token-of-the-server"


@pytest.fixture(autouse=True)
def no_token_from_the_shell(monkeypatch):
    monkeypatch.delenv("SKILLYARD_TOKEN", raising=False)


class Client(httpx2.AsyncClient):
    """Of a real server on loopback, with its token. `open` gives a bare connection to it."""

    async def open(self, line, *headers, body=b""):
        reader, writer = await asyncio.open_connection(self.base_url.host, self.base_url.port)
        self.stack.callback(writer.close)
        if line:
            head = [f"{line} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}", *headers]
            writer.write("\r\n".join([*head, "", ""]).encode() + body)
        return reader, writer


@pytest.fixture
async def serve(start):
    async with AsyncExitStack() as stack:

        async def serve(*skills, auth=True, **settings):
            app = HttpApp(await start(*skills, **settings), token=TOKEN, auth=auth)
            server, listener = Server(app), stack.enter_context(listen("127.0.0.1", 0))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            stack.push_async_callback(stop, server, asyncio.create_task(server.serve([listener])))
            headers = {"Authorization": f"Bearer {TOKEN}"} if auth else {}
            client = Client(base_url=url, headers=headers, trust_env=False, timeout=60, verify=False)
            client.app, client.runtime, client.stack, client.token = app, app.runtime, stack, TOKEN
            return await stack.enter_async_context(client)

        yield serve


async def stop(server, serving):
    server.stop()
    server.stop()
    await serving


@pytest.fixture
def command(workspace, skills_folder):
    """Starts `skillyard serve` on a free port."""
    started = []

    def command(*options, **variables):
        words = ["serve", "--port", "0", "--skills", skills_folder, *options]
        started.append(Command(words, workspace, variables))
        return started[-1]

    yield command
    for one in started:
        one.close()


@pytest.fixture
def add():
    async def add(a: int, b: int) -> int:
        """Add two integers."""
        add.runs += 1
        return a + b

    add.runs = 0
    return add


@pytest.fixture
def hold():
    """A skill that waits until it is released."""

    async def hold() -> str:
        """Wait."""
        hold.started.put_nowait(None)
        try:
            await hold.release.wait()
        except asyncio.CancelledError:
            hold.cancelled.set()
            raise
        return "released"

    hold.started, hold.release, hold.cancelled = asyncio.Queue(), asyncio.Event(), asyncio.Event()
    return hold
