"""A remote call against Celery on Redis, and a CPU-bound skill on two workers against one.

Needs nats-server, redis-server and the extras `nats` and `bench`. Everything runs on loopback. Skillyard's
skill is confined, and its worker keeps the audit log. Celery has its default pool, a process for each core.
"""

import asyncio
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

import uvloop
from timing import figure, race, report

from skillyard import Runtime, SkillsConfig

BATCH = 200
ROUNDS = 3
TOOLS = '''
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b

def burn() -> int:
    """Keep a core busy."""
    return sum(number * number for number in range(1_000_000))
'''
TASKS = """
from celery import Celery

app = Celery(broker="redis://127.0.0.1:{port}/0", backend="redis://127.0.0.1:{port}/1")

@app.task
def add(a, b):
    return a + b
"""


@contextmanager
def running(folder, *words):
    variables = os.environ | {"XDG_STATE_HOME": str(folder / "state"), "C_FORCE_ROOT": "1"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, words)), cwd=folder, env=variables, **quiet) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


@contextmanager
def listening(folder, program, *words):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")
    with running(folder, found, *words, "--port", port) as process:
        while process.poll() is None:
            with socket.socket() as client:
                if not client.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.05)
        yield port


@contextmanager
def worker(folder, url, core=None):
    pinned = [] if core is None else ["taskset", "--cpu-list", core]
    words = ["-m", "skillyard", "worker", "--nats", url, "--skills", "tools"]
    with running(folder, *pinned, sys.executable, *words) as process:
        assert any(line.startswith("Serving on") for line in process.stderr)
        yield


async def against_celery(folder, url, config):
    with ExitStack() as stack:
        port = stack.enter_context(listening(folder, "redis-server", "--bind", "127.0.0.1", "--save", ""))
        (folder / "tasks.py").write_text(TASKS.format(port=port))
        stack.enter_context(running(folder, sys.executable, "-m", "celery", "--app", "tasks", "worker"))
        stack.enter_context(worker(folder, url))
        sys.path.append(str(folder))
        task = import_module("tasks").add

        async def ours():
            assert (await caller.executor.execute("tools.add", {"a": 1, "b": 2})).unwrap().output == 3

        async def theirs():
            assert task.delay(1, 2).get(timeout=60) == 3

        async def our_batch():
            await asyncio.gather(*(ours() for _ in range(BATCH)))

        async def their_batch():
            assert all(sent.get(timeout=60) == 3 for sent in [task.delay(1, 2) for _ in range(BATCH)])

        async with Runtime(config) as caller:
            report("A remote call", await race({"Skillyard": ours, "Celery": theirs}), 2)
            times = await race({"Skillyard": our_batch, "Celery": their_batch})
        report(f"{BATCH} remote calls at once", times, 2)
        print("    " + ", ".join(f"{name} {BATCH / taken:,.0f} calls/s" for name, taken in times.items()))


async def burn_rate(config):
    async with Runtime(config) as caller:

        async def rate(count):
            started = time.perf_counter()
            for outcome in await asyncio.gather(
                *(caller.executor.execute("tools.burn") for _ in range(count))
            ):
                outcome.unwrap()
            return count / (time.perf_counter() - started)

        await rate(20)
        return statistics.median([await rate(40) for _ in range(ROUNDS)])


async def scaling(folder, url, config):
    """Each worker has one core, as a machine of its own would. The caller and the server share them."""
    first, second, *_ = os.sched_getaffinity(0)
    with worker(folder, url, first):
        one = await burn_rate(config)
        with worker(folder, url, second):
            two = await burn_rate(config)
    print(f"CPU-bound: one worker {one:.1f} calls/s, two {two:.1f}")
    figure("Two workers against one, on a CPU-bound skill", two / one, "x", at_least=1.8)


async def main():
    with tempfile.TemporaryDirectory() as top:
        (pack := (folder := Path(top)) / "tools").mkdir()
        (pack / "pack.yaml").write_text("{name: tools, module: tools.py}")
        (pack / "tools.py").write_text(TOOLS)
        with listening(folder, "nats-server", "--addr", "127.0.0.1") as port:
            config = SkillsConfig(nats=(url := f"nats://127.0.0.1:{port}"), workspace=folder)
            await against_celery(folder, url, config)
            await scaling(folder, url, config)


if __name__ == "__main__":
    uvloop.run(main())
