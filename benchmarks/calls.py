"""The cost of a call at each level of confinement, beside the peers, in one run.

    pip install ".[bench]" && apt-get install bubblewrap && python benchmarks/calls.py

Every rival adds two integers, and its answer is checked on each call. bubblewrap, sandlock and nono-py
each start Python in a new sandbox.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from sandboxes import SANDBOXES, rival
from timing import figure, race, race_with_pauses, report

from skillyard import Runtime, SkillsConfig

ARGUMENTS = {"a": 1, "b": 2}
FILES = {
    "sums/pack.yaml": "name: sums\nmodule: tools.py\nskills: {fresh: {execution: {sandbox_level: strict}}}",
    "sums/tools.py": (
        "async def warm(a: int, b: int) -> int: return a + b\ndef fresh(a: int, b: int) -> int: return a + b"
    ),
    "arrays/pack.yaml": "name: arrays\nmodule: tools.py\nexecution: {sandbox_level: strict}",
    "arrays/tools.py": "import numpy\ndef add(a: int, b: int) -> int: return int(numpy.add(a, b))",
    "script/SKILL.md": "---\nname: script\ndescription: Adds.\n---\nRun scripts/add.py.",
    "script/scripts/add.py": (
        "import argparse, json\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('a', type=int)\nparser.add_argument('b', type=int)\n"
        "given = parser.parse_args()\nprint(json.dumps(given.a + given.b))"
    ),
    "server.py": (
        "from mcp.server.mcpserver import MCPServer\nserver = MCPServer('sums', log_level='ERROR')\n"
        "@server.tool()\nasync def add(a: int, b: int) -> int: return a + b\nserver.run()"
    ),
}
CALCULATE = [Path(sys.executable).with_name("skillyard"), "run", "math_calculate", "expression=1+2"]
IDLE_RUNTIME = """
import asyncio, psutil, sys
from skillyard import Runtime, SkillsConfig

async def main():
    async with Runtime(SkillsConfig(enable_builtin=True, state_dir=sys.argv[1])) as runtime:
        assert runtime.registry.list_skills()
        host = psutil.Process()
        print(sum(each.memory_info().rss for each in [host, *host.children(recursive=True)]) / 2**20)

asyncio.run(main())
"""


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def ours(runtime, name):
    async def call():
        assert (await runtime.executor.execute(name, ARGUMENTS)).unwrap().output == 3

    return call


def command(*words, prints):
    async def call():
        assert subprocess.run(words, capture_output=True, check=True).stdout.strip() == prints

    return call


def openai_agents():
    from agents import function_tool
    from agents.tool_context import ToolContext

    tool, text = function_tool(add), json.dumps(ARGUMENTS)
    context = ToolContext(None, tool_name="add", tool_call_id="1", tool_arguments=text)

    async def call():
        assert await tool.on_invoke_tool(context, text) == 3

    return call


def mcp_call(server_or_client):
    async def call():
        assert (await server_or_client.call_tool("add", ARGUMENTS)).structured_content == {"result": 3}

    return call


async def pydantic_ai():
    from pydantic_ai import FunctionToolset, RunContext, RunUsage, ToolCallPart
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.tool_manager import ToolManager

    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    manager = await ToolManager(FunctionToolset([add])).for_run_step(context)
    part = ToolCallPart("add", ARGUMENTS)

    async def call():
        assert await manager.handle_call(part) == 3

    return call


async def in_process(runtime):
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("sums", log_level="ERROR")
    server.add_tool(add)
    runtime.registry.register(add)
    peers = {"openai-agents": openai_agents(), "mcp": mcp_call(server), "pydantic-ai": await pydantic_ai()}
    report("A call in process", await race({"Skillyard": ours(runtime, "add"), **peers}), target=2)


async def warm(runtime, folder):
    from mcp import Client, StdioServerParameters

    async with Client(
        StdioServerParameters(command=sys.executable, args=[str(folder / "server.py")])
    ) as client:
        times = await race({"Skillyard": ours(runtime, "sums.warm"), "mcp over stdio": mcp_call(client)})
    report("A warm, confined call (basic)", times, target=5)


async def fresh(runtime, folder):
    """The targets above 2x were set against bubblewrap."""
    plain, with_numpy = ["-c", "print(1 + 2)"], ["-c", "import numpy; print(numpy.add(1, 2))"]
    script = [str(folder / "script/scripts/add.py"), "1", "2"]
    back_to_back, after_pauses = partial(race, seconds=0.15), partial(race_with_pauses, rounds=15)
    for title, skill, program, timed, target in (
        ("A fresh, confined call (strict)", "sums.fresh", plain, back_to_back, 3),
        ("A strict call after a pause", "sums.fresh", plain, after_pauses, 3),
        ("A strict call with numpy", "arrays.add", with_numpy, back_to_back, 15),
        ("A Python script", "script.add", script, back_to_back, 2),
    ):
        peers = {name: rival(name, folder, [sys.executable, "-I", *program], b"3\n") for name in SANDBOXES}
        times = await timed({"Skillyard": ours(runtime, skill), **peers})
        for peer in peers:
            pair = {name: times[name] for name in ("Skillyard", peer)}
            report(title, pair, target if peer == "bubblewrap" else 2)


async def whole_process():
    rivals = {
        "Skillyard": command(*CALCULATE, prints=b"3"),
        "import of FastMCP": command(sys.executable, "-c", "from fastmcp import FastMCP", prints=b""),
    }
    report("skillyard run math_calculate", await race(rivals, rounds=3), target=2)
    with tempfile.TemporaryDirectory() as state:
        for start in ("first start", "later start"):
            megabytes = float(subprocess.check_output([sys.executable, "-c", IDLE_RUNTIME, state]))
            figure(f"An idle runtime with the catalogue listed, {start}", megabytes, "MB", at_most=60)


async def first_run():
    async def with_no_state():
        with tempfile.TemporaryDirectory() as empty:
            folders = (f"XDG_{kind}_HOME={empty}/{kind}" for kind in ("CACHE", "STATE"))
            await command("env", *folders, *CALCULATE, prints=b"3")()

    times = await race({"first": with_no_state}, 0.01, rounds=3)
    figure("skillyard run math_calculate, with an empty state folder", times["first"], "s")


async def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder, workspace = Path(temporary, "skills"), Path(temporary, "workspace")
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text + "\n")
        (workspace / ".git").mkdir(parents=True)
        (workspace / ".env").touch()
        async with Runtime(SkillsConfig(skill_paths=[folder], workspace=workspace)) as runtime:
            await in_process(runtime)
            await warm(runtime, folder)
            await fresh(runtime, folder)
    await whole_process()
    await first_run()


if __name__ == "__main__":
    asyncio.run(main())
