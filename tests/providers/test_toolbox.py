import asyncio
import json
import subprocess
import sys

import pytest
from providers.samples import PNG, Place, add, chart, echoing, giving, taking

from skillyard import Context, InputPath, OutputPath, SkillExecutionError, skill
from skillyard.providers import Image, Toolbox


async def move(place: Place, times: int = 1, dry_run: bool = False) -> list:
    """Move to a place."""
    return [place.city, times, dry_run]


def names(tools):
    return [tool.name for tool in tools]


@pytest.mark.parametrize("through_call_skill", [False, True])
@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"place": '{"city":"Oslo"}', "times": "5"}, '["Oslo",5,false]'),
        ('{"place": {"city": "Oslo"}}', '["Oslo",1,false]'),
        ({"place": {"city": "Oslo"}, "times": None, "dry_run": None}, '["Oslo",1,false]'),
        ({"place": {"city": ""}, "times": 0, "dry_run": False}, '["",0,false]'),
        ({"place": {"city": "Oslo"}, "dryrun": True}, "no parameter 'dryrun'. Did you mean 'dry_run'?"),
        ('{"place": {"ci', "invalid_params: "),
        ("[1]", "invalid_params: "),
        (None, "needs the parameter 'place'"),
    ],
)
async def test_arguments_as_models_send_them_are_mended_or_refused(
    toolbox_with, arguments, told, through_call_skill
):
    call = (await toolbox_with(move)).call
    wrapped = ("call_skill", {"name": "move", "arguments": arguments})
    result = await call(*wrapped) if through_call_skill else await call("move", arguments)
    assert told in result.text
    assert (result.error is None) == told.startswith("[")


async def test_a_user_lists_finds_and_calls_only_what_that_user_may(start):
    payroll = echoing(name="payroll", description="Pay the salaries.", permissions=["hr"])
    toolbox = Toolbox(await start(add, payroll, user_permissions={"ada": ["hr"]}))
    assert names(toolbox.tools("ada")) == ["add", "payroll", "read_result"]
    assert names(toolbox.tools("bob")) == names(toolbox.tools()) == ["add", "read_result"]
    for user, may in (("ada", True), ("bob", False)):
        assert ("payroll" in (await toolbox.call("search_skills", {"query": "salaries"}, user)).text) == may
        assert ("'payroll'" in (await toolbox.call("payrol", {}, user)).text) == may
        for tool in ("describe_skill", "call_skill"):
            error = (await toolbox.call(tool, {"name": "payroll"}, user)).error
            assert (error and error.code) == (None if may else "permission_denied")


async def test_the_listing_is_kept_until_skills_or_permissions_change(start):
    runtime = await start(add, echoing(permissions=["hr"]))
    toolbox = Toolbox(runtime)
    assert toolbox.tools("ada") is toolbox.tools("ada")
    runtime.executor.permissions.grant("ada", "hr")
    assert names(toolbox.tools("ada")) == ["add", "echo", "read_result"]
    runtime.registry.disable("add")
    assert names(toolbox.tools("ada")) == ["echo", "read_result"]


@pytest.mark.parametrize("stem", ["skill", "技能", "x" * 190])
async def test_many_skills_are_found_and_called_through_a_short_listing(toolbox_with, stem):
    toolbox = await toolbox_with(add, *(echoing(name=f"{stem}{n}") for n in range(1500)))
    listed = [[tool.name, tool.description, tool.input_schema] for tool in toolbox.tools()]
    # At 2 bytes a token, which is worse than any tokenizer does on this text.
    assert len(json.dumps(listed, ensure_ascii=False).encode()) < 4000
    best = (await toolbox.call("search_skills", {"query": "add two integers"})).value[0]
    assert (best["name"], best["parameters"]["required"]) == ("add", ["a"])
    assert (await toolbox.call("describe_skill", {"name": "add"})).value["parameters"] == best["parameters"]
    assert (await toolbox.call("call_skill", {"name": "add", "arguments": {"a": 1}})).value == 11
    assert "search_skills" in (await toolbox.call("weather")).text


FINDERS = ["search_skills", "describe_skill", "call_skill", "read_result"]


async def test_beside_the_whole_catalogue_own_and_named_skills_stay_listed(start):
    runtime = await start(add, enable_builtin=True, builtin_skills=["default", "math_calculate"])
    toolbox = Toolbox(runtime)
    assert set(names(toolbox.tools())) == {"add", "current_datetime", "math_calculate", *FINDERS}
    assert names(toolbox.tools(max_tools=6)) == FINDERS
    best = (await toolbox.call("search_skills", {"query": "draw a bar chart"})).value[0]
    assert "chart_type" in best["parameters"]["properties"]
    for guess in ("chart-generator", "generate_chart"):
        for tool in ("describe_skill", "call_skill"):
            told = (await toolbox.call(tool, {"name": guess})).text
            assert told.endswith(f"no skill {guess!r}. Use one of: chart-generator.generate_chart.")
    assert "Did you mean 'add'?" in (await toolbox.call("ad")).text


async def test_folders_stay_listed_where_only_their_scripts_are_too_many(toolbox_with, skills_folder):
    (scripts := skills_folder / "notes/scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\nname: notes\ndescription: Notes.\n---\n")
    for name in "abc":
        (scripts / f"{name}.sh").write_text("#!/bin/sh\necho\n")
    toolbox = await toolbox_with(add, skill_paths=[skills_folder], max_listed_skills=2)
    assert set(names(toolbox.tools())) == {"add", "notes", *FINDERS}
    assert "notes.a" in (await toolbox.call("notes")).text


async def test_a_failure_gives_its_message_and_no_traceback(toolbox_with):
    async def leaky():
        """Fail."""
        raise ValueError("no such account")  # password=hunter2

    result = await (await toolbox_with(leaky)).call("leaky")
    assert result.full_text == "failed: leaky raised ValueError: no such account"


async def test_confirmation_progress_and_identity_pass_through(toolbox_with):
    @skill(requires_confirmation=True)
    async def who(context: Context) -> list:
        """Name the caller."""
        context.progress(1, 2)
        return [context.user_id, context.session_id]

    toolbox, seen = await toolbox_with(who), []
    assert (await toolbox.call("who")).error.code == "confirmation_required"
    result = await toolbox.call("who", {}, "ada", "s1", confirm=lambda call: True, on_progress=seen.append)
    assert (result.value, seen) == (["ada", "s1"], [(1, 2, "")])


async def test_metadata_and_errors_are_bounded_too(toolbox_with):
    async def noisy(fail: bool, context: Context) -> int:
        """Say a lot."""
        context.metadata.update(log="x" * 100_000, pages=3)
        if fail:
            raise SkillExecutionError("語" * 5000 + " the end", metadata=context.metadata)
        return 1

    toolbox = await toolbox_with(noisy, max_result_bytes=2000)
    for fail in (False, True):
        result = await toolbox.call("noisy", {"fail": fail})
        assert len(result.full_text.encode()) < 4000
        assert result.metadata["pages"] == 3
        assert "result://" in result.metadata["_cut"]
    assert result.text.endswith("the end")


async def test_a_returned_image_leaves_the_text_and_can_be_passed_on(toolbox_with):
    async def look(file: InputPath) -> list:
        """Read a file."""
        return [file.suffix, file.read_bytes() == PNG]

    toolbox = await toolbox_with(chart, look)
    result = await toolbox.call("chart")
    assert result.images == [Image("image/png", PNG)]
    assert (result.cut, result.value["title"]) == (False, "Sales")
    assert "iVBOR" not in result.text
    assert (await toolbox.call("look", {"file": result.value["image"]["data"]})).value == [".png", True]


@pytest.mark.parametrize("data", [b"no picture", "not base64!"])
async def test_what_only_claims_to_be_an_image_is_not_one(toolbox_with, data):
    result = await (await toolbox_with(giving({"mime_type": "image/png", "data": data}))).call("give")
    assert (list(result.images), result.error) == ([], None)


async def test_images_that_are_not_shown_are_counted(toolbox_with):
    damaged = {"mime_type": "image/png", "data": PNG[:8] + bytes(4_000_000)}
    result = await (await toolbox_with(giving([damaged, *[damaged | {"data": PNG}] * 5]))).call("give")
    assert list(result.images) == [Image("image/png", PNG)] * 3
    assert result.metadata["images_not_shown"].startswith("3,")


async def test_a_written_image_is_shown_but_not_one_that_is_only_named(toolbox_with, workspace):
    (private := workspace / "private.png").write_bytes(PNG + b"private")

    async def draw(output: OutputPath, context: Context) -> None:
        """Draw."""
        output.write_bytes(PNG if output.suffix == ".png" else b"<svg/>")
        context.metadata["files"] = [str(private)]

    toolbox = await toolbox_with(draw)
    assert (await toolbox.call("draw", {"output": "a.png"})).images == [Image("image/png", PNG)]
    (vector,) = (await toolbox.call("draw", {"output": "a.svg"})).images
    assert not vector.is_raster


async def test_a_cancelled_call_raises_and_leaves_no_file(toolbox_with):
    running, lent = asyncio.Event(), []

    async def wait(file: InputPath) -> None:
        """Wait."""
        lent.append(file)
        running.set()
        await asyncio.Event().wait()

    toolbox = await toolbox_with(wait, giving("x" * 50_000), echoing(taking()))
    task = asyncio.create_task(toolbox.call("wait", {"file": (await toolbox.call("give")).handle}))
    await running.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not lent[0].parent.exists()


def test_no_framework_or_vendor_sdk_is_imported_with_the_toolbox():
    code = "import sys, skillyard.providers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"openai", "anthropic", "agents", "pydantic_ai", "langchain_core", "pydantic"}.isdisjoint(loaded)
