"""The four ways in. Each gives `call(skill, arguments)`, whose answer is the output or a way to fetch it."""

import asyncio
import http.client
import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec import json

from skillyard import SkillsConfig
from sweeping.host import Host

# With -P, the files beside it cannot shadow other modules.
COMMAND = [sys.executable, "-P", str(Path(__file__).with_name("host.py"))]
TOKEN = "a-token-for-this-benchmark"
MCP_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


class CallError(Exception):
    pass


def output_of(envelope):
    if not envelope["success"]:
        raise CallError("{code}: {message}".format(**envelope["error"]))
    return envelope["output"]


@contextmanager
def started(*words, **options):
    with subprocess.Popen(list(map(str, words)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def python(config):
    with asyncio.Runner() as loop:
        runtime = Host(SkillsConfig.from_file(config))

        def call(skill, arguments):
            # Not `run`, whose handler of Ctrl-C takes the repr of every result.
            result = loop.get_loop().run_until_complete(runtime.executor.execute(skill, arguments))
            call.peak_mb = runtime.executor.history.recent()[0].peak_memory_mb
            if result.is_err():
                raise CallError(f"{result.unwrap_err().code}: {result.unwrap_err().message}")
            return result.unwrap().output

        call.runtime = runtime
        try:
            loop.run(runtime.start())
            yield call
        finally:
            loop.run(runtime.close())


@contextmanager
def cli(config):
    def call(skill, arguments):
        chosen = config if skill.startswith("remote.") else config.with_stem("local")
        command = [*COMMAND, "run", skill, "--config", chosen, "--json", "--params", "-"]
        return output_of(json.decode(subprocess.run(command, input=json.encode(arguments), stdout=-1).stdout))

    yield call


@contextmanager
def over_http(config):
    options = {"env": os.environ | {"SKILLYARD_TOKEN": TOKEN}, "stderr": subprocess.PIPE, "text": True}
    with started(*COMMAND, "serve", "--config", config, "--port", 0, **options) as server:
        port = next(line for line in server.stderr if line.startswith("Serving on")).rpartition(":")[2]
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}

        def request(method, path, body=None):
            with closing(http.client.HTTPConnection("127.0.0.1", int(port))) as connection:
                connection.request(method, path, body, headers)
                return connection.getresponse().read()

        def call(skill, arguments):
            return output_of(json.decode(request("POST", f"/v1/skills/{skill}", json.encode(arguments))))

        call.request = request
        yield call


@contextmanager
def mcp(config):
    with started(
        *COMMAND, "mcp", "--config", config, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:

        def tool(name, /, **arguments):
            params = {"name": name, "arguments": arguments, "_meta": MCP_META}
            server.stdin.write(
                json.encode({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
            )
            server.stdin.write(b"\n")
            server.stdin.flush()
            result = json.decode(server.stdout.readline())["result"]
            if result["isError"]:
                raise CallError(result["content"][0]["text"])
            return result["content"][0]["text"]

        def whole(text):
            """A model reads a preview, so fetching the rest is a part of the check and not of the call."""
            if cut := re.search(r"The whole is (\S+) \. Page", text):
                text, offset = "", [0]
                while offset:
                    page = tool("read_result", handle=cut[1], offset=int(offset[0]))
                    piece, _, note = page.rpartition("\n")
                    text, offset = text + piece, re.findall(r"offset=(\d+)", note)
            return json.decode(text) if text.startswith(("{", "[")) else text

        def call(skill, arguments):
            text = tool("call_skill", name=skill, arguments=arguments)
            return lambda: whole(text)

        yield call


FRONTS = {"Python": python, "CLI": cli, "HTTP": over_http, "MCP": mcp}
