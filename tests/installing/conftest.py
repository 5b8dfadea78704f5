import json
import os
import subprocess
import textwrap

import pytest
from cli.conftest import cli, home, terminal  # noqa: F401
from dependencies.conftest import local_index, publish, wheels  # noqa: F401


def skill(name, body="Do it.", files=None, under="skills"):
    """The files of a skill, by their paths in a repository."""
    document = f"---\nname: {name}\ndescription: Does {name}.\n---\n{textwrap.dedent(body)}\n"
    return {f"{under}/{name}/{path}": text for path, text in {"SKILL.md": document, **(files or {})}.items()}


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def write_files(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(textwrap.dedent(text))


def read_lock(folder):
    return json.loads((folder / "skillyard.lock").read_text())["skills"]


class Repository:
    def __init__(self, folder):
        self.folder, self.url = folder, folder.as_uri()
        folder.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *words, stdin=None):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        done = subprocess.run(["git", *identity, *words], cwd=self.folder, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def commit(self, files=None):
        write_files(self.folder, files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "remote/acme/tools.git")


@pytest.fixture
def other_machine(tmp_path, workspace, monkeypatch):
    """Moves into a clone that holds only the lock, with no cache or state unless `keep_cache`."""

    def move(keep_cache=False):
        (clone := tmp_path / f"clone-{os.urandom(3).hex()}").mkdir()
        (clone / "skillyard.lock").write_bytes((workspace / "skillyard.lock").read_bytes())
        monkeypatch.chdir(clone)
        monkeypatch.setenv("XDG_STATE_HOME", f"{clone}-state")
        if not keep_cache:
            monkeypatch.setenv("XDG_CACHE_HOME", f"{clone}-cache")
        return clone

    return move
