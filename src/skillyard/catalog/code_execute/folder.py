"""The code's current folder: what it finds there, and what it leaves."""

import os
from binascii import b2a_base64
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillyard import SkillLimitError
from skillyard.catalog.shared.results import shown
from skillyard.toolkit.images import image_type

MAX_RETURNED_BYTES = 4 << 20
MAX_FILES = 10_000
_OMITTED = {"omitted": f"Only {MAX_RETURNED_BYTES >> 20} MB come back. Pass output_folder to keep this file."}


def enter(folder: str, inputs: list[Path]) -> list[Path]:
    """Make it the current folder, with a link to each input. Gives the links."""
    os.mkdir(folder)
    os.chdir(folder)
    links, names = [], Counter(path.name for path in set(inputs))
    for path in set(inputs):
        # Where two inputs share a name it leads to neither, so that the wrong one is never read.
        if names[path.name] == 1:
            links.append(link := Path(folder, path.name))
            link.symlink_to(path)
    return links


def files_made(
    folder: str, links: list[Path], inputs: list[Path], with_contents: bool
) -> list[dict[str, Any]]:
    for link in filter(Path.is_symlink, links):
        link.unlink()
    sizes: dict[Path, int] = {}
    sources = set(inputs)
    for parent, _, names in os.walk(folder):
        paths = [Path(parent, name) for name in names]
        # The code took an input's link for the file and moved it, so it means the contents.
        for moved in (path for path in paths if path.is_symlink() and path.readlink() in sources):
            import shutil

            source = moved.readlink()
            moved.unlink()
            shutil.copyfile(source, moved)
        sizes |= {path: path.stat().st_size for path in paths if path.is_file() and not path.is_symlink()}
        if len(sizes) > MAX_FILES:
            raise SkillLimitError(f"The code made over {MAX_FILES:,} files. Put them in an archive.")
    files: list[dict[str, Any]] = []
    room = MAX_RETURNED_BYTES
    # The smallest first, so that one large file costs the caller no other.
    for path in sorted(sizes, key=sizes.__getitem__):
        name = shown(path.relative_to(folder).as_posix())
        room -= sizes[path]
        contents = {} if not with_contents else _contents(path) if room >= 0 else _OMITTED
        files.append({"name": name, "size": sizes[path], **contents})
    return sorted(files, key=lambda file: file["name"])


def _contents(path: Path) -> dict[str, str]:
    data = path.read_bytes()
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            return {"text": data.decode()}
    as_image = {"mime_type": mime_type} if (mime_type := image_type(data)) else {}
    return as_image | {"base64": b2a_base64(data, newline=False).decode()}
