"""Restores a backup into the call's private folder, which takes the destination's name only on success."""

import os
import stat
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from skillyard import Context, SkillExecutionError, SkillValidationError, final_place
from skillyard.catalog.backup_manager import age, archive
from skillyard.catalog.backup_manager.report import Report
from skillyard.catalog.shared.results import shown

_ZEROS = bytes(archive.PIECE)
_SET_IDS = stat.S_ISUID | stat.S_ISGID
_LISTABLE = stat.S_IRUSR | stat.S_IXUSR


def restore(backup: Path, destination: Path, keys: list[age.Key], context: Context) -> dict[str, Any]:
    if os.path.ismount(place := final_place(destination)):
        raise SkillValidationError(f"{place} is the top of a disk. Name a new folder in it.")
    report = Report(context, "not_restored")
    with archive.room_for(destination), archive.reading(backup, keys) as reader:
        # Files get their modes as they are made, since each later change must wait for the sandbox.
        mask = os.umask(0)
        try:
            _Unpacker(str(destination), reader, report, mask).unpack(place)
        finally:
            os.umask(mask)
    report.name_gaps("not_restored", reader.gaps)
    return {"backup": str(backup), "destination": str(destination), **report.output}


class _Unpacker:
    """No entry is ever replaced, so what was once found to be a real folder stays one."""

    def __init__(self, root: str, reader: archive.Reader, report: Report, umask: int) -> None:
        self._root, self._reader, self._report = root, reader, report
        self._last_folder: list[str] = []
        self._folders: dict[str, tuple[int, int]] = {}
        self._top, self._plain_folder_mode = "", 0o777 & ~umask

    def unpack(self, place: Path) -> None:
        members = self._reader.members()
        first = list(islice(members, 1))
        source = first[0] if first and self._reader.label else None
        if source and source.isreg() and (place.is_file() if place.exists() else place.name == source.name):
            self._top = source.name  # So the file takes the place of the root.
        elif place.is_file():
            raise SkillValidationError(
                f"{place} is a file, which only a backup of one file can replace. Name a new or empty folder."
            )
        else:
            os.mkdir(self._root, self._plain_folder_mode)
            self._top = source.name if source and source.isdir() else ""
        for member in chain(first, members):
            try:
                self._make(member)
            except (FileExistsError, FileNotFoundError, NotADirectoryError, ValueError, ArithmeticError):
                raise _refusal(member, "occurs twice, links to nothing, or is malformed") from None
        for path in sorted(self._folders, reverse=True):  # Inner ones first
            mode, time = self._folders[path]
            os.utime(path, ns=(time, time))
            if mode != stat.S_IMODE(os.lstat(path).st_mode):
                os.chmod(path, mode)

    def _make(self, member: tarfile.TarInfo) -> None:
        path = self._place(member, member.name)
        name = path[len(self._root) + 1 :] or "."
        time = int(Decimal(member.pax_headers.get("mtime", member.mtime)) * 10**9)
        mode = stat.S_IMODE(member.mode)
        if member.isdir():
            try:
                os.mkdir(path, mode & 0o777 | stat.S_IRWXU)
            except FileExistsError:
                if not stat.S_ISDIR(os.lstat(path).st_mode):
                    raise
            if ~mode & _LISTABLE:  # The sandbox ends a call whose output it cannot measure.
                self._report.name(
                    "not_restored", name, f"Its mode was {mode:o}, and its owner may now list it."
                )
            self._folders[path] = mode | _LISTABLE, time
        elif member.issym():
            os.symlink(member.linkname, path)
            os.utime(path, ns=(time, time), follow_symlinks=False)
        elif member.islnk():
            target = self._place(member, member.linkname)
            if stat.S_ISDIR(os.lstat(target).st_mode):
                raise ValueError
            os.link(target, path, follow_symlinks=False)
        elif member.isreg():
            if mode & _SET_IDS:
                reason = f"Its mode was {mode:o}. No skill may make a set-user-ID or set-group-ID file."
                self._report.name("not_restored", name, reason)
            self._write(path, self._reader.content(member), mode & ~_SET_IDS, time)
        else:
            return self._report.name("not_restored", name, "It is a device or a named pipe.")
        return self._report.count(member)

    def _write(self, path: str, pieces: Iterator[bytes], mode: int, time: int) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777), "wb", 4096) as file:
            for piece in pieces:
                if piece == _ZEROS:  # A hole, so that a sparse file takes no more room than it did.
                    file.truncate(file.seek(len(piece), os.SEEK_CUR))
                else:
                    file.write(piece)
                self._report.advance(len(piece))
            file.flush()
            if mode & ~0o777:
                os.chmod(file.fileno(), mode)
            os.utime(file.fileno(), ns=(time, time))

    def _place(self, member: tarfile.TarInfo, name: str) -> str:
        """The path for a name, with only real folders between the root and it."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or ".." in parts or (self._top and parts[:1] != [self._top]):
            raise _refusal(member, "leads outside the destination")
        parts = parts[1:] if self._top else parts
        if parts[:-1] != self._last_folder:
            folder = self._root
            for depth, part in enumerate(parts[:-1], 1):
                folder = f"{folder}/{part}"
                if parts[:depth] != self._last_folder[:depth]:
                    with suppress(FileExistsError):
                        os.mkdir(folder, self._plain_folder_mode)
                    if not stat.S_ISDIR(os.lstat(folder).st_mode):
                        raise _refusal(member, "leads through a link or a file")
            self._last_folder = parts[:-1]
        return "/".join([self._root, *parts])


def _refusal(member: tarfile.TarInfo, problem: str) -> SkillExecutionError:
    return SkillExecutionError(
        f"Nothing was restored: the entry {shown(member.name)[:300]!r} {problem}. Use another backup."
    )
