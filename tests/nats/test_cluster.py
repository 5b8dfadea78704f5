"""Three servers, of which one dies."""

import asyncio
import socket
from contextlib import ExitStack, suppress

import pytest
from nats.errors import Error
from parity.cluster import NatsServer

from skillyard import skill

LARGE = "x" * 1_200_000


@skill(idempotent=True, timeout_seconds=120)
async def echo(text: str) -> str:
    """Give the text back."""
    return text


@pytest.fixture
def servers(tmp_path):
    with ExitStack() as stack:
        ports = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)
        ]
    routes = [f"nats://127.0.0.1:{port}" for port in ports]
    config = 'server_name: s{0}\ncluster {{name: c, listen: "127.0.0.1:{0}", routes: {1}}}'
    with ExitStack() as stack:
        yield {
            f"s{port}": stack.enter_context(NatsServer(tmp_path / f"s{port}", config.format(port, routes)))
            for port in ports
        }


@pytest.fixture
def server(servers):
    return next(iter(servers.values()))


async def test_large_values_still_travel_once_the_server_that_led_the_store_is_dead(team, servers):
    nats = ",".join(server.url for server in servers.values())
    jetstream = (await team.client()).jetstream(timeout=1)

    async def has_formed():
        with suppress(Error):
            return await jetstream.add_stream(name="probe", num_replicas=3)

    await team.until(has_formed)
    await team.worker(echo, nats=nats)
    caller = await team.caller(nats=nats)

    async def works():
        outcome = await caller.executor.execute("echo", {"text": LARGE})
        return outcome.is_ok() and outcome.value.output == LARGE

    assert await works()
    stream = await (await team.client()).jetstream().stream_info("OBJ_skillyard")
    await asyncio.to_thread(servers[stream.cluster.leader].kill)
    assert await works()
