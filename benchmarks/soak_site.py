"""What soak.py runs and measures: a server, NATS and two remote workers."""

import asyncio
import base64
import json
import os
import random
import secrets
import shutil
import socket
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
from wasm import EXECUTE
from wasmtime import wat2wasm

from skillyard.sandbox.linux.confinement import PR_SET_CHILD_SUBREAPER
from skillyard.sandbox.linux.syscalls import syscall

PACKS = Path(__file__).with_name("soak_packs")
USERS = ["ada", "bob", "cyd", "dan"]
IDLE_SECONDS = 3


class Site:
    """It only ever signals the processes that it has started, and their descendants. Clients report to it."""

    def __init__(self, folder, stack, namespaces, authority):
        self.folder, self._stack, self.session = folder, stack, None
        self.port, self.api_port, nats_port = free_port(), free_port(), free_port()
        self.key = f"sk-{secrets.token_hex(16)}"
        self.last_kill = self.last_remote_kill = 0
        self.faults, self.outcomes, self.kills, self.latencies = [], Counter(), Counter(), []
        for name in ("workspace", "tmp", "workers-tmp", "guest"):
            (folder / name).mkdir()
        for user in USERS:
            self.workspace_of(user).mkdir(parents=True)
        (folder / "guest/pack.yaml").write_text("name: guest\nwasm: echo.wasm\n")
        (folder / "guest/echo.wasm").write_bytes(wat2wasm(EXECUTE))
        config = {
            "builtin_skills": ["workspace"],
            "workspace": "workspace",
            "state_dir": "state",
            "namespaces": namespaces,
            "nats": f"nats://127.0.0.1:{nats_port}",
            "user_tokens": {user: f"token-of-{user}" for user in USERS},
            "user_permissions": {user: ["workspace"] for user in USERS},
            "secrets": {"API_KEY": {"host": f"https://localhost:{self.api_port}", "packs": ["workspace"]}},
            "trusted_certificates": authority.pem,
            "max_concurrent_executions": 64,
            "max_workers": 96,
            "worker_idle_seconds": IDLE_SECONDS,
            "shell_idle_seconds": IDLE_SECONDS,
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        syscall("prctl", PR_SET_CHILD_SUBREAPER, 1)
        nats = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        self._start([nats, "-a", "127.0.0.1", "-p", nats_port, "-l", folder / "nats.log"], "tmp")
        self._wait_for_port(nats_port)
        self._remote_workers = [self._start_remote_worker() for _ in range(2)]
        packs = [f"--skills={pack}" for pack in (PACKS / "good", PACKS / "bad", PACKS / "script", "guest")]
        self.server = self._skillyard("serve", f"--port={self.port}", *packs, temporary="tmp")
        self._wait_for_port(self.port)

    def workspace_of(self, user):
        return self.folder / "workspace/skillyard-users" / user

    async def request(self, user, method, route, **body):
        headers = {"Authorization": f"Bearer token-of-{user}"}
        async with self.session.request(method, f"/v1/{route}", headers=headers, **body) as response:
            content = await response.read()
        self.look_for_key(content + repr(response.raw_headers).encode(), f"the answer to {route}")
        return content

    def look_for_key(self, content, place):
        key = self.key.encode()
        if any(form in content for form in (key, key.hex().encode(), base64.b64encode(key)[:-4])):
            self.faults.append(f"the key appears in {place}")

    async def kill_until(self, end):
        chance = random.Random(1)
        for turn in count(1):
            await asyncio.sleep(chance.uniform(0.2, 2))
            if time.monotonic() >= end:
                return
            if turn % 20 == 0:
                self.last_remote_kill = time.monotonic()
                self._remote_workers.pop(0).kill()
                self._remote_workers.append(self._start_remote_worker())
                self.kills["remote"] += 1
                continue
            with suppress(psutil.NoSuchProcess, IndexError):
                # A runaway skill whose `sleep` is killed would end well.
                victims = [each for each in self.server.children(recursive=True) if each.name() != "sleep"]
                self.last_kill = time.monotonic()
                chance.choice(victims).kill()
                self.kills["local"] += 1

    async def at_rest(self):
        # A session or a worker ends when it has been idle, and as long after, its warm interpreter.
        await asyncio.sleep(3 * IDLE_SECONDS + 4)
        family = self._family()
        held = [link for each in family for link in Path(f"/proc/{each.pid}").glob("[fn][ds]/*")]
        kinds = tuple(f"{kind}:[" for kind in os.listdir("/proc/self/ns"))
        mounts = [Path(f"/proc/{each.pid}/mountinfo").read_text() for each in family]
        return {
            "memory, MB": round(self.server.memory_info().rss / 2**20, 1),
            "descriptors": self.server.num_fds(),
            "processes": len(family),
            "mounts": len(set("".join(mounts).splitlines())),
            "namespaces": len({name for name in map(target_of, held) if name.startswith(kinds)}),
            "scratch folders": len(os.listdir(self.folder / "tmp")),
            "remote scratch folders": len(os.listdir(self.folder / "workers-tmp")),
            "unfinished outputs": len(list(self.folder.glob("state/outputs/*"))),
            "unfinished changes": len(list(self.folder.glob("state/changes/*/open/*"))),
        }

    def _family(self):
        """All that was started. Orphans come to this process, which does not reap them."""
        return [
            each
            for each in psutil.Process().children(recursive=True)
            if each.ppid() != os.getpid() or each.status() != psutil.STATUS_ZOMBIE
        ]

    def _start_remote_worker(self):
        return self._skillyard("worker", f"--skills={PACKS / 'far'}", temporary="workers-tmp")

    def _skillyard(self, *words, temporary):
        return self._start([sys.executable, "-m", "skillyard", *words, "--config=config.yaml"], temporary)

    def _start(self, words, temporary):
        environment = os.environ | {"TMPDIR": str(self.folder / temporary), "API_KEY": self.key}
        log = self._stack.enter_context((self.folder / "log").open("a"))
        process = psutil.Popen([*map(str, words)], cwd=self.folder, env=environment, stdout=log, stderr=log)
        self._stack.callback(self._stop, process)
        return process

    def _wait_for_port(self, port):
        for _ in range(300):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            time.sleep(0.1)
        raise TimeoutError(f"Nothing listens on port {port}. {(self.folder / 'log').read_text()}")

    def _stop(self, process):
        with suppress(psutil.NoSuchProcess):
            process.terminate()
        if psutil.wait_procs([process], timeout=20)[1]:
            self.faults.insert(0, f"{process.cmdline()} did not stop")
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def target_of(link):
    try:
        return os.readlink(link)
    except OSError:
        return ""
