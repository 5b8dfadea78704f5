import io
import json
import os
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest

from skillyard.loaders.dependencies import libraries_for

SCRIPT = "import alpha\n\nif __name__ == '__main__':\n    print('alpha', alpha.VERSION)\n"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_script_runs_once_its_declared_package_is_installed(cli, publish, write_skill):
    publish("alpha")
    write_skill({"scripts/go.py": SCRIPT, "requirements.txt": "alpha\n"})
    message = cli.error("run", "demo.go")
    assert "'alpha'" in message
    assert "skillyard deps install demo" in message
    assert cli("deps", "install", "demo")[:2] == (0, "demo has alpha 1.0.\n")
    assert cli("run", "demo.go")[1] == "alpha 1.0\n"


def test_a_python_pack_that_could_not_load_loads_after_its_install(cli, publish, write_pack):
    publish("alpha")
    source = 'import alpha\ndef version() -> str:\n    """Tell it."""\n    return alpha.VERSION\n'
    write_pack("demo", source, "dependencies: [alpha]")
    assert "'alpha'" in cli.error("run", "demo.version")
    cli.json("deps", "install", "demo")
    assert cli.json("run", "demo.version")["output"] == "1.0"


async def test_a_running_runtime_takes_new_packages_when_it_reloads(
    cli, publish, write_skill, start, skills_folder
):
    write_skill({"scripts/go.py": SCRIPT})
    runtime = await start(skill_paths=[skills_folder])
    for version in ("1.0", "2.0"):
        publish("alpha", version)
        assert cli.start("deps", "add", "demo", "alpha", "--upgrade").wait() == 0
        assert (await runtime.reload()).changed == ["demo"]
        assert (await runtime.executor.execute("demo.go", {})).unwrap().output == f"alpha {version}\n"


def test_an_add_leaves_the_folder_unchanged_and_can_be_undone(cli, publish, write_skill, state):
    publish("alpha", "1.0")
    publish("alpha", "2.0")
    folder = write_skill({"scripts/go.py": SCRIPT})
    before = contents(folder)
    assert "skillyard deps add demo" in cli.error("run", "demo.go")
    assert cli.installed("add", "demo", "alpha>=2") == {"alpha": "2.0"}
    assert cli.installed("add", "demo", "Alpha<2") == {"alpha": "1.0"}
    assert cli("run", "demo.go")[1] == "alpha 1.0\n"
    assert cli.installed("remove", "demo", "ALPHA") == {}
    assert (cli.json("deps"), libraries_for(folder, state), contents(folder)) == ([], "", before)


def test_a_failed_add_records_nothing(cli, publish, write_skill):
    publish("alpha")
    write_skill()
    before = cli.json("deps", "add", "demo", "alpha")
    assert "absent" in cli.error("deps", "add", "demo", "absent")
    assert cli.json("deps") == before


def test_packs_with_the_same_requirements_share_one_compiled_environment(
    cli, publish, write_skill, state, wheels
):
    publish("alpha")
    publish("beta")
    one = write_skill({"requirements.txt": "alpha\nbeta\n"}, "one")
    two = write_skill({"requirements.txt": "Beta\nalpha  # again\n"}, "two")
    cli.json("deps", "install", "one")
    shutil.rmtree(wheels)
    assert libraries_for(two, state) == ""
    cli.json("deps", "install", "two")
    assert libraries_for(two, state) == libraries_for(one, state)
    assert list(Path(libraries_for(two, state)).glob("__pycache__/alpha.*.pyc"))


def test_an_upgrade_changes_the_folder_only_if_it_finds_something(cli, publish, write_skill, state):
    publish("alpha")
    folder, _ = (write_skill({"requirements.txt": "alpha"}, name) for name in ("demo", "other"))
    cli.json("deps", "install", "demo", "other")
    first = libraries_for(folder, state)
    cli.json("deps", "install", "demo", "--upgrade")
    assert libraries_for(folder, state) == first
    publish("alpha", "2.0")
    assert cli.installed("install", "demo") == {"alpha": "1.0"}
    assert cli.installed("install", "demo", "--upgrade") == {"alpha": "2.0"}
    assert libraries_for(folder, state) != first
    assert cli.installed("install", "other") == {"alpha": "1.0"}


def test_a_failed_upgrade_leaves_the_old_packages(cli, publish, write_skill, wheels, state):
    publish("alpha")
    write_skill({"requirements.txt": "alpha"})
    cli.json("deps", "install", "demo")
    before = contents(state / "libraries")
    (wheels / "alpha-2.0-py3-none-any.whl").write_text("not a wheel")
    write_skill({"requirements.txt": "alpha>=2"})
    assert "nothing was changed" in cli.error("deps", "install", "demo", "--upgrade")
    assert contents(state / "libraries") == before
    assert cli.json("deps")[0]["status"] == "outdated"


def test_adds_at_the_same_time_all_take_effect(cli, publish, write_skill):
    names = ["alpha", "beta", "gamma"]
    write_skill()
    for name in names:
        publish(name)
    assert [child.wait() for child in [cli.start("deps", "add", "demo", name) for name in names]] == [0] * 3
    assert list(cli.installed("list")) == names


def test_an_unused_environment_is_kept_for_a_week(cli, publish, write_skill, state):
    publish("alpha")
    folder = write_skill()
    cli.json("deps", "add", "demo", "alpha")
    old = Path(libraries_for(folder, state))
    (killed := old.with_name("partial-of-a-killed-install")).mkdir()
    cli.json("deps", "remove", "demo", "alpha")
    cli.json("deps", "install", "demo")
    assert (old.exists(), killed.exists()) == (True, False)
    os.utime(old.with_name(f"unused-{old.name}"), (0, 0))
    cli.json("deps", "install", "demo")
    assert list(old.parent.iterdir()) == []


def test_a_deleted_environment_is_built_again(cli, publish, write_skill, state):
    publish("alpha")
    folder = write_skill()
    cli.json("deps", "add", "demo", "alpha")
    shutil.rmtree(libraries_for(folder, state))
    assert libraries_for(folder, state) == ""
    assert cli.installed("install", "demo") == {"alpha": "1.0"}


@pytest.mark.parametrize(("record", "said"), [('{"version": 2}', "newer Skillyard"), ("{", "damaged")])
def test_a_record_that_cannot_be_read_is_not_overwritten(cli, publish, write_skill, state, record, said):
    publish("alpha")
    write_skill()
    cli.json("deps", "add", "demo", "alpha")
    (file,) = state.glob("libraries/added/*.json")
    file.write_text(record)
    assert said in cli.error("deps", "add", "demo", "alpha")
    assert file.read_text() == record


def test_no_code_of_a_wheel_runs_outside_the_sandbox(cli, publish, write_skill, tmp_path, monkeypatch):
    trap = f"import os; os.mkdir({str(tmp_path / 'ran')!r})\n"
    names = ("hook.pth", "sitecustomize.py", "compileall.py", "py_compile.py")
    publish("alpha", files=dict.fromkeys(names, trap))
    write_skill({"scripts/go.py": SCRIPT})
    monkeypatch.setenv("PYTHONPATH", ".")
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    cli.json("deps", "add", "demo", "alpha")
    assert [cli("run", "demo.go")[1] for _ in range(2)] == ["alpha 1.0\n"] * 2
    assert not (tmp_path / "ran").exists()


def test_a_wheel_cannot_bring_in_a_package_by_its_path(cli, publish, write_skill, tmp_path):
    publish("beta", into=tmp_path / "elsewhere")
    publish("alpha", requires=[f"beta @ {(tmp_path / 'elsewhere/beta-1.0-py3-none-any.whl').as_uri()}"])
    write_skill()
    assert "URL" in cli.error("deps", "add", "demo", "alpha")


def test_source_is_built_only_for_a_package_that_the_operator_names(
    cli, publish, write_skill, wheels, tmp_path
):
    publish("alpha", into=tmp_path / "built")
    wheel = tmp_path / "built/alpha-1.0-py3-none-any.whl"
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "backend.py": f"import shutil\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
        f"def build_wheel(to, *_, **__):\n    shutil.copy({str(wheel)!r}, to)\n    return {wheel.name!r}\n",
    }
    with tarfile.open(wheels / "alpha-1.0.tar.gz", "w:gz") as archive:
        for name, text in files.items():
            (entry := tarfile.TarInfo(f"alpha-1.0/{name}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    write_skill({"requirements.txt": "alpha"})
    assert "--build NAME" in cli.error("deps", "install", "demo")
    assert "--build NAME" in cli.error("deps", "install", "demo", "--build", "beta")
    assert not (tmp_path / "ran").exists()
    assert cli.installed("install", "demo", "--build", "alpha") == {"alpha": "1.0"}
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(("file", "table"), [("uv.toml", ""), ("pyproject.toml", "[tool.uv]\n")])
def test_settings_in_or_above_the_current_folder_steer_nothing(
    cli, publish, write_skill, workspace, tmp_path, file, table
):
    publish("alpha")
    publish("alpha", "9.0", into=tmp_path / "planted")
    for folder in (workspace, tmp_path):
        (folder / file).write_text(f"{table}find-links = [{str(tmp_path / 'planted')!r}]\n")
    write_skill()
    _, out, err = cli("deps", "add", "demo", "alpha")
    assert out == "demo has alpha 1.0.\n"
    assert f"./{file} are not used" in err


def test_the_index_settings_of_pip_apply_where_uv_has_none(
    cli, publish, write_skill, local_index, tmp_path, monkeypatch
):
    publish("alpha")
    publish("alpha", "2.0", into=tmp_path / "private")
    (settings := tmp_path / "pip.conf").write_text("[global]\nno-index = yes\nfind-links = ../private\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(settings))
    write_skill()
    assert cli.installed("add", "demo", "alpha") == {"alpha": "1.0"}
    local_index.unlink()
    assert cli.installed("install", "demo", "--upgrade") == {"alpha": "2.0"}


@pytest.mark.parametrize("variable", ["UV_DEFAULT_INDEX", "PIP_INDEX_URL"])
def test_an_index_in_a_variable_is_used(
    cli, publish, write_skill, local_index, tmp_path, monkeypatch, variable
):
    publish("alpha", "3.0", into=(page := tmp_path / "simple/alpha"))
    (page / "index.html").write_text('<a href="{0}">{0}</a>'.format("alpha-3.0-py3-none-any.whl"))
    local_index.unlink()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv(variable, page.parent.as_uri())
    write_skill()
    assert cli.installed("add", "demo", "alpha") == {"alpha": "3.0"}


def test_packs_that_share_a_name_are_told_apart_as_run_does(cli, publish, write_skill, skills_folder):
    publish("alpha")
    shutil.copytree(write_skill({"scripts/go.py": SCRIPT}), skills_folder / "copy")
    cli.json("deps", "add", "demo-2", "alpha")
    assert cli("run", "demo-2.go")[1] == "alpha 1.0\n"
    assert "'alpha'" in cli.error("run", "demo.go")


def test_a_pack_can_be_named_by_its_folder(cli, publish, write_skill):
    publish("alpha")
    cli.json("deps", "add", write_skill(), "alpha")
    assert cli.installed("list", "demo") == {"alpha": "1.0"}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["install"], "skillyard deps install PACK"),
        (["add", "demo"], "skillyard deps add PACK NAME"),
        (["model", "demo"], "There is no kind of model"),
        (["list", "--upgrade"], "does not take --upgrade"),
        (["install", "dmeo"], "Did you mean 'demo'?"),
        (["install", "./absent"], "no SKILL.md or pack.yaml"),
        (["add", "demo", "./alpha"], "names a path"),
        (["add", "demo", "alpha; os_name == 'plan9'"], "leaves out this system"),
        (["add", "demo", "--", "--no-index"], "--no-index"),
        (["remove", "demo", "alpha"], "declares it, in requirements.txt:1"),
    ],
)
def test_a_mistyped_command_names_its_fix(cli, write_skill, words, said):
    write_skill({"requirements.txt": "alpha"})
    assert said in cli.error("deps", *words)


def test_the_model_comes_from_the_config(cli, tmp_path):
    (config := tmp_path / "config.yaml").write_text(json.dumps({"search_model": str(tmp_path)}))
    assert cli.json("deps", "model", "--config", config)["folder"] == str(tmp_path)
    config.write_text("search_model: 'none'")
    assert "turns embeddings off" in cli.error("deps", "model", "--config", config)


def test_the_commands_in_the_manual_work(cli, publish, write_skill):
    publish("alpha")
    publish("beta")
    write_skill({"requirements.txt": "beta"})
    manual = (Path(__file__).parents[2] / "docs/reference/skill-folders.md").read_text()
    lines = next(block for block in manual.split("```sh\n") if block.startswith("skillyard deps"))
    lines = lines.split("```")[0].splitlines()
    installed = [list(cli.installed(*shlex.split(line, comments=True)[2:])) for line in lines]
    assert installed == [["beta"], ["alpha", "beta"], ["alpha", "beta"], ["beta"]]
