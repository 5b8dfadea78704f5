import asyncio
import json
import re
import subprocess
import sys
import time

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from providers.samples import ROWS, TEXT, count, echoing, giving, report, taking

from skillyard import InputPath, OutputPath
from skillyard.providers import Toolbox
from skillyard.providers.previews import allowing_cuts, preview


def stored(tmp_path):
    return [file for file in (tmp_path / "state" / "results").iterdir() if file.name != "lock"]


async def opens(toolbox, handle, user=None):
    return (await toolbox.call("read_result", {"handle": handle}, user)).error is None


def an_hour_later(monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3700)


async def test_a_large_result_is_a_marked_preview_and_the_next_call_takes_its_handle(start):
    runtime = await start(report, count)
    toolbox = Toolbox(runtime)
    result = await toolbox.call("report")
    assert result.cut
    assert len(result.text.encode()) < 5000
    assert result.handle in result.text
    assert result.value["pages"] == 117
    assert result.value["text"].endswith("[cut]")
    assert result.value["rows"][:3] == ROWS[:3]
    assert (await toolbox.call("count", {"rows": f"{result.handle}/rows"})).value == len(ROWS)
    assert (await runtime.executor.execute("report")).unwrap().output["text"] == TEXT


@pytest.mark.parametrize(("size", "cut"), [(1000, False), (1001, True)])
async def test_the_limit_is_exact(toolbox_with, size, cut):
    result = await (await toolbox_with(giving("x" * size), max_result_bytes=1000)).call("give")
    assert result.cut == cut
    assert len(result.text) <= 1000


@pytest.mark.parametrize(("value", "part"), [(TEXT, ""), ({"text": TEXT}, "/text")], ids=["whole", "part"])
async def test_the_pages_of_a_result_add_up_to_it(toolbox_with, value, part):
    toolbox = await toolbox_with(giving(value), max_result_bytes=9001)
    handle, offset, pieces = (await toolbox.call("give")).handle + part, 0, []
    while offset is not None:
        page = await toolbox.call("read_result", {"handle": handle, "offset": offset})
        assert not page.cut
        piece, _, footer = page.text.rpartition("\n")
        pieces.append(piece)
        offset = (more := re.search(r"offset=(\d+)", footer)) and more[1]
    assert "".join(pieces) == TEXT


async def test_a_page_can_start_at_some_text(toolbox_with):
    toolbox = await toolbox_with(giving(TEXT))
    handle = (await toolbox.call("give")).handle
    for find, told in (("línea 15000 ", "línea 15000 語"), ("absent", "does not occur")):
        assert told in (await toolbox.call("read_result", {"handle": handle, "find": find})).text[:300]
    assert "bytes" in (await toolbox.call("read_result", {"handle": handle, "offset": 10**30})).error.message


async def test_a_handle_works_at_any_depth_and_keeps_empty_values(toolbox_with):
    whole = {"pad": TEXT, "zero": 0, "no": False, "empty": "", "a/b c": [{"n": 1}]}
    members = {"deep": {"type": "object"}, "text": {"type": "string"}}
    toolbox = await toolbox_with(giving(whole), echoing(taking(**members)))
    handle = (await toolbox.call("give")).handle
    deep = {"x": [{key: f"{handle}/{key}" for key in ("zero", "no", "empty")}], "y": f"{handle}/a%2Fb c/0/n"}
    expected = {"deep": {"x": [{"zero": 0, "no": False, "empty": ""}], "y": 1}, "text": '[{"n":1}]'}
    for given_as in (deep, json.dumps(deep)):
        arguments = {"deep": given_as, "text": f"{handle}/a%2Fb%20c"}
        assert (await toolbox.call("echo", arguments)).value == expected
        as_text = {"name": "echo", "arguments": json.dumps(arguments).replace("/", r"\/")}
        assert (await toolbox.call("call_skill", as_text)).value == expected
    assert "the keys pad, zero" in (await toolbox.call("echo", {"text": f"{handle}/nothing"})).text


async def test_only_whole_arguments_are_read_for_handles(toolbox_with):
    async def wrap(text: str) -> dict:
        """Hold a handle in an output."""
        return {"pad": TEXT, "inner": text.removeprefix("see ")}

    toolbox = await toolbox_with(giving(TEXT), wrap, echoing())
    first = (await toolbox.call("give")).handle
    second = await toolbox.call("wrap", {"text": f"see {first}"})
    assert second.value["inner"] == first
    assert (await toolbox.call("echo", {"x": f"{second.handle}/inner"})).value == {"x": first}


async def test_a_confined_skill_gets_a_handle_as_a_file(toolbox_with, write_pack, skills_folder, tmp_path):
    source = '''
        from skillyard import InputPath

        def measure(files: list[InputPath]) -> list:
            """Measure files."""
            return [[file.name, len(file.read_text("utf-8"))] for file in files]
    '''
    write_pack("files", source)
    toolbox = await toolbox_with(report, skill_paths=[skills_folder])
    handle = (await toolbox.call("report")).handle
    files = [f"{handle}/text", f"{handle}/text?as=data.csv", f"{handle}/rows/0"]
    result = await toolbox.call("files__measure", {"files": files})
    assert result.value == [["result.txt", len(TEXT)], ["data.csv", len(TEXT)], ["result.json", 22]]
    assert len(stored(tmp_path)) == 1


async def test_a_script_gets_a_handle_as_a_file_and_strict_nulls(toolbox_with, skills_folder):
    (scripts := skills_folder / "wc" / "scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\nname: wc\ndescription: Counts.\n---\nRun scripts/lines.py")
    (scripts / "lines.py").write_text(
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('file')\n"
        "print(len(open(parser.parse_args().file, 'rb').readlines()))"
    )
    toolbox = await toolbox_with(giving(TEXT), skill_paths=[skills_folder])
    file = f"{(await toolbox.call('give')).handle}?as=in.txt"
    assert "20000" in (await toolbox.call("wc__lines", {"file": file, "args": None, "stdin": None})).text
    assert "20000" in (await toolbox.call("wc__lines", {"args": [file]})).text


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"source": "{}", "target": "{}"}, "cannot be written to"),
        ({"source": "{}?as=../escape", "target": "out"}, "is not a handle"),
        ({"source": "{}x", "target": "out"}, "expired, or is mistyped"),
    ],
)
async def test_a_misused_handle_is_refused_and_leaves_nothing(
    toolbox_with, workspace, tmp_path, arguments, told
):
    async def copy(source: InputPath, target: OutputPath) -> None:
        """Copy."""
        target.write_bytes(source.read_bytes())

    toolbox = await toolbox_with(giving(TEXT), copy)
    handle = (await toolbox.call("give")).handle
    result = await toolbox.call("copy", {key: value.format(handle) for key, value in arguments.items()})
    assert told in result.error.message
    assert (list(workspace.iterdir()), len(stored(tmp_path))) == ([], 1)


async def test_one_call_cannot_multiply_a_result_without_end(toolbox_with):
    toolbox = await toolbox_with(giving("x" * 2_000_000), echoing())
    handle = (await toolbox.call("give")).handle
    assert (await toolbox.call("echo", {"all": [handle] * 10_000})).error.code == "limit_exceeded"


@pytest.mark.parametrize(("owner", "other"), [("ada", "bob"), ("ada", None), (None, "None"), (None, "ada")])
async def test_a_handle_belongs_to_its_user(toolbox_with, tmp_path, owner, other):
    toolbox = await toolbox_with(giving(TEXT), echoing())
    handle = (await toolbox.call("give", {}, owner)).handle
    assert await opens(toolbox, handle, owner)
    assert not await opens(toolbox, handle, other)
    assert (await toolbox.call("echo", {"x": handle}, other)).error.code == "invalid_params"
    (file,) = stored(tmp_path)
    assert handle.removeprefix("result://") not in file.name
    assert file.parent.stat().st_mode & 0o077 == 0


async def test_a_handle_expires_and_its_file_goes(toolbox_with, tmp_path, monkeypatch):
    brief, lasting = [await toolbox_with(giving(TEXT), handle_ttl_seconds=ttl) for ttl in (3600, 9000)]
    old, good = [(await toolbox.call("give")).handle for toolbox in (brief, lasting)]
    an_hour_later(monkeypatch)
    assert (await opens(brief, old), await opens(brief, good)) == (False, True)
    await toolbox_with()
    assert len(stored(tmp_path)) == 1


async def test_runtimes_share_one_bound_and_a_flood_costs_only_its_own_user(toolbox_with, tmp_path):
    toolboxes = [await toolbox_with(giving("x" * 100_000), handle_limit_mb=1) for _ in range(3)]
    kept = (await toolboxes[0].call("give", {}, "ada")).handle
    await asyncio.gather(*(toolbox.call("give", {}, "bob") for toolbox in toolboxes * 10))
    assert 900_000 < sum(file.stat().st_size for file in stored(tmp_path)) <= 1 << 20
    assert await opens(toolboxes[1], kept, "ada")


async def test_a_result_that_cannot_be_kept_is_still_a_marked_success(toolbox_with):
    result = await (await toolbox_with(giving("x" * 2_000_000), handle_limit_mb=1)).call("give")
    assert (result.error, result.cut, result.handle) == (None, True, None)
    assert "handle_limit_mb" in result.text


async def test_what_a_killed_process_left_is_cleared(toolbox_with, tmp_path, workspace, monkeypatch):
    program = f"""
import asyncio, os
from skillyard import InputPath, Runtime, SkillsConfig
from skillyard.providers import Toolbox

def give(): return "x" * 50_000
def die(file: InputPath): os._exit(9)

async def main():
    runtime = Runtime(SkillsConfig(workspace={str(workspace)!r}, state_dir={str(tmp_path / "state")!r}))
    runtime.registry.register(give), runtime.registry.register(die)
    toolbox = Toolbox(runtime)
    await toolbox.call("die", dict(file=(await toolbox.call("give")).handle))

asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 9
    assert len(stored(tmp_path)) == 2
    an_hour_later(monkeypatch)
    await toolbox_with()
    assert stored(tmp_path) == []


def chain(depth):
    return {"name": "n" * 90, "left": chain(depth - 1), "right": chain(depth - 1)} if depth else None


LINK = {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}
CLOSED = {"additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "pattern": "^x+$", "minLength": 50_000}, "x" * 50_000),
        ({"type": "array", "minItems": 10_000, "items": taking(["n", "name"], n={"type": "integer"})}, ROWS),
        (taking(["a", "z"], a={"type": "string"}, z={"enum": ["ok"]}) | CLOSED, {"a": TEXT, "z": "ok"}),
        (
            {"additionalProperties": {"type": "integer"}, "required": ["9999"]},
            {str(n): n for n in range(10_000)},
        ),
        ({"oneOf": [taking(["a"], a={"maxItems": 100}), taking(["a"], a={"minItems": 101})]}, {"a": ROWS}),
        (
            {"$ref": "#/$defs/Node", "$defs": {"Node": taking(["left", "right"], left=LINK, right=LINK)}},
            chain(11),
        ),
    ],
    ids=["pattern", "minItems", "closed", "mapping", "oneOf", "recursive"],
)
async def test_a_cut_result_fits_the_listed_output_schema_and_is_marked(toolbox_with, schema, value):
    jsonschema_rs.validate(schema, value)
    toolbox = await toolbox_with(giving(value, output_schema=schema))
    result, listed = await toolbox.call("give"), toolbox.tools()[0].output_schema
    for instance in (value, result.value):
        jsonschema_rs.validate(listed, instance)
    assert not jsonschema_rs.is_valid(listed, 5) or "type" not in schema
    assert result.cut
    assert "[cut: " in result.text
    assert isinstance(value, list) or result.handle in json.dumps(result.value)
    assert len(json.dumps(result.value)) < 10_000


def tightest_schema(value):
    if isinstance(value, dict):
        return taking(value, **{key: tightest_schema(item) for key, item in value.items()}) | CLOSED
    if isinstance(value, list) and value:
        return {"type": "array", "prefixItems": list(map(tightest_schema, value)), "minItems": len(value)}
    return {"const": value}


TEXTS = st.builds(lambda text, times: text * times, st.text(max_size=4), st.integers(0, 2000))
VALUES = st.recursive(
    st.none() | st.integers(-9, 9) | TEXTS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text(max_size=4), inner, max_size=6),
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(VALUES, st.integers(400, 4000))
def test_any_preview_is_small_and_fits_its_schema(value, size):
    assert len(json.dumps(preview(value, size), ensure_ascii=False, separators=",:").encode()) < size + 700
    schema = allowing_cuts(tightest_schema(value))
    jsonschema_rs.validate(schema, preview(value, size, schema))


async def test_a_result_lent_as_a_file_is_closed_to_every_other_call(toolbox_with):
    def read(file: InputPath) -> str:
        return file.read_text()

    async def hold(file: InputPath) -> str:
        return (await toolbox.call("read", {"file": str(file)}, "bob")).error.code

    toolbox = await toolbox_with(read, hold, giving(TEXT))
    handle = (await toolbox.call("give", {}, "ada")).handle
    assert (await toolbox.call("hold", {"file": handle}, "ada")).value == "permission_denied"
