import pytest

ECHO = "import json, sys\nprint(json.dumps([sys.argv[1:], sys.stdin.read()]))"
GREET = """
    import argparse, json
    parser = argparse.ArgumentParser(description="Greet someone.")
    parser.add_argument("who", help="Whom to greet.")
    parser.add_argument("--times", type=int, default=1)
    print(json.dumps(vars(parser.parse_args())))
"""
MAIN = "def main(): print(1)\nif __name__ == '__main__':\n    main()"


async def test_only_entry_scripts_become_skills(write_skill, load):
    entries = {
        "scripts/guarded.py": "import helper\n" + MAIN,
        "scripts/plain.py": "import guarded\nprint(1)",
        "scripts/test_connection.py": MAIN,
        "scripts/build.sh": "source ./common.sh\necho 1",
        "scripts/render.mjs": "import './shared.mjs'\nconsole.log(1)",
        "bin/tool": "#!/usr/bin/env python3\nprint(1)",
        "report/__main__.py": "print(1)",
        "examples/named.py": MAIN,
    }
    others = {
        "scripts/helper.py": "print('imported')",
        "scripts/library.py": "import sys\nsys.path.append('.')\ndef f(): ...",
        "scripts/refuses.py": "if __name__ == '__main__':\n    raise RuntimeError('import me')",
        "scripts/__init__.py": "print(1)",
        "scripts/test_guarded.py": "import unittest\n" + MAIN,
        "scripts/common.sh": "X=1",
        "scripts/shared.mjs": "console.log(1)",
        "scripts/page.js": "document.title = 'x'",
        "scripts/exports.js": "module.exports = {}",
        "scripts/notes": "plain text",
        **dict.fromkeys(["tests/a.py", "vendor/b.py", "examples/c.py", "node_modules/d.py", ".x/e.py"], MAIN),
    }
    folder = write_skill("kit", files=entries | others, body="Run `python examples/named.py`.")
    (folder.parent / "outside.py").write_text(MAIN)
    (folder / "scripts/linked.py").symlink_to(folder.parent / "outside.py")
    scripts = (await load()).registry.list_skills()[1:]
    names = ["build", "guarded", "named", "plain", "render", "report", "test_connection", "tool"]
    assert sorted(script.name for script in scripts) == [f"kit.{name}" for name in names]
    assert {(script.sandbox_level, script.source) for script in scripts} == {("strict", "folder")}


async def test_scripts_that_share_a_file_name_are_all_reachable(write_skill, load, call):
    files = {"run.py": "print(1)", "run.sh": "echo 2", "old/run.py": "print(3)", "fill-in.py": "print(4)"}
    write_skill("kit", files=files)
    runtime = await load()
    names = ["kit__run", "kit.run_sh", "kit.old_run", "kit.fill-in", "kit.fill_in"]
    assert [await call(runtime, name) for name in names] == [1, 2, 3, 4, 4]


@pytest.mark.parametrize(
    ("file", "source", "description"),
    [
        (
            "a.py",
            '"""Sum a table.\n\nUsage:\n    a.py FILE\n"""\nprint(1)',
            "Sum a table.\nUsage:\na.py FILE",
        ),
        ("a.py", "# /// script\n# dependencies = []\n# ///\nimport os\n\n# Sum it.\nprint(1)", "Sum it."),
        ("a.py", GREET, "Greet someone."),
        (
            "a.sh",
            "#!/bin/sh\nset -e\n# ----\n# Tidy up.\necho 'Usage: a.sh DIR'",
            "Tidy up.\nUsage: a.sh DIR",
        ),
        ("a.js", "/**\n * Draw it.\n */\nconsole.log(1)", "Draw it."),
        ("fill_form.py", "print(1)", "Fill form: runs fill_form.py."),
    ],
)
async def test_a_script_is_described_in_its_own_words(write_skill, load, file, source, description):
    write_skill("kit", files={file: source})
    assert (await load()).registry.list_skills()[1].description == description


async def test_a_script_takes_args_and_stdin_and_imports_its_helpers(write_skill, load, call):
    files = {
        "scripts/echo.py": f"from scripts.helpers import f\n{ECHO}",
        "scripts/helpers.py": "def f(): ...",
    }
    write_skill("kit", files=files)
    assert await call(await load(), "kit.echo", args=["a b", "$(id)"], stdin="in") == [["a b", "$(id)"], "in"]


async def test_argparse_gives_typed_parameters_and_raw_args_can_replace_them(write_skill, load, call):
    write_skill("kit", files={"greet.py": GREET})
    runtime = await load()
    schema = runtime.registry.lookup("kit.greet").definition.parameters_schema
    assert (schema["required"], schema["properties"]["times"]["default"]) == (["who"], 1)
    assert await call(runtime, "kit.greet", who="-x", times="2") == {"who": "-x", "times": 2}
    assert await call(runtime, "kit.greet", who="Ada", args=["--times=3"]) == {"who": "Ada", "times": 3}
    assert await call(runtime, "kit.greet", args=["Ada"], stdin="") == {"who": "Ada", "times": 1}
    assert await call(runtime, "kit.greet", args=["Ada"], times=None) == {"who": "Ada", "times": 1}
    for arguments in ({}, {"args": []}, {"times": 2}):
        assert "needs the parameter 'who'" in (await call(runtime, "kit.greet", **arguments)).message
    assert "Did you mean 'times'" in (await call(runtime, "kit.greet", who="Ada", time=2)).message


async def test_an_undeclared_package_is_named_with_the_command_that_adds_it(write_skill, load, call):
    write_skill("kit", files={"plot.py": "import absent_module\nprint(1)"})
    error = await call(await load(), "kit.plot")
    assert "'absent_module'" in error.message
    assert "skillyard deps add kit" in error.message


async def test_a_script_too_odd_to_read_is_still_offered(write_skill, load):
    write_skill(
        "kit", files={"deep.py": "print(" + "-" * 50_000 + "1)", "bad.py": "def (", "nul.py": "print(1)\0"}
    )
    assert len((await load()).registry) == 4


async def test_a_manifest_sets_limits_grants_and_each_script(write_skill, load, call):
    manifest = """
        execution: {timeout: 5, requires_network: true}
        skills:
          greet:
            description: Say hello.
            execution: {requires_network: false, memory_limit_mb: 99}
    """
    write_skill("kit", files={"greet.py": GREET, "fetch.py": "print(1)", "pack.yaml": manifest})
    runtime = await load()
    greet = runtime.registry.lookup("kit.greet").definition
    assert (greet.description, greet.timeout_seconds, greet.memory_limit_mb) == ("Say hello.", 5, 99)
    assert (await call(runtime, "kit.fetch")).code == "permission_denied"
    assert (await call(runtime, "kit"))["name"] == "kit"


async def test_a_setting_for_a_script_that_does_not_exist_is_refused(write_skill, load):
    write_skill("kit", files={"greet.py": GREET, "pack.yaml": "skills: {gret: {tags: [a]}}"})
    assert "Did you mean 'greet'" in (await load()).registry.broken_packs["kit"]


async def test_one_folder_holds_instructions_functions_and_scripts(write_skill, load, call):
    files = {"pack.yaml": "module: tools.py", "tools.py": "def one(): return 1", "two.py": "print(2)"}
    write_skill("kit", files=files)
    runtime = await load()
    assert [skill.name for skill in runtime.registry.list_skills()] == ["kit", "kit.one", "kit.two"]
    assert [await call(runtime, "kit.one"), await call(runtime, "kit.two")] == [1, 2]


async def test_a_script_answers_to_its_shortened_tool_name_before_any_listing(write_skill, load, call):
    write_skill("é" + "k" * 60, files={"one.py": "print(1)"})
    name = (await load()).registry.get_schemas()[1]["function"]["name"]
    assert await call(await load(), name) == 1


async def test_a_shell_script_with_windows_line_ends_is_refused_by_name(write_skill, load, call, workspace):
    (write_skill("tool") / "make.sh").write_bytes(b"#!/bin/bash\r\nmkdir out\r\n")
    error = await call(await load(), "tool.make")
    assert (error.code, "make.sh: it has Windows line ends" in error.message) == ("unavailable", True)
    assert not list(workspace.glob("out*"))
