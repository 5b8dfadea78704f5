import pytest


@pytest.mark.parametrize(
    "words", ["mine", "my-pack", "no", "2024", "été", """mine --skills "it's here/new" """]
)
def test_new_prints_a_command_that_works_as_printed(shell, words):
    printed = shell(f"skillyard new {words}").out.splitlines()[-1]
    assert shell(printed) == (0, "Hello, World.\n", "")


def test_new_never_overwrites(cli, skills_folder):
    cli("new", "mine")
    (skills_folder / "mine/tools.py").write_text("edited")
    assert "already exists" in cli("new", "mine").err
    assert (skills_folder / "mine/tools.py").read_text() == "edited"


@pytest.mark.parametrize("name", ["../up", "a.b", "", "text-extractor"])
def test_new_refuses_a_name_that_could_not_load(cli, workspace, name):
    assert cli("new", name).code == 2
    assert not list(workspace.iterdir())


def test_check_explains_an_error_and_exits_non_zero(cli, write_pack):
    folder = write_pack("bad", "def f(): ...", "executon: {timeout: 3}")
    done = cli("check", folder)
    assert done.code == 1
    assert "pack.yaml: error: " in done.out
    assert "Did you mean 'execution'?" in done.out
    assert [finding["severity"] for finding in cli("check", folder, "--json").json] == ["error"]


def test_check_holds_a_skill_folder_to_the_specification(cli, skills_folder):
    (folder := skills_folder / "mail").mkdir()
    (folder / "SKILL.md").write_text("---\nname: mail\ndescription: Sorts mail.\n---\nSort it.\n")
    assert cli("check", folder, "--json")[:2] == (0, "[]\n")
    (folder / "SKILL.md").write_text("---\nname: mail\n---\nSort it.\n")
    done = cli("check", folder)
    assert (done.code, "description" in done.out) == (1, True)


def test_check_passes_neither_a_missing_folder_nor_one_without_packs(cli, workspace):
    assert cli("check", "nowhere").code == 2
    assert cli("check", workspace).code == 1
