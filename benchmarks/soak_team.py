"""Four users use shells, servers, undo, keys, uploads and jobs on one server, while its workers are killed.

    pip install '.[all,bench]' && python benchmarks/soak_team.py [--seconds 600]

It checks that each workspace ends as its calls say, that no key appears in an answer or a file, and that the
server's resources return to their starting level. The exit code is 1 if any of these fails. It needs Linux.
"""

import argparse
import asyncio
import base64
import json
import os
import random
import re
import secrets
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web
from soak import IDLE_SECONDS, MEMORY_SLACK, free_port, wait_for_port
from soak_client import Client, contents_of

from skillyard.sandbox.linux.confinement import PR_SET_CHILD_SUBREAPER
from skillyard.sandbox.linux.syscalls import syscall

USERS = ["ada", "bob", "cyd", "dan"]
CLIENTS = 12
WARMING_SECONDS = 15
KEY = f"sk-{secrets.token_hex(16)}"
KEY_FORMS = [KEY.encode(), KEY.encode().hex().encode(), base64.b64encode(KEY.encode())[:-4]]


class Site:
    """One server. It only ever signals that process and its descendants."""

    def __init__(self, folder, stack):
        self.folder, self.port, self.api_port = folder, free_port(), free_port()
        self.key, self.open_files = KEY, []
        self.last_kill, self.kills, self.faults, self.outcomes = 0, 0, [], Counter()
        for name in ("workspace", "tmp"):
            (folder / name).mkdir()
        config = {
            "builtin_skills": ["workspace"],
            "workspace": "workspace",
            "state_dir": "state",
            "user_tokens": {user: f"token-of-{user}" for user in USERS},
            "user_permissions": {user: ["workspace"] for user in USERS},
            "secrets": {"API_KEY": {"host": f"localhost:{self.api_port}", "packs": ["workspace"]}},
            "worker_idle_seconds": IDLE_SECONDS,
            "shell_idle_seconds": IDLE_SECONDS,
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        syscall("prctl", PR_SET_CHILD_SUBREAPER, 1)
        log = stack.enter_context((folder / "log").open("a"))
        self.server = psutil.Popen(
            [sys.executable, "-m", "skillyard", "serve", f"--port={self.port}", "--config=config.yaml"],
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder / "tmp"), "API_KEY": KEY},
            stdout=log,
            stderr=log,
        )
        stack.callback(self._stop)
        wait_for_port(self.port)

    def _stop(self):
        self.server.terminate()
        if psutil.wait_procs([self.server], timeout=20)[1]:
            self.faults.insert(0, "the server did not stop")
            self.server.kill()

    async def kill_until(self, end):
        chance = random.Random(1)
        while time.monotonic() < end:
            with suppress(psutil.NoSuchProcess, IndexError):
                self.last_kill = time.monotonic()
                chance.choice([each for each in self.family() if each.pid != self.server.pid]).kill()
                self.kills += 1
            await asyncio.sleep(chance.uniform(0.2, 2))

    async def at_rest(self):
        # A worker ends when it has been idle, and as long after, its warm interpreter.
        await asyncio.sleep(2 * IDLE_SECONDS + 4)
        family = self.family()
        held = [*Path(f"/proc/{self.server.pid}/fd").iterdir()]
        self.open_files.append(Counter(re.sub(r":\[\d+\]", "", target_of(each)) for each in held))
        held += [link for each in family for link in Path(f"/proc/{each.pid}/ns").glob("*")]
        kinds = tuple(f"{kind}:[" for kind in os.listdir("/proc/self/ns"))
        return {
            "memory, MB": round(self.server.memory_info().rss / 2**20, 1),
            "descriptors": sum(each.num_fds() for each in family),
            "processes": len(family),
            "mounts": len({line for each in family for line in lines_of(f"/proc/{each.pid}/mountinfo")}),
            "namespaces": len({name for name in map(target_of, held) if name.startswith(kinds)}),
            "scratch folders": len(os.listdir(self.folder / "tmp")),
        }

    def family(self):
        """The server and all that it started. Orphans come to this process, which does not reap them."""
        return [
            each
            for each in psutil.Process().children(recursive=True)
            if each.ppid() != os.getpid() or each.status() != psutil.STATUS_ZOMBIE
        ]

    def look_for_key(self, content, place):
        if any(form in content for form in KEY_FORMS):
            self.faults.append(f"the key appears in {place}")


def lines_of(path):
    return Path(path).read_text().splitlines()


def target_of(link):
    try:
        return os.readlink(link)
    except OSError:
        return ""


async def api(request):
    """Answers only to the real key, and carelessly repeats it."""
    if request.headers.get("X-Key") != KEY:
        return web.Response(status=401)
    return web.Response(text=f"{request.path[1:]} {KEY}", headers={"X-Key": KEY})


async def soak(site, seconds):
    await (runner := web.ServerRunner(web.Server(api))).setup()
    await web.TCPSite(runner, "127.0.0.1", site.api_port).start()
    # Idle connections close early, or they would count among the descriptors of the server at rest.
    connector = aiohttp.TCPConnector(keepalive_timeout=1)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{site.port}", connector=connector) as session:
        clients = [Client(site, session, USERS[number % len(USERS)], number) for number in range(CLIENTS)]
        # So that the starting level has all that is loaded once.
        await asyncio.gather(*(each.work_until(time.monotonic() + WARMING_SECONDS) for each in clients))
        before, end = await site.at_rest(), time.monotonic() + seconds
        await asyncio.gather(site.kill_until(end), *(each.work_until(end) for each in clients))
        after = await site.at_rest()
    await runner.cleanup()

    print(f"Steps: {dict(site.outcomes)}. Kills: {site.kills}")
    for name, level in before.items():
        print(f"{name}: {level} before, {after[name]} after")
        if after[name] > level * (MEMORY_SLACK if name.startswith("memory") else 1):
            site.faults.append(f"{name} did not return to the starting level")
    if opened := site.open_files[1] - site.open_files[0]:
        print(f"Newly open: {dict(opened)}")
    wanted = {
        f"{each.user}/{each.name}/{name}": text for each in clients for name, text in each.files.items()
    }
    found = contents_of(site.folder / "workspace/skillyard-users", outputs_too=True)
    site.faults += [
        f"the workspaces and the calls differ in {each}" for each in found.items() ^ wanted.items()
    ]
    site.faults += [f"{each} was left behind" for each in site.folder.glob("workspace/**/.skillyard-*")]
    stored = [each for each in site.folder.rglob("*") if each.is_file()]
    for each in stored:
        site.look_for_key(each.read_bytes(), each)
    print(f"Searched {len(stored)} files for the key, in {sorted(os.listdir(site.folder / 'state'))} too")
    if "Traceback" in (log := (site.folder / "log").read_text()):
        site.faults.insert(0, log[log.index("Traceback") :][:3000])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        asyncio.run(soak(site := Site(Path(folder).resolve(), stack), seconds))
    print(f"Faults: {len(site.faults)}", *site.faults[:30], sep="\nFAULT: ")
    return 1 if site.faults else 0


if __name__ == "__main__":
    sys.exit(main())
