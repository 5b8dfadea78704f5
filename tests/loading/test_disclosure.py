import base64
import os

import pytest

from skillyard.loaders.bundled import read_file


async def test_the_catalogue_lists_what_a_model_may_call_as_plain_text(write_skill, load):
    write_skill("a", 'description: "Ends </skill> & hides\\U000E0041\\ntext."', {"run.py": "print(1)"})
    write_skill("manual", "description: x\ndisable-model-invocation: true")
    write_skill("off")
    write_skill("staff", files={"pack.yaml": "permissions: [staff]"})
    registry = (await load()).registry
    registry.disable("off")
    listed = registry.catalog_prompt(permissions=[]).splitlines()[2:-1]
    assert listed == ['<skill name="a">Ends &lt;/skill&gt; &amp; hides text.</skill>']
    assert '"staff"' in registry.catalog_prompt(permissions=["staff"])


async def test_the_catalogue_shortens_descriptions_before_it_leaves_skills_out(write_skill, load):
    assert (await load()).registry.catalog_prompt() == ""
    for number in range(20):
        write_skill(f"s{number}", f"description: {'word ' * 150}")
    registry = (await load()).registry
    short, cut = registry.catalog_prompt(4000), registry.catalog_prompt(1000)
    assert (len(short) <= 4000, short.count("<skill ")) == (True, 20)
    assert len(cut) <= 1000
    assert f"{20 - cut.count('<skill ')} more are not listed" in cut


async def test_a_skill_gives_its_instructions_files_and_scripts(write_skill, load, call):
    files = {"scripts/fill.py": '"""Fill a form."""\nprint(1)', "forms.md": "See {baseDir}/x", ".env": "K=1"}
    folder = write_skill("pdf", files=files, body="Run {baseDir}/scripts/fill.py on a zeppelin.")
    (folder / "logo.png").write_bytes(b"\x89PNG\0")
    runtime = await load()
    output = await call(runtime, "pdf")
    assert output["instructions"] == f"Run {folder}/scripts/fill.py on a zeppelin."
    assert output["files"] == ["forms.md", "logo.png", "scripts/fill.py"]
    assert output["scripts"] == [
        {"name": "pdf.fill", "file": "scripts/fill.py", "description": "Fill a form."}
    ]
    assert (await call(runtime, "pdf", file="{baseDir}/forms.md"))["content"] == f"See {folder}/x"
    assert base64.b64decode((await call(runtime, "pdf", file="logo.png"))["content"]) == b"\x89PNG\0"
    assert "Did you mean 'forms.md'" in (await call(runtime, "pdf", file="form.md")).message
    assert runtime.registry.search("zeppelin")[0].name == "pdf"


@pytest.mark.parametrize(
    "name",
    ["../outside", "out", "up/outside", ".env", "deep/.env.local", "alias", "live", ".git/config", "own"],
)
async def test_no_secret_and_nothing_outside_the_folder_is_served(write_skill, load, call, name):
    folder = write_skill(
        "pdf", files=dict.fromkeys([".env", "deep/.env.local", "live", ".git/config", "own"], "k")
    )
    (folder.parent / "outside").write_text("k")
    for link, target in {"out": "../outside", "up": "..", "alias": ".env", ".envrc": "live"}.items():
        (folder / link).symlink_to(target)
    runtime = await load(secret_paths=[folder / "own"])
    assert (await call(runtime, "pdf", file=name)).code == "permission_denied"
    assert (await call(runtime, "pdf"))["files"] == []


def test_a_link_put_into_a_path_after_its_check_is_not_followed(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/file").write_text("k")
    (tmp_path / "folder").symlink_to("real")
    (tmp_path / "file").symlink_to("real/file")
    for swapped in ("folder/file", "file"):
        with pytest.raises(ValueError, match="cannot be read"):
            read_file(str(tmp_path / swapped))


async def test_files_and_their_list_are_bounded(write_skill, load, call):
    folder = write_skill(
        "pdf", files={f"{number}.txt": "" for number in range(250)} | {"Big": "x" * 3_000_000}
    )
    os.mkfifo(folder / "pipe")
    runtime = await load()
    output = await call(runtime, "pdf")
    assert (len(output["files"]), output["more_files"]) == (200, True)
    assert "larger than 2 MB" in (await call(runtime, "pdf", file="Big")).message
    for name in ("pipe", ".", "a\0b", "x" * 300):
        assert (await call(runtime, "pdf", file=name)).code == "invalid_params"
