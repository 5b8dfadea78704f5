"""Requests a second over HTTP, beside FastAPI. It needs wrk (Debian: apt-get install wrk).

Each server is one worker on uvloop and httptools, with no access log, and runs the same function in process.
Skillyard checks its token. FastAPI has the easier job: it checks none.
The audit log, which `skillyard serve` keeps by default, is written to a temporary folder.
"""

import argparse
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack
from functools import partial
from json import dumps, loads
from pathlib import Path
from types import SimpleNamespace

import psutil
import uvicorn
from timing import report

TOKEN = "a-token-for-this-benchmark"
HEADERS = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
TARGET = 2
OPERATION = {"type": "execute_code_skill", "skill_path": "/toolfs/add", "skill_data": {"a": 1, "b": 2}}
# By title: the path, the body, and whether an answer is right.
REQUESTS = {
    "POST /v1/skills/add": ("/v1/skills/add", {"a": 1, "b": 2}, lambda answer: answer["output"] == 3),
    "POST /v1/skills/current_datetime": (
        "/v1/skills/current_datetime",
        {"timezone": "+05:30"},
        lambda answer: answer["output"].endswith("+05:30"),
    ),
    "GET /toolfs/add?a=1&b=2": ("/toolfs/add?a=1&b=2", None, lambda answer: answer["result"] == 3),
    "POST /toolfs/skills/execute": (
        "/toolfs/skills/execute",
        {"operations": [OPERATION]},
        lambda answer: answer["results"][0]["code"]["output"] == 3,
    ),
}


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def serve_skillyard(listener, as_mounted=False, audit=True):
    from skillyard import Runtime, SkillsConfig
    from skillyard.servers.event_loop import run
    from skillyard.servers.http import HttpApp
    from skillyard.servers.http.server import Server

    async def serve():
        config = SkillsConfig(audit=audit, state_dir=os.getcwd(), enable_builtin=True)
        async with Runtime(config) as runtime:
            runtime.registry.register(add)
            app = HttpApp(runtime, token=TOKEN)
            await (plain_uvicorn(app) if as_mounted else Server(app)).serve([listener])

    run(serve())


def serve_fastapi(listener):
    from fastapi import FastAPI
    from pydantic import BaseModel

    from skillyard.catalog.clock import current_datetime

    class Zone(BaseModel):
        timezone: str

    class Arguments(BaseModel):
        a: int
        b: int

    class Operation(BaseModel):
        type: str
        skill_path: str
        skill_data: Arguments

    class Operations(BaseModel):
        operations: list[Operation]

    app = FastAPI()

    # With a return type, FastAPI encodes by its fastest way.
    @app.post("/v1/skills/add")
    async def call(given: Arguments) -> dict:
        return {"success": True, "output": await add(given.a, given.b)}

    @app.post("/v1/skills/current_datetime")
    async def tell_time(given: Zone) -> dict:
        context = SimpleNamespace(metadata={})
        output = await current_datetime.function(context, timezone=given.timezone)
        return {"success": True, "output": output, "metadata": context.metadata}

    @app.get("/toolfs/add")
    async def read(a: int, b: int) -> dict:
        return {"success": True, "result": await add(a, b)}

    @app.post("/toolfs/skills/execute")
    async def execute(given: Operations) -> dict:
        sums = [await add(each.skill_data.a, each.skill_data.b) for each in given.operations]
        return {"results": [{"success": True, "code": {"output": total}} for total in sums]}

    plain_uvicorn(app).run([listener])


def plain_uvicorn(app):
    lean = {"access_log": False, "proxy_headers": False, "server_header": False, "log_level": "error"}
    return uvicorn.Server(uvicorn.Config(app, loop="uvloop", http="httptools", **lean))


SERVERS = {
    "Skillyard": serve_skillyard,
    "without its audit log": partial(serve_skillyard, audit=False),
    "its app on plain uvicorn": partial(serve_skillyard, as_mounted=True),
    "FastAPI": serve_fastapi,
}


def start(name, folder, stack):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, __file__, "--serve", name, "--socket", str(listener.fileno())]
        process = psutil.Popen(command, pass_fds=[listener.fileno()], cwd=folder)
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process, f"http://127.0.0.1:{listener.getsockname()[1]}"


def check(url, body, is_right):
    request = urllib.request.Request(url, body and dumps(body).encode(), HEADERS)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
        if not is_right(loads(answer.read())):
            sys.exit(f"{url} gave a wrong answer.")


def load(process, url, script, seconds):
    """Requests a second, and the server's processor time for each, in microseconds."""
    headers = [f"--header={name}: {value}" for name, value in HEADERS.items()]
    before = sum(process.cpu_times()[:2])
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", f"--script={script}", *headers, url]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=seconds + 30).stdout
    if "Non-2xx" in printed or "Socket errors" in printed:
        sys.exit(f"Some requests failed:\n{printed}")
    count, rate = (
        int(re.search(r"(\d+) requests in", printed)[1]),
        re.search(r"Requests/sec: +(\S+)", printed)[1],
    )
    return float(rate), (sum(process.cpu_times()[:2]) - before) / count * 1e6


def compare(rounds, seconds):
    with ExitStack() as stack:
        script = Path(stack.enter_context(tempfile.TemporaryDirectory()), "request.lua")
        servers = {name: start(name, script.parent, stack) for name in SERVERS}
        for title, (path, body, is_right) in REQUESTS.items():
            script.write_text(f"wrk.method = 'POST'\nwrk.body = '{dumps(body)}'\n" if body else "")
            runs = {name: [] for name in servers}
            for _ in range(rounds):
                for name, (process, url) in servers.items():
                    check(url + path, body, is_right)
                    runs[name].append(load(process, url + path, script, seconds))
            medians = {
                name: [*map(statistics.median, zip(*done, strict=True))] for name, done in runs.items()
            }
            figures = [
                f"{name} {rate:,.0f}/s at {cpu:.0f} us of CPU" for name, (rate, cpu) in medians.items()
            ]
            print(", ".join(figures))
            target = None if path.endswith("/execute") else TARGET  # A batch of one is no usual request.
            report(title, {name: 1 / medians[name][0] for name in ("Skillyard", "FastAPI")}, target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1, help="of load in each round")
    parser.add_argument("--serve", choices=SERVERS, help=argparse.SUPPRESS)
    parser.add_argument("--socket", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        SERVERS[args.serve](socket.socket(fileno=args.socket))
    else:
        compare(args.rounds, args.seconds)
