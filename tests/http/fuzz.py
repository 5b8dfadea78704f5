"""Runs Schemathesis against a server of our own on loopback:  .venv/bin/python tests/http/fuzz.py

Schemathesis needs an older jsonschema-rs than Skillyard does, so uv runs it in an environment of its own.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from parity.house import FurnishedRuntime, build

from skillyard import SkillsConfig
from skillyard.servers.http import HttpApp
from skillyard.servers.http.server import Server, listen

SCHEMATHESIS = [sys.executable, "-m", "uv", "tool", "run", "--python", sys.executable, "schemathesis==4.32.5"]
CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance,ignored_auth"
# 504 and 503 are the right answers for the skills that always time out and for the pack that is broken.
SETTINGS = """[checks.not_a_server_error]
expected-statuses = ["2xx", "4xx", 503, 504]
"""


async def fuzz(folder, options):
    (folder / "schemathesis.toml").write_text(SETTINGS)
    async with FurnishedRuntime(SkillsConfig.from_file(build(folder))) as runtime:
        runtime.registry.remove("tools.linger")
        with listen("127.0.0.1", 0) as listener:
            server = Server(HttpApp(runtime, token="secret"))
            document = f"http://127.0.0.1:{listener.getsockname()[1]}/openapi.json"
            serving = asyncio.create_task(server.serve([listener]))
            fuzzer = await asyncio.create_subprocess_exec(
                *(*SCHEMATHESIS, "run", document, "--header", "Authorization: Bearer secret"),
                *("--checks", CHECKS, "--seed", "1", "--max-examples", "30", *options),
                cwd=folder,
            )
            exit_code = await fuzzer.wait()
            server.stop()
            await serving
            return exit_code


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(fuzz(Path(scratch), sys.argv[1:])))
