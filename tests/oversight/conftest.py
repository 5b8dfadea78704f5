import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from mcp_servers.conftest import Site

from skillyard import Context


@pytest.fixture
def log(tmp_path):
    """The folder of an audit log."""
    return tmp_path / "audit"


@pytest.fixture
def records(log):
    """Reads the endings as another program would: every line must be JSON."""

    def records(series="*"):
        lines = (
            line for path in sorted(log.glob(f"{series}-*.jsonl")) for line in path.read_bytes().splitlines()
        )
        return [record for record in map(json.loads, filter(None, lines)) if record["outcome"] != "started"]

    return records


@pytest.fixture
async def serve(start):
    """A server on loopback, and a client for each of its users."""
    async with AsyncExitStack() as stack:

        async def serve(*skills, **settings):
            site = Site(await start(*skills, user_tokens={"ada": "ada", "bob": "bob"}, **settings), stack, 0)
            for user in ("ada", "bob"):
                client = await stack.enter_async_context(site.http(user))
                client.base_url = site.url.removesuffix("/mcp")
                setattr(site, user, client)
            return site

        yield serve


@pytest.fixture
def add():
    async def add(a: int = 1, b: int = 2) -> int:
        """Add two integers."""
        return a + b

    return add


@pytest.fixture
def hold():
    """A skill that notes its user, and waits for one release."""

    async def hold(context: Context) -> None:
        """Wait."""
        hold.started.put_nowait(context.user_id)
        await hold.release.acquire()

    hold.started, hold.release = asyncio.Queue(), asyncio.Semaphore(0)
    return hold
