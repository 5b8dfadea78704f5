import json
import os
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard.loaders.document import parse_front_matter, split


def described(runtime, name):
    return runtime.registry.lookup(name).definition.description


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: mail piles up", "Use when: mail piles up"),
        ("It's for: mail\n  and: post", "It's for: mail and: post"),
        ("x" * 1100, "x" * 1100),
        ("|-\n  One.\n  Two: three.", "One.\nTwo: three."),
        ('"Say "hello" first"', 'Say "hello" first'),
        ("[Beta] Sorts mail", "[Beta] Sorts mail"),
        ("[Sorts mail]", "[Sorts mail]"),
        ("`mail` sorter --- fast", "`mail` sorter --- fast"),
        ("no", "no"),
        ('"Inbox" or "Spam"', '"Inbox" or "Spam"'),
        ("Posts to #general and #help # to do", "Posts to #general and #help"),
        ('"Sorts mail" #quoted', "Sorts mail"),
    ],
)
async def test_a_description_loads_as_its_author_meant_it(write_skill, load, written, meant):
    write_skill("mail", f"name: mail\ndescription: {written}\nlicense: MIT")
    write_skill("other")
    runtime = await load()
    assert described(runtime, "mail") == meant
    assert set(runtime.registry.packs) == {"mail", "other"}


async def test_unknown_keys_are_kept_and_visible(write_skill, load, call):
    extra = (
        "disable-model-invocation: true\ntags: [a, b]\nhint: [x] [y]\nmetadata:\n  version: 1.10\n  n: {a: b}"
    )
    write_skill("mail", f"name: mail\ndescription: Mail.\n{extra}")
    runtime = await load()
    assert (await call(runtime, "mail"))["front_matter"] == {
        "name": "mail",
        "description": "Mail.",
        "disable-model-invocation": True,
        "tags": ["a", "b"],
        "hint": "[x] [y]",
        "metadata": {"version": "1.10", "n": {"a": "b"}},
    }
    [found] = runtime.registry.search("mail", tag="b")
    assert (found.version, found.source) == ("1.10", "folder")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
async def test_a_file_loads_however_an_editor_saved_it(write_skill, load, call, encoding, line_end):
    text = "\n--- \nname: café\ndescription: Für: später\n---\nOne\nTwo\n".replace("\n", line_end)
    (write_skill("café") / "SKILL.md").write_bytes(text.encode(encoding))
    runtime = await load()
    assert described(runtime, "café") == "Für: später"
    assert (await call(runtime, "café"))["instructions"] == "One\nTwo"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"# Mail", "no front matter"),
        (b"---\nname: bad\ndescription: x\n", "never ends"),
        (b"---\nname: bad\n---\n", "no description"),
        (b"---\n- a\n---\n", "keys and values"),
        (b'---\nname: bad\ndescription: "half\n---\n', "not valid YAML"),
        (b"---\nname: bad\ndescription: caf\xe9\n---\n", "line 3 is not UTF-8"),
        (b"---\ndescription: x\nk:\n " + b"[" * 200 + b"\n---\n", "nests deeper"),
        (b"---\ndescription: x\n---\n" + b"x" * 3_000_000, "larger than 2 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_broken_folder_says_why_and_stops_no_other(write_skill, load, call, caplog, content, reason):
    (write_skill("bad") / "SKILL.md").write_bytes(content)
    write_skill("good", "name: Good Skill\ndescription: Use when: asked")
    runtime = await load()
    error = await call(runtime, "bad")
    assert (error.code, list(runtime.registry.packs)) == ("unavailable", ["good-skill"])
    assert reason in error.message
    assert len(caplog.records) == 1


async def test_many_broken_folders_log_a_few_lines(write_skill, load, caplog):
    for number in range(30):
        write_skill(f"bad-{number}", "name: x")
    assert len((await load()).registry.broken_packs) == 30
    assert len(caplog.records) == 11
    assert "20 more" in caplog.text


async def test_a_name_may_differ_from_its_folder_be_illegal_or_be_missing(write_skill, load):
    write_skill("a", "name: Other_Name\ndescription: x")
    write_skill("b", "name: 'acme: Mail v1.2'\ndescription: x")
    write_skill("my notes", "description: x")
    write_skill("d", "name: 2024\ndescription: x")
    assert set((await load()).registry.packs) == {"Other_Name", "acme-mail-v1-2", "my-notes", "2024"}


async def test_folders_that_share_a_name_are_all_reachable(write_skill, load, skills_folder, caplog):
    write_skill("project/copy", "name: pdf\ndescription: Misplaced.")
    write_skill("project/deep/pdf", "name: pdf\ndescription: In its own folder.")
    write_skill("home/pdf", "name: pdf\ndescription: In the later root.")
    write_skill("home/pdf-2", "name: pdf-2\ndescription: Stated.")
    runtime = await load(skill_paths=[skills_folder / "project", skills_folder / "home"])
    assert {skill.name: skill.description for skill in runtime.registry.list_skills()} == {
        "pdf": "In its own folder.",
        "pdf-2": "Stated.",
        "pdf-3": "Misplaced.",
        "pdf-4": "In the later root.",
    }
    assert "copy is loaded as pdf-3" in caplog.text


async def test_a_folder_cannot_take_the_name_of_a_built_in(write_skill, load, call):
    write_skill("math_calculate")
    runtime = await load(enable_builtin=True)
    assert await call(runtime, "math_calculate", expression="1+1") == 2
    assert described(runtime, "math_calculate-2") == "Helps with math_calculate."


async def test_skills_nest_and_each_keeps_its_own_scripts(write_skill, load):
    write_skill("outer", files={"a.py": "print(1)"})
    write_skill("outer/parts/inner", files={"b.py": "print(2)"})
    write_skill(".curated/hidden")
    write_skill("node_modules/foreign")
    names = [skill.name for skill in (await load()).registry.list_skills()]
    assert names == ["outer", "outer.a", "hidden", "inner", "inner.b"]


async def test_links_may_install_a_skill_dangle_or_loop(write_skill, load, skills_folder, tmp_path):
    (skills_folder / "linked").symlink_to(write_skill("linked").rename(tmp_path / "linked"))
    write_skill("unlinked").rename(tmp_path / "unlinked")
    real = write_skill("real")
    links = {"again": real, "gone": "nowhere", "self": "self", "up": "..", "real/loop": skills_folder}
    links |= {"mirror/SKILL.md": real / "SKILL.md", "dangling/SKILL.md": "nowhere"}
    for name, target in links.items():
        (skills_folder / name).parent.mkdir(exist_ok=True)
        (skills_folder / name).symlink_to(target)
    (skills_folder / "pipe").mkdir()
    os.mkfifo(skills_folder / "pipe/SKILL.md")
    registry = (await load()).registry
    assert set(registry.packs) == {"real", "linked"}
    assert set(registry.broken_packs) == {"dangling", "pipe"}


async def test_a_skill_file_that_links_out_of_the_skills_folder_is_not_read(write_skill, load, tmp_path):
    document = write_skill("notes") / "SKILL.md"
    document.symlink_to(document.rename(tmp_path / "diary.md"))
    assert "Copy the file here" in (await load()).registry.broken_packs["notes"]


async def test_a_warm_start_reads_no_yaml_and_still_sees_an_edit(write_skill, write_pack, skills_folder):
    write_skill("mail", "description: First.")
    write_pack("sums", "def add(a: int, b: int): return a + b")
    program = f"""
import asyncio, json, sys
from skillyard import Runtime, SkillsConfig
async def main():
    async with Runtime(SkillsConfig(skill_paths=[{str(skills_folder)!r}])) as runtime:
        print(json.dumps([runtime.registry.list_skills()[0].description, "yaml" in sys.modules]))
asyncio.run(main())"""

    def run():
        return json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=skills_folder))

    assert [run(), run()] == [["First.", True], ["First.", False]]
    write_skill("mail", "description: Later.")
    assert run() == ["Later.", True]


async def test_many_packs_in_the_workspace_are_protected_as_one_folder(write_skill, load, skills_folder):
    for number in range(100):
        write_skill(f"all/skill-{number}")
    runtime = await load(workspace=skills_folder)
    assert runtime.workspace.closed_within([], [str(skills_folder)])[1] == (str(skills_folder / "all"),)


PROSE = st.text(st.sampled_from("ab :'\"[]{}-,*&!|>@`%é"), max_size=20).map(lambda text: f"Use: {text}.")


@settings(derandomize=True, deadline=None)
@given(PROSE)
def test_unquoted_prose_comes_back_unchanged(prose):
    assert parse_front_matter(f"name: a\ndescription: {prose}\nz: b\n").fields["description"] == prose


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8")))
def test_a_description_that_a_yaml_writer_wrote_comes_back_unchanged(text):
    source, body = split(f"---\n{yaml.safe_dump({'description': text})}---\nBody")
    assert (parse_front_matter(source).fields, body) == ({"description": text}, "Body")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(["description:", "a:", *"\n\n  \t:-[]{}'\"#&*!?|>x"])).map("".join))
def test_any_front_matter_is_read_as_json_or_refused_with_a_reason(source):
    try:
        fields = parse_front_matter(source).fields
    except ValueError as error:
        fields = {"reason": str(error)}
    assert json.loads(json.dumps(fields)) == fields


def test_repairing_one_key_leaves_the_aliases_of_others_alone():
    repaired = parse_front_matter("description: Use when: mail\nauthor: &me Ada\nowner: *me\n")
    assert (repaired.fields["owner"], repaired.repaired) == ("Ada", ["description"])


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        ("version: !!bool maybe", "line 3 is not valid YAML: its value is no valid bool"),
        ("version: 2024-13-45", "line 3 is not valid YAML: its value is no valid timestamp"),
        (
            "permissions: [admin]\npermissions: []",
            "line 4 is not valid YAML: it repeats the key 'permissions'",
        ),
        (f"tags: &a [{'x' * 100_000}]\ncapabilities: [{'*a,' * 100}]", "holds over 200,000 values"),
    ],
    ids=["tag", "date", "repeated key", "aliases of long text"],
)
async def test_a_manifest_that_yaml_would_misread_fails_alone(
    write_skill, write_pack, load, manifest, reason
):
    write_pack("odd", "def run(): ...", manifest)
    write_skill("other")
    registry = (await load()).registry
    assert reason in registry.broken_packs["odd"]
    assert set(registry.packs) == {"other"}


async def test_a_merged_key_can_be_overridden_in_a_manifest(write_skill, load):
    skills = "{a: {execution: &b {<<: *a, timeout: 7}}, b: {execution: {<<: *b}}}"
    files = {"pack.yaml": f"execution: &a {{timeout: 5}}\nskills: {skills}", "a.sh": "ls", "b.sh": "ls"}
    write_skill("mail", files=files)
    assert (await load()).registry.lookup("mail.b").definition.timeout_seconds == 7
