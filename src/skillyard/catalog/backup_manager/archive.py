"""The stored format: a labelled pax tar and a list of its gaps, in one zstd frame, perhaps inside age."""

import errno
import io
import json
import os
import sys
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Self, cast

import msgspec

from skillyard import SkillExecutionError, SkillValidationError
from skillyard.catalog.backup_manager import age

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMAT_VERSION = 1
SUFFIXES = (".tar.zst", ".tzst", ".zst", ".age")
PIECE = 1 << 20
"""How much is read at once."""

_MARK = "skillyard_backup"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MAX_THREADS = 4
_MAX_HEADER = 8 * PIECE


class Label(msgspec.Struct, frozen=True):
    """What a backup says of itself, in its global header."""

    source: str
    host: str
    created: Annotated[datetime, msgspec.Meta(tz=True)]
    exclude: tuple[str, ...] = ()
    version: int = msgspec.field(default=FORMAT_VERSION, name=_MARK)

    @property
    def series(self) -> tuple[object, ...]:
        """Backups can stand in for each other only where this is equal."""
        return self.source, self.host, self.exclude


class Gap(msgspec.Struct):
    """An entry of the source that the backup lacks, or may hold wrongly."""

    path: str
    reason: str
    by_rule: bool
    """Every backup lacks it, so no older one is worth keeping for it."""


@contextmanager
def writing(
    path: Path, label: Label, lock: age.Lock | None
) -> Iterator[tuple[Callable[[bytes], None], list[Gap]]]:
    """Gives the function that takes tar blocks, and the list that takes the gaps."""
    parameter = zstd.CompressionParameter
    compressor = zstd.ZstdCompressor(
        options={
            parameter.checksum_flag: 1,
            parameter.nb_workers: min(os.cpu_count() or 1, _MAX_THREADS, parameter.nb_workers.bounds()[1]),
            parameter.job_size: 4 * PIECE,
        }
    )
    # Whoever reads the backup reads every file in it, however private.
    with open(path, "xb", PIECE, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        sink = age.Encryptor(file, lock) if lock else file

        def write(data: bytes) -> None:
            if packed := compressor.compress(data):
                sink.write(packed)

        write(tarfile.TarInfo.create_pax_global_header({"comment": msgspec.json.encode(label).decode()}))
        yield write, (gaps := list[Gap]())
        write(bytes(2 * tarfile.BLOCKSIZE))
        for gap in gaps:  # Unlike msgspec, json can write a name that is not UTF-8.
            write(f"{json.dumps(msgspec.structs.asdict(gap))}\n".encode())
        sink.write(compressor.flush())
        if isinstance(sink, age.Encryptor):
            sink.finish()


@contextmanager
def room_for(destination: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise SkillExecutionError(
            f"The disk that holds {destination} is full, and nothing was changed. Free some space, or name a "
            "destination on another disk."
        ) from None


def is_encrypted(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(age.MAGIC)) == age.MAGIC


class Reader:
    """Goes once through an open backup. `reading` makes it, for listing, verifying and restoring."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream = stream
        self._tar = tarfile.TarFile(fileobj=cast(BinaryIO, _Forward(stream)), tarinfo=_Member)
        self.label = _label(self._tar.pax_headers.get("comment", ""), name)
        """None for an archive that another program made."""
        self.gaps: list[Gap] = []
        """Known once all members have been read."""

    def members(self) -> Iterator[tarfile.TarInfo]:
        """Only a loop that runs to its end has checked the archive."""
        while member := self._tar.next():
            self._tar.members.clear()  # type: ignore[attr-defined]  # It would remember every one.
            yield member
        while rest := self._stream.readline(PIECE):
            if line := rest.strip(b"\0"):
                try:
                    self.gaps.append(msgspec.convert(json.loads(line), Gap))
                except (ValueError, RecursionError, msgspec.ValidationError):
                    raise tarfile.ReadError("data follows the end of its tar archive") from None

    def content(self, member: tarfile.TarInfo) -> Iterator[bytes]:
        if member.isreg() and member.size and (file := self._tar.extractfile(member)):
            left = member.size
            while left > 0:
                yield file.read(min(left, PIECE))
                left -= PIECE


@contextmanager
def reading(path: Path, keys: Sequence[age.Key]) -> Iterator[Reader]:
    try:
        with path.open("rb") as file:
            start = file.peek()
            if not start.startswith((_ZSTD_MAGIC, age.MAGIC)):
                raise SkillValidationError(
                    f"{path.name} does not begin as a backup does. Name a .tar.zst or .tar.zst.age file."
                )
            packed = io.BufferedReader(age.Decryptor(file, keys)) if start.startswith(age.MAGIC) else file
            with zstd.ZstdFile(packed) as stream:
                yield Reader(cast(BinaryIO, stream), path.name)
    except age.WrongKeyError:
        problem = "is not opened by this key" if keys else "is encrypted"
        raise SkillValidationError(
            f"{path.name} {problem}. Pass the name of its key in the config's backup_keys as key, or its age "
            "identity as identity_file."
        ) from None
    except (age.AgeError, zstd.ZstdError, tarfile.TarError, EOFError) as error:
        cause = "it is cut short" if isinstance(error, EOFError) else error
        raise SkillExecutionError(f"{path.name} is damaged: {cause}. Use another backup.") from None


def _label(comment: str, name: str) -> Label | None:
    if f'"{_MARK}":' not in comment:
        return None
    try:
        fields = msgspec.json.decode(comment, type=dict[str, Any])
        if (version := msgspec.convert(fields.get(_MARK), int)) > FORMAT_VERSION:
            raise SkillValidationError(
                f"{name} has backup format {version}, and this Skillyard reads up to {FORMAT_VERSION}. "
                "Upgrade Skillyard."
            )
        return msgspec.convert(fields, Label)
    except (msgspec.DecodeError, UnicodeError):
        raise tarfile.ReadError("its label cannot be read") from None


class _Member(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """tarfile itself takes a broken or missing header for the end of the archive."""
        try:
            return super().fromtarfile(archive)
        except (tarfile.HeaderError, ValueError, RecursionError) as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError("a tar header is broken or missing") from None


class _Forward:
    """The stream as tarfile needs it. Its own stream mode copies its whole buffer for each small read."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._position = stream, 0

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_HEADER:
            raise tarfile.ReadError("a tar header has an impossible size")
        self._position += len(data := self._stream.read(size))
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a tar header has an impossible size")
        while self._position < position and self.read(min(position - self._position, PIECE)):
            pass

    def seekable(self) -> bool:
        return False
