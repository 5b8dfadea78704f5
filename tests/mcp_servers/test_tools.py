"""What a client sees of tools, on a real HTTP server."""

import asyncio
import base64
import json
from dataclasses import dataclass

import fastmcp
import pytest
from mcp_types import ResourceListChangedNotification, ToolListChangedNotification
from pydantic import BaseModel

from skillyard import Context, OutputPath, skill

PNG = b"\x89PNG\r\n\x1a\n" + bytes(60_000)


class Place(BaseModel):
    city: str


@skill(read_only=True)
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


async def places(count: int) -> list[Place]:
    """List places."""
    return [Place(city=f"city {number}") for number in range(count)]


async def size(items: list) -> int:
    """Count items."""
    return len(items)


@pytest.fixture
def hold():
    async def hold() -> str:
        """Wait."""
        hold.started.set()
        try:
            await hold.release.wait()
        except asyncio.CancelledError:
            hold.cancelled.set()
            raise
        return "released"

    hold.started, hold.release, hold.cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()
    return hold


async def test_tools_carry_their_schemas_and_hints(serve, mode):
    async with (await serve(add, places)).client(mode=mode) as client:
        assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["add"].input_schema["required"] == ["a", "b"]
        assert tools["add"].output_schema["properties"] == {"result": {"type": "integer"}}
        hints = [tools[name].annotations for name in ("add", "places")]
        assert [(one.read_only_hint, one.destructive_hint) for one in hints] == [(True, False), (False, True)]
        result = await client.call_tool("places", {"count": "1"})
        assert result.structured_content == {"result": [{"city": "city 0"}]}


async def test_a_script_with_subcommands_has_a_schema_that_model_apis_take(serve, skills_folder):
    (scripts := skills_folder / "notes/scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\nname: notes\ndescription: Notes.\n---\n")
    (scripts / "edit.py").write_text(
        "import argparse\nparser = argparse.ArgumentParser()\n"
        "commands = parser.add_subparsers(dest='command', required=True)\n"
        "commands.add_parser('list')\nnew = commands.add_parser('new')\nnew.add_argument('title')\n"
        "parser.parse_args()\n"
    )
    site = await serve(skill_paths=[skills_folder])
    assert "allOf" in site.runtime.registry.get("notes.edit").definition.parameters_schema
    async with site.client() as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        refused = await client.call_tool("notes__edit", {"command": "new"})
    assert tools["notes__edit"].input_schema.keys().isdisjoint(["allOf", "if"])
    assert "needs the parameter 'title'" in refused.content[0].text


async def test_bad_arguments_and_names_are_tool_errors_that_say_the_fix(serve, mode):
    async with (await serve(add)).client(mode=mode) as client:
        for name, arguments, fix in [("add", {"a": 1, "bb": 2}, "'b'?"), ("ad", {}, "'add'?")]:
            result = await client.call_tool(name, arguments)
            assert result.is_error
            assert f"Did you mean {fix}" in result.content[0].text


async def test_an_output_that_breaks_its_schema_still_reaches_the_model(serve):
    async def mean() -> dict[str, float]:
        """Give a mean of nothing."""
        return {"count": 0.0, "mean": float("nan")}

    async with (await serve(mean)).client() as client:
        result = await client.call_tool("mean")
    assert "ran, but its output does not fit its schema" in result.content[0].text
    assert json.loads(result.content[1].text) == {"count": 0, "mean": None}


async def test_a_cut_result_is_valid_and_marked_and_only_its_user_can_pass_it_on(serve, mode):
    site = await serve(places, size)
    async with site.client("ada", mode=mode) as ada, site.client("bob", mode=mode) as bob:
        cut = (await ada.call_tool("places", {"count": 20_000})).structured_content
        assert 0 < len(cut["result"]) < 1000
        [handle] = [word for word in cut["_cut"].split() if word.startswith("result://")]
        assert (await ada.call_tool("size", {"items": handle})).structured_content == {"result": 20_000}
        assert (await bob.call_tool("size", {"items": handle})).is_error


@pytest.mark.parametrize("call", [("convert", {}), ("call_skill", {"name": "convert"})])
async def test_a_client_that_shows_only_structured_content_has_the_metadata(serve, call):
    @skill(output_schema={"type": "object", "properties": {"pages": {}}, "additionalProperties": False})
    async def convert(context: Context):
        """Convert."""
        context.metadata["left_out"] = ["images"]
        return {"pages": 2}

    async with (await serve(convert)).client() as client:
        result = await client.call_tool(*call)
    assert result.structured_content == {"pages": 2, "_metadata": {"left_out": ["images"]}}


async def test_a_chart_is_image_content(serve, mode):
    async def chart() -> dict:
        """Draw."""
        return {"mime_type": "image/png", "data": PNG}

    async with (await serve(chart)).client(mode=mode) as client:
        text, image = (await client.call_tool("chart")).content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)
    assert len(text.text) < 500


async def test_progress_arrives_rising_and_before_the_result(serve, mode, until):
    async def count(context: Context) -> None:
        """Count."""
        for done in (1, 2, 2, 1, float("nan"), 3):
            context.progress(done, 3, "counting")

    async def note(*progress):
        seen.append(progress)

    seen = []
    async with (await serve(count)).client(mode=mode) as client:
        assert not (await client.call_tool("count", progress_callback=note)).is_error
        await until(lambda: len(seen) >= 3)
    assert seen == [(done, 3, "counting") for done in (1, 2, 3)]


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_cancelled_call_is_stopped(serve, mode, hold, streamed):
    async def ignore(*_):
        pass

    async with (await serve(hold, add)).client(mode=mode) as client:
        call = asyncio.create_task(client.call_tool("hold", progress_callback=ignore if streamed else None))
        await hold.started.wait()
        call.cancel()
        await hold.cancelled.wait()
        assert (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text == "3"


async def test_a_user_lists_and_calls_only_what_that_user_may(serve, mode):
    site = await serve(skill(name="pay", permissions=["pay"])(size), user_permissions={"ada": ["pay"]})
    async with site.client("ada", mode=mode) as ada, site.client("bob", mode=mode) as bob:
        assert "pay" in [tool.name for tool in (await ada.list_tools()).tools]
        assert (await bob.list_tools()).tools == []
        assert not (await ada.call_tool("pay", {"items": []})).is_error
        assert (await bob.call_tool("pay", {"items": []})).content[0].text.startswith("permission_denied")


async def test_many_skills_are_searched_for_and_the_listing_stays_small(serve):
    site = await serve(add, *(skill(name=f"size_{number}")(size) for number in range(500)))
    assert len((await site.post("tools/list", {})).content) < 4000
    async with site.client() as client:
        found = await client.call_tool("search_skills", {"query": "add integers"})
        name = json.loads(found.content[0].text)[0]["name"]
        result = await client.call_tool("call_skill", {"name": name, "arguments": {"a": 1, "b": 2}})
        assert result.content[0].text == "3"


async def test_a_grant_is_announced_to_a_current_client(serve):
    site = await serve(skill(name="pay", permissions=["pay"])(size))
    async with site.client("ada") as client, client.listen(tools_list_changed=True) as changes:
        site.runtime.executor.permissions.grant("ada", "pay")
        await anext(aiter(changes))
        assert "pay" in [tool.name for tool in (await client.list_tools()).tools]


async def test_a_new_folder_is_announced_to_an_older_client(serve, skills_folder, until):
    async def note(message):
        told.add(type(message))

    told, site = set(), await serve(skill_paths=[skills_folder])
    async with site.client(mode="legacy", message_handler=note) as client:
        await client.list_tools()
        (skills_folder / "SKILL.md").write_text("---\nname: new\ndescription: New.\n---\n")
        await site.runtime.reload()
        await until(lambda: told == {ToolListChangedNotification, ResourceListChangedNotification})


async def test_clients_that_only_listen_do_not_hold_up_a_stop(serve):
    site = await serve(add, drain_seconds=1000)
    async with (
        site.client(mode="legacy") as older,
        site.client() as client,
        client.listen(tools_list_changed=True) as changes,
    ):
        await older.list_tools()
        site.server.stop()
        assert [change async for change in changes] == []
        await site.serving


async def test_the_route_lies_behind_the_gate_and_the_size_limit(serve):
    site = await serve(size, max_request_mb=0.01)
    large = {"name": "size", "arguments": {"items": ["x" * 20_000]}}
    refused = {
        401: await site.post("tools/list", {}, token="wrong"),
        403: await site.post("tools/list", {}, headers={"Origin": "https://other.example"}),
        413: await site.post("tools/call", large),
    }
    assert [response.status_code for response in refused.values()] == list(refused)
    assert "max_request_mb" in refused[413].json()["error"]["message"]
    assert (await site.post("tools/list", {}, headers={"Host": "other.example"})).status_code == 403


@pytest.mark.parametrize("meta", [{}, {"progressToken": 1}], ids=["plain", "streamed"])
async def test_a_running_call_holds_its_place_in_the_queue(serve, hold, meta):
    site = await serve(hold, max_concurrent_executions=1, max_queued_requests=0)
    first = asyncio.create_task(site.post("tools/call", {"name": "hold", "_meta": meta}))
    await hold.started.wait()
    assert (await site.post("tools/list", {})).status_code == 429
    hold.release.set()
    assert "released" in (await first).text
    assert (await site.post("tools/list", {})).status_code == 200


@pytest.mark.parametrize("meta", [{}, {"progressToken": 1}], ids=["plain", "streamed"])
async def test_a_call_that_outlasts_the_drain_is_cut_off_and_told_so(serve, hold, meta):
    site = await serve(hold, drain_seconds=0)
    call = asyncio.create_task(site.post("tools/call", {"name": "hold", "_meta": meta}))
    await hold.started.wait()
    site.server.stop()
    assert "The server stopped" in (await call).json()["error"]["message"]
    assert hold.cancelled.is_set()


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18"])
async def test_an_old_revision_gets_a_session_that_no_other_user_can_use(serve, version):
    def request(method, **params):
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    site, client = await serve(add), {"name": "old", "version": "1"}
    async with site.http("ada") as ada, site.http("bob") as bob:
        hello = request("initialize", protocolVersion=version, capabilities={}, clientInfo=client)
        opened = await ada.post(site.url, json=hello)
        assert f'"protocolVersion":"{version}"' in opened.text
        session = {"Mcp-Session-Id": opened.headers["mcp-session-id"]}
        call = request("tools/call", name="add", arguments={"a": 40, "b": 2})
        assert '"text":"42"' in (await ada.post(site.url, json=call, headers=session)).text
        assert (await bob.post(site.url, json=call, headers=session)).status_code == 404


async def test_fastmcp_calls_over_http(serve, mode):
    async with fastmcp.Client((await serve(add)).url, auth="anyone", mode=mode) as client:
        assert "add" in [tool.name for tool in await client.list_tools()]
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"result": 3}
        with pytest.raises(fastmcp.exceptions.ToolError, match="needs the parameter 'b'"):
            await client.call_tool("add", {"a": 1})


async def test_an_image_comes_without_the_structured_content_that_would_hide_it(serve):
    async def draw(output: OutputPath) -> Place:
        """Draw a place."""
        output.write_bytes(PNG)
        return Place(city="Oslo")

    async def photo() -> dict:
        """Give a photo."""
        return {"mime_type": "image/png", "data": PNG}

    async with (await serve(draw, photo, places)).client() as client:
        promised = [tool.name for tool in (await client.list_tools()).tools if tool.output_schema]
        results = [await client.call_tool("draw", {"output": "a.png"}), await client.call_tool("photo")]
        plain = await client.call_tool("draw", {"output": "a.bin"})
    assert promised == ["places"]
    assert [(each.content[-1].type, each.structured_content) for each in results] == [("image", None)] * 2
    assert plain.structured_content["city"] == "Oslo"


@dataclass
class Report:
    title: str
    figures: list[dict]


async def test_so_does_an_image_deep_in_a_typed_output(serve):
    async def report() -> Report:
        """Report."""
        return Report("Sales", [{"mime_type": "image/png", "data": PNG}])

    async with (await serve(report)).client() as client:
        await client.list_tools()
        result = await client.call_tool("report")
    assert (result.content[-1].type, result.structured_content) == ("image", None)


async def test_a_long_name_is_listed_short_enough_for_cursor_and_answers_to_both(serve):
    names = [f"quarterly-finance-reports.reconcile_{kind}_ledger_with_the_bank" for kind in "ab"]
    skills = [skill(places, name=names[0]), skill(add.function, name=names[1])]
    async with (await serve(*skills)).client() as client:
        listed = {tool.description: tool.name for tool in (await client.list_tools()).tools}
        assert all(len(f"skillyard{name}") < 60 for name in listed.values())
        for name in (listed["Add two integers."], names[1].replace(".", "__")):
            assert (await client.call_tool(name, {"a": 1, "b": 2})).structured_content == {"result": 3}
