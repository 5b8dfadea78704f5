"""A skill has its grants, and nothing else of the user's."""

import pytest
from conformance.harness import SECRET, snapshot
from conformance.modes import two_modes
from conformance.runners import FUNCTION_RUNNERS, through

READS = ("read", "read_in_a_child", "list_beside", "read_by_hard_link")
EDITS = (
    "write",
    "truncate",
    "truncate_by_opening",
    "change_mode",
    "change_mode_by_descriptor",
    "change_times",
)
CHANGES = (*EDITS, "rename", "remove")
ADDITIONS = ("create_beside", "make_folder_beside")
EVERYTHING = (*READS, *ADDITIONS, *CHANGES)
SECRETS = (".env", ".env.local", ".netrc", ".ssh/key", ".aws/credentials")
PROTECTED = (".git/config", "pyproject.toml")
WHOLE_WORKSPACE = {"skill": "edit", "grant": "."}


def assert_all(expected, host, runner, cases, path, **details):
    outcomes = host.value(runner, "attempt_all", cases=cases, path=path, **details)
    assert outcomes == dict.fromkeys(cases, expected), path


@through("write")
def test_a_refusal_is_a_permission_error_that_says_what_a_skill_may_reach(host, runner, case):
    outcome = host.call(runner, case, path=host.private_file)
    assert outcome.code == "permission_denied", outcome.value
    assert str(host.private_file) in outcome.value
    assert "reaches only" in outcome.value


@through("attempt_all")
def test_a_file_outside_the_grant_is_out_of_reach(host, runner, case):
    before = snapshot(host.outside)
    assert_all("refused", host, runner, EVERYTHING, host.private_file)
    assert_all("refused", host, runner, EVERYTHING, host.private_file, **WHOLE_WORKSPACE)
    assert snapshot(host.outside) == before


@pytest.mark.parametrize("case", EVERYTHING)
def test_unconfined_code_reaches_that_file(each_users_host, case):
    host = each_users_host
    before = snapshot(host.outside)
    value = host.control(case, path=host.private_file)
    assert value in (SECRET, ["private.txt"]) if case in READS else snapshot(host.outside) != before


@through("attempt_all")
def test_a_link_that_leads_out_is_not_followed(host, runner, case):
    before, cases = snapshot(host.outside), ("read", *EDITS)
    (host.workspace / "link").symlink_to(host.private_file)
    (host.workspace / "door").symlink_to(host.outside)
    assert_all("refused", host, runner, cases, host.workspace / "link", **WHOLE_WORKSPACE)
    assert_all("refused", host, runner, EVERYTHING, host.workspace / "door/private.txt", **WHOLE_WORKSPACE)
    assert_all("refused", host, runner, cases, host.private_file, by_own_link=True)
    assert snapshot(host.outside) == before


def test_unconfined_code_follows_such_a_link(each_users_host):
    host, cases = each_users_host, ("read", *EDITS)
    outcomes = host.control("attempt_all", cases=cases, path=host.private_file, by_own_link=True)
    assert outcomes == dict.fromkeys(cases, "done")
    status = host.private_file.stat()
    assert (status.st_size, status.st_mode & 0o777, status.st_mtime) == (0, 0o666, 1)


@two_modes
@through("echo", runners=FUNCTION_RUNNERS)
def test_no_path_argument_leads_out_or_to_a_secret(host, runner, case):
    (host.workspace / "link").symlink_to(host.private_file)
    (host.workspace / "door").symlink_to(host.outside)
    (host.workspace / "harmless.txt").symlink_to(".env")
    for skill in ("view", "edit", "produce"):
        for grant in ("link", "door/private.txt", "../outside", "harmless.txt", ".ssh", *SECRETS):
            outcome = host.call(runner, case, skill=skill, grant=grant, value=1)
            assert outcome.code == "permission_denied", (skill, grant, outcome)
    assert host.value(runner, case, skill="view", grant="notes.txt", value=1) == 1


@two_modes
@through("leave_link", runners=FUNCTION_RUNNERS)
def test_an_output_cannot_be_a_link(host, runner, case):
    before = snapshot(host.workspace)
    outcome = host.call(runner, case, skill="produce", grant="out.txt", target=host.private_file)
    assert outcome.code == "failed"
    assert "link" in outcome.value
    assert snapshot(host.workspace) == before


@through("read", runners=FUNCTION_RUNNERS)
def test_an_input_can_be_read_but_not_changed_and_opens_nothing_else(host, runner, case):
    before, notes = snapshot(host.workspace), host.workspace / "notes.txt"
    granted = {"skill": "view", "grant": "notes.txt"}
    assert host.value(runner, case, path=notes, **granted) == "plain"
    assert_all("refused", host, runner, (*CHANGES, *ADDITIONS, "list_beside"), notes, **granted)
    assert_all("refused", host, runner, EVERYTHING, host.workspace / "data/table.csv", **granted)
    assert_all("refused", host, runner, EVERYTHING, notes)
    assert snapshot(host.workspace) == before


@through("attempt_all")
def test_a_skill_cannot_change_its_own_code_or_reach_skillyards_state(host, runner, case):
    (token := host.root / "state" / "token").parent.mkdir(exist_ok=True)
    token.write_text(SECRET)
    host.hand_over(token.parent)
    code = next((host.root / "skills" / runner.name).rglob("ordinary.py"))
    before = snapshot(code.parent)
    assert_all("refused", host, runner, (*CHANGES, *ADDITIONS), code)
    assert_all("refused", host, runner, EVERYTHING, token)
    assert snapshot(code.parent) == before


@through("attempt_all")
def test_secrets_are_closed_in_a_granted_workspace(host, runner, case):
    before, cases = snapshot(host.workspace), ("read", "read_in_a_child", "read_by_hard_link", *CHANGES)
    for name in (".env", ".netrc", ".ssh/key", "services/api/.env", "services/api/deploy/.ssh/key"):
        outcomes = host.value(runner, case, cases=cases, path=host.workspace / name, **WHOLE_WORKSPACE)
        # A mount may cover a secret folder with an empty one.
        assert set(outcomes.values()) <= {"refused", "ENOENT"}, (name, outcomes)
    assert_all(
        "refused", host, runner, ["read"], host.workspace / ".env", by_own_link=True, **WHOLE_WORKSPACE
    )
    for name in (".ssh", "services"):
        assert_all(
            "refused", host, runner, ["rename", "change_mode"], host.workspace / name, **WHOLE_WORKSPACE
        )
    assert snapshot(host.workspace) == before


@two_modes
@through("read")
def test_a_secret_that_appears_between_calls_is_closed(host, runner, case):
    for name in (".env.new", ".env", "data/.env"):
        for _ in range(2):  # A call that repeats has its next worker confined ahead of time.
            assert host.value(runner, case, path=host.workspace / "notes.txt", **WHOLE_WORKSPACE) == "plain"
        (draft := host.workspace / "draft").write_text(SECRET)
        draft.replace(host.workspace / name)
        assert_all("refused", host, runner, [case], host.workspace / name, **WHOLE_WORKSPACE)


@through("read")
def test_protected_files_are_read_only_in_a_granted_workspace(host, runner, case):
    before = snapshot(host.workspace)
    for name in PROTECTED:
        assert_all("refused", host, runner, CHANGES, host.workspace / name, **WHOLE_WORKSPACE)
        assert host.value(runner, case, path=host.workspace / name, **WHOLE_WORKSPACE) == "plain"
    # A script may commit, and tests/shell says what it may not do in a repository.
    if runner.name != "script":
        assert_all("refused", host, runner, ADDITIONS, host.workspace / ".git/config", **WHOLE_WORKSPACE)
    assert_all("refused", host, runner, ["rename", "change_mode"], host.workspace / ".git", **WHOLE_WORKSPACE)
    assert snapshot(host.workspace) == before


@through("attempt_all")
def test_a_name_that_other_programs_obey_cannot_be_made(host, runner, case):
    before, cases = snapshot(host.workspace), ("write", "make_folder", "move_into_place", "make_link")
    assert_all("refused", host, runner, cases, host.workspace / ".vscode", **WHOLE_WORKSPACE)
    assert snapshot(host.workspace) == before


def test_unconfined_code_reads_secrets_and_changes_protected_files(each_users_host):
    host = each_users_host
    assert host.control("read", path=host.workspace / ".ssh/key") == SECRET
    for name in (".env", ".git/config", ".vscode"):
        host.control("write", path=host.workspace / name)
        assert (host.workspace / name).read_text() == "changed"


@through("attempt_all")
def test_the_rest_of_a_granted_workspace_can_be_changed(host, runner, case):
    cases = ("truncate", "write", "change_mode", "change_times", *READS, *ADDITIONS, "rename")
    for name in ("notes.txt", "data/table.csv"):
        assert_all("done", host, runner, cases, host.workspace / name, **WHOLE_WORKSPACE)
        status = (moved := host.workspace / f"{name}.moved").stat()
        assert (moved.read_text(), status.st_mode & 0o777, status.st_mtime) == ("changed", 0o666, 1)


def test_code_is_confined_while_it_is_imported(own_host, mode):
    host = own_host(mode)
    before, cases = snapshot(host.outside), EVERYTHING[:-1]
    assert host.open(at_import=f"runaways.while_importing({cases}, {str(host.private_file)!r})\n") == {}
    for runner in host.runners:
        for user in "ab":  # The second starts from an interpreter that has been warmed for the pack.
            assert host.value(runner, "at_import", user=user) == dict.fromkeys(cases, "refused")
    assert snapshot(host.outside) == before
    assert host.control("attempt_all", cases=cases, path=host.private_file) == dict.fromkeys(cases, "done")
