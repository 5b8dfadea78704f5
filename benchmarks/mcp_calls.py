"""MCP calls and start-up, beside the SDK's high-level server and FastMCP. It needs wrk.

Each server adds two integers, or runs the built-in `current_datetime`, in process. Over HTTP each is one
worker on uvloop and httptools, Skillyard checks its token, and the peers run in their fastest mode, with
JSON answers. Over stdio a bare client sends one call at a time. The start is that of `skillyard mcp`.
Skillyard keeps its audit log, as its commands do by default. The peers keep no log.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

TOKEN = "a-token-for-this-benchmark"
TARGETS = {"FastMCP": 2, "SDK": 1}
SERVERS = ["Skillyard", *TARGETS]
MODERN, OLDER = "2026-07-28", "2025-11-25"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
}
HELLO = {"protocolVersion": OLDER, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
ADD = {"name": "add", "arguments": {"a": 1, "b": 2}}
TELL_TIME = {"name": "current_datetime", "arguments": {"timezone": "+05:30"}}


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def serve_skillyard(listener):
    from skillyard import Runtime, SkillsConfig
    from skillyard.servers.event_loop import run
    from skillyard.servers.http import HttpApp
    from skillyard.servers.http.server import Server
    from skillyard.servers.mcp import serve_stdio

    async def serve():
        async with Runtime(SkillsConfig(audit=True, state_dir=os.getcwd(), enable_builtin=True)) as runtime:
            runtime.registry.register(add)
            await (
                Server(HttpApp(runtime, token=TOKEN)).serve([listener]) if listener else serve_stdio(runtime)
            )

    run(serve())


def serve_peer(name, listener):
    if name == "SDK":
        from mcp.server import MCPServer

        server, quiet = MCPServer("peer", log_level="ERROR"), {}
    else:
        from fastmcp import FastMCP

        server, quiet = FastMCP("peer"), {"show_banner": False, "log_level": "ERROR"}
    server.tool()(add)

    @server.tool()
    async def current_datetime(timezone: str) -> str:
        """Get the current date and time."""
        from skillyard.catalog import clock  # Not earlier, where it would slow the peer's start.

        return await clock.current_datetime.function(SimpleNamespace(metadata={}), timezone=timezone)

    if not listener:
        return server.run(**quiet)
    from serving import plain_uvicorn

    app = (server.streamable_http_app if name == "SDK" else server.http_app)(json_response=True)
    return plain_uvicorn(app).run([listener])


def message(method, params, number=1):
    numbered = {} if number is None else {"id": number}
    return json.dumps({"jsonrpc": "2.0", **numbered, "method": method, "params": params})


def spawn(command, stack, **options):
    import psutil

    folder = stack.enter_context(tempfile.TemporaryDirectory())
    process = stack.enter_context(psutil.Popen(command, **{"cwd": folder} | options))
    stack.callback(process.kill)
    return process


def own_command(name):
    return [sys.executable, Path(__file__).resolve(), "--serve", name]


def connect(command, stack, version, **options):
    process = spawn(command, stack, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)

    def ask(method, params, number=1):
        params = params | {"_meta": ENVELOPE} if version == MODERN else params
        process.stdin.write(f"{message(method, params, number)}\n".encode())
        process.stdin.flush()
        return number and json.loads(process.stdout.readline())["result"]

    if version == OLDER:
        ask("initialize", HELLO)
        ask("notifications/initialized", {}, None)
    return process, ask


def cpu_seconds(process):
    return sum(process.cpu_times()[:4])


def check(result):
    value = result["structuredContent"]["result"]
    if value != 3 and not str(value).endswith("+05:30"):
        sys.exit(f"A wrong answer: {result}")


def over_stdio(name, stack, seconds, version, call):
    process, ask = connect(own_command(name), stack, version)
    check(ask("tools/call", call))

    def measure():
        calls, before, started = 0, cpu_seconds(process), time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            calls += 1
            check(ask("tools/call", call, calls))
        return elapsed / calls, (cpu_seconds(process) - before) / calls

    return measure


def over_http(name, stack, seconds, call):
    import httpx2
    import serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*own_command(name), "--socket", str(listener.fileno())]
        process = spawn(command, stack, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    body = message("tools/call", call | {"_meta": ENVELOPE})
    routing = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": call["name"]}
    serving.HEADERS |= routing | {"Accept": "application/json, text/event-stream"}
    script = Path(stack.enter_context(tempfile.TemporaryDirectory()), "request.lua")
    script.write_text(f"wrk.method = 'POST'\nwrk.body = '{body}'\n")

    def measure():
        answer = httpx2.post(url, content=body, headers=serving.HEADERS, timeout=60, trust_env=False)
        check(answer.json()["result"])
        rate, microseconds = serving.load(process, url, script, seconds)
        return 1 / rate, microseconds / 1e6

    return measure


def from_spawn(name, stack, _):
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    command, call = own_command(name), ADD
    if name == "Skillyard":
        command, call = [sys.executable, "-m", "skillyard", "mcp"], {"name": "current_datetime"}

    def measure():
        with ExitStack() as running:
            started = time.perf_counter()
            process, ask = connect(command, running, MODERN, cwd=folder)
            if not ask("tools/list", {})["tools"] or ask("tools/call", call).get("isError"):
                sys.exit(f"{name} gave no answer.")
            return time.perf_counter() - started, cpu_seconds(process)

    measure()  # Fills the caches, as any start but the first finds them.
    return measure


def compare(title, prepare, args, targets, *more):
    from timing import readable, report

    with ExitStack() as stack:
        rivals = {name: prepare(name, stack, args.seconds, *more) for name in SERVERS}
        rounds = [{name: measure() for name, measure in rivals.items()} for _ in range(args.rounds)]
    medians = {
        name: [statistics.median(one[name][part] for one in rounds) for part in (0, 1)] for name in rivals
    }
    figures = [f"{name} {readable(wall)} ({readable(cpu)} of CPU)" for name, (wall, cpu) in medians.items()]
    print(f"{title}: {', '.join(figures)}")
    for peer, target in targets.items():
        report(f"MCP {title}", {name: medians[name][0] for name in ("Skillyard", peer)}, target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1, help="of load in each round")
    parser.add_argument("--only", default="", help="a part of a title")
    parser.add_argument("--serve", choices=SERVERS, help=argparse.SUPPRESS)
    parser.add_argument("--socket", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        listener = args.socket and socket.socket(fileno=args.socket)
        serve_skillyard(listener) if args.serve == "Skillyard" else serve_peer(args.serve, listener)
    else:
        for title, prepare, targets, *more in [
            ("over HTTP", over_http, TARGETS, ADD),
            ("current_datetime over HTTP", over_http, TARGETS, TELL_TIME),
            ("over stdio", over_stdio, TARGETS, MODERN, ADD),
            ("current_datetime over stdio", over_stdio, TARGETS, MODERN, TELL_TIME),
            (f"over stdio at {OLDER}", over_stdio, TARGETS, OLDER, ADD),
            ("from spawn to first answer", from_spawn, {"FastMCP": 1}),
        ]:
            if args.only in title:
                compare(title, prepare, args, targets, *more)
