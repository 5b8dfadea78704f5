"""Each runtime stands for a process of its own: they share only Redis."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time

import pytest
import redis

from skillyard import Context, skill
from skillyard.core import shared_cache

DRAWING = '''
    import os
    from skillyard import skill

    @skill(cacheable=True)
    def draw(label: str = "") -> str:
        """A new answer each time that it really runs."""
        return os.urandom(8).hex()
'''


@skill(cacheable=True, environment=["REGION"])
def draw(label: str = "") -> str:
    """A new answer each time that it really runs."""
    return os.urandom(8).hex()


class Server:
    def __init__(self, folder):
        self._socket = f"{folder}/redis"
        self.url = f"unix://:hunter2@{self._socket}"
        self.settings = {"cache_backend": "redis", "redis_url": self.url}

    def start(self):
        options = ["--port", "0", "--unixsocket", self._socket, "--save", "", "--requirepass", "hunter2"]
        self.process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        with socket.socket(socket.AF_UNIX) as probe:
            while probe.connect_ex(self._socket):  # Its file is there a moment before Redis listens.
                assert self.process.poll() is None
                time.sleep(0.01)

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.wait()


@pytest.fixture
def server():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        (server := Server(folder)).start()
        yield server
        server.stop()


async def drawn(runtime, name="draw", user=None, **params):
    return (await runtime.executor.execute(name, params, user)).unwrap()


async def test_one_process_answers_from_what_another_worked_out(start, server):
    first, second = [await start(draw, **server.settings) for _ in range(2)]
    fresh, recalled = await drawn(first), await drawn(second)
    assert (fresh.cached, recalled.cached, recalled.output) == (False, True, fresh.output)


async def test_other_arguments_users_names_and_variables_share_nothing(start, server, monkeypatch):
    first, second = [await start(draw, **server.settings) for _ in range(2)]
    answers = [await drawn(first), await drawn(second, label="a"), await drawn(second, user="ada")]
    answers.append(await drawn(await start(draw, name="staging", **server.settings)))
    monkeypatch.setenv("REGION", "north")
    answers.append(await drawn(second))
    assert len({answer.output for answer in answers}) == 5


async def test_a_copy_of_a_pack_shares_results_until_it_is_edited(start, server, write_pack, tmp_path):
    original = write_pack("lots", DRAWING)
    copy = shutil.copytree(original, tmp_path / "elsewhere" / "lots")
    fresh = await drawn(await start(skill_paths=[original], **server.settings), "lots.draw")
    watching = await start(skill_paths=[copy], **server.settings)
    await watching.watch()
    assert (await drawn(watching, "lots.draw")).output == fresh.output
    (copy / "tools.py").write_text((copy / "tools.py").read_text().replace("(8)", "(4)"))
    await watching.reload()
    assert len((await drawn(watching, "lots.draw")).output) == 8


async def test_a_result_expires_for_everyone_at_its_first_lifetime(start, server):
    first, second = [await start(draw, cache_ttl_seconds=60, **server.settings) for _ in range(2)]
    await drawn(first)
    assert (await drawn(second)).cached
    with redis.from_url(server.url) as client:
        (key,) = client.keys()
        assert 0 < client.ttl(key) <= 60
        client.delete(key)
    assert not (await drawn(second)).cached


@pytest.mark.parametrize("value", [b"{", b"[1, 2]", b"[]", b"\xff"])
async def test_a_damaged_value_is_a_miss(start, server, value):
    await drawn(await start(draw, **server.settings))
    with redis.from_url(server.url) as client:
        client.set(client.keys()[0], value)
    assert not (await drawn(await start(draw, **server.settings))).cached


async def test_calls_run_while_redis_is_down_and_share_again_once_it_is_back(
    start, server, monkeypatch, caplog
):
    monkeypatch.setattr(shared_cache, "REST_SECONDS", 0)
    first, second = [await start(draw, **server.settings) for _ in range(2)]
    await drawn(first)
    server.stop()
    assert [(await drawn(first, label="down")).cached for _ in range(2)] == [False, True]
    assert caplog.text.count("Redis fails") == 1
    assert "hunter2" not in caplog.text
    server.start()
    assert (await drawn(first, label="up")).output == (await drawn(second, label="up")).output


async def test_calls_run_while_redis_hangs(start, server, monkeypatch):
    monkeypatch.setattr(shared_cache, "PATIENCE_SECONDS", 0.1)
    runtime = await start(draw, **server.settings)
    await drawn(runtime)
    server.process.send_signal(signal.SIGSTOP)
    answers = await asyncio.gather(*(drawn(runtime, label=str(number)) for number in range(40)))
    assert len({answer.output for answer in answers}) == 40


@pytest.mark.parametrize(
    ("url", "cause"), [("http://:hunter2@localhost", "redis://HOST"), ({"env": "UNSET_URL"}, "UNSET_URL")]
)
async def test_an_unusable_address_is_refused_without_its_password(start, url, cause):
    with pytest.raises(ValueError, match=cause) as refused:
        await start(cache_backend="redis", redis_url=url)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("is_shared", [False, True])
async def test_a_result_goes_stale_when_a_skill_below_it_changes(start, server, is_shared):
    @skill(cacheable=True)
    async def relay(context: Context, depth: int) -> str:
        """Ask further down."""
        return await (context.call("relay", {"depth": depth - 1}) if depth else context.call("draw"))

    first = await start(relay, draw, **(server.settings if is_shared else {}))
    second = await start(relay, draw, **server.settings) if is_shared else first
    old = (await drawn(first, "relay", depth=0)).output
    await drawn(first, "relay", depth=1)
    again = await drawn(second, "relay", depth=1)
    assert (again.output, again.cached) == (old, True)
    second.registry.remove("draw")
    second.registry.register(skill(name="draw", description="Another version.")(lambda: "new"))
    assert (await drawn(second, "relay", depth=1)).output == "new"
