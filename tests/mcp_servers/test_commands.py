import asyncio
import json
import os
import subprocess
import sys

import fastmcp
import psutil
import pytest
from fastmcp.client.transports import StdioTransport
from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult, ToolListChangedNotification
from parity.processes import SLEEPER, Command, _is_sleep

NOISY = f'''{SLEEPER}
from skillyard import skill
print("at import")

@skill(requires_confirmation=True, permissions=["shout"])
def shout(text: str) -> str:
    """Print."""
    print("in a worker")
    return text.upper()
'''
PROGRAM = '''
import asyncio, os, subprocess
from skillyard import Runtime, SkillsConfig
from skillyard.servers.mcp import serve_stdio

def noisy(text: str) -> str:
    """Print in every way, and read the input."""
    print("by print")
    os.write(1, b"by descriptor")
    subprocess.run("echo by a child; cat; sleep 0.2", shell=True)
    return text

async def main():
    async with Runtime(SkillsConfig(max_request_mb=0.1)) as runtime:
        runtime.registry.register(noisy)
        await serve_stdio(runtime)

asyncio.run(main())
'''
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def line(number, name, **arguments):
    params = {"name": name, "arguments": arguments, "_meta": ENVELOPE}
    return json.dumps({"jsonrpc": "2.0", "method": "tools/call", "params": params, "id": number}) + "\r\n"


@pytest.fixture
def words(write_pack, skills_folder, workspace, tmp_path):
    write_pack("noisy", NOISY)
    settings = {"enable_builtin": False, "user_permissions": {"ada": ["shout"]}, "state_dir": "state"}
    (config := tmp_path / "config.yaml").write_text(json.dumps(settings))
    options = ["--skills", skills_folder, "--workspace", workspace, "--config", config, "--user", "ada"]
    return ["-m", "skillyard", "mcp", *map(str, options)]


def sleeper():
    return next(filter(_is_sleep, psutil.Process().children(True)), None)


async def test_the_official_client_confirms_cancels_and_hears_of_changes(words, mode, write_pack, until):
    async def agree(*_):
        return ElicitResult(action="accept", content={"ok": True})

    async def note(message):
        told.append(type(message))

    told, server = [], StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))
    async with Client(
        server, mode=mode, cache=None, elicitation_callback=agree, message_handler=note
    ) as client:
        assert (await client.call_tool("noisy__shout", {"text": "é" * 9000})).content[0].text == "É" * 9000

        call = asyncio.create_task(client.call_tool("noisy__sleep", {"seconds": 60}))
        child = await until(sleeper)
        call.cancel()
        await until(lambda: not child.is_running())

        if mode == "legacy":
            write_pack("later", SLEEPER)
            await until(lambda: ToolListChangedNotification in told)
        else:
            async with client.listen(tools_list_changed=True) as changes:
                write_pack("later", SLEEPER)
                await anext(aiter(changes))
        assert "later__sleep" in [tool.name for tool in (await client.list_tools()).tools]


async def test_fastmcp_calls_over_stdio(words, tmp_path):
    transport = StdioTransport(
        sys.executable, words, dict(os.environ), keep_alive=False, log_file=tmp_path / "log"
    )
    async with fastmcp.Client(transport) as client:
        assert (await client.call_tool("noisy__sleep", {"seconds": 0})).structured_content == {
            "result": "rested"
        }


async def test_a_signal_ends_the_server_and_its_running_call(words, until):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *words], text=True, **pipes) as server:
        server.stdin.write(line(1, "noisy__sleep", seconds=60))
        server.stdin.flush()
        child = await until(sleeper)
        server.terminate()
        assert (server.wait(30), server.stderr.read()) == (0, "")
    await until(lambda: not child.is_running())


async def test_serve_ends_a_cancelled_worker_and_stops_quietly_with_clients_connected(
    words, workspace, until
):
    server = Command(["serve", "--port", "0", "--no-auth", *words[3:-2]], workspace)
    try:
        url = f"{server.url}/mcp"
        async with Client(url, mode="legacy") as older, Client(url) as current:
            for client in (older, current):
                call = asyncio.create_task(client.call_tool("noisy__sleep", {"seconds": 60}))
                child = await until(sleeper)
                call.cancel()
                await until(lambda child=child: not child.is_running())
            async with current.listen(tools_list_changed=True):
                server.process.terminate()
                assert await asyncio.to_thread(server.finish) == 0
        assert server.said.splitlines() == [f"Serving on {server.url}", f"Console: {server.url}/console/"]
    finally:
        server.close()


def test_stdout_holds_only_answers_whatever_is_printed_or_sent(workspace):
    lines = ["\ufeff" + line(1, "noisy", text="a"), "\n", "not JSON\n", line(2, "noisy", text="x" * 200_000)]
    lines.append(line(3, "noisy", text="c").strip())
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(
        command, input="".join(lines), capture_output=True, text=True, cwd=workspace, check=True
    )
    answers = {answer["id"]: answer for answer in map(json.loads, done.stdout.splitlines())}
    assert [answers[number]["result"]["content"][0]["text"] for number in (1, 3)] == ["a", "c"]
    assert "max_request_mb" in answers[2]["error"]["message"]
    assert all(f"by {way}" in done.stderr for way in ("print", "descriptor", "a child"))


def test_a_mistyped_user_is_refused(words):
    done = subprocess.run([sys.executable, *words[:-1], "adda"], capture_output=True, text=True, input="")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean 'ada'?" in done.stderr


def test_the_sdk_is_not_imported_until_mcp_is_used(workspace):
    program = (
        "import asyncio, sys, skillyard.cli.commands.serve, skillyard as s\n"
        "runtime = s.Runtime(); asyncio.run(runtime.start())\n"
        "skillyard.cli.commands.serve.HttpApp(runtime, token='t')\n"
        "sys.exit('mcp' in sys.modules or 'mcp_types' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=workspace, check=True)
