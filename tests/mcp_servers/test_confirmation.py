import asyncio

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY, ElicitResult

from skillyard import Context, skill

YES = {"action": "accept", "content": {"ok": True}}
ASKS = {"elicitation": {}}


@pytest.fixture
def erase():
    @skill(requires_confirmation=True)
    async def erase(name: str) -> str:
        """Erase."""
        done.append(name)
        return "erased"

    done = []
    return erase, done


def answering(reply, questions):
    async def answer(_, params):
        questions.append(params.message)
        return ElicitResult(**reply)

    return answer


@pytest.mark.parametrize(
    "reply",
    [YES, {"action": "accept", "content": {"ok": False}}, {"action": "decline"}, {"action": "cancel"}],
)
async def test_a_guarded_skill_runs_only_after_a_yes(serve, mode, erase, reply):
    (guarded, done), questions = erase, []
    site = await serve(guarded)
    async with site.client(mode=mode, elicitation_callback=answering(reply, questions)) as client:
        result = await client.call_tool("erase", {"name": "a\nb"})
    assert questions == ['Run erase?\n"name": "a\\nb"']
    assert (done, result.is_error) == ((["a\nb"], False) if reply is YES else ([], True))


@pytest.mark.parametrize("call", [("tidy", {}), ("call_skill", {"name": "tidy"})])
async def test_each_nested_step_is_asked_for_and_no_earlier_step_runs_twice(serve, mode, erase, call):
    async def tidy(context: Context) -> list:
        """Erase two things at once."""
        done.append("start")
        return await asyncio.gather(*(context.call("erase", {"name": name}) for name in "ab"))

    (guarded, done), questions = erase, []
    site = await serve(guarded, tidy)
    async with site.client(mode=mode, elicitation_callback=answering(YES, questions)) as client:
        result = await client.call_tool(*call)
    assert result.content[0].text == '["erased","erased"]'
    assert (sorted(done), len(questions)) == (["a", "b", "start"], 2)


async def test_a_client_that_cannot_ask_cannot_run_it(serve, erase):
    guarded, done = erase
    site = await serve(guarded)
    async with site.client(mode="legacy") as older, site.client() as current:
        result = await older.call_tool("erase", {"name": "a"})
        assert result.content[0].text.startswith("confirmation_required: erase needs confirmation")
        with pytest.raises(MCPError, match="erase needs confirmation") as refused:
            await current.call_tool("erase", {"name": "a"})
    assert (refused.value.code, done) == (MISSING_REQUIRED_CLIENT_CAPABILITY, [])


async def test_a_yes_counts_once_for_the_call_and_the_user_that_were_asked(serve, erase):
    async def post(token, **more):
        params = {"name": "erase", "arguments": {"name": "a"}, "inputResponses": {"confirm": YES}} | more
        return (await site.post("tools/call", params, token, capabilities=ASKS)).json()

    guarded, done = erase
    site = await serve(guarded)
    state = (await post("ada"))["result"]["requestState"]
    in_arguments = await post("ada", arguments={"name": "a", "requestState": state, "confirm": YES})
    assert in_arguments["result"]["isError"]
    assert "error" in await post("bob", requestState=state)
    assert "error" in await post("ada", requestState=state, arguments={"name": "b"})
    assert done == []
    assert (await post("ada", requestState=state))["result"]["content"][0]["text"] == "erased"
    assert "error" in await post("ada", requestState=state)
    assert done == ["a"]


async def test_a_client_cannot_overrule_the_host_program(serve, mode, erase):
    (guarded, done), questions = erase, []
    site = await serve(guarded, confirm=lambda call: False)
    async with site.client(mode=mode, elicitation_callback=answering(YES, questions)) as client:
        assert (await client.call_tool("erase", {"name": "a"})).is_error
    assert done == questions == []
