"""code_execute beside a fresh Python under bubblewrap, and beside FastMCP's code mode, in one run.

    pip install ".[bench]" && apt-get install bubblewrap && python benchmarks/code_mode.py

Both sides of the second race call the same two functions in the host process. Every answer is checked.
"""

import asyncio
import sys

from calls import BUBBLEWRAP, command
from fastmcp import FastMCP
from fastmcp.experimental.transforms.code_mode import CodeMode, MontySandboxProvider
from timing import race, report

from skillyard import Runtime, SkillsConfig

LINES = 100_000
VALUES = {
    "text": "".join(f"{number:08},a line of an export from some database,ok\n" for number in range(LINES)),
    "records": [{"id": 10**7 + number, "name": "a row of a table", "ok": True} for number in range(LINES)],
}


async def export(kind: str) -> dict:
    """Give 5 MB."""
    return {"data": VALUES[kind]}


async def count(data: str | list) -> dict:
    """Count the characters or records."""
    return {"count": len(data)}


def ours(runtime, code, **expected):
    async def call():
        output = (await runtime.executor.execute("code_execute", {"code": code})).unwrap().output
        assert expected.items() <= output.items()

    return call


def code_mode(server, code, expected):
    async def call():
        assert (await server.call_tool("execute", {"code": code})).structured_content == expected

    return call


async def main():
    # Its default of 100 MB is too little for the records.
    sandbox = MontySandboxProvider(limits={"max_feed_duration_secs": 60.0, "max_memory": 1 << 30})
    server = FastMCP("data", tools=[export, count], transforms=[CodeMode(sandbox_provider=sandbox)])
    config = SkillsConfig(
        enable_builtin=True, builtin_skills=["code_execute"], anonymous_permissions=["code_execute"]
    )
    async with Runtime(config) as runtime:
        runtime.registry.register(export)
        runtime.registry.register(count)
        rivals = {
            "Skillyard": ours(runtime, "print(1 + 2)", stdout="3\n"),
            "bubblewrap": command(*BUBBLEWRAP, sys.executable, "-I", "-c", "print(1 + 2)", prints=b"3"),
        }
        report("code_execute of print(1 + 2)", await race(rivals), target=3)
        for kind, value in VALUES.items():
            code, answer = f"CALL('count', CALL('export', {{'kind': '{kind}'}}))", {"count": len(value)}
            rivals = {
                "Skillyard": ours(runtime, code.replace("CALL", "call_skill"), value=answer),
                "FastMCP": code_mode(server, f"return {code.replace('CALL', 'await call_tool')}", answer),
            }
            report(f"Code passing 5 MB of {kind} between skills", await race(rivals), target=2)


if __name__ == "__main__":
    asyncio.run(main())
