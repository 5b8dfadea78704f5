"""Four users work on one server while its workers are killed.

    pip install '.[all,bench]' && apt-get install nats-server
    python benchmarks/soak.py [--seconds 600] [--no-namespaces]

Some clients use shells, background servers, scripts, undo, keys, uploads and jobs (soak_team.py). Others call
good, slow, crashing and runaway skills, local and remote (soak_calls.py). It checks every answer, that each
workspace ends as its calls say, that no key appears in an answer or a file, that resources return to their
starting level, and that good calls keep their latency. The exit code is 1 if any of these fails.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web
from soak_calls import ERRORS, QUICK, SLOW, Caller
from soak_site import USERS, Site
from soak_team import Client, contents_of

from skillyard.sandbox.gateway.authority import Authority

TEAM_CLIENTS = 12
# How many callers, what they call, and their mean pause in seconds.
CALLERS = [(12, QUICK, 0.5), (4, SLOW, 0.5), (4, [*ERRORS], 2.0)]
WARMING_SECONDS = 30
CALM_SECONDS = 10
MEMORY_SLACK = 1.1
LATENCY_SLACK = 1.5


async def api(key, request):
    """Answers only to the real key, and carelessly repeats it."""
    if request.headers.get("X-Key") != key:
        return web.Response(status=401)
    return web.Response(text=f"{request.path[1:]} {key}", headers={"X-Key": key})


async def work(site, clients, seconds, killing=False):
    """Gives the median and the 99th percentile of the good calls' latency, in ms."""
    site.latencies, end = [], time.monotonic() + seconds
    killer = [site.kill_until(end)] if killing else []
    await asyncio.gather(*killer, *(each.work_until(end) for each in clients))
    cuts = statistics.quantiles([took * 1000 for took in site.latencies], n=100)
    return cuts[49], cuts[98]


async def soak(site, authority, seconds):
    await (runner := web.ServerRunner(web.Server(partial(api, site.key)))).setup()
    tls = authority.context_for(frozenset(["localhost"]))
    await web.TCPSite(runner, "127.0.0.1", site.api_port, ssl_context=tls).start()
    team = [Client(site, USERS[number % len(USERS)], number) for number in range(TEAM_CLIENTS)]
    kinds = [(names, pause) for many, names, pause in CALLERS for _ in range(many)]
    callers = [Caller(site, USERS[number % len(USERS)], number, *kind) for number, kind in enumerate(kinds)]
    good = [each for each in callers if each.names is QUICK]
    # Idle connections close early, or they would count among the descriptors of the server at rest.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=1)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{site.port}", connector=connector) as site.session:
        async with asyncio.timeout(60):
            while b"far.once" not in await site.request(USERS[0], "GET", "skills"):
                await asyncio.sleep(0.2)
        # So that the starting level has all that is loaded once.
        await work(site, [*team, *callers], WARMING_SECONDS)
        latencies = {"alone, before": await work(site, good, CALM_SECONDS)}
        before = await site.at_rest()
        latencies["among the rest"] = await work(site, [*team, *callers], seconds, killing=True)
        latencies["alone, after"] = await work(site, good, CALM_SECONDS)
        after = await site.at_rest()
    await runner.cleanup()

    print(f"Steps: {dict(site.outcomes)}. Kills: {dict(site.kills)}")
    for name, level in before.items():
        print(f"{name}: {level} before, {after[name]} after")
        if after[name] > level * (MEMORY_SLACK if name.startswith("memory") else 1):
            site.faults.append(f"{name} did not return to the starting level")
    for name, (median, worst) in latencies.items():
        print(f"Good calls {name}: median {median:.1f} ms, 99th percentile {worst:.0f} ms")
    if latencies["alone, after"][0] > LATENCY_SLACK * latencies["alone, before"][0]:
        site.faults.append("good calls became slower")
    check_files(site, team)


def check_files(site, team):
    wanted = {f"{each.user}/{each.name}/{name}": text for each in team for name, text in each.files.items()}
    found = contents_of(site.folder / "workspace/skillyard-users", outputs_too=True)
    del found[".gitignore"]
    site.faults += [
        f"the workspaces and the calls differ in {each}" for each in found.items() ^ wanted.items()
    ]
    site.faults += [f"{each} was left behind" for each in site.folder.glob("workspace/**/.skillyard-*")]
    stored = [each for each in site.folder.rglob("*") if each.is_file()]
    for each in stored:
        site.look_for_key(each.read_bytes(), each)
    print(f"Searched {len(stored)} files for the key")
    if "Traceback" in (log := (site.folder / "log").read_text()):
        site.faults.insert(0, log[log.index("Traceback") :][:3000])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--no-namespaces", action="store_true", help="confine as in Docker")
    options, authority = parser.parse_args(), Authority()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        site = Site(Path(folder).resolve(), stack, not options.no_namespaces, authority)
        asyncio.run(soak(site, authority, options.seconds))
    print(f"Faults: {len(site.faults)}", *site.faults[:30], sep="\nFAULT: ")
    return 1 if site.faults else 0


if __name__ == "__main__":
    sys.exit(main())
