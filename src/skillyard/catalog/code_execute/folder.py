"""The code's current folder: what it finds there, and what it leaves."""

import os
from binascii import b2a_base64
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from skillyard import SkillLimitError

MAX_RETURNED_BYTES = 4 << 20
MAX_FILES = 10_000


@contextmanager
def working_in(folder: Path, inputs: list[Path]) -> Iterator[None]:
    folder.mkdir()
    os.chdir(folder)
    # Where two inputs share a name it leads to neither, so that the wrong one is never read.
    uses = Counter(path.name for path in set(inputs))
    links = {folder / path.name: path for path in inputs if uses[path.name] == 1}
    for link, path in links.items():
        link.symlink_to(path)
    yield
    for link in filter(Path.is_symlink, links):
        link.unlink()


def files_made(folder: Path, with_contents: bool) -> list[dict[str, Any]]:
    files: list[dict[str, Any]] = []
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if path.is_file() and not path.is_symlink():
                files.append({"name": path.relative_to(folder).as_posix(), "size": path.stat().st_size})
        if len(files) > MAX_FILES:
            raise SkillLimitError(f"The code made over {MAX_FILES:,} files. Put them in an archive.")
    room = MAX_RETURNED_BYTES
    # The smallest first, so that one large file costs the caller no other.
    for file in sorted(files, key=lambda file: file["size"]):
        if with_contents:
            room -= file["size"]
            file |= _contents(folder / file["name"]) if room >= 0 else _OMITTED
        file["name"] = os.fsencode(file["name"]).decode(errors="backslashreplace")
    return sorted(files, key=lambda file: file["name"])


_OMITTED = {"omitted": f"Only {MAX_RETURNED_BYTES >> 20} MB come back. Pass output_folder to keep this file."}


def _contents(path: Path) -> dict[str, str]:
    data = path.read_bytes()
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return {"text": data.decode()}
    return {"base64": b2a_base64(data, newline=False).decode()}
