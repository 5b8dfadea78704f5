"""What LangChain's own converters and ChatOpenAI send for our tools."""

import json
from typing import Any, Literal

import httpx2
import jsonschema_rs
import pytest
from langchain.agents import create_agent
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_google_genai._function_utils import convert_to_genai_function_declarations
from langchain_openai import ChatOpenAI
from providers.rules import nodes
from providers.samples import add, chart

from skillyard.providers.langchain import skill_tools


async def shape(
    rows: list[dict], labels: dict[str, int], note: str | dict, extra: Any, level: Literal[1, 2] = 1
) -> list:
    """Give back the arguments."""
    return [rows, labels, note, extra, level]


WRITTEN = {"rows": ['{"a": 1}'], "labels": '{"b": 2}', "note": '{"c": 3}', "extra": "[4]", "level": 2}


@pytest.fixture
async def tools(start, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    listed, searched = await start(shape, chart, add), await start(add, max_listed_skills=0)
    return {tool.name: tool for runtime in (listed, searched) for tool in skill_tools(runtime)}


async def test_objects_with_free_keys_survive_strict_mode(tools):
    strict = {name: convert_to_openai_tool(tool, strict=True)["function"] for name, tool in tools.items()}
    for node in (node for function in strict.values() for node in nodes(function["parameters"])):
        assert "type" in node or "anyOf" in node
        assert node.get("type") != "object" or node["additionalProperties"] is False
    for name, arguments, output in [
        ("shape", WRITTEN, [[{"a": 1}], {"b": 2}, {"c": 3}, [4], 2]),
        ("call_skill", {"name": "add", "arguments": '{"a": 1, "b": 2}'}, 3),
    ]:
        jsonschema_rs.validate(strict[name]["parameters"], arguments)
        assert json.loads(await tools[name].ainvoke(arguments)) == output
    jsonschema_rs.validate(strict["read_result"]["parameters"], {"handle": "a", "offset": 0, "find": None})
    assert await tools["call_skill"].ainvoke({"name": "add", "arguments": {"a": 1}}) == "11"


async def test_gemini_is_given_no_object_that_allows_nothing(tools):
    (converted,) = convert_to_genai_function_declarations([*tools.values()])
    members = {each.name: each.parameters.properties for each in converted.function_declarations}
    texts = [members["call_skill"]["arguments"], members["shape"]["labels"], members["shape"]["rows"].items]
    assert all(each.type == "STRING" and "JSON text" in each.description for each in texts)


@pytest.mark.parametrize(
    ("called", "roles"),
    [(["add", "chart"], ["tool", "tool", "user"]), (["chart", "add"], ["tool", "tool"])],
)
async def test_chat_completions_gets_an_image_only_in_a_users_message(tools, called, roles):
    requests = []

    def complete(request):
        requests.append(json.loads(request.content))
        arguments = {"add": '{"a": 1}', "chart": "{}"}
        calls = [
            {"id": name, "type": "function", "function": {"name": name, "arguments": arguments[name]}}
            for name in called
        ]
        message = {"role": "assistant"} | ({"content": "done"} if requests[1:] else {"tool_calls": calls})
        return httpx2.Response(200, json={"choices": [{"message": message}]})

    async with httpx2.AsyncClient(transport=httpx2.MockTransport(complete)) as http:
        model = ChatOpenAI(model="m", api_key="none", base_url="http://127.0.0.1:1", http_async_client=http)
        state = await create_agent(model, [tools["add"], tools["chart"]]).ainvoke({"messages": "Go."})
    answers = requests[1]["messages"][2:]
    assert state["messages"][-1].content == "done"
    assert [each["role"] for each in answers] == roles
    assert all(isinstance(each["content"], str) for each in answers[:2])
    if "user" in roles:
        assert answers[2]["content"][1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
    else:
        assert "only if this is the last tool call" in answers[0]["content"]
