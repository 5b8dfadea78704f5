"""The stored form of one change: a folder with a journal and the contents that it refers to.

The journal is only ever appended to. Each record is MessagePack after four bytes of length, so a reader stops
at one that a kill cut short. Paths are bytes, relative to the workspace where they lie inside it. Times are
nanoseconds since the epoch.
"""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import msgspec
from msgspec import Struct

from skillyard.skills.errors import SkillUnavailableError

VERSION = 1
JOURNAL, CONTENTS = "journal", "contents"
_LENGTH_BYTES = 4
_CHUNK_BYTES = 1 << 20


class State(Struct, frozen=True, array_like=True, gc=False):
    """What lies at a path. `mode` includes the type, and `target` is a symbolic link's."""

    mode: int
    size: int
    mtime: int
    device: int
    inode: int
    links: int
    user: int
    group: int
    target: bytes = b""

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def identity(self) -> tuple[int, int]:
        return self.device, self.inode


class Content(Struct, frozen=True, array_like=True, gc=False):
    """Bytes in a file of the change's folder. Small ones share a file, and a large one has its own."""

    file: str
    offset: int
    size: int


class _Record(Struct, tag=True, array_like=True, gc=False):
    pass


class Header(_Record):
    version: int
    user: str | None
    skill: str
    started: int
    rolls_back: bool
    """Whether it is taken back if its writer dies."""
    undoes: str = ""
    forced: bool = False


class Before(_Record):
    """Written before a path first changes. The names of one file share a `node`."""

    path: bytes
    at: int
    state: State | None
    node: int = 0


class Kept(_Record):
    """Written before a file's content first changes or goes."""

    node: int
    content: Content | None
    """None if there was no room for a file that was already open."""
    was_open: bool = False
    """Another process may have been writing to it."""
    attributes: dict[bytes, bytes] = {}
    """Its ACL, and the extended attributes that users set."""


class Again(_Record):
    """Written before a path changes once more."""

    path: bytes
    at: int


class After(_Record):
    """What the call left at a path, with the content of some small files."""

    path: bytes
    at: int
    state: State | None
    content: Content | None = None
    same_bytes: bool = False


class Unwatched(_Record):
    """A file or folder that is changed without notice, so all of it has been kept."""

    path: bytes


class Note(_Record):
    title: str = ""
    staging: list[bytes] = []
    """Private folders to remove along with a rollback."""


Record: TypeAlias = Header | Before | Kept | Again | After | Unwatched | Note
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Record).decode


@dataclass(slots=True)
class Touched:
    """All that the journal says of one path."""

    before: State | None
    node: int
    first_at: int
    last_at: int
    after: After | None = None


def relative(workspace: str, path: str) -> str:
    """A path outside the workspace stays absolute."""
    return "." if path == workspace else path.removeprefix(workspace + os.sep)


def framed(record: Record) -> bytes:
    data = _encode(record)
    return len(data).to_bytes(_LENGTH_BYTES, "little") + data


class Journal:
    """One change's records in memory, by absolute path. A `Recorder` adds to it as it writes."""

    def __init__(self, folder: str, workspace: str, header: Header) -> None:
        self.folder, self.workspace, self.header = folder, workspace, header
        self.paths: dict[str, Touched] = {}
        self.kept: dict[int, Kept] = {}
        self.unwatched: list[str] = []
        self.staging: list[str] = []
        self.title = ""
        self.length = 0
        """The bytes of its whole records."""

    @classmethod
    def read(cls, folder: str, workspace: str) -> "Journal | None":
        """None if not even its header was written."""
        with open(os.path.join(folder, JOURNAL), "rb") as file:
            data = memoryview(file.read())
        journal, start = None, 0
        while True:
            body = start + _LENGTH_BYTES
            start = body + int.from_bytes(data[start:body], "little")
            if start > len(data):
                return journal
            try:
                record = _decode(data[body:start])
            except msgspec.DecodeError:
                return journal
            if isinstance(record, Header):
                if record.version != VERSION:
                    raise SkillUnavailableError(
                        f"{folder} is in format {record.version}, and this Skillyard reads {VERSION}. "
                        "Upgrade Skillyard."
                    )
                journal = cls(folder, workspace, record)
            if journal is None:
                return None
            path = journal.absolute(getattr(record, "path", b""))
            if isinstance(record, Again) and path not in journal.paths:  # Damage, so the rest is in doubt.
                return journal
            journal.apply(record, path)
            journal.length = start

    def apply(self, record: Record, path: str) -> None:
        if isinstance(record, Before):
            self.paths[path] = Touched(record.state, record.node, record.at, record.at)
        elif isinstance(record, After):
            self.paths.setdefault(path, Touched(None, 0, self.header.started, record.at)).after = record
        elif isinstance(record, Again):
            self.paths[path].last_at, self.paths[path].after = record.at, None
        elif isinstance(record, Kept):
            self.kept[record.node] = record
        elif isinstance(record, Unwatched):
            self.unwatched.append(path)
        elif isinstance(record, Note):
            self.title = record.title or self.title
            self.staging += map(os.fsdecode, record.staging)

    def relative(self, path: str) -> str:
        return relative(self.workspace, path)

    def absolute(self, stored: bytes) -> str:
        return self.workspace if stored == b"." else os.path.join(self.workspace, os.fsdecode(stored))

    def earlier_content(self, touched: Touched) -> Content | None:
        kept = self.kept.get(touched.node)
        return kept.content if kept else None

    def holds(self, content: Content) -> bool:
        try:
            return os.stat(os.path.join(self.folder, content.file)).st_size >= content.offset + content.size
        except FileNotFoundError:
            return False

    def chunks(self, content: Content) -> Iterator[bytes]:
        with open(os.path.join(self.folder, content.file), "rb", buffering=0) as file:
            file.seek(content.offset)
            left = content.size
            while left and (chunk := file.read(min(left, _CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
