"""The files of one installed skill: their hash, and how they are written and cached."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from skillyard.skills.disk import BINARY, make_private_folder
from skillyard.skills.errors import SkillValidationError

LITTER = frozenset(("__pycache__", ".DS_Store"))
"""Left by other programs. It is not installed, and it does not make a skill count as edited."""
_HASH_BASED_FLAGS = (b"\1\0\0\0", b"\3\0\0\0")


class File(msgspec.Struct, array_like=True):
    content: bytes
    is_program: bool = False


class Contents(msgspec.Struct, dict=True):
    """Only regular files. A link in the source has become a copy of what it led to."""

    files: dict[str, File]
    inner: str = ""
    """For a skill that comes with its plugin's code, the path of the skill's own folder among the files."""

    @cached_property
    def hash(self) -> str:
        return _hash((path, _sha256(file.content)) for path, file in self.files.items())

    def write(self, folder: str) -> None:
        made = set()
        for path, file in self.files.items():
            target = os.path.join(folder, check_path(path))
            if (parent := os.path.dirname(target)) not in made:
                os.makedirs(parent, exist_ok=True)
                made.add(parent)
            # Exclusive, so two names that differ only in letter case fail where the disk takes them for one.
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY
            with open(os.open(target, flags, 0o777 if file.is_program else 0o666), "wb") as opened:
                opened.write(file.content)


def check_path(path: str) -> str:
    """git can store a name such as `..` or `.git`, which would write outside the skill or run code."""
    odd = "\\:" if os.name == "nt" else "\\"
    for part in path.split("/"):
        if (
            part.lower().rstrip(". ") in ("", ".git", "git~1")
            or not part.isprintable()
            or set(odd) & set(part)
        ):
            raise SkillValidationError(
                f"The source holds a file named {path[:200]!r}, which is not safe to write."
            )
    return path


def hash_of_folder(folder: str) -> str:
    """What `Contents.hash` would be for the folder as it is now."""
    return _hash(digests_in(folder))


def digests_in(folder: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    for item in list(os.scandir(folder)):
        if item.name in LITTER and not _holds_pinned_bytecode(item.path):
            continue
        if item.is_dir(follow_symlinks=False):
            yield from digests_in(item.path, f"{prefix}{item.name}/")
        elif item.is_file(follow_symlinks=False):
            with open(item.path, "rb") as file:
                yield prefix + item.name, hashlib.file_digest(file, "sha256").hexdigest()
        else:
            yield prefix + item.name, "not a regular file"


def _holds_pinned_bytecode(folder: str) -> bool:
    """Python's own cache is tied to its source's time. A file with flags (PEP 552) runs in any checkout."""
    for path in Path(folder).glob("*.pyc"):
        if path.is_file():
            with path.open("rb") as file:
                if file.read(8)[4:] in _HASH_BASED_FLAGS:
                    return True
    return False


class ContentCache:
    """Lets `sync` work offline. What it gives has been checked against its hash, and it may lack anything."""

    def __init__(self, cache_folder: Path) -> None:
        self._folder = cache_folder / "skills"

    def get(self, source: str, wanted_hash: str) -> Contents | None:
        with suppress(OSError, ValueError):
            contents = msgspec.msgpack.decode(self._file(source, wanted_hash).read_bytes(), type=Contents)
            if contents.hash == wanted_hash:
                return contents
        return None

    def put(self, source: str, contents: Contents) -> None:
        with suppress(OSError):
            make_private_folder(self._folder)
            self._file(source, contents.hash).write_bytes(msgspec.msgpack.encode(contents))

    def _file(self, source: str, content_hash: str) -> Path:
        # By source too, or a lock could pass off one source's files as another's, and get its grants.
        return self._folder / _sha256(os.fsencode(f"{source}\n{content_hash}"))[:40]


def _hash(digests: Iterable[tuple[str, str]]) -> str:
    """The SHA-256 of what `sha256sum` prints for the files, in the order of their paths."""
    lines = "".join(f"{digest}  {path}\n" for path, digest in sorted(digests))
    return f"sha256:{_sha256(lines.encode(errors='surrogateescape'))}"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
