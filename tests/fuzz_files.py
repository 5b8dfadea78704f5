"""Fuzz targets for change records, skillyard.lock and a pack's needs. tests/fuzz.py runs them."""

import json
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from fuzz_inputs import damaged, soup, value

from skillyard import SkillError
from skillyard.loaders.installing.lock import read_lock
from skillyard.loaders.needs.commands import shell_clues
from skillyard.loaders.needs.javascript import javascript_clues, package_json_clues
from skillyard.loaders.needs.markdown import markdown_clues
from skillyard.loaders.needs.python_code import python_clues
from skillyard.sandbox.changes.journal import After, Again, Before, Header, Journal, Note, State, framed


def journal_in(data):
    with TemporaryDirectory() as folder:
        Path(folder, "journal").write_bytes(data)
        return Journal.read(folder, "/workspace")


async def change_records(random):
    """A journal that is cut anywhere gives just its whole records, and damage never crashes its reader."""
    records, sizes, states = [Header(1, "ada", "skill", 0, True)], {}, [{}]
    for at in range(random.randint(0, 6)):
        path, size = random.choice([b"a", b"b/\xff", b"c\n"]), random.randrange(200)
        if path not in sizes:
            record, sizes[path] = Before(path, at, None), None
        elif random.randrange(2):
            record, sizes[path] = After(path, at, State(0o100644, size, at, 1, 2, 1, 0, 0)), size
        else:
            record = Again(path, at) if random.randrange(2) else Note("é")
            sizes[path] = None if isinstance(record, Again) else sizes[path]
        records.append(record)
        states.append(dict(sizes))
    data, ends = b"".join(map(framed, records)), list(accumulate(len(framed(each)) for each in records))
    cut = random.randrange(len(data) + 1)
    whole = [(end, state) for end, state in zip(ends, states, strict=True) if end <= cut]
    if journal := journal_in(data[:cut]):
        found = {
            path.encode(errors="surrogateescape").removeprefix(b"/workspace/"): each.after
            and each.after.state.size
            for path, each in journal.paths.items()
        }
        assert (journal.length, found) == whole[-1], (records, cut)
    assert bool(journal) == bool(whole), (records, cut)
    data = damaged(random, data, [b"", b"\0", b"\xff", b"\xc1", b"z", b"\x7f"])
    try:
        journal = journal_in(data)
    except SkillError:
        return
    assert not journal or journal.length <= len(data), data


async def locks(random):
    """A lock is refused by name, or read as plain JSON gives it, with nothing that git would obey."""
    odd = [None, 2, 1e999, "", "\ud800", "-u x", "ext::sh -c x", "../up", "a" * 39, "a" * 40 + "\n", "./a"]
    entry = {"source": "https://h.test/a.git", "path": "a", "hash": "h", "ref": "v1", "commit": "a" * 40}
    entry["packages"] = {"added": ["b"]}
    entry = {key: each if random.randrange(8) else value(random, odd, depth=1) for key, each in entry.items()}
    name = random.choice(["a", "b-c"] * 6 + ["..", "a/b", "", "a\n", "-a"])
    data = json.dumps({"version": random.choice([1] * 9 + [2, "1"]), "skills": {name: entry}}).encode()
    if not random.randrange(3):
        data = damaged(random, data, [b"", b"\xff", b"[" * 2000, b"9" * 5000, b'"', b"\n<<<<<<< HEAD\n"])
    with TemporaryDirectory() as folder:
        (file := Path(folder, "skillyard.lock")).write_bytes(data)
        try:
            lock = read_lock(file)
        except SkillError as error:
            lock = error.message
    if isinstance(lock, str):
        assert "skillyard.lock" in lock, data
        return
    written = json.loads(data.decode(errors="replace"), parse_int=float)["skills"]
    assert lock.skills.keys() == written.keys(), data
    for name, locked in lock.skills.items():
        texts = {key: each for key, each in msgspec.structs.asdict(locked).items() if key != "packages"}
        assert texts == {key: written[name].get(key, "") for key in texts}, data
        assert name[0].isalnum(), data
        assert not set(name) & set("/\n"), data
        assert not locked.source.startswith(("-", "ext::", "..")), data
        assert len(locked.commit) in (0, 40), data


WORDS = [*" \n\n\f\t\\\"'`#;|()[]@=,é\0", "```", "pip install ", "npm i ", "uv run --with ", "curl ", "<<E"]
WORDS += ["requests", "-r ", "--index-url", "https://", "a.io", ":99999", "1.2.3.999", "$API_KEY", "export "]
WORDS += ["import ", "require('", "fetch('", "process.env.", ">=1", "git+", "../", "--pre ", "file:"]
PYTHON = ["import yaml", "import requests", "os.environ[_]", "os.getenv(_, _)", "requests.get(_)", "X = _"]
PYTHON += ["subprocess.run(_)", "subprocess.run([_, _])", "shutil.which(_)", "__import__(_)", "print(_)"]
PYTHON += ["importlib.import_module(_)", "os.environ.get()", "os.system(*_)", "X = X + _", "X = f'{X}'"]


async def needs(random):
    """A clue names a real line and nothing but a package to install, and noise hides no later need."""
    noise = soup(random, WORDS, 14)
    code = "\n".join(random.choice(PYTHON) for _ in range(random.randint(1, 5)))
    for mark in ("(_", "[_", " _", "*_"):
        code = code.replace(mark, mark[0] + random.choice([repr(noise), "X", "[]", "1", "'API_KEY'", "f''"]))
    listed = {soup(random, WORDS, 2): value(random, [noise, "^1", None, 1], depth=1)}
    texts = {python_clues: code, package_json_clues: json.dumps({"dependencies": listed}, indent=1)}
    texts[shell_clues] = f"{noise.replace('<<', '')}\n\npip install pillow"
    texts[markdown_clues] = f"{noise.replace('``', '')}\n\n```sh\npip install pillow\n```"
    texts[javascript_clues] = f"{noise}\nrequire('sharp')"
    for reader, text in texts.items():
        clues = list(reader(text))
        for clue in clues:
            assert 1 <= clue.line <= text.count("\n") + 1, (clue, text)
            assert not clue.requirement.startswith(("-", ".", "/")), (clue, text)
            assert "://" not in clue.requirement, (clue, text)
        if reader not in (python_clues, package_json_clues):
            assert clues[-1].name in ("pillow", "sharp") or clues[-2].name == "pillow", text
