import asyncio
from urllib.parse import parse_qs, quote, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import Pack, Runtime, SkillNotFoundError
from skillyard.toolfs import ToolFS

SEEDED = settings(derandomize=True, max_examples=150, deadline=None, database=None)


async def hello():
    return "hello"


def paths_of(toolfs):
    return {row["mount_path"]: row["name"] for row in toolfs.skills()["skills"]}


async def test_the_listing_has_packs_and_lone_skills(toolfs):
    rows = [
        {
            "name": "analytics-skill",
            "version": "2.1.0",
            "mount_path": "/toolfs/analytics",
            "source": "injected",
        },
        {"name": "echo", "version": "0.0.0", "mount_path": "/toolfs/echo", "source": "injected"},
        {"name": "rag-skill", "version": "1.0.0", "mount_path": "/toolfs/rag", "source": "injected"},
    ]
    assert toolfs.skills() == await toolfs.read("/toolfs/skills") == {"skills": rows}


async def test_a_mount_and_an_unmount_take_effect_on_every_dispatcher_at_once(runtime, toolfs):
    other = ToolFS(runtime)
    assert (await other.read("/toolfs/rag/shout?text=a"))["success"]
    toolfs.mount("rag-skill", "/toolfs/team/search/")
    toolfs.mount("rag-skill.shout", "/toolfs/loud")
    toolfs.unmount("/toolfs/rag")
    for path in ("/toolfs/rag/shout", "/toolfs/rag-skill/shout", "/toolfs/rag-skill.shout"):
        assert (await other.read(f"{path}?text=a")).status == 404
    for path in ("/toolfs/team/search/shout", "/toolfs/loud"):
        assert (await other.read(f"{path}?text=a"))["result"] == "A"


@pytest.mark.parametrize(
    "path",
    ["/toolfs", "/toolfs/skills", "/toolfs/skills/a", "/a", "/toolfs/a/../b", "/toolfs/a?b", "/toolfs/rag"],
)
async def test_a_reserved_malformed_or_taken_path_cannot_be_mounted(toolfs, path):
    with pytest.raises(ValueError, match=r"cannot be a mount path|Unmount it first"):
        toolfs.mount("echo", path)


async def test_what_does_not_exist_cannot_be_mounted_or_unmounted(toolfs):
    with pytest.raises(SkillNotFoundError):
        toolfs.mount("absent", "/toolfs/a")
    with pytest.raises(SkillNotFoundError):
        toolfs.unmount("/toolfs/rag/search")


async def test_a_pack_that_asks_for_a_taken_path_gets_its_default_one(runtime, toolfs, caplog):
    runtime.registry.add_pack(Pack("second", mount_path="/toolfs/rag"), [hello])
    runtime.registry.add_pack(Pack("third", mount_path="/toolfs/echo"), [hello])
    runtime.registry.add_pack(Pack("own", mount_path="/toolfs/own/v1"), [hello])
    runtime.registry.add_pack(runtime.registry.packs["rag-skill"], [hello], replace_pack=True)
    expected = {"rag": "rag-skill", "echo": "echo", "second": "second", "third": "third", "own/v1": "own"}
    assert {f"/toolfs/{path}": name for path, name in expected.items()}.items() < paths_of(toolfs).items()
    assert "since rag-skill has /toolfs/rag" in caplog.text


async def test_mounts_follow_a_reload(start, write_pack, skills_folder):
    write_pack("notes", "def one(): return 1", "mount_path: /toolfs/old")
    toolfs = ToolFS(runtime := await start(skill_paths=[skills_folder]))
    toolfs.mount("notes", "/toolfs/mine")
    assert (await toolfs.read("/toolfs/mine"))["result"] == 1
    write_pack("notes", "def twenty(): return 20", "mount_path: /toolfs/new/place")
    await runtime.reload()
    assert paths_of(toolfs) == {"/toolfs/mine": "notes", "/toolfs/new/place": "notes"}
    assert (await toolfs.read("/toolfs/mine"))["result"] == 20


async def test_a_pack_with_a_reserved_mount_path_does_not_load_and_says_why(start, write_pack, skills_folder):
    write_pack("notes", "def one(): return 1", "mount_path: /toolfs/skills")
    toolfs = ToolFS(await start(skill_paths=[skills_folder]))
    answer = await toolfs.read("/toolfs/notes/one")
    assert (answer.status, toolfs.skills()) == (503, {"skills": []})
    assert "reserved" in answer["error"]


async def test_a_skill_folder_gives_its_instructions_and_its_scripts(start, skills_folder):
    (skills_folder / "pdf/scripts").mkdir(parents=True)
    (skills_folder / "pdf/SKILL.md").write_text(
        "---\nname: pdf\ndescription: PDFs.\n---\nRun scripts/fill.py."
    )
    (skills_folder / "pdf/scripts/fill.py").write_text("print('filled')")
    toolfs = ToolFS(await start(skill_paths=[skills_folder]))
    assert toolfs.resolve("/toolfs/pdf/fill").definition.name == "pdf.fill"
    assert toolfs.resolve("/toolfs/pdf").definition.name == "pdf"
    assert (await toolfs.read("/toolfs/pdf/other")).status == 404


async def test_resolving_and_listing_run_nothing(runtime, toolfs):
    runtime.registry.disable("rag-skill.wipe")
    target = toolfs.resolve("/toolfs/rag?text=AI")
    assert (target.mount.name, target.operation) == ("rag-skill", "search")
    assert list(toolfs.operations("/toolfs/rag")) == ["search", "shout"]
    assert runtime.executor.history.recent() == []
    assert (await toolfs.read("/toolfs/rag/wipe", "root")).status == 409


SEGMENTS = st.lists(st.sampled_from(["a", "ab", "b", "é b"]), min_size=1, max_size=3).map(tuple)


@SEEDED
@given(st.lists(SEGMENTS, unique=True, max_size=6), SEGMENTS)
def test_a_path_belongs_to_the_mount_with_its_longest_whole_segment_prefix(mounts, segments):
    toolfs = ToolFS(runtime := Runtime())
    for number, mount in enumerate(mounts):
        runtime.registry.add_pack(Pack(f"pack{number}", mount_path="/toolfs/" + "/".join(mount)), [hello])
    fitting = [mount for mount in mounts if segments[: len(mount)] == mount]
    answer = asyncio.run(toolfs.read(quote("/toolfs/" + "/".join(segments) + "/hello")))
    expected = f"pack{mounts.index(max(fitting, key=len))}" if fitting else None
    assert answer["metadata"].get("skill_name") == expected


def dispatcher():
    async def take(count: int = 0, **others):
        return {"count": count, **others}

    (runtime := Runtime()).registry.register(take)
    return ToolFS(runtime)


PIECES = [
    "/",
    "toolfs",
    "take",
    "skills",
    "calls",
    "..",
    "%2e",
    "%",
    "%00",
    "?",
    "&",
    "=",
    "²",
    "1",
    "\udcff",
]


@SEEDED
@given(st.sampled_from(["", "/toolfs/", "/toolfs/take?"]), st.lists(st.sampled_from(PIECES), max_size=8))
def test_no_path_raises_or_gets_a_server_error(prefix, pieces):
    assert asyncio.run(dispatcher().read(prefix + "".join(pieces))).status in (200, 400, 404)


@SEEDED
@given(
    st.lists(st.tuples(st.sampled_from(["a", "b &", "é"]), st.text("a %20+&=?é#"))),
    st.integers(),
    st.booleans(),
)
def test_a_query_string_is_read_as_the_standard_library_reads_it(pairs, count, spaces_as_plus):
    query = urlencode(pairs) if spaces_as_plus else urlencode(pairs, quote_via=quote)
    expected = {key: all if len(all) > 1 else all[0] for key, all in parse_qs(query, True).items()}
    answer = asyncio.run(dispatcher().read(f"/toolfs/take?{query}&count={count}"))
    assert answer["result"] == {"count": count, **expected}
