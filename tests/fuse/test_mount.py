"""`skillyard mount`, on a real mount, through the shell's own tools."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from parity.processes import SLEEPER, Command, eventually

RAG = '''
from skillyard import InputPath, skill

runs = 0

def search(query: str = "", top_k: int = 1) -> dict:
    """Find documents."""
    global runs
    runs += 1
    return {"query": query * top_k, "runs": runs}

def read(file: InputPath) -> str:
    """Read a file."""
    return open(file).read()

@skill(permissions=["pay"])
def pay() -> str:
    """Pay an invoice."""
    return "paid"

@skill(requires_confirmation=True)
def erase() -> str:
    """Erase everything."""
    return "erased"
'''
PEEK = """
import argparse, os
parser = argparse.ArgumentParser()
parser.add_argument("--path")
list(os.walk("."))
try:
    print(open(parser.parse_args().path).read())
except OSError as error:
    print("refused:", error.strerror)
"""


@pytest.fixture
def mount(workspace, skills_folder, write_pack):
    """Mounts at `mnt` in the workspace, which is where a mount is the most in the runtime's way."""
    write_pack("rag-skill", RAG, "mount_path: /toolfs/rag\ndefault_skill: search")
    (guide := skills_folder / "guide").mkdir()
    (guide / "SKILL.md").write_text("---\nname: guide\ndescription: A guide.\n---\nRun peek.py with care.\n")
    (guide / "peek.py").write_text(PEEK)
    started = []

    def mount(*options):
        started.append(command := Command(["mount", "mnt", "--skills", skills_folder, *options], workspace))
        command.after("Mounted at ")
        return command

    yield mount
    for command in started:
        command.close()
    assert not is_mounted(workspace)


@pytest.fixture
def shell(workspace):
    def shell(line):
        done = subprocess.run(
            ["bash", "-ec", line], cwd=workspace, capture_output=True, text=True, timeout=90
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return shell


@pytest.fixture
def cat(shell):
    return lambda name: json.loads(shell(f"cat 'mnt/{name}'"))


def is_mounted(workspace):
    return f" {workspace}/mnt " in Path("/proc/self/mounts").read_text()


def test_ls_shows_the_packs_and_cat_their_instructions_and_schemas(mount, shell, cat):
    mount()
    assert {"rag", "guide", "math_calculate"} <= set(shell("ls mnt").split())
    assert set(shell("ls mnt/rag").split()) == {"README.md", "search.json", "read.json", "erase.json"}
    assert "Run peek.py with care." in shell("cat mnt/guide/README.md")
    assert "search?query=...&top_k=..." in shell("cat mnt/rag/README.md")
    assert cat("rag/search.json")["parameters_schema"]["properties"]["top_k"]["type"] == "integer"
    shell("test ! -e mnt/rag/search; if touch mnt/new; then exit 1; fi")


def test_reading_a_call_runs_it_once_and_nothing_else_runs_one(mount, shell, cat):
    mount()
    call = "'mnt/rag/search?text=AI'"
    shell("ls -lR mnt; find mnt -size +0; grep -r documents mnt; cp -r mnt copy; tar cf all.tar mnt; du mnt")
    shell(f"stat {call}; ls -l {call}; test -r {call}; : < {call}")
    assert cat("rag/search?text=AI") == {
        "success": True,
        "result": {"query": "AI", "runs": 1},
        "metadata": {"skill_name": "rag-skill", "skill_version": "0.0.0"},
    }
    assert cat("rag/skill/search?text=a%2Fb+é")["result"] == {"query": "a/b é", "runs": 2}
    assert cat("rag?text=AI&top_k=500000")["result"] == {"query": "AI" * 500_000, "runs": 3}
    readers = [
        f"cat {call} > out; cat out",
        f"cp {call} out; cat out",
        f"dd bs=1 if={call}",
        f"grep AI {call}",
    ]
    for runs, line in enumerate(readers, 4):
        assert json.loads(shell(line))["result"]["runs"] == runs


def test_a_failure_is_read_as_json_and_the_options_give_rights(mount, cat, tmp_path):
    command = mount()
    for name, code in [
        ("serch", "not_found"),
        ("pay", "permission_denied"),
        ("erase", "confirmation_required"),
    ]:
        assert cat(f"rag/{name}?")["error"].startswith(code)
    command.close()
    (config := tmp_path / "config.yaml").write_text("user_permissions: {ada: [pay]}")
    mount("--yes", "--user", "ada", "--config", config)
    assert [cat(f"rag/{name}?")["result"] for name in ("pay", "erase")] == ["paid", "erased"]


@pytest.mark.parametrize("namespaces", [True, False])
def test_a_skill_cannot_call_another_through_the_mount(
    mount, shell, cat, skills_folder, tmp_path, namespaces
):
    (config := tmp_path / "config.yaml").write_text(f"namespaces: {namespaces}")
    mount("--config", config)
    inner = "mnt%2Frag%2Fsearch%3Ftext=AI"
    assert cat(f"rag/read?file={inner}")["error"].startswith("permission_denied")
    assert "refused:" in cat(f"guide/peek?path={inner}")["result"]
    # Another runtime knows nothing of the mount, so here the mount itself has to refuse.
    run = f"{sys.executable} -m skillyard run --skills {skills_folder} --config {config}"
    assert "Find documents." in shell(f"{run} guide.peek path=mnt/rag/README.md")
    assert "refused: Permission denied" in shell(f"{run} guide.peek 'path=mnt/rag/search?text=AI'")
    assert cat("rag/search?")["result"]["runs"] == 1


def test_many_readers_that_name_the_mount_itself_do_not_block_the_runtime(mount, shell):
    mount()
    answers = shell(
        'for n in $(seq 30); do cat "mnt/rag/read?file=mnt%2Frag%2F$n" & ls mnt/guide & done; wait'
    )
    assert answers.count("permission_denied") == 30


def test_a_new_pack_appears(mount, shell, cat, write_pack):
    mount()
    assert "late" not in shell("ls mnt").split()
    write_pack("late", "def hello() -> str:\n    'Greet.'\n    return 'hello'")
    eventually(lambda: "late" in shell("ls mnt").split())
    assert cat("late/hello?")["result"] == "hello"


def test_a_reader_that_is_interrupted_ends_its_call(mount, write_pack, workspace):
    write_pack("slow", SLEEPER, "execution: {timeout: 100}")
    command = mount()
    with subprocess.Popen(["cat", workspace / "mnt/slow/sleep?seconds=99"]) as reader:
        sleeper = command.sleeper()
        reader.terminate()
        eventually(lambda: not sleeper.is_running())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_it_unmounts_however_it_ends_even_while_in_use(mount, write_pack, workspace, ending):
    write_pack("slow", SLEEPER, "execution: {timeout: 100}")
    command = mount()
    with subprocess.Popen(["cat", "sleep?seconds=99"], cwd=workspace / "mnt/slow") as reader:
        command.sleeper()
        command.process.send_signal(ending)
        assert reader.wait() == 1
    command.process.wait()
    eventually(lambda: not is_mounted(workspace))
    assert os.listdir(workspace / "mnt") == []


def test_the_kernel_answers_for_the_folder_itself_so_that_the_command_never_waits_for_itself(mount, shell):
    command = mount()
    shell("ls mnt")
    command.process.send_signal(signal.SIGSTOP)
    try:
        assert shell("timeout --signal KILL 20 stat --format %F mnt") == "directory\n"
    finally:
        command.process.send_signal(signal.SIGCONT)


def test_it_ends_quietly_when_it_is_unmounted(mount, shell, cat):
    command = mount()
    cat("rag/search?")
    shell("fusermount3 -u -z mnt")
    assert command.finish() == 0
    assert len(command.said.splitlines()) == 1


@pytest.mark.parametrize(("folder", "words"), [(".", "is the workspace"), ("..", "has files in it")])
def test_a_folder_that_a_mount_would_hide_is_refused(workspace, folder, words):
    command = Command(["mount", folder], workspace)
    assert command.finish() == 2
    assert words in command.said
    command.close()


def test_the_manuals_commands_give_what_it_shows(mount, shell):
    mount()
    manual = (Path(__file__).parents[2] / "docs/reference/other-apis.md").read_text()
    examples = re.findall(r"^\$ ((?:ls|cat) .*)\n([^$`]*)", manual, re.M)
    assert len(examples) >= 2
    for line, shown in examples:
        assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), shell(f"LC_ALL=C {line}"), re.S)
