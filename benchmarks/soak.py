"""64 clients call good, slow, crashing and runaway skills on one server, while its workers are killed.

    pip install '.[all,bench]' && apt-get install nats-server && python benchmarks/soak.py [--seconds 600]

It checks every answer, that the server's resources return to their starting level, and that good calls keep
their latency. The exit code is 1 if any of these fails.
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import socket
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import aiohttp
import psutil
from wasm import EXECUTE
from wasmtime import wat2wasm

PACKS = Path(__file__).with_name("soak_packs")
QUICK = ["good.warm"] * 4 + ["good.fresh", "good.nested", "good.copy", "script.say", "guest"]
SLOW = ["good.slow", "far.repeatable", "far.once", "abandoned"]
ERRORS = {
    "bad.fail": ("failed", "as planned"),
    "bad.leave": ("failed", "exited with status 3"),
    "bad.crash": ("failed", "SIGSEGV"),
    "bad.spin": ("timeout", "0.3"),
    "bad.hang": ("timeout", "1 s"),
    "bad.hoard": ("limit_exceeded", "MB of memory"),
    "bad.multiply": ("limit_exceeded", "processes"),
    "bad.fill": ("limit_exceeded", "scratch disk"),
    "bad.flood": ("limit_exceeded", "MB of output"),
}
# How many clients, what they call, and their mean pause in seconds.
GOOD_CLIENTS = [(40, QUICK, 0.5)]
ALL_CLIENTS = [*GOOD_CLIENTS, (12, SLOW, 0.5), (12, [*ERRORS], 2.0)]
USERS = 8
IDLE_SECONDS = 3
CALM_SECONDS = 15
MEMORY_SLACK = 1.1
LATENCY_SLACK = 1.5


class Site:
    """A server, NATS and two remote workers. It only ever signals these and their descendants."""

    def __init__(self, folder, stack):
        self.folder, self._stack, self.workspace = folder, stack, folder / "workspace"
        for name in ("workspace", "tmp", "workers-tmp", "guest"):
            (folder / name).mkdir()
        (folder / "guest/pack.yaml").write_text("name: guest\nwasm: echo.wasm\n")
        (folder / "guest/echo.wasm").write_bytes(wat2wasm(EXECUTE))
        self.port, nats_port = free_port(), free_port()
        config = {
            "enable_builtin": False,
            "workspace": "workspace",
            "state_dir": "state",
            "nats": f"nats://127.0.0.1:{nats_port}",
            "user_tokens": {f"user{number}": f"token{number}" for number in range(USERS)},
            "max_concurrent_executions": 64,
            "max_workers": 96,
            "worker_idle_seconds": IDLE_SECONDS,
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        nats = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        self._start([nats, "-a", "127.0.0.1", "-p", nats_port, "-l", folder / "nats.log"], "tmp")
        wait_for_port(nats_port)
        self.remote_workers = [self.start_worker() for _ in range(2)]
        packs = [f"--skills={pack}" for pack in (PACKS / "good", PACKS / "bad", PACKS / "script", "guest")]
        self.server = self._skillyard("serve", f"--port={self.port}", *packs, temporary="tmp")
        wait_for_port(self.port)

    def start_worker(self):
        return self._skillyard("worker", f"--skills={PACKS / 'far'}", temporary="workers-tmp")

    def _skillyard(self, *words, temporary):
        return self._start([sys.executable, "-m", "skillyard", *words, "--config=config.yaml"], temporary)

    def _start(self, words, temporary):
        environment = os.environ | {"TMPDIR": str(self.folder / temporary)}
        log = self._stack.enter_context((self.folder / "log").open("a"))
        process = psutil.Popen([*map(str, words)], cwd=self.folder, env=environment, stderr=log)
        self._stack.callback(stop, process)
        return process

    async def at_rest(self):
        # A worker ends when it has been idle, and as long after, its warm interpreter.
        await asyncio.sleep(2 * IDLE_SECONDS + 4)
        return {
            "memory, MB": round(self.server.memory_info().rss / 2**20, 1),
            "descriptors": self.server.num_fds(),
            "processes": len(self.server.children(recursive=True)),
            "scratch folders": len(os.listdir(self.folder / "tmp")),
            "files in the workspace": len(os.listdir(self.workspace)),
            "remote scratch folders": len(os.listdir(self.folder / "workers-tmp")),
        }


class Load:
    def __init__(self, site):
        self.site, self.random, self.numbers = site, random.Random(1), count()
        self.kills, self.outcomes, self.wrong = defaultdict(list), Counter(), []

    async def run(self, clients, seconds, killing=False):
        """When each quick call that succeeded began, and how long it took."""
        self.latencies, started = [], time.monotonic()
        self.end = started + seconds
        connector = aiohttp.TCPConnector(limit=0)
        async with (
            aiohttp.ClientSession(f"http://127.0.0.1:{self.site.port}", connector=connector) as self.session,
            asyncio.TaskGroup() as tasks,
        ):
            for many, names, pause in clients:
                for number in range(many):
                    tasks.create_task(self._client(f"token{number % USERS}", names, pause))
            if killing:
                tasks.create_task(self._kill())
        return [(began - started, took) for began, took in self.latencies]

    async def _client(self, token, names, pause):
        while time.monotonic() < self.end:
            await asyncio.sleep(self.random.uniform(0, 2 * pause))
            name, word = self.random.choice(names), f"word{next(self.numbers)}"
            source, target = (self.site.workspace / f"{word}.{kind}" for kind in ("in", "out"))
            try:
                verdict = await self._call(token, name, word, source, target)
            except (aiohttp.ClientError, TimeoutError) as error:
                verdict = f"no answer: {error!r}"
            if verdict in ("right answer", "right error", "killed", "abandoned"):
                self.outcomes[verdict] += 1
            else:
                self.wrong.append(f"{name}: {verdict}"[:400])
            source.unlink(missing_ok=True)

    async def _call(self, token, name, word, source, target):
        arguments = {} if name in ERRORS else {"word": word}
        if name == "good.copy":
            source.write_text(word)
            arguments = {"source": source.name}
        if name in ("good.copy", "bad.crash"):
            arguments["target"] = target.name
        if name == "abandoned":
            with suppress(TimeoutError):
                early = await self._post(token, "good.slow", arguments | {"seconds": 25}, patience=0.5)
                return self._judge_error(name, early, time.monotonic() - 0.5)
            return "abandoned"
        if name == "good.slow":
            arguments["seconds"] = self.random.uniform(0.2, 2)
        began = time.monotonic()
        answer = await self._post(token, name, arguments, patience=60)
        if not answer["success"]:
            return "it left its output" if target.exists() else self._judge_error(name, answer, began)
        if name in QUICK:
            self.latencies.append((began, time.monotonic() - began))
        said = answer["output"]["data"]["word"] if name == "guest" else answer["output"]
        if name == "good.copy":
            said = said if target.read_text() == word else "a wrong file"
            target.unlink()
        return "right answer" if said == word else f"{said!r} in place of {word!r}"

    def _judge_error(self, name, answer, began):
        code, message = answer["error"]["code"], answer["error"]["message"]
        if name in ERRORS and code == ERRORS[name][0] and ERRORS[name][1] in message:
            return "right error"
        # A kill takes a moment to show, and a dead remote worker some seconds.
        if name == "far.once" and "may or may not have run" in message:
            return "killed" if self._killed_since("remote", began - 6) else message
        if code == "failed" and "SIGKILL" in message and self._killed_since("local", began - 1):
            return "killed"
        return f"{code}: {message}"

    def _killed_since(self, kind, moment):
        return any(at >= moment for at in self.kills[kind][-1:])

    async def _post(self, token, name, arguments, patience):
        headers = {"Authorization": f"Bearer {token}"}
        async with (
            asyncio.timeout(patience),
            self.session.post(f"/v1/skills/{name}", json=arguments, headers=headers) as response,
        ):
            return await response.json()

    async def _kill(self):
        site = self.site
        for turn in count(1):
            await asyncio.sleep(self.random.uniform(1, 3))
            if time.monotonic() >= self.end:
                return
            if turn % 10 == 0:
                self.kills["remote"].append(time.monotonic())
                site.remote_workers.pop(0).kill()
                site.remote_workers.append(site.start_worker())
                continue
            with suppress(psutil.NoSuchProcess, IndexError):
                # Workers and their supervisors, but not what a skill itself has started.
                victims = [each for each in site.server.children(recursive=True) if each.name() != "sleep"]
                self.random.choice(victims).kill()
                self.kills["local"].append(time.monotonic())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port):
    for _ in range(600):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError(f"Nothing listens on port {port}.")


def stop(process):
    with suppress(psutil.NoSuchProcess):
        process.terminate()
    process.wait()


def spread(latencies):
    cuts = statistics.quantiles([took * 1000 for _, took in latencies], n=100)
    return cuts[49], cuts[98]


async def soak(site, seconds):
    load = Load(site)
    # So that the starting level has all that is loaded once, and a full history of calls.
    await load.run(ALL_CLIENTS, 2 * CALM_SECONDS)
    calm_before = await load.run(GOOD_CLIENTS, CALM_SECONDS)
    before = await site.at_rest()
    during = await load.run(ALL_CLIENTS, seconds, killing=True)
    calm_after = await load.run(GOOD_CLIENTS, CALM_SECONDS)
    after = await site.at_rest()

    kills = {kind: len(moments) for kind, moments in load.kills.items()}
    print(f"Calls: {dict(load.outcomes)}, wrong: {len(load.wrong)}. Kills: {kills}")
    faults = load.wrong[:20]
    for name, level in before.items():
        print(f"{name}: {level} before, {after[name]} after")
        if after[name] > level * (MEMORY_SLACK if name.startswith("memory") else 1):
            faults.append(f"{name} did not return to the starting level")
    fifths = [[each for each in during if part <= 5 * each[0] / seconds < part + 1] for part in range(5)]
    phases = {"alone, before": calm_before, "alone, after": calm_after}
    phases |= {f"in fifth {number} of the soak": part for number, part in enumerate(fifths, 1)}
    for name, latencies in phases.items():
        print("Good calls {}: median {:.1f} ms, 99th percentile {:.0f} ms".format(name, *spread(latencies)))
    for early, late in ((calm_before, calm_after), (fifths[0], fifths[-1])):
        if spread(late)[0] > LATENCY_SLACK * spread(early)[0]:
            faults.append("good calls became slower")
    if "Traceback" in (log := (site.folder / "log").read_text()):
        faults.append(log[log.index("Traceback") :][:3000])
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        faults = asyncio.run(soak(Site(Path(folder), stack), seconds))
    print(*(f"FAULT: {fault}" for fault in faults), sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
