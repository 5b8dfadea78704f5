from importlib import metadata

from skillyard.sandbox.backend import FACILITIES

NEED_THE_KERNEL = {"landlock", "seccomp", "files", "workspace", "network", "host", "memory", "processes"}
NEED_THE_KERNEL |= {"scratch"}
RULES = NEED_THE_KERNEL | {"environment", "time", "output"}


def by_name(done):
    return {check["name"]: check for check in done.json}


def test_every_rule_holds_here(cli):
    done = cli("doctor", "--json")
    checks = by_name(done)
    assert {name: checks[name]["status"] for name in RULES} == dict.fromkeys(RULES, "ok")
    assert (done.code, checks["extra files"]["status"]) == (0, "ok")
    assert {checks[name]["status"] for name in FACILITIES} == {"ok"} or checks["namespaces"][
        "status"
    ] == "absent"


def test_every_rule_holds_without_namespaces(cli, workspace):
    (workspace / "c.yaml").write_text("namespaces: false")
    done = cli("doctor", "--json", "--config", "c.yaml")
    assert (done.code, by_name(done)["namespaces"]["status"]) == (0, "absent")
    lacking = {name: check for name, check in by_name(done).items() if name in FACILITIES and check["fix"]}
    assert lacking.keys() == {"tmp-folders", "udp-ipv6"}
    assert all("user namespaces" in check["fix"] for check in lacking.values())


def test_without_landlock_the_trials_break_through_and_each_gap_has_a_fix(without_landlock):
    done = without_landlock("doctor", "--json")
    gaps = {name: check for name, check in by_name(done).items() if check["status"] == "missing"}
    assert (done.code, gaps.keys()) == (1, NEED_THE_KERNEL)
    assert all(check["fix"] and "could not be tried" not in check["detail"] for check in gaps.values())


def test_a_broken_pack_and_an_absent_extra_are_shown_with_their_fixes(cli, write_pack, monkeypatch):
    write_pack("bad", "def (")
    needs = [
        "not-installed>=1; python_version > '3' and extra == 'web'",
        "not-needed; python_version < '3' and extra == 'web'",
    ]
    monkeypatch.setattr(metadata, "requires", lambda _: needs)
    done = cli("doctor")
    assert done.code == 1
    assert "error\tpack bad\t" in done.out
    assert "absent\textra web\tlacks not-installed. Install it with: " in done.out
    assert "pip install 'skillyard[web]'" in done.out
