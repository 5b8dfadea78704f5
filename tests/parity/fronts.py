"""One entry for each front: it makes a call in that front's way, and gives `Output` or `Failure`.

An entry takes the `World`, the skill's name and its arguments. What a front must start once, it gets
from `world.once`.
"""

import asyncio
import io
import json
import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlencode

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from parity.cluster import NatsServer
from parity.house import FurnishedRuntime

from skillyard import Runtime, SkillsConfig
from skillyard.cli import main
from skillyard.core.toolnames import tool_name
from skillyard.fastskill import FastSkillService
from skillyard.lexigram import Application, SkillExecutorProtocol, SkillsModule
from skillyard.servers.http import HttpApp
from skillyard.servers.http.server import Server, listen
from skillyard.servers.nats import Worker
from skillyard.skills.errors import ERROR_BY_CODE, SkillExecutionError
from skillyard.toolfs import ToolFS

FRONTS = {}


@dataclass
class Output:
    value: Any


@dataclass
class Failure:
    code: str
    message: str


@dataclass
class World:
    config_file: Path
    runtime: Runtime
    stack: AsyncExitStack
    started: dict = field(default_factory=dict)

    async def once(self, start):
        if start not in self.started:
            self.started[start] = await self.stack.enter_async_context(start(self))
        return self.started[start]


def front(call):
    FRONTS[call.__name__] = call
    return call


@front
async def python(world, name, arguments):
    return from_outcome(await world.runtime.executor.execute(name, arguments))


@front
async def lexigram(world, name, arguments):
    async with Application.boot(modules=[SkillsModule.configure(world.runtime)]) as app:
        executor = await app.container.resolve(SkillExecutorProtocol)
        return from_outcome(await executor.execute(name, arguments))


@front
async def fastskill(world, name, arguments):
    tools = FastSkillService(world.runtime).tool_service
    return from_service_result(await tools.execute_tool(*as_service(name), arguments))


@front
async def fastskill_batch(world, name, arguments):
    skill_id, service_name = as_service(name)
    operation = {"skill_id": skill_id, "service_name": service_name, "parameters": arguments}
    [result] = await FastSkillService(world.runtime).execution_service.execute_batch([operation])
    return from_service_result(result)


@front
async def cli(world, name, arguments):
    pairs = [f"{key}={value}" for key, value in as_text(arguments).items()]
    words = ["run", name, *pairs, "--json", "--config", str(world.config_file)]
    with patch("skillyard.runtime.Runtime", FurnishedRuntime), redirect_stdout(io.StringIO()) as printed:
        exit_code = await asyncio.to_thread(main, words)
    outcome = from_envelope(json.loads(printed.getvalue()))
    assert exit_code == (error_class(outcome).exit_code if isinstance(outcome, Failure) else 0)
    return outcome


@front
async def path(world, name, arguments):
    return from_path_answer(await ToolFS(world.runtime).read(as_path(name, arguments)))


@front
async def http(world, name, arguments):
    response = await (await world.once(http_client)).post(f"/v1/skills/{name}", json=arguments)
    return with_fitting_status(response, from_envelope(response.json()))


@front
async def http_path(world, name, arguments):
    response = await (await world.once(http_client)).get(as_path(name, arguments))
    return with_fitting_status(response, from_path_answer(response.json()))


@front
async def http_operations(world, name, arguments):
    operation = {"type": "execute_code_skill", "skill_path": as_path(name, {}), "skill_data": arguments}
    client = await world.once(http_client)
    [result] = (await client.post("/toolfs/skills/execute", json={"operations": [operation]})).json()[
        "results"
    ]
    return from_path_answer(result | {"result": result["code"]["output"]})


@front
async def mcp_http(world, name, arguments):
    return await call_tool(await world.once(mcp_over_http), name, arguments)


@front
async def mcp_stdio_older(world, name, arguments):
    return await call_tool(await world.once(mcp_over_stdio), name, arguments)


@front
async def remote(world, name, arguments):
    return from_outcome(await (await world.once(caller_of_worker)).executor.execute(name, arguments))


@asynccontextmanager
async def caller_of_worker(world):
    with NatsServer(world.config_file.parent / "nats") as server:
        config = replace(world.runtime.config, nats=server.url)
        async with (
            FurnishedRuntime(config, remote_skills=False) as serving,
            Worker(serving),
            Runtime(SkillsConfig(nats=server.url, workspace=config.workspace)) as caller,
        ):
            yield caller


@asynccontextmanager
async def mcp_over_http(world):
    http = await world.once(http_client)
    transport = streamable_http_client(str(http.base_url.join("/mcp")), http_client=http)
    async with in_own_task(Client(transport)) as client:
        yield client


def mcp_over_stdio(world):
    program = (
        "import parity.house, skillyard.runtime as runtime; "
        "runtime.Runtime = parity.house.FurnishedRuntime; import skillyard.cli; skillyard.cli.main()"
    )
    words = ["-c", program, "mcp", "--config", str(world.config_file)]
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    server = StdioServerParameters(command=sys.executable, args=words, env=variables)
    return in_own_task(Client(server, mode="legacy"))


@asynccontextmanager
async def in_own_task(client):
    """The SDK's client must be left by the task that entered it, and each test is another."""
    entered, done = asyncio.Event(), asyncio.Event()

    async def hold():
        async with client:
            entered.set()
            await done.wait()

    holder = asyncio.create_task(hold())
    holder.add_done_callback(lambda _: entered.set())
    await entered.wait()
    yield client
    done.set()
    await holder


async def call_tool(client, name, arguments):
    try:
        result = await client.call_tool(tool_name(name), arguments)
    except MCPError as error:  # The protocol's own, for a client that cannot ask for a confirmation.
        return Failure(*error.message.split(": ", 1))
    text, structured = result.content[0].text, result.structured_content
    if result.is_error:
        return Failure(*text.split(": ", 1))
    if structured is None:
        return Output(text)
    structured.pop("_metadata", None)
    return Output(structured["result"] if structured.keys() == {"result"} else structured)


@asynccontextmanager
async def http_client(world):
    with listen("127.0.0.1", 0) as listener:
        url, headers = f"http://127.0.0.1:{listener.getsockname()[1]}", {"Authorization": "Bearer secret"}
        server = Server(HttpApp(world.runtime, token="secret"))
        serving = asyncio.create_task(server.serve([listener]))
        async with httpx2.AsyncClient(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
            yield client
        server.stop()
        await serving


def as_text(arguments):
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}


def as_path(name, arguments):
    return f"/toolfs/{name.replace('.', '/')}?{urlencode(as_text(arguments))}"


def as_service(name):
    return name.partition(".")[0], name.rpartition(".")[2]


def from_outcome(outcome):
    if outcome.is_ok():
        return Output(outcome.value.output)
    return Failure(outcome.error.code, outcome.error.message)


def from_service_result(result):
    return from_path_answer(result | {"result": result["data"]})


def from_envelope(answer):
    return Output(answer["output"]) if answer["success"] else Failure(**answer["error"])


def from_path_answer(answer):
    return Output(answer["result"]) if answer["success"] else Failure(*answer["error"].split(": ", 1))


def error_class(failure):
    return ERROR_BY_CODE.get(failure.code, SkillExecutionError)


def with_fitting_status(response, outcome):
    assert response.status_code == (error_class(outcome).http_status if isinstance(outcome, Failure) else 200)
    return outcome
