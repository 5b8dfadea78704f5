"""Makes a backup."""

import os
import platform
import re
import stat
import sys
import tarfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from skillyard import (
    SECRET_NAMES,
    STAGING_NAME,
    Context,
    SkillPermissionError,
    SkillValidationError,
    final_place,
)
from skillyard.catalog.backup_manager import age, archive
from skillyard.catalog.backup_manager.exclusions import Exclusions
from skillyard.catalog.backup_manager.report import Report

_OTHER_FORMATS = (".tar", ".gz", ".tgz", ".bz2", ".xz", ".zip", ".7z", ".rar")
_OUR_NAME = re.compile(r".*-\d{8}T\d{6}\.\d{6}Z\.tar\.zst(\.age)?", re.DOTALL)
_KINDS = {stat.S_IFSOCK: "a socket", stat.S_IFIFO: "a named pipe"}
_GIT_REF = re.compile(r".*\.git/(?:logs/)?refs/", re.DOTALL)
_CLOSED = "It is a protected secret, or you may not read it."
_DESTINATION = "It is the destination."


class _LeftOut(Exception):
    """An entry is skipped. This class itself stands for a mishap, so another backup may hold it."""


class _LeftOutByRule(_LeftOut):
    """No backup holds such an entry, as with a secret or a socket."""


class _LeftOutAsUnwanted(_LeftOut):
    """The caller does not want it, or it is gone, so it is no gap."""


def create(
    source: Path, destination: Path, exclude: list[str], lock: age.Lock | None, context: Context
) -> dict[str, Any]:
    exclusions = Exclusions(exclude, source)
    label = archive.Label(str(source), platform.node(), datetime.now(UTC), exclusions.patterns)
    if final_place(destination) == source and not source.is_dir():
        raise SkillValidationError("A backup cannot replace its own source. Name another destination.")
    report = Report(context, "left_out", "changed")
    with archive.room_for(destination):
        file = _file_for(destination, label, bool(lock))
        with archive.writing(file, label, lock) as (write, gaps):
            _Packer(source, destination, exclusions, write, gaps, report).pack()
    report.output["unmatched_exclude"] = sorted(exclusions.unmatched)
    return {"backup": str(file), "size": file.stat().st_size, "encrypted": bool(lock), **report.output}


def _file_for(destination: Path, label: archive.Label, encrypted: bool) -> Path:
    name = destination.name.lower()
    if not destination.is_dir():
        if name.endswith(_OTHER_FORMATS):
            raise SkillValidationError(
                "A backup is tar and zstd. End its name in .tar.zst, or name a folder."
            )
        if name.endswith(".age") and not encrypted:
            raise SkillValidationError("A name that ends in .age promises encryption. Pass key or recipient.")
        if name.endswith(archive.SUFFIXES) or final_place(destination).is_file():
            return destination
        destination.mkdir()
    stem = os.path.basename(label.source).lstrip(".")[:50] or "backup"
    return destination / f"{stem}-{label.created:%Y%m%dT%H%M%S.%fZ}.tar.zst{'.age' * encrypted}"


class _Packer:
    """Walks the source and writes each entry as tar blocks. It reports all that it leaves out."""

    def __init__(
        self,
        source: Path,
        staged: Path,
        exclusions: Exclusions,
        write: Callable[[bytes], None],
        gaps: list[archive.Gap],
        report: Report,
    ) -> None:
        destination, self._staged = final_place(staged), staged
        self._source, self._destination, self._top = str(source), str(destination), source.name or "root"
        self._exclusions, self._write, self._gaps, self._report = exclusions, write, gaps, report
        self._first_names: dict[tuple[int, int], str] = {}
        if destination.is_relative_to(source) and not destination.exists():
            report.name("left_out", str(destination.relative_to(source)), _DESTINATION)

    def pack(self) -> None:
        # Depth first and by name: tar sets a folder's time as soon as it has left that folder.
        waiting: list[Iterator[str]] = [iter([""])]
        while waiting:
            if (name := next(waiting[-1], None)) is None:
                waiting.pop()
                continue
            try:
                if inside := self._add(name):
                    waiting.append(map(f"{name}/".lstrip("/").__add__, inside))
            except _LeftOut as reason:
                if not name:
                    raise SkillPermissionError(f"{self._source} cannot be backed up. {reason}") from None
                self._report.name("left_out", name, str(reason))
                if not isinstance(reason, _LeftOutAsUnwanted):
                    self._gaps.append(
                        archive.Gap(name, str(reason), by_rule=isinstance(reason, _LeftOutByRule))
                    )

    def _add(self, name: str) -> list[str]:
        """Gives a folder's entries."""
        path = os.path.join(self._source, name) if name else self._source
        if name and STAGING_NAME.fullmatch(os.path.basename(name)):
            if self._staged.is_relative_to(path):
                return []
            raise _LeftOutAsUnwanted("It is the unfinished output of another call.")
        if name:
            self._check_name(name, path)
        status = _reading(os.lstat, path)
        if stat.S_ISDIR(status.st_mode):
            # The sandbox covers a closed folder with an empty file system, which root could list.
            if not stat.S_IMODE(status.st_mode) and os.path.ismount(path):
                raise _LeftOut(_CLOSED)
            inside = sorted(_reading(os.listdir, path))
            if name and path == self._destination and all(map(_is_our_name, inside)):
                raise _LeftOutAsUnwanted(_DESTINATION)
            self._write(self._header(name, status, tarfile.DIRTYPE))
            return inside
        if stat.S_ISLNK(status.st_mode):
            self._write(self._header(name, status, tarfile.SYMTYPE, _reading(os.readlink, path)))
        elif not stat.S_ISREG(status.st_mode):
            if kind := _KINDS.get(stat.S_IFMT(status.st_mode)):
                raise _LeftOutByRule(f"It is {kind}.")
            raise _LeftOut("It is a protected secret or a device.")
        elif first := self._first_names.get((status.st_dev, status.st_ino)):
            self._write(self._header(name, status, tarfile.LNKTYPE, first))
        else:
            self._add_file(name, path)
        return []

    def _check_name(self, name: str, path: str) -> None:
        folder, last = os.path.split(path)
        if pattern := self._exclusions.matching(name):
            raise _LeftOutAsUnwanted(f"It is excluded by {pattern}.")
        # The sandbox's search for secrets passes over some folders, and any skill could read an archive.
        # A branch named prod.env is no secret, and a repository would lose its commits with it.
        if SECRET_NAMES.match(last) and not _GIT_REF.match(path):
            raise _LeftOutByRule("It is a protected secret.")
        if path == self._destination and not os.path.isdir(path):
            raise _LeftOutAsUnwanted(_DESTINATION)
        if folder == self._destination and _OUR_NAME.fullmatch(last):
            raise _LeftOutAsUnwanted("It is an earlier backup in the destination.")

    def _add_file(self, name: str, path: str) -> None:
        # Never following or blocking, in case it has just become a link or a pipe.
        if sys.platform == "win32":
            careful = os.O_BINARY
        else:
            careful = os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = _reading(os.open, path, os.O_RDONLY | careful)
        try:
            before = os.fstat(descriptor)
            if not stat.S_ISREG(before.st_mode):
                raise _LeftOut("It was replaced while the backup ran.")
            self._write(self._header(name, before, tarfile.REGTYPE))
            problem, left = "", before.st_size
            while left:
                try:
                    piece = os.read(descriptor, min(left, archive.PIECE))
                except OSError as error:
                    piece, problem = b"", f"Zeros stand for what could not be read: {error.strerror}."
                if not piece:  # The header has promised this many bytes.
                    piece = bytes(min(left, archive.PIECE))
                    problem = problem or "It shrank while it was read, so its copy ends in zeros."
                self._write(piece)
                self._report.advance(len(piece))
                left -= len(piece)
            self._write(bytes(-before.st_size % tarfile.BLOCKSIZE))
            after = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        if problem or (before.st_size, before.st_ctime_ns) != (after.st_size, after.st_ctime_ns):
            problem = problem or "It changed while it was read, so its copy may mix old and new."
            self._report.name("changed", name or self._top, problem)
            self._gaps.append(archive.Gap(name or self._top, problem, by_rule=False))
        elif before.st_nlink > 1:  # The other names of a doubtful copy get copies of their own.
            self._first_names[before.st_dev, before.st_ino] = self._member_name(name)

    def _member_name(self, name: str) -> str:
        return f"{self._top}/{name}" if name else self._top

    def _header(self, name: str, status: os.stat_result, kind: bytes, target: str = "") -> bytes:
        member = tarfile.TarInfo(self._member_name(name))
        member.type, member.linkname, member.mode = kind, target, stat.S_IMODE(status.st_mode)
        member.size = status.st_size if kind == tarfile.REGTYPE else 0
        member.uid, member.gid = status.st_uid, status.st_gid
        member.mtime, fraction = divmod(status.st_mtime_ns, 10**9)
        if fraction:
            member.pax_headers = {"mtime": f"{Decimal(status.st_mtime_ns).scaleb(-9):f}"}
        self._report.count(member)
        return member.tobuf(tarfile.PAX_FORMAT)


def _is_our_name(name: str) -> bool:
    return bool(_OUR_NAME.fullmatch(name) or STAGING_NAME.fullmatch(name))


def _reading(action: Callable[..., Any], *arguments: object) -> Any:
    """A failure to read the source leaves one entry out, while a failure to write ends the backup."""
    try:
        return action(*arguments)
    except FileNotFoundError:
        raise _LeftOutAsUnwanted("It was removed while the backup ran.") from None
    except PermissionError:
        raise _LeftOut(_CLOSED) from None
    except OSError as error:
        raise _LeftOut(f"It cannot be read: {error.strerror}.") from None
