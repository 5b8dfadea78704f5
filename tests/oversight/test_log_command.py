import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillyard.cli import main

SAMPLE = Path(__file__).parent / "version-1"
"""Written by the release that introduced the format. It must never be changed."""


@pytest.fixture
def log(tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(workspace)
    return tmp_path / "skillyard/audit"


@pytest.fixture
def cli(log, capsys):
    return lambda *words: (main(words), *capsys.readouterr())


@pytest.fixture
def sample(log):
    return shutil.copytree(SAMPLE, log)


def test_a_command_is_recorded_by_default(cli):
    assert cli("log", "--json")[:2] == (0, "[]\n")
    assert "No record" in cli("log")[2]
    cli("run", "current_datetime", "--user", "ada")
    assert cli("log", "--since", "5m")[1].split("\t")[1:4] == ["ada", "current_datetime", "ok"]
    assert cli("log", "--until", "5m")[1] == ""


def test_a_log_of_version_1_opens_whole(cli, sample, records):
    code, out, err = cli("log", "--json")
    assert (code, err) == (0, "")
    assert json.loads(out) == sorted(records(), key=lambda record: record["time"])
    assert len(cli("log")[1].splitlines()) == len(records()) == 9


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--user ada", [0, 1, 2, 7]),
        ("--user=", [4, 5, 8]),
        ("--skill notes", [0, 1, 3]),
        ("--skill notes.count --user bob", [3]),
        ("--skill note", []),
        ("--outcome refused", [3, 4, 5]),
        ("--outcome cancelled", [6]),
        ("--last 4", [5, 6, 7, 8]),
        ("--last 2 --outcome ok", [2, 7]),
        ("--since {3} --until {6}", [3, 4, 5]),
    ],
)
def test_filters_pick_their_records(cli, sample, records, options, expected):
    everything = sorted(records(), key=lambda record: record["time"])
    words = options.format(*(record["time"] for record in everything)).split()
    assert json.loads(cli("log", "--json", *words)[1]) == [everything[place] for place in expected]


def test_a_long_log_is_one_array(cli, sample):
    (file := sample / "calls-000001.jsonl").write_bytes(file.read_bytes() * 2000)
    assert len(json.loads(cli("log", "--json", "--skill", "notes", "--user", "ada")[1])) == 4000


def test_a_log_that_an_editor_has_saved_reads_the_same(cli, sample):
    before = cli("log", "--json")
    for file in sample.iterdir():
        file.write_text(file.read_text().strip(), encoding="utf-8-sig", newline="\r\n")
    assert cli("log", "--json") == before


@pytest.mark.parametrize("changes", [{}, {"time": 5}])
def test_a_newer_version_is_refused(cli, sample, records, changes):
    (sample / "calls-000009.jsonl").write_text(json.dumps(records()[0] | {"v": 2} | changes))
    code, _, err = cli("log")
    assert code == 9
    assert "calls-000009.jsonl holds records of version 2" in err


@pytest.mark.parametrize("words", [["--since", "01/02/2026"], ["--until", "9" * 30 + "d"], ["--last", "0"]])
def test_a_bad_filter_says_what_it_takes(cli, words):
    code, _, err = cli("log", *words)
    assert code == 2
    assert "such as 15m" in err or "above zero" in err


@settings(
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(name=st.text("a\x1b\n\t\r\x00\x7f\x85\x9b\u202e\u2028é", min_size=1), damage=st.binary(max_size=30))
def test_any_name_stays_text_and_damage_hides_no_record(cli, log, name, damage):
    record = json.loads((SAMPLE / "calls-000001.jsonl").read_text().splitlines()[0]) | {"user": name}
    line = json.dumps(record, ensure_ascii=False).encode()
    log.mkdir(parents=True, exist_ok=True)
    (log / "calls-000001.jsonl").write_bytes(b"\n".join([line[:40] + damage, line, damage]))
    _, table, warning = cli("log")
    assert [cell.isprintable() for cell in table.removesuffix("\n").split("\t")] == [True] * 6
    assert "Skipped lines" in warning
    array = cli("log", "--json")[1]
    assert array.replace("\n", "").isprintable()
    assert json.loads(array) == [record]
