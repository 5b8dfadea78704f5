import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from catalog import mishaps
from catalog.mishaps import fill, organize, snapshot, undo
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillValidationError
from skillyard.catalog.file_organizer import moving

LATIN_1 = os.fsdecode(b"caf\xe9.txt")
HEADER = '{"format": "skillyard-organizer-journal", "version": 1, "undone": false}\n'
VERSION_1 = (
    HEADER
    + """{"make": "Documents"}
{"from": "caf\\udce9.txt", "to": "Documents/caf\\udce9.txt", "size": 3, "mtime_ns": 1700000000000000000}
{"from": "b.png", "to": "Images/b (2).png", "size": 3, "mtime_ns": 1700000000000000000}
"""
)


@pytest.fixture
def folder(workspace):
    (folder := workspace / "downloads").mkdir()
    return folder


@pytest.fixture
def begin(start):
    async def begin(**settings):
        runtime = await start(enable_builtin=True, builtin_skills=["file-organizer"], **settings)

        async def call(name, on_progress=None, **arguments):
            arguments = {"directory": "downloads", **arguments}
            result = await runtime.executor.execute(
                f"file-organizer.{name}", arguments, on_progress=on_progress
            )
            return result.unwrap_err() if result.is_err() else result.unwrap().output

        return call

    return begin


def places(result):
    return {move["from"]: move["to"] for move in result["moves"]}


def reasons(listed):
    return {entry["name"]: entry["reason"] for entry in listed}


def suffer(mishap, folder, *around):
    command = [*around, sys.executable, mishaps.__file__, mishap, folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def race(monkeypatch, rival):
    """The rival acts after every check, just before the kernel is asked to move a file."""
    rename = moving.rename_without_replacing

    def late(source, target):
        rival(Path(target))
        rename(source, target)

    monkeypatch.setattr(moving, "rename_without_replacing", late)


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_real_downloads_folder_is_planned_sorted_and_restored_exactly(begin, folder, namespaces):
    staying = """.env id_rsa .hidden Makefile README.md film.mkv.crdownload big.zip big.Ab3_x9Qz.zip.part
        ~$quarter.docx 1-quarter.docx app.db app.db-wal page.html linked.txt desktop.ini"""
    moves = {
        "Images": "Other/Images",
        "a.txt": "Documents/a (3).txt",
        "A.TXT": "Documents/A.TXT",
        "a (2).txt": "Documents/a (2).txt",
        LATIN_1: f"Documents/{LATIN_1}",
        "-rf\n.png": "Images/-rf\n.png",
        "src.tar.gz": "archives/src (2).tar.gz",
        "run.py": "Code (2)/run.py",
        "song.mp3": "Audio (2)/song.mp3",
    }
    inner = ".git/HEAD Documents/a.txt archives/src.tar.gz Code/.git/HEAD page_files/x.png empty/.keep"
    fill(folder, {name: os.fsencode(name) for name in (*staying.split(), *moves, *inner.split())})
    os.link(folder / "a.txt", folder / "twin.txt")
    moves["twin.txt"] = "Documents/twin.txt"
    (folder / "link.txt").symlink_to("linked.txt")
    (folder / "Audio").symlink_to("empty")
    os.mkfifo(folder / "pipe")
    call, before = await begin(namespaces=namespaces), snapshot(folder)

    planned = await call("organize")
    assert (planned["dry_run"], snapshot(folder)) == (True, before)
    assert "project" in planned["summary"]
    done = await call("organize", dry_run=False)
    assert done["moves"] == planned["moves"]
    assert places(done)["caf\\xe9.txt"] == "Documents/caf\\xe9.txt"
    after = snapshot(folder)
    assert {name: after[moves.get(name, name)] for name in before} == before
    assert set(reasons(done["left_alone"])) == {*staying.split(), ".git", "link.txt", "Audio", "pipe"}
    assert [name for name, why in reasons(done["left_alone"]).items() if "secrets" in why] == [
        ".env",
        "id_rsa",
    ]

    assert ((await call("organize", dry_run=False))["files"], snapshot(folder)) == (0, after)
    undone = await call("undo")
    assert (undone["files"], undone["not_undone"], undone["runs_left"]) == (len(moves), [], 0)
    assert snapshot(folder) == before
    assert (await call("undo"))["summary"] == "There is nothing to undo."


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_configured_secret_stays_and_is_named(begin, folder, namespaces):
    fill(folder, {"keys.txt": "hunter2", "copy.png": "hunter2"})
    call = await begin(namespaces=namespaces, secret_paths=[folder / "keys.txt"])
    assert list(reasons((await call("find_duplicates"))["left_alone"])) == ["keys.txt"]
    for dry_run in (True, False):
        result = await call("organize", dry_run=dry_run)
        assert (list(places(result)), list(reasons(result["left_alone"]))) == (["copy.png"], ["keys.txt"])
    assert sorted(os.listdir(folder)) == [".skillyard-undo", "Images", "keys.txt"]


def test_files_are_sorted_by_size_and_by_month(folder):
    sizes = {"a": 0, "b": 10**5, "c": 10**6 - 1, "d": 10**6, "e": 10**8, "f": 10**9}
    for name, size in sizes.items():
        (folder / name).touch()
        os.truncate(folder / name, size)
    found = [move["to"] for move in organize(folder, "size", dry_run=True)["moves"]]
    assert found == ["Tiny/a", "Small/b", "Small/c", "Medium/d", "Large/e", "Huge/f"]
    os.utime(folder / "a", (0, time.mktime((2024, 2, 29, 23, 59, 59, 0, 0, -1))))
    os.utime(folder / "b", (0, time.mktime((2024, 3, 1, 0, 0, 0, 0, 0, -1))))
    assert list(places(organize(folder, "date")).values())[:2] == ["2024-02/a", "2024-03/b"]


def test_runs_are_undone_in_turn(folder):
    states = []
    for number, by in enumerate(["type", "size", "type"] * 4):
        fill(folder, {"same.txt": str(number)})
        states.append(snapshot(folder))
        organize(folder, by)
    while states:
        assert undo(folder)["runs_left"] == len(states) - 1
        assert snapshot(folder) == states.pop()
        (folder / "same.txt").unlink()


def test_what_changed_since_is_reported_and_a_blocked_file_can_go_back_later(folder):
    fill(folder, {"early.png": ""})
    organize(folder)
    fill(folder, dict.fromkeys(["edited.txt", "deleted.txt", "moved.txt", "taken.zip", "fine.txt"], "old"))
    organize(folder)
    fill(folder, {"Documents/edited.txt": "edited", "taken.zip": "newer"})
    (folder / "Documents/deleted.txt").unlink()
    (folder / "Documents/moved.txt").rename(folder / "Documents/renamed.txt")

    result = undo(folder)
    assert (sorted(places(result).values()), result["edited"]) == (["edited.txt", "fine.txt"], ["edited.txt"])
    assert reasons(result["not_undone"]) == {
        "Archives/": "The folder stays: it is not empty.",
        "Archives/taken.zip": "It could not move back to taken.zip: another file has that name now.",
        "Documents/": "The folder stays: it is not empty.",
        "Documents/deleted.txt": "It has been moved or deleted.",
        "Documents/moved.txt": "It has been moved or deleted.",
    }
    assert [(folder / name).read_text() for name in ("edited.txt", "taken.zip")] == ["edited", "newer"]
    assert places(undo(folder)) == {"Images/early.png": "early.png"}

    (folder / "taken.zip").rename(folder / "newer.zip")
    assert (undo(folder)["runs_left"], (folder / "taken.zip").read_text()) == (0, "old")
    assert not (folder / "Archives").exists()


@pytest.mark.parametrize("can_refuse", [True, False])
def test_a_file_that_appears_at_the_last_moment_is_never_replaced(folder, monkeypatch, can_refuse):
    if not can_refuse:
        monkeypatch.setattr(moving, "_renameat2", lambda: None)
    fill(folder, {"a.txt": "mine", "b.txt": "mine"})
    race(monkeypatch, lambda path: path.match("Documents/a.txt") and path.write_text("theirs"))
    race(monkeypatch, lambda path: path == folder / "b.txt" and path.write_text("theirs"))
    result = organize(folder)
    assert (list(places(result)), list(reasons(result["left_alone"]))) == (["b.txt"], ["a.txt"])
    assert undo(folder)["files"] == 0
    names = ("a.txt", "Documents/a.txt", "b.txt", "Documents/b.txt")
    assert [(folder / name).read_text() for name in names] == ["mine", "theirs", "theirs", "mine"]


async def test_the_sandbox_also_refuses_a_name_that_was_taken_since(begin, folder):
    fill(folder, {"a.txt": "old"})
    organize(folder)
    fill(folder, {"a.txt": "newer"})
    result = await (await begin())("undo")
    assert "another file has that name" in reasons(result["not_undone"])["Documents/a.txt"]
    assert [(folder / name).read_text() for name in ("a.txt", "Documents/a.txt")] == ["newer", "old"]


def test_a_file_that_grows_during_the_run_stays(folder, monkeypatch):
    fill(folder, {"a.txt": "", "b.iso": "half"})
    race(monkeypatch, lambda _: fill(folder, {"b.iso": "half and more"}))
    assert "changed" in reasons(organize(folder)["left_alone"])["b.iso"]
    assert sorted(os.listdir(folder)) == [".skillyard-undo", "Documents", "b.iso"]


@pytest.mark.parametrize("mishap", ["kills", "kills_where_renaming_cannot_refuse"])
def test_after_a_kill_at_any_point_undo_restores_the_folder(folder, mishap):
    different_states = int(suffer(mishap, folder))
    assert different_states >= 18


async def test_a_confined_run_that_is_killed_halfway_is_undone(begin, folder):
    fill(folder, {f"{number}.txt": str(number) for number in range(4000)})
    call, before = await begin(), snapshot(folder)
    inode = f":{folder.stat().st_ino} "

    def kill(_):
        locks = Path("/proc/locks").read_text().splitlines()
        ours = {child.pid for child in psutil.Process().children(recursive=True)}
        for pid in ours & {int(line.split()[4]) for line in locks if inode in line}:
            os.kill(pid, signal.SIGKILL)

    assert (await call("organize", dry_run=False, on_progress=kill)).code == "failed"
    assert 999 <= (moved := len(os.listdir(folder / "Documents"))) < 4000
    result = await call("undo", limit=7)
    assert (result["files"], result["truncated"], result["not_listed"]) == (moved, True, {"moves": moved - 7})
    assert snapshot(folder) == before


def test_a_run_killed_before_its_journal_was_whole_does_not_cost_the_run_before(folder):
    fill(folder, {"a.txt": ""})
    organize(folder)
    before = snapshot(folder)
    fill(folder, {".skillyard-undo/draft": HEADER[:20]})
    assert (undo(folder)["runs_left"], snapshot(folder)) == (1, before)


@pytest.mark.parametrize(
    "own_mounts", [None, *mishaps.own_mounts()], ids=lambda way: way[1] if way else "size-limit"
)
def test_a_full_disk_changes_nothing_and_undo_needs_no_room(folder, own_mounts):
    """A limit on file size needs no privilege, so the journal's write fails on any machine."""
    if not own_mounts:
        assert "cannot be written: file too large. Nothing was moved" in suffer("file_size_limit", folder)
        return
    assert suffer("full_disk", folder, *own_mounts).splitlines() == [
        "The undo journal cannot be written: no space left on device. Nothing was moved. Free some space, "
        "and try again.",
        "The disk is full. Every file is where it was. Free some space, and try again.",
        "Moved 4 files into 4 folders. Call undo to put them back.",
        "Moved 4 files back.",
    ]


async def test_calls_on_one_folder_take_turns(begin, folder):
    fill(folder, {f"{number}.txt": "" for number in range(200)})
    call = await begin()
    results = await asyncio.gather(*(call("organize", dry_run=False) for _ in range(3)))
    assert sorted((result["files"], result["left_alone"]) for result in results) == [
        (0, []),
        (0, []),
        (200, []),
    ]


@pytest.mark.parametrize(
    "saved", [VERSION_1, "\ufeff" + VERSION_1.replace("\n", "\r\n\r\n")], ids=["as-is", "edited"]
)
def test_a_journal_of_version_1_is_undone(folder, saved):
    moved = {f"Documents/{LATIN_1}": "one", "Images/b (2).png": "two"}
    fill(folder, {".skillyard-undo/1.jsonl": saved, **moved})
    for name in moved:
        os.utime(folder / name, (1700000000, 1700000000))
    result = undo(folder)
    assert (result["files"], result["edited"]) == (2, [])
    assert sorted(snapshot(folder)) == ["Images", "b.png", LATIN_1]


def test_a_name_that_became_protected_after_its_move_is_left_to_the_user(folder):
    journal = move("AGENTS.md", "Documents/AGENTS.md") + move("a", "Documents/a").removeprefix(HEADER)
    fill(folder, {".skillyard-undo/1.jsonl": journal, "Documents/AGENTS.md": "b", "Documents/a": "a"})
    for _ in range(2):
        assert "move it back to AGENTS.md" in reasons(undo(folder)["not_undone"])["Documents/AGENTS.md"]
    (folder / "Documents/AGENTS.md").rename(folder / "AGENTS.md")
    assert undo(folder)["not_undone"] == []
    assert sorted(snapshot(folder)) == ["AGENTS.md", "Documents", "a"]


def move(source, target):
    return HEADER + json.dumps({"from": source, "to": target, "size": 1, "mtime_ns": 1}) + "\n"


@pytest.mark.parametrize(
    ("journal", "complaint"),
    [
        (HEADER.replace("1", "2"), "version 2.*Upgrade"),
        ("", "empty"),
        ("{}\n", "line 1.*format"),
        (VERSION_1[:-20], "line 4: it is not JSON"),
        (HEADER + "[" * 5000, "line 2"),
        (HEADER + " " * 9000, "longer"),
        (HEADER + '{"make": ".."}', "line 2"),
        *((move(name, "Documents/a"), "subfolders") for name in ("../a", "/tmp/a", "", "a\0", "\ud800")),
        *(
            (move("a", name), "subfolders")
            for name in ("../outside", "/etc/a", "a", "Documents/../../outside")
        ),
    ],
    ids=lambda text: ascii(text[-25:]),
)
def test_a_journal_that_is_damaged_newer_or_leads_elsewhere_moves_nothing(folder, journal, complaint):
    fill(folder, {".skillyard-undo/1.jsonl": journal, "Documents/a": "a", "../outside": "a"})
    before = snapshot(folder.parent)
    with pytest.raises(SkillValidationError, match=complaint):
        undo(folder)
    assert snapshot(folder.parent) == before


def test_a_journal_cannot_work_through_links_or_protected_names(folder):
    fill(folder, {"../elsewhere/a": "a", "Documents/a": "a", ".git/config": "", "Documents/id_rsa": ""})
    (folder / "link").symlink_to("../elsewhere")
    before = snapshot(folder.parent)
    for source, target in [
        ("a", "link/a"),
        (".bashrc", "Documents/a"),
        ("a", ".git/config"),
        ("a", "Documents/id_rsa"),
    ]:
        fill(folder, {".skillyard-undo/1.jsonl": move(source, target)})
        assert list(reasons(undo(folder)["not_undone"])) == [target]
        assert snapshot(folder.parent) == before
    (folder / ".skillyard-undo").symlink_to("../elsewhere")
    fill(folder, {"b.txt": ""})
    for work in (organize, undo):
        with pytest.raises(SkillValidationError, match="real folder"):
            work(folder)


NAMES = st.one_of(
    st.sampled_from(["Other", "other", "Other (2)", "Documents", "Images", "images", "a.png", "a (2).png"]),
    st.sampled_from(["é" * 125 + ".png", "é" * 124 + "e.png", "Tiny", "a.txt"]),
    st.binary(min_size=1, max_size=5).map(lambda name: os.fsdecode(name.translate(None, b"/\0") + b"x")),
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.dictionaries(NAMES, st.sampled_from(["file", "file", "folder", "link"])),
    st.sampled_from(["type", "size"]),
)
def test_any_folder_is_sorted_whole_at_once_and_restored(entries, by):
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        for name, kind in entries.items():
            if kind == "link":
                (folder / name).symlink_to("nowhere")
            else:
                fill(folder, {name: "x"} if kind == "file" else {f"{name}/{inner}": "y" for inner in entries})
        before, planned = snapshot(folder), organize(folder, by, dry_run=True)
        assert organize(folder, by)["moves"] == planned["moves"]
        after = snapshot(folder)
        assert set(before.values()) <= set(after.values())
        assert (organize(folder, by)["files"], snapshot(folder)) == (0, after)
        assert (undo(folder)["not_undone"], snapshot(folder)) == ([], before)


async def test_duplicates_are_found_by_their_whole_content(begin, folder):
    long = os.urandom(100_000)
    files = {
        "b.bin": long + b"1",
        "old/b (1).dat": long + b"1",
        "c.bin": long + b"2",
        "empty": "",
        "void": "",
    }
    fill(folder, files | {f"many/{number}": "same" for number in range(25)})
    fill(folder, {"old/id_rsa": "same", ".git/x": "same"})
    os.link(folder / "c.bin", folder / "hard.bin")
    (folder / "soft.bin").symlink_to("c.bin")
    (folder / "loop").symlink_to(".")
    call, before = await begin(), snapshot(folder)
    result = await call("find_duplicates")
    assert result["groups"][0] == {"bytes": 100_001, "count": 2, "files": ["b.bin", "old/b (1).dat"]}
    assert (result["duplicates"], result["wasted_bytes"], len(result["groups"])) == (25, 100_097, 2)
    assert (result["truncated"], result["not_listed"]) == (True, {"files": 5})
    assert list(reasons(result["left_alone"])) == ["old/id_rsa", ".git"]
    assert (await call("find_duplicates", min_bytes=5))["duplicates"] == 1
    assert snapshot(folder) == before


async def test_wrong_arguments_are_refused_with_the_fix(begin, folder):
    fill(folder, {"a.txt": ""})
    call = await begin()
    for arguments, fix in [
        ({"directory": "downloads/a.txt"}, "Give the folder"),
        ({"topics": {"Garden": ["rake"]}}, "by='content'"),
        ({"by": "content", "topics": {"../up": ["rake"]}}, "cannot name a folder"),
        ({"by": "content", "topics": {".ssh": ["rake"]}}, "cannot name a folder"),
        ({"by": "content", "topics": {"Garden": ["!"]}}, "no word"),
    ]:
        error = await call("organize", dry_run=False, **arguments)
        assert (error.code, fix in error.message) == ("invalid_params", True)
    assert os.listdir(folder) == ["a.txt"]


INVOICE = "INVOICE\nBill to: Ada\nDue\u00a0date: 1 May\nSubtotal 10.00"
CONTRACT = "This Agreement binds the parties. Either party may end it."


@pytest.mark.parametrize("namespaces", [True, False])
async def test_content_goes_by_what_a_file_is_and_says_whatever_its_name(begin, folder, namespaces):
    import tarfile
    import wave

    import docx
    from PIL import Image

    (contract := docx.Document()).add_paragraph(CONTRACT)
    contract.save(folder / "holiday.jpg")
    Image.new("RGB", (2, 2)).save(folder / "invoice.txt", "png")
    with wave.open(str(folder / "sound"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
    shutil.copy(Path(__file__).parents[2] / "examples/sample.pdf", folder / "garden")
    with tarfile.open(folder / "bundle", "w") as bundle:
        bundle.add(folder / "garden", "garden")
    texts = {
        "recipe.py": (INVOICE, "Invoices"),
        "wide": (INVOICE.encode("utf-16"), "Invoices"),
        "page": (f"<html><body><p>{CONTRACT}", "Contracts"),
        "note.csv": ("Well, I sent the invoice.\nThen, I slept.", "Documents"),
        "table": ("name;age\nAda;36\n \n \nBo;4\n", "Spreadsheets"),
        "object": ('{"invoice": 1}', "Data"),
        "script": ("import os\n\nprint(os.name)\n", "Code"),
        "drawing": ('<?xml version="1.0"?><svg xmlns="x"/>', "Images"),
        "letter": ("From: a\nMessage-ID: <1>\n\nHello", "Mail"),
        "cut": ("%PDF-1.4 and no more", "Documents"),
        "empty.pdf": ("", "Other"),
    }
    fill(folder, {name: content for name, (content, _) in texts.items()})
    expected = {name: place for name, (_, place) in texts.items()} | {
        "holiday.jpg": "Contracts",
        "invoice.txt": "Images",
        "sound": "Audio",
        "garden": "Documents",
        "bundle": "Archives",
    }
    call = await begin(namespaces=namespaces)
    assert places(await call("organize", by="content")) == {
        name: f"{to}/{name}" for name, to in expected.items()
    }
    own = places(await call("organize", by="content", dry_run=False, topics={"Beds": ["RAIN barrel"]}))
    assert (own["garden"], own["recipe.py"]) == ("Beds/garden", "Documents/recipe.py")


def test_topics_match_whole_words_in_any_script(folder):
    texts = {"a": "Ihre RECHNUNG für März".encode("cp1252"), "b": "これは請求書です", "c": "Berechnung"}
    fill(folder, texts | {"d": "請求書" + "あ" * 5000})
    result = organize(folder, "content", Bills=["Rechnung", "請求書"])
    assert list(places(result).values()) == ["Bills/a", "Bills/b", "Documents/c", "Bills/d"]


def test_a_file_that_ends_its_reader_is_sorted_by_kind_and_unread_files_stay(folder, monkeypatch):
    from skillyard.catalog.file_organizer import contents

    fill(folder, {"a": INVOICE, "b": INVOICE})
    monkeypatch.setattr(contents, "in_forks", lambda _, names, __: ((name, MemoryError()) for name in names))
    monkeypatch.setattr(contents, "READING_SECONDS", 0)
    result = organize(folder, "content", context=SimpleNamespace(process_limit=2, progress=print))
    assert places(result) == {"a": "Documents/a"}
    assert "Organize again" in reasons(result["left_alone"])["b"]


def test_months_are_those_of_the_zone_that_tz_names(folder):
    fill(folder, {"a.txt": "a"})
    os.utime(folder / "a.txt", (0, 1_774_987_200))  # 20:00 UTC on 31 March 2026
    command = [sys.executable, "-m", "skillyard", "run", "file-organizer.organize", "directory=.", "by=date"]
    said = subprocess.run(command, cwd=folder, env=os.environ | {"TZ": "JST-9"}, capture_output=True).stdout
    assert b"2026-04/a.txt" in said
