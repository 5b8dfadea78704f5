"""A value with its files, as one stream: a line of JSON, a line that lists the files, then their bytes.

Only plain files and folders can be written in it, so a reader never makes a link.
"""

import os
import stat
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec

from skillyard.remote.wire import Count
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.disk import BINARY, NO_LINK_OR_PIPE
from skillyard.skills.errors import SkillError, SkillExecutionError, SkillLimitError
from skillyard.skills.places import pinned

MAX_ITEMS = 100_000
MAX_VALUE_MB = 256
MAX_DEPTH = 100
CHUNK_BYTES = MEGABYTE
NO_FILES = b"\n[]\n"
"""What follows a value that has none."""


class Item(msgspec.Struct, array_like=True):
    place: Count
    parts: list[bytes]
    """Its path below the place. With none, it is the place itself."""
    size: Count | None
    """None for a folder."""
    mode: Annotated[int, msgspec.Meta(ge=0, le=0o777)]
    modified_ns: Annotated[int, msgspec.Meta(ge=-(1 << 62), le=1 << 62)]


class LocalItem(NamedTuple):
    item: Item
    path: str


_decode_items = msgspec.json.Decoder(list[Item]).decode


def gather(places: Mapping[int, str], admit: Callable[[str, str], str | None]) -> list[LocalItem]:
    """What lies at the places. `admit(place, path)` gives the real path to send, or None to send none."""
    found: list[LocalItem] = []
    ahead = [(place, list[bytes](), path) for place, path in places.items() if os.path.lexists(path)]
    while ahead:
        place, parts, path = ahead.pop()
        if not (real := admit(places[place], path) if parts else path):
            continue
        status = os.lstat(real)
        size = None if stat.S_ISDIR(status.st_mode) else status.st_size
        found.append(LocalItem(Item(place, parts, size, status.st_mode & 0o777, status.st_mtime_ns), real))
        if size is None:
            ahead += [
                (place, [*parts, os.fsencode(name)], os.path.join(real, name)) for name in os.listdir(real)
            ]
        if len(found) + len(ahead) > MAX_ITEMS or len(parts) > MAX_DEPTH:
            raise SkillLimitError(
                f"At most {MAX_ITEMS:,} files and folders, {MAX_DEPTH} deep, travel with a remote call. "
                "Name a smaller folder."
            )
    return found


def plain_name(name: bytes) -> str:
    """The name, unless it could lead out of a folder."""
    text = os.fsdecode(name)
    if text in ("", os.curdir, os.pardir) or "\0" in text or os.path.basename(text) != text:
        raise damaged(f"{text[:100]!r} is not the name of a file")
    return text


def damaged(reason: str) -> SkillError:
    return SkillExecutionError(f"What arrived over NATS was refused: {reason}.")


def too_large(limit_mb: float) -> SkillError:
    return SkillLimitError(
        f"A remote call carries at most {limit_mb:g} MB each way. Raise nats.max_transfer_mb on the caller "
        "and on the workers."
    )


def _value_too_large() -> SkillError:
    return SkillLimitError(f"A remote call's value can have at most {MAX_VALUE_MB} MB. Pass it as a file.")


class Packer:
    """Reads as a file does. It is read in threads, which may outlast the call that closes it."""

    def __init__(self, value: bytes, sources: list[LocalItem], limit_mb: float) -> None:
        self._head = b"%b\n%b\n" % (value, msgspec.json.encode([item for item, _ in sources]))
        self.size = len(self._head) + sum(item.size or 0 for item, _ in sources)
        if len(value) > MAX_VALUE_MB * MEGABYTE:
            raise _value_too_large()
        if self.size > limit_mb * MEGABYTE:
            raise too_large(limit_mb)
        self._sources, self._is_closed = sources, False
        self.rewind()

    def rewind(self) -> None:
        self._chunks = self._read(self._sources)
        self._rest = memoryview(b"")

    def read(self) -> bytes:
        return b"".join(self._chunks)

    def readinto(self, buffer: bytearray) -> int:
        filled = 0
        while filled < len(buffer):
            if self._is_closed:
                self._chunks.close()
                raise damaged("the call has ended")
            if not (rest := self._rest or memoryview(next(self._chunks, b""))):
                break
            count = min(len(rest), len(buffer) - filled)
            buffer[filled : filled + count], self._rest = rest[:count], rest[count:]
            filled += count
        return filled

    def close(self) -> None:
        self._is_closed = True

    def _read(self, sources: list[LocalItem]) -> Generator[bytes]:
        yield self._head
        for item, path in sources:
            if item.size is not None:
                try:
                    yield from _content(path, item.size)
                except OSError as error:
                    raise SkillExecutionError(f"{path} cannot be sent: {error.strerror}.") from None


def _content(path: str, size: int) -> Iterator[bytes]:
    with pinned(os.path.dirname(path)) as folder:
        descriptor = os.open(
            os.path.join(folder, os.path.basename(path)), os.O_RDONLY | NO_LINK_OR_PIPE | BINARY
        )
    with open(descriptor, "rb", buffering=0) as file:
        before = os.fstat(descriptor)
        while size and stat.S_ISREG(before.st_mode) and (chunk := file.read(min(size, CHUNK_BYTES))):
            size -= len(chunk)
            yield chunk
        if size or file.read(1) or os.fstat(descriptor).st_mtime_ns != before.st_mtime_ns:
            raise SkillExecutionError(f"{path} changed while it was being sent. Call again once it is still.")


class Unpacker:
    """Takes a parcel piece by piece. Nothing lands outside `places`, or beyond the limit."""

    def __init__(self, places: Mapping[int, str], limit_mb: float) -> None:
        self._places, self._limit_mb = places, limit_mb
        self._room = int(limit_mb * MEGABYTE)
        self._lines = [bytearray()]
        self._files: Generator[None, memoryview] | None = None
        self._is_whole = self._is_closed = False
        self._lock = threading.Lock()

    def write(self, data: bytes) -> None:
        with self._lock:
            if self._is_closed:
                raise damaged("the call has ended")
            self._room -= len(data)
            if self._room < 0:
                raise too_large(self._limit_mb)
            try:
                self._take(data)
            except OSError as error:
                raise SkillExecutionError(
                    f"A remote call's file cannot be written: {error.strerror}."
                ) from None

    def value(self) -> bytes:
        if not self._is_whole:
            raise damaged("it ends early")
        return bytes(self._lines[0])

    def close(self) -> None:
        """After this, no thread makes another file."""
        with self._lock:
            self._is_closed = True
            if self._files:
                self._files.close()

    def _take(self, data: bytes) -> None:
        while self._files is None:
            line, ended, data = data.partition(b"\n")
            self._lines[-1] += line
            if len(self._lines[-1]) > MAX_VALUE_MB * MEGABYTE:
                raise _value_too_large()
            if not ended:
                return
            if len(self._lines) == 2:
                self._files = self._write(self._listed(self._lines.pop(), len(data)))
                next(self._files)
            else:
                self._lines.append(bytearray())
        with suppress(StopIteration):
            self._files.send(memoryview(data))

    def _listed(self, line: bytearray, in_hand: int) -> list[Item]:
        try:
            items = _decode_items(line)
        except ValueError:
            raise damaged("its list of files cannot be read") from None
        if len(items) > MAX_ITEMS or any(len(item.parts) > MAX_DEPTH for item in items):
            raise damaged("it has too many files, or they lie too deep")
        if any(item.place not in self._places for item in items):
            raise damaged("it has a file that no argument names")
        if sum(item.size or 0 for item in items) > self._room + in_hand:
            raise too_large(self._limit_mb)
        return items

    def _write(self, items: list[Item]) -> Generator[None, memoryview]:
        data = yield
        for item in items:
            path = os.path.join(self._places[item.place], *map(plain_name, item.parts))
            with pinned(os.path.dirname(path)) as folder:
                target = os.path.join(folder, os.path.basename(path))
                if item.size is None:
                    if item.parts or not os.path.isdir(target):
                        os.mkdir(target, item.mode | 0o700)
                    continue
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | NO_LINK_OR_PIPE | BINARY
                with open(os.open(target, flags, item.mode | 0o600), "wb") as file:
                    left = item.size
                    while left:
                        part = (data := data or (yield))[:left]
                        data, left = data[len(part) :], left - file.write(part)
                    file.flush()
                    times = (item.modified_ns, item.modified_ns)
                    os.utime(file.fileno() if os.utime in os.supports_fd else target, ns=times)
        self._is_whole = True
        while not data:
            data = yield
        self._is_whole = False
        raise damaged("it is longer than it says")
