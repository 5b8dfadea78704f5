"""Runs the protocol's official conformance suite on loopback. It needs Node 22 and npx.

    python tests/mcp_servers/conformance/run.py [the suite's options]

With no options it runs every scenario on both wires, and fails on any outcome that the baseline beside
it does not expect.
"""

import asyncio
import sys
import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path

from skillyard import Runtime, SkillsConfig, skill
from skillyard.servers.http import HttpApp
from skillyard.servers.http.server import Server, listen
from skillyard.skills.base import Skill

HERE = Path(__file__).parent
SUITE = ["npx", "--yes", "@modelcontextprotocol/conformance@0.2.0-alpha.12", "server"]
GUARDED = ["elicitation", "request_state", "tampered_state"]


RUNS = [
    *(
        ["--requirements", wire, "--expected-failures", HERE / f"{wire}.yaml"]
        for wire in ("2026-07-28", "2025-11-25")
    ),
    *(["--scenario", f"sep-2640-skills-{part}"] for part in ("enumeration", "manifest", "directory")),
]


class Renamed(Skill):
    """The suite calls its tools by bare names, which a pack cannot give."""

    def __init__(self, entry, name):
        self.definition, self._skill = replace(entry.definition, name=name), entry.skill

    def run(self, call):
        return self._skill.run(call)


def furnish(registry):
    for entry in registry.entries("fixture"):
        name = entry.definition.name.removeprefix("fixture.")
        names = [name]
        if name == "guarded":
            names = ["test_streaming_elicitation", "test_missing_capability"]
            names += [f"test_input_required_result_{kind}" for kind in GUARDED]
        for bare in names:
            registry.register(Renamed(entry, bare))
    numbers = count()

    async def test_trigger_tool_change() -> None:
        """Add a tool."""
        registry.register(skill(name=f"added_{next(numbers)}")(test_trigger_tool_change))

    registry.register(test_trigger_tool_change)


async def main(options):
    with tempfile.TemporaryDirectory() as folder, listen("127.0.0.1", 0) as listener:
        config = SkillsConfig(skill_paths=[HERE / "skills"], workspace=folder, max_listed_skills=100)
        async with Runtime(config) as runtime:
            furnish(runtime.registry)
            # Some checks wait only half a second, which a first start of the worker can take.
            (await runtime.executor.execute("fixture.test_simple_text")).unwrap()
            server = Server(HttpApp(runtime, auth=False))
            serving = asyncio.create_task(server.serve([listener]))
            url, failed = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", 0
            for words in [options] if options else RUNS:
                suite = await asyncio.create_subprocess_exec(*SUITE, "--url", url, *words, cwd=folder)
                failed |= await suite.wait()
            server.stop()
            await serving
    return failed


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
