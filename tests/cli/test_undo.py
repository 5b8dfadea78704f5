"""`skillyard changes` and `skillyard undo`."""

import pytest
from changes.trees import fill, install_packs


@pytest.fixture(autouse=True)
def packs(skills_folder, workspace):
    install_packs(skills_folder)
    fill(workspace, {"notes.txt": "old\n", "other.txt": "old\n"})


def test_a_failed_run_says_how_to_see_and_undo_what_it_left(cli, workspace):
    failed = cli("run", "do.sh", "--", "echo new | tee notes.txt other.txt; exit 1")
    [change] = cli("changes", "--json").json
    assert f"skillyard changes {change['id']}" in failed.err
    assert cli("changes", "--user", "ada", "--json").json == []
    (workspace / "other.txt").write_text("mine\n")
    assert cli("changes", change["id"][:4]).out.count("-old\n+new\n") == 2
    assert cli("undo")[:2] == (0, "restored notes.txt\nleft other.txt: it has changed since\n")
    assert cli("undo", change["id"]).code == 1
    assert "no change of yours left" in cli("undo").err


def test_a_diff_is_coloured_on_a_terminal_and_its_text_cannot_steer_it(cli, monkeypatch):
    change = cli("run", "do.sh", "--json", "--", r"printf '\e[2Jnew\n' > notes.txt").json["metadata"][
        "change_id"
    ]
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "\x1b[31m-old\x1b[0m\n\x1b[32m+\\x1b[2Jnew\x1b[0m\n" in cli("changes", change).out
