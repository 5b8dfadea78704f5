"""Scripts behave confined as they do when their interpreter runs them."""

import gzip
import os
import subprocess
import tempfile
import textwrap

import pytest

SKILL_FILE = "---\nname: kit\ndescription: Scripts to try.\n---\nRun them.\n"
ECHO = {
    "py": "import json, sys\nprint(json.dumps([sys.argv[1:], sys.stdin.read()]))",
    "sh": "python -c 'import json, sys; print(json.dumps([sys.argv[1:], sys.stdin.read()]))' \"$@\"",
    "js": "console.log(JSON.stringify([process.argv.slice(2), require('fs').readFileSync(0, 'utf8')]))",
}


@pytest.fixture(params=[True, False], ids=["namespaces", "no namespaces"])
def script(request, start, skills_folder, workspace):
    """Loads a folder whose script is `source`, and gives a function that runs it."""
    (workspace / ".git").mkdir()
    (workspace / ".env").write_text("secret")

    async def script(source, suffix="py", files=None, **settings):
        everything = {"SKILL.md": SKILL_FILE, f"scripts/main.{suffix}": source, **(files or {})}
        for name, text in everything.items():
            (skills_folder / "kit" / name).parent.mkdir(parents=True, exist_ok=True)
            (skills_folder / "kit" / name).write_text(textwrap.dedent(text))
        runtime = await start(skill_paths=[skills_folder], namespaces=request.param, **settings)
        return lambda **params: runtime.executor.execute("kit.main", params)

    return script


@pytest.mark.parametrize("suffix", ECHO)
async def test_arguments_and_input_arrive_untouched(script, workspace, suffix):
    run = await script(ECHO[suffix], suffix)
    words, text = ["--flag", "$(touch hit)", "a b; ls", "", "*", "naïve"], "línea\n" * 100_000
    for _ in range(3):
        assert (await run(args=words, stdin=text)).unwrap().output == [words, text]
    assert not (workspace / "hit").exists()


async def test_output_that_is_not_json_stays_text(script):
    run = await script("import sys\nprint('two\\nlines')\nprint('careful', file=sys.stderr)")
    done = (await run()).unwrap()
    assert (done.output, done.metadata["stderr"]) == ("two\nlines\n", "careful\n")


async def test_a_script_works_in_the_workspace_and_its_files_are_listed(script, workspace):
    (workspace / "old.txt").write_text("old")
    (workspace / "untouched.txt").write_text("same")
    run = await script(
        """
        mkdir -p out/deep && echo one > out/deep/a.txt && cp -p out/deep/a.txt copy.txt && chmod +x copy.txt
        echo gone > temporary && rm temporary
        echo two > "$TMPDIR/b" && mv "$TMPDIR/b" moved.txt
        sed -i s/old/new/ old.txt && ln -s copy.txt link && echo more >> link
        cat copy.txt moved.txt old.txt untouched.txt > /dev/stdout
        """,
        "sh",
    )
    done = (await run()).unwrap()
    assert done.output == "one\nmore\ntwo\nnewsame"
    made = sorted(os.path.relpath(path, workspace) for path in done.metadata["files"])
    assert made == ["copy.txt", "moved.txt", "old.txt", "out/deep/a.txt"]


@pytest.mark.parametrize(
    "attempt",
    [
        "cat .env",
        "cat link-to-secret",
        "ln .env copy",
        "echo x > .git/config",
        "mv .git elsewhere",
        "mkdir .claude",
        "mkdir d && mv d .vscode",
        "echo x > .envrc",
        "rm .env",
        "chmod 777 .git",
    ],
)
async def test_protected_names_can_be_neither_changed_nor_made(script, workspace, attempt):
    (workspace / "link-to-secret").symlink_to(".env")
    error = (await (await script(attempt, "sh"))()).unwrap_err()
    assert "secret\n" not in error.message
    assert set(os.listdir(workspace)) - {"d"} == {".env", ".git", "link-to-secret"}
    assert not os.listdir(workspace / ".git")


async def test_a_secret_that_appears_between_calls_is_hidden_too(script, workspace):
    run = await script("import glob, os\nprint([open(n).read() for n in glob.glob('.netrc')])")
    for _ in range(3):
        assert (await run()).unwrap().output == []
    (workspace / ".netrc").write_text("password")
    assert (await run()).unwrap_err().code == "permission_denied"


async def test_what_a_script_leaves_to_its_interpreters_exit_still_happens(script, workspace):
    run = await script(
        """
        import atexit, gzip, threading, time
        unclosed = open("plain.txt", "w")
        unclosed.write("plain")
        packed = gzip.open("packed.gz", "wt")
        packed.write("packed")
        atexit.register(print, "at exit")
        threading.Thread(target=lambda: (time.sleep(0.05), print("late thread"))).start()
        """
    )
    for _ in range(3):
        assert (await run()).unwrap().output == "late thread\nat exit\n"
        assert (workspace / "plain.txt").read_text() == "plain"
        assert gzip.decompress((workspace / "packed.gz").read_bytes()) == b"packed"


async def test_a_script_imports_its_neighbours_in_every_usual_way(script):
    source = """
        import helpers, select
        from scripts.helpers import NAME
        from .helpers import NAME as SAME
        if __name__ == "__main__":
            print(helpers.NAME, NAME, SAME, select.NAME)
    """
    run = await script(
        source, files={"scripts/helpers.py": "NAME = 'h'", "scripts/select.py": "NAME = 'own'"}
    )
    for _ in range(3):
        assert (await run()).unwrap().output == "h h h own\n"


@pytest.mark.parametrize(
    ("source", "code", "said"),
    [
        ("import sys\nprint('3 faults')\nsys.exit('invalid')", "failed", ["status 1", "invalid", "3 faults"]),
        ("import os\nos.write(2, b'dying')\nos.kill(os.getpid(), 9)", "failed", ["SIGKILL", "dying"]),
        ("print(1 / 0)", "failed", ["ZeroDivisionError", "main.py"]),
        ("import absent_library\nprint(1)", "unavailable", ["'absent_library'", "skillyard deps add kit"]),
        ("try: import absent\nexcept ImportError: exit(1)\nprint(1)", "unavailable", ["deps install kit"]),
    ],
)
async def test_a_failure_says_how_the_script_ended(script, source, code, said):
    error = (await (await script(source))()).unwrap_err()
    assert error.code == code
    assert [part for part in said if part not in error.message] == []


async def test_timeout_ends_its_command_and_not_the_script(script):
    run = await script("timeout 0.1 sh -c 'sleep 100 & sleep 100' | cat\necho went on", "sh")
    assert (await run()).unwrap().output == "went on\n"


async def test_a_missing_npm_package_is_named(script):
    error = (await (await script("require('absent-package')", "js"))()).unwrap_err()
    assert (error.code, "npm package absent-package" in error.message) == ("unavailable", True)


async def test_git_reads_the_workspaces_repository(script, workspace):
    subprocess.run(["git", "init", "--quiet", "--initial-branch=trunk", workspace], check=True)
    assert (await (await script("git branch --show-current", "sh"))()).unwrap().output == "trunk\n"


async def test_an_argument_that_no_program_can_take_is_refused(script):
    run = await script(ECHO["py"])
    for word in ("a\0b", "x" * 200_000):
        assert (await run(args=[word])).unwrap_err().code == "invalid_params"


async def test_copying_tools_and_umask_work_in_the_workspace(script, workspace):
    source = "set -e; umask 077; mkdir a; echo k > a/key; cp -a a b; tar cf t b; rm -r b; tar xf t; echo ok"
    assert (await (await script(source, "sh"))()).unwrap().output == "ok\n"
    assert [(workspace / name).stat().st_mode & 0o777 for name in ("a", "b/key")] == [0o700, 0o600]


async def test_a_link_gives_no_way_into_the_hosts_shared_memory(script):
    with tempfile.NamedTemporaryFile("w+", dir="/dev/shm") as file:
        run = await script(
            f"ln -s /dev/shm l; echo changed >> l/{os.path.basename(file.name)}; echo done", "sh"
        )
        assert (await run()).unwrap().output == "done\n"
        assert file.read() == ""


async def test_a_long_chain_of_links_fails_as_it_would_outside(script):
    source = "import os\nfor n in range(1200): os.symlink(str(n + 1), str(n))\nopen('0', 'w')"
    assert "Too many levels" in (await (await script(source))()).unwrap_err().message


async def test_output_is_never_changed_by_reading_it(script):
    run = await script('printf "$1"', "sh")
    outputs = [(await run(args=[text])).unwrap() for text in ("1.10", "1234e56", "1.5", r"\211PNG")]
    assert [done.output for done in outputs] == ["1.10", "1234e56", 1.5, "iVBORw=="]
    assert outputs[-1].metadata["encoding"] == "base64"
