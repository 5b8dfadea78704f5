import asyncio
import json

import anthropic.types as anthropic
import jsonschema_rs
import pytest
from google.genai import types as gemini
from openai.types.chat import ChatCompletion, ChatCompletionMessageParam
from openai.types.responses import Response
from openai.types.responses.response_input_param import FunctionCallOutput
from providers.rules import assert_fits
from providers.samples import PNG, Place, add, chart, count, echoing, giving, report, taking

from skillyard.providers import ModelTools, Toolbox

CALLS = [("add", {"a": 1, "b": 2}), ("add", {"aa": 1}), ("chart", {})]


def chat_reply(calls):
    made = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for n, (name, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": "One moment.", "tool_calls": made or None}
    choices = [{"index": 0, "finish_reason": "tool_calls", "message": message}]
    reply = ChatCompletion(id="r", created=0, model="m", object="chat.completion", choices=choices)
    return reply, reply.choices[0].message, reply.choices[0].message.tool_calls


def responses_reply(calls):
    made = [
        {
            "type": "function_call",
            "id": "item",
            "call_id": f"c{n}",
            "name": name,
            "arguments": json.dumps(given),
        }
        for n, (name, given) in enumerate(calls)
    ]
    reply = Response.construct(
        object="response", output=[{"type": "reasoning", "id": "t", "summary": []}, *made]
    )
    return reply, reply.output


def anthropic_reply(calls):
    made = [
        {"type": "tool_use", "id": f"c{n}", "name": name, "input": given}
        for n, (name, given) in enumerate(calls)
    ]
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    content = [{"type": "text", "text": "One moment."}, search, *made]
    usage = {"input_tokens": 1, "output_tokens": 1}
    reply = anthropic.Message.construct(type="message", role="assistant", content=content, usage=usage)
    return reply, reply.content


def gemini_reply(calls):
    made = [
        {"function_call": {"id": f"c{n}", "name": name, "args": given}}
        for n, (name, given) in enumerate(calls)
    ]
    content = {"role": "model", "parts": [{"text": "One moment."}, *made]}
    reply = gemini.GenerateContentResponse(candidates=[{"content": content}])
    return reply, reply.candidates[0].content, reply.function_calls


REPLIES = {
    "openai": chat_reply,
    "openai-responses": responses_reply,
    "anthropic": anthropic_reply,
    "gemini": gemini_reply,
}


@pytest.fixture
def respond(start):
    async def respond(format, calls=CALLS, **options):
        """The messages, which must be the same for each form that the reply can be given in."""
        tools = ModelTools(await start(add, chart, giving("")), format, **options)
        forms = REPLIES[format](calls)
        dicts = [forms[0].model_dump(by_alias=by_alias) for by_alias in (False, True)]
        answers = [await tools.respond(form) for form in (*forms, *dicts)]
        assert len({len(json.dumps(answer)) for answer in answers}) == 1
        return answers[0]

    return respond


async def test_chat_gets_tool_messages_and_then_the_images(respond):
    good, bad, drawn, images = messages = await respond("openai")
    assert_fits(list[ChatCompletionMessageParam], messages)
    assert good == {"role": "tool", "tool_call_id": "c0", "content": "3"}
    assert bad["content"].startswith("invalid_params: ")
    assert "Sales" in drawn["content"]
    assert images["content"][1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
    assert len(await respond("openai", images=False)) == 3


async def test_responses_gets_function_call_outputs(respond):
    good, bad, drawn = messages = await respond("openai-responses")
    assert_fits(list[FunctionCallOutput], messages)
    assert good == {"type": "function_call_output", "call_id": "c0", "output": "3"}
    assert bad["output"].startswith("invalid_params: ")
    assert [part["type"] for part in drawn["output"]] == ["input_text", "input_image"]


async def test_anthropic_gets_one_message_of_tool_results(respond):
    (message,) = await respond("anthropic", [*CALLS, ("give", {})])
    assert message["role"] == "user"
    assert_fits(list[anthropic.ToolResultBlockParam], message["content"])
    good, bad, drawn, empty = message["content"]
    assert good == {"type": "tool_result", "tool_use_id": "c0", "content": "3", "is_error": False}
    assert bad["is_error"]
    assert drawn["content"][1]["source"]["media_type"] == "image/png"
    assert empty["content"] == "[no output]"


async def test_gemini_gets_one_response_for_each_call_and_then_the_images(respond):
    results, images = map(gemini.Content.model_validate, await respond("gemini"))
    good, bad, _ = (part.function_response for part in results.parts)
    assert (good.id, good.name, good.response) == ("c0", "add", {"output": "3"})
    assert bad.response["error"].startswith("invalid_params: ")
    assert images.parts[1].inline_data.data == PNG


async def test_the_floats_that_gemini_sends_for_integers_arrive_as_integers(respond):
    (message,) = await respond("gemini", [("add", {"a": 1.0, "b": 2.0})])
    assert message["parts"][0]["function_response"]["response"] == {"output": "3"}


@pytest.mark.parametrize("format", REPLIES)
async def test_a_reply_with_no_calls_needs_no_messages(respond, format):
    assert await respond(format, []) == []


@pytest.mark.parametrize("format", ["openai", "openai-responses", "anthropic"])
async def test_the_call_in_which_a_reply_was_cut_off_does_not_run(start, format):
    reply = REPLIES[format]([("add", {"a": 1, "b": 2}), ("add", {"a": 1})])[0]
    if format == "openai":
        reply.choices[0].finish_reason = "length"
    elif format == "anthropic":
        reply.stop_reason = "max_tokens"
    else:
        reply.status = "incomplete"
    told = json.dumps(await ModelTools(await start(add), format).respond(reply))
    assert '"3"' in told
    assert '"11"' not in told
    assert "add did not run, since your reply was cut off" in told


async def test_a_reply_from_another_api_is_refused_before_anything_runs(start):
    with pytest.raises(ValueError, match="Use 'anthropic'"):
        await ModelTools(await start(add), "openai").respond(anthropic_reply(CALLS)[0])


async def test_a_mistyped_option_is_refused(start):
    with pytest.raises(TypeError, match="user_id"):
        ModelTools(await start(), user="ada")


async def test_the_calls_run_at_once_and_are_answered_in_order(start):
    barrier = asyncio.Barrier(5)

    async def meet(n: int) -> int:
        """Wait for the others."""
        await barrier.wait()
        return n

    tools = ModelTools(await start(meet, default_timeout_seconds=5))
    messages = await tools.respond(chat_reply([("meet", {"n": n}) for n in range(5)])[0])
    assert [message["content"] for message in messages] == list("01234")


@pytest.mark.parametrize(("strict", "limit"), [(True, 5), (False, None)])
async def test_a_strict_models_null_means_the_default(start, strict, limit):
    async def find(place: Place, near: str | None, limit: int | None = 5) -> list:
        """Find."""
        return [place.floor, near, limit]

    tools = ModelTools(await start(find), strict=strict)
    arguments = {"place": {"city": "Oslo", "floor": None}, "near": None, "limit": None}
    (message,) = await tools.respond(chat_reply([("find", arguments)])[0])
    assert json.loads(message["content"]) == [1, None, limit]


@pytest.mark.parametrize("listed", [40, 0])
async def test_a_strict_model_can_pass_a_handle_for_a_list(start, listed):
    toolbox = Toolbox(await start(report, count, max_listed_skills=listed))
    tools = ModelTools(toolbox, strict=True, user_id="ada")
    name, arguments = "count", {"rows": (await toolbox.call("report", {}, "ada")).handle + "/rows"}
    if not listed:
        name, arguments = "call_skill", {"name": name, "arguments": json.dumps(arguments)}
    function = next(tool["function"] for tool in tools.schemas() if tool["function"]["name"] == name)
    assert function["strict"]
    jsonschema_rs.validate(function["parameters"], arguments)
    assert (await tools.respond(chat_reply([(name, arguments)])[0]))[0]["content"] == "10000"


async def test_a_strict_model_can_leave_out_what_only_another_subcommand_needs(start):
    rule = {"if": {"properties": {"command": {"const": "add"}}}, "then": {"required": ["file"]}}
    schema = taking(["command"], command={"enum": ["add", "list"]}, file={"type": "string"})
    tools = ModelTools(await start(echoing(schema | {"allOf": [rule]})), strict=True)
    calls = [("echo", {"command": command, "file": None}) for command in ("list", "add")]
    listed, added = await tools.respond(chat_reply(calls)[0])
    assert listed["content"] == '{"command":"list"}'
    assert "needs the parameter 'file'" in added["content"]
