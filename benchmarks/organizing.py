"""Sorts 10,000 and 100,000 files by type: python benchmarks/organizing.py [--peer PATH] [--sizes N ...]

Each figure is one whole command, start-up included, with default limits. The peer is organize-tool's
`organize`, which needs an environment of its own. Both must leave the same tree. The peer keeps no journal
and runs unconfined.

With --corpus FOLDER it measures by=content instead: the files below FOLDER are copied under bare numbers,
and their old suffixes say what kind each is.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from timing import report

from skillyard.catalog.file_organizer.categories import BY_SUFFIX

SUFFIXES = ("pdf", "txt", "jpg", "png", "mp3", "mp4", "zip", "csv", "py", "json")
SKILLYARD = Path(sys.executable).with_name("skillyard")


def timed(command, place):
    started = time.perf_counter()
    printed = subprocess.run(command, cwd=place, check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - started, printed


def skillyard(place, skill, *arguments):
    command = [SKILLYARD, "run", f"file-organizer.{skill}", "directory=files", *arguments, "--json"]
    seconds, printed = timed(command, place)
    return seconds, json.loads(printed)["output"]


def tree(folder):
    return {
        os.path.join(top, name) for top, _, names in os.walk(folder) for name in names if top[-5:] != "-undo"
    }


def peer_rules(folder):
    """One rule, so that it lists the folder once."""
    folders = ", ".join(f"{suffix}={BY_SUFFIX[suffix]!r}" for suffix in SUFFIXES)
    actions = [{"move": f"{folder}/{{dict({folders})[extension]}}/"}]
    return json.dumps({"rules": [{"locations": str(folder), "filters": ["extension"], "actions": actions}]})


def speed(place, count, peer):
    (folder := place / "files").mkdir()
    for number in range(count):
        (folder / f"file {number}.{SUFFIXES[number % len(SUFFIXES)]}").write_text(str(number // 2))
    before = tree(folder)
    times = {"dry run": skillyard(place, "organize")[0], "duplicates": skillyard(place, "find_duplicates")[0]}
    times["organize"], result = skillyard(place, "organize", "dry_run=false")
    after = tree(folder)
    times["undo"] = skillyard(place, "undo")[0]
    assert result["files"] == count
    assert tree(folder) == before
    figures = (
        f"{name} {seconds:.2f} s ({seconds / count * 1e6:.0f} us a file)" for name, seconds in times.items()
    )
    print(f"{count:,} files: {', '.join(figures)}", flush=True)
    if peer:
        (place / "rules.yaml").write_text(peer_rules(folder))
        seconds = timed([peer, "run", "rules.yaml", "--format", "errorsonly"], place)[0]
        assert tree(folder) == after
        report(f"Sorting {count:,} files", {"Skillyard": times["organize"], "organize-tool": seconds}, 2)


def quality(place, corpus):
    (folder := place / "files").mkdir()
    sources = [path for path in sorted(corpus.rglob("*")) if path.suffix[1:] in BY_SUFFIX and path.is_file()]
    for number, path in enumerate(sources := sources[:10_000]):
        shutil.copy(path, folder / str(number))
    seconds, result = skillyard(place, "organize", "by=content", "limit=10000")
    found = defaultdict(Counter)
    for move in result["moves"]:
        found[sources[int(move["from"])].suffix][move["to"].partition("/")[0]] += 1
    print(f"{len(sources):,} files in {seconds:.1f} s")
    for suffix, folders in sorted(found.items()):
        print(f"  {suffix} ({BY_SUFFIX[suffix[1:]]}): {dict(folders.most_common())}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--peer", default=shutil.which("organize"))
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--corpus", type=Path)
    options = parser.parse_args()
    for count in [0] if options.corpus else options.sizes:
        with tempfile.TemporaryDirectory() as place:
            quality(Path(place), options.corpus) if options.corpus else speed(
                Path(place), count, options.peer
            )
