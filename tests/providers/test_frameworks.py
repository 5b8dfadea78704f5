"""Each framework's own loop: two slips, a large result, its handle passed on, and an image."""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from providers.rules import assert_accepted
from providers.samples import PNG, add, chart, count, echoing, report

LISTED = ["add", "report", "count", "chart", "files__echo", "read_result"]
ECHOED = {"config": 1, "self": 2, "run_manager": 3}


@pytest.fixture
async def runtime(start, monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    skills = [echoing(name="files.echo", permissions=["files"]), echoing(name="hidden", permissions=["root"])]
    return await start(add, report, count, chart, *skills, user_permissions={"ada": ["files"]})


def plan(results):
    """What a model would call, as each result comes in."""
    yield "add", {"aa": 1}
    yield "add", {"a": "one"}
    yield "add", {"a": "1"}
    yield "report", {}
    yield "count", {"rows": re.search(r"result://\w+", results[-1])[0] + "/rows"}
    yield "files__echo", ECHOED
    yield "chart", {}


def assert_followed(results):
    slip, second_slip, total, preview, rows, echoed, _ = results
    assert "Did you mean 'a'?" in slip
    assert "invalid_params" in second_slip
    assert (total, rows, json.loads(echoed)) == ("11", "10000", ECHOED)
    assert len(preview) < 5000


async def test_a_pydantic_ai_agent_uses_the_skills(runtime):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    from skillyard.providers.pydantic_ai import SkillToolset

    steps = plan(results := [])

    async def model(messages, info):
        assert [tool.name for tool in info.function_tools] == LISTED
        results.extend(part.content for part in messages[-1].parts if part.part_kind == "tool-return")
        step = next(steps, None)
        return ModelResponse([ToolCallPart(*step) if step else TextPart("done")])

    agent = Agent(FunctionModel(model), toolsets=[SkillToolset(runtime, user_id="ada")])
    assert (await agent.run("Go.")).output == "done"
    assert_followed(results)
    assert results[-1][1].data == PNG


async def test_a_langchain_agent_uses_the_skills(runtime):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.utils.function_calling import convert_to_openai_tool

    from skillyard.providers.langchain import skill_tools

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            assert [tool.name for tool in tools] == LISTED
            assert list(map(convert_to_openai_tool, tools))[:2] == runtime.registry.get_schemas()[:2]
            return self

        def _generate(self, messages, *others, **named):
            results[:] = [message.content for message in messages if message.type == "tool"]
            return super()._generate(messages, *others, **named)

    def replies():
        for n, (name, arguments) in enumerate(plan(results)):
            yield AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"c{n}"}])
        yield "done"

    results = []
    agent = create_agent(Model(messages=replies()), skill_tools(runtime, user_id="ada"))
    messages = (await agent.ainvoke({"messages": "Go."}))["messages"]
    assert (messages[-1].content, messages[2].status) == ("done", "error")
    assert_followed(results)
    assert results[-1][1]["mime_type"] == "image/png"


@pytest.mark.parametrize("strict", [False, True])
async def test_an_openai_agents_agent_uses_the_skills(runtime, strict):
    from agents import Agent, RunConfig, Runner
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    from skillyard.providers.openai_agents import skill_tools

    steps = plan(results := [])

    def reply(call):
        assert [tool.name for tool in call.tools] == LISTED
        results[:] = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
        step = next(steps, None)
        return [function_call(*step, call_id=f"c{len(results)}") if step else assistant_message("done")]

    tools = skill_tools(runtime, user_id="ada", strict=strict)
    agent = Agent(name="tester", model=ScriptedModel([ModelStep.respond(reply)] * 8), tools=tools)
    result = await Runner.run(agent, "Go.", run_config=RunConfig(tracing_disabled=True))
    assert (result.final_output, tools[0].strict_json_schema) == ("done", strict)
    assert_followed(results)
    assert results[-1][1]["type"] == "input_image"


@pytest.mark.parametrize(
    ("extra", "library"),
    [("langchain", "langchain_core"), ("openai-agents", "agents"), ("pydantic-ai", "pydantic_ai")],
)
def test_an_adapter_without_its_framework_names_the_extra(extra, library):
    code = (
        f"import sys; sys.modules[{library!r}] = None; import skillyard.providers.{extra.replace('-', '_')}"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    last = done.stderr.splitlines()[-1]
    assert last.startswith("ModuleNotFoundError")
    assert f"install 'skillyard[{extra}]'" in last


def test_the_example_agent_answers_through_an_endpoint(workspace, monkeypatch):
    requests = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            last = requests[-1]["messages"][-1]
            function = {"name": "math_calculate", "arguments": '{"expression": "17 * 23"}'}
            asked = {"tool_calls": [{"id": "c", "type": "function", "function": function}]}
            said = {"content": f"It is {last['content']}."} if last["role"] == "tool" else asked
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"role": "assistant"} | said}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        example = Path(__file__).parents[2] / "examples" / "agent" / "agent.py"
        command = [sys.executable, example, "--model", "m", "--builtin", "math_calculate", "What is 17 * 23?"]
        done = subprocess.run(command, cwd=workspace, capture_output=True, text=True, check=False)
        server.shutdown()
    assert done.stdout == "It is 391.\n", done.stderr
    assert_accepted(requests[0]["tools"], "openai")
