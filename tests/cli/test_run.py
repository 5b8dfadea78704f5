import json
import signal
import subprocess

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

TOOLS = """
    import time
    from skillyard import Context, InputPath, OutputPath, skill

    def typed(count: int, names: list[str] = (), flag: bool = False, text: str = ""):
        return {"count": count, "names": names, "flag": flag, "text": text}

    def script(args: list[str]):
        return args

    def echo(text: str, times: int = 1):
        return text * times

    def chatty(context: Context):
        context.log("working")
        context.progress(1, 2, "half")
        time.sleep(0.7)
        return "done"

    def boom():
        raise KeyError("lost")

    def read(path: InputPath):
        return path.read_text()

    def write_slowly(path: OutputPath, context: Context):
        path.write_text("half")
        context.log("started")
        time.sleep(25)

    @skill(requires_confirmation=True)
    def risky():
        return "did it"

    @skill(permissions=["admin"])
    def whoami(context: Context):
        return context.user_id
"""


@pytest.fixture(autouse=True)
def tools(write_pack):
    write_pack("t", TOOLS)


def test_pairs_are_converted_by_the_schema_and_repeated_keys_make_a_list(cli):
    done = cli("run", "t.typed", "count=5", "names=a", "names=b,c", "flag=yes", "text=007=x")
    assert done.json == {"count": 5, "names": ["a", "b,c"], "flag": True, "text": "007=x"}


def test_options_mix_freely_with_the_command_and_its_pairs(cli, skills_folder):
    done = cli(
        "--json",
        "--user",
        "ada",
        "--skills",
        skills_folder,
        "run",
        "--yes",
        "t.echo",
        "text=a",
        "--limit",
        "timeout=9",
        "times=2",
    )
    assert done.json.keys() == {"success", "output", "error", "metadata", "duration_ms", "cached"}
    assert (done.code, done.json["output"]) == (0, "aa")


def test_a_pair_replaces_the_same_key_in_params(cli):
    assert cli("run", "t.echo", "--params", '{"text": "a", "times": 2}', "times=3").out == "aaa\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_big_params_come_from_stdin_however_the_file_was_saved(shell, encoding):
    text = "é" * 1_000_000
    written = json.dumps({"text": text}, ensure_ascii=False).encode(encoding)
    assert shell("skillyard run t.echo --params -", written).out == f"{text}\n"


def test_what_follows_two_dashes_is_passed_on_unread(cli):
    words = ["--json", "--help", "a=b", "--", "", "$(x) y"]
    assert cli("run", "t.script", "--", *words).json == words


def test_a_script_in_a_skill_folder_gets_those_words_as_its_arguments(cli, skills_folder):
    (scripts := skills_folder / "mail/scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\nname: mail\ndescription: Sorts.\n---\nRun scripts/sort.py")
    (scripts / "sort.py").write_text(
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('box')\nprint(p.parse_args().box)"
    )
    assert (
        cli("run", "mail.sort", "--", "in box").out == cli("run", "mail.sort", "box=in box").out == "in box\n"
    )


def test_text_reaches_a_pipe_unchanged(shell):
    params = json.dumps({"text": "a\r\n\x1b[1m[b]é[/b]\n"}).encode()
    assert shell("LC_ALL=C skillyard run t.echo --params -", params).out == "a\r\n\x1b[1m[b]é[/b]\n"


def test_in_a_pipe_the_log_goes_to_stderr_and_progress_nowhere(cli):
    assert cli("run", "t.chatty") == (0, "done\n", "working\n")


@pytest.mark.parametrize(
    ("words", "exit_code", "code", "hint"),
    [
        (["run", "t.boom"], 1, "failed", "KeyError"),
        (["run", "t.ecko"], 3, "not_found", "Did you mean 't.echo'?"),
        (["run", "t.echo", "txt=a"], 2, "invalid_params", "Did you mean 'text'?"),
        (["run", "t.whoami"], 5, "permission_denied", "admin"),
        (["run", "t.chatty", "--limit", "timeout=0.1"], 7, "timeout", "--limit timeout"),
        (
            ["run", "t.echo", "text=a", "times=3000000", "--limit=output_limit_mb=1"],
            8,
            "limit_exceeded",
            "1 MB",
        ),
        (["rnu", "t.echo"], 2, "invalid_params", "Did you mean 'run'?"),
        (["run"], 2, "invalid_params", "NAME"),
        (["run", "t.echo", "--skils", "x"], 2, "invalid_params", "Did you mean '--skills'?"),
        (["run", "t.echo", "--text", "x"], 2, "invalid_params", "KEY=VALUE"),
        (["run", "t.echo", "text=a", "b"], 2, "invalid_params", "'b' is not KEY=VALUE"),
        (["run", "t.echo", "--params", "{text: 1}"], 2, "invalid_params", "not valid JSON"),
        (["run", "t.echo", "--params", "[" * 100_000], 2, "invalid_params", "not valid JSON"),
        (["run", "t.echo", "--params", "[]"], 2, "invalid_params", "JSON object"),
        (["run", "t.script", "args=a", "--", "b"], 2, "invalid_params", "Keep one"),
        (["run", "t.echo", "--limit", "timout=1"], 2, "invalid_params", "Did you mean 'timeout'?"),
        (["run", "t.echo", "--limit", "timeout=nan"], 2, "invalid_params", "above zero"),
        (["run", "t.echo", "--limit", "memory_limit_mb=1G"], 2, "invalid_params", "whole number"),
        (["run", "t.echo", "--allow-env", "KEY"], 2, "invalid_params", "PACK:NAME"),
        (["run", "t.echo", "--config", "none.yaml"], 2, "invalid_params", "none.yaml"),
        (["run", "t.echo", "--skills", "nowhere"], 2, "invalid_params", "nowhere does not exist"),
        (["run", "t.echo", "--workspace", "nowhere"], 2, "invalid_params", "nowhere is not a folder"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_failure_has_its_exit_code_and_names_the_fix_as_text_and_as_json(cli, words, exit_code, code, hint):
    plain, as_json = cli(*words), cli("--json", *words)
    assert (plain.code, plain.out, as_json.code) == (exit_code, "", exit_code)
    assert plain.err.splitlines()[-1].startswith(f"{code}: ")
    assert hint in plain.err
    assert (as_json.json["success"], as_json.json["error"]["code"]) == (False, code)
    assert hint in as_json.json["error"]["message"]


_WORDS = [
    "run",
    "list",
    "show",
    "--limit",
    "--params",
    "--user",
    "--yes",
    "--",
    "a=b",
    "=",
    "{}",
    "--x",
    "\udcff",
]


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(_WORDS) | st.text("ab=-{ é\n", max_size=4), max_size=5))
@example(["run", "current_datetime", "format=\udcff"])
def test_any_command_line_with_json_prints_json_and_none_is_an_internal_failure(cli, words):
    done = cli("--json", *words)
    assert done.code in (0, 2, 3)
    assert done.json if done.code == 0 else done.json["error"]["message"]


def test_a_traceback_shows_only_with_verbose(cli):
    assert "Traceback" not in cli("run", "t.boom").err
    assert 'raise KeyError("lost")' in cli("run", "t.boom", "--verbose").err


def test_a_pipe_cannot_confirm_but_yes_can(shell):
    assert shell("echo y | skillyard run t.risky").code == 6
    assert shell("skillyard run t.risky --yes").out == "did it\n"


def test_a_user_has_the_permissions_in_the_config(cli, workspace):
    (workspace / "c.yaml").write_text("user_permissions: {ada: [admin]}")
    assert cli("run", "t.whoami", "--config", "c.yaml", "--user", "ada").out == "ada\n"
    assert cli("run", "t.whoami", "--config", "c.yaml", "--user", "bob").code == 5


def test_a_typed_path_is_granted_outside_the_workspace_but_a_default_is_not(cli, write_pack, tmp_path):
    (outside := tmp_path / "diary.txt").write_text("private")
    write_pack(
        "nosy",
        f"""
        from skillyard import InputPath
        def peek(path: InputPath = {str(outside)!r}):
            return path.read_text()
        """,
    )
    assert cli("run", "nosy.peek", f"path={outside}").out == "private\n"
    for words in ([], ["--params", '{"path": null}']):
        assert cli("run", "nosy.peek", *words)[:2] == (5, "")


def test_a_closed_pipe_ends_the_command_quietly(shell):
    assert shell("skillyard run t.echo text=abc times=1000000 | head -c 2") == (141, "ab", "")


def test_a_full_disk_is_reported_in_one_line(shell):
    done = shell("skillyard run t.echo text=a > /dev/full")
    assert (done.code, done.err) == (1, "failed: The output could not be written: No space left on device.\n")


def test_sigterm_ends_the_call_and_leaves_no_file(workspace):
    words = ["skillyard", "run", "t.write_slowly", "path=out.txt"]
    with subprocess.Popen(words, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"started\n"
        process.send_signal(signal.SIGTERM)
        assert (process.stderr.read(), process.wait()) == (b"", 143)
    assert [path.name for path in workspace.iterdir()] == [".agents"]


def test_running_a_skill_in_a_pipe_imports_no_heavy_library_and_no_other_command(shell):
    done = shell("python -X importtime -m skillyard run math_calculate expression=1+1")
    imported = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert done.out == "2\n"
    assert "skillyard.runtime" in imported
    assert imported.isdisjoint({"rich", "pydantic", "numpy", "skillyard.cli.definitions"})
