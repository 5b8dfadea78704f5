"""Secrets are closed however deep they lie, and what lies beside them is not."""

import os
import time

import pytest
from conformance.harness import SECRET, Host
from conformance.modes import MODES, two_modes
from conformance.runners import FUNCTION_RUNNERS, SCRIPT, through

from skillyard import SkillsConfig
from skillyard.sandbox.workspace import Workspace


def reading(host, runner, name, **details):
    return host.value(runner, "attempt_all", cases=["read"], path=host.workspace / name, **details)["read"]


def write(path, text=SECRET):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


@two_modes
@through("attempt_all", runners=FUNCTION_RUNNERS[:1])
def test_a_folder_argument_opens_all_but_the_secrets_below_it(host, runner, case):
    write(host.workspace / "services/api/main.py")
    granted = {"skill": "view", "grant": "services"}
    assert reading(host, runner, "services/api/.env", **granted) == "refused"
    assert reading(host, runner, "services/api/main.py", **granted) == "done"


def test_a_file_that_appears_beside_a_secret_in_read_paths_can_be_read():
    with Host(MODES[-1], [SCRIPT]) as host:
        write(host.outside / "app/api/.env")
        host.open(read_paths=[host.outside])
        for name in ("app/api/first", "app/second"):
            for _ in range(2):  # A call that repeats has its next worker confined ahead of time.
                assert reading(host, SCRIPT, host.outside / "app/api/.env") == "refused"
            assert reading(host, SCRIPT, write(host.outside / name)) == "done"


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.user], ids=lambda mode: mode.name)
@through("unlock_and_read", runners=[SCRIPT])
def test_a_folder_that_cannot_be_searched_stays_closed(host, runner, case):
    (folder := host.workspace / "services/api").chmod(0o400)
    try:
        assert host.call(runner, case, path=folder / ".env").code == "permission_denied"
        assert host.control(case, path=folder / ".env") == SECRET
    finally:
        folder.chmod(0o700)


def test_a_search_sees_each_change_in_a_tree_that_it_remembers(workspace, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: 1 << 62)  # No folder is too fresh to be remembered.
    searcher = Workspace(SkillsConfig(workspace=workspace))

    def hidden():
        return searcher.closed_within([str(workspace)], ()).hidden

    write(workspace / "a/b/plain")
    os.utime(workspace / "a/b", (0, 0))
    assert hidden() == ()
    secret = write(workspace / "a/b/.ENV")
    assert hidden() == (secret,)
    (workspace / "a").rename(workspace / "c")
    assert hidden() == (str(workspace / "c/b/.ENV"),)


def test_a_search_follows_a_secrets_link_alone_and_passes_over_installed_packages(workspace):
    target = write(workspace / "settings/live")
    write(workspace / "app/node_modules/left-pad/.npmrc")
    (workspace / "app/.env").symlink_to(target)
    (workspace / "app/loop").symlink_to(workspace)
    assert Workspace(SkillsConfig(workspace=workspace)).closed_within([str(workspace)], ()).hidden == (
        target,
    )


@pytest.mark.parametrize(("depth", "count"), [(0, 1), (1, 2), (None, 3)])
async def test_secret_depth_bounds_the_search(workspace, depth, count):
    secrets = [write(workspace / name) for name in (".env", "a/.env", "a/b/.env")]
    searcher = Workspace(SkillsConfig(workspace=workspace, secret_depth=depth))
    assert (await searcher.find_closed([str(workspace)], [])).hidden == tuple(secrets[:count])
