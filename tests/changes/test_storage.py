"""The stored format, and a disk with no room."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from catalog.mishaps import own_mounts
from changes.trees import fill, install_packs

from skillyard.sandbox.changes.journal import Journal
from skillyard.sandbox.changes.store import short_hash

HERE = Path(__file__).parent


@pytest.fixture
def version_1(workspace, tmp_path):
    """`echo two >> notes.txt; rm -r old; echo new > added.txt`, and the workspace that it left."""
    with tarfile.open(HERE / "version-1.tar") as sample:
        sample.extractall(
            done := tmp_path / "state/changes" / short_hash(str(workspace)) / "done", filter="data"
        )
    fill(workspace, {"notes.txt": "one\ntwo\n", "added.txt": "new\n"})
    for file in workspace.iterdir():
        file.chmod(0o644)
    return next(done.iterdir())


async def test_a_change_in_version_1_is_shown_and_undone(version_1, begin, workspace):
    history = (await begin(undo_days=1e6)).changes
    [change] = history.list("ada")
    assert (change.skill, "+two" in history.diff(change.id, "ada")) == ("do.sh", True)
    assert history.undo(user_id="ada").left == {}
    assert sorted(os.listdir(workspace)) == ["notes.txt", "old"]
    assert [(workspace / name).read_text() for name in ("notes.txt", "old/link")] == ["one\n", "kept\n"]


def test_a_journal_that_is_cut_anywhere_gives_the_records_before_the_cut(version_1, workspace):
    whole, counts = (version_1 / "journal").read_bytes(), []
    for length in range(len(whole) + 1):
        (version_1 / "journal").write_bytes(whole[:length])
        journal = Journal.read(str(version_1), str(workspace))
        counts.append(len(journal.paths) if journal else -1)
    assert (counts == sorted(counts), counts[0], counts[-1]) == (True, -1, 5)


@pytest.mark.parametrize("mounts", own_mounts()[:1], ids=lambda way: way[1])
def test_a_full_disk_loses_no_file_and_the_audit_log_says_what_it_lost(mounts, workspace, skills_folder):
    install_packs(skills_folder)
    command = [*mounts, sys.executable, "-m", "changes.full_disk", workspace, skills_folder]
    done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
