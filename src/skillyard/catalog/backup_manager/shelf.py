"""The backups in a folder: listed, verified and pruned."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from skillyard import Context, SkillError, SkillValidationError
from skillyard.catalog.backup_manager import age, archive
from skillyard.catalog.backup_manager.report import Report
from skillyard.catalog.shared.results import shown


class Backup(NamedTuple):
    path: Path
    label: archive.Label


class Shelf(NamedTuple):
    backups: list[Backup]
    """Newest first."""
    skipped: list[dict[str, str]]


def survey(directory: Path, keys: list[age.Key], source: Path | None = None) -> Shelf:
    """Reads only the start of each file."""
    if not directory.is_dir():
        raise SkillValidationError(f"{directory} is a file. Name the folder that holds the backups.")
    backups, skipped = [], []
    for path in sorted(directory.iterdir()):
        if not path.name.lower().endswith(archive.SUFFIXES) or path.is_symlink() or not path.is_file():
            continue
        try:
            with archive.reading(path, keys) as reader:
                if not (label := reader.label):
                    skipped.append(_named(path, "Another program made it."))
                elif source is None or label.source == str(source):
                    backups.append(Backup(path, label))
        except (SkillError, OSError) as error:
            skipped.append(_named(path, str(error)))
    return Shelf(sorted(backups, key=lambda backup: backup.label.created, reverse=True), skipped)


def listing(directory: Path, keys: list[age.Key]) -> dict[str, Any]:
    shelf = survey(directory, keys)
    return {"backups": [_described(*backup) for backup in shelf.backups], "skipped": shelf.skipped}


def chosen(backup: Path, keys: list[age.Key]) -> Path:
    """The file itself, or the newest in a folder where that leaves no doubt."""
    if not backup.is_dir():
        return backup
    shelf = survey(backup, keys)
    if shelf.skipped:
        problem = f"{shelf.skipped[0]['path']} may be the newest: {shelf.skipped[0]['reason']}"
    elif len({each.label.series for each in shelf.backups}) != 1:
        problem = "It holds backups of several sources." if shelf.backups else "It holds no backup."
    else:
        return shelf.backups[0].path
    raise SkillValidationError(f"Name a file in {backup}, as list_backups shows them. {problem}")


def verify(backup: Path, keys: list[age.Key], context: Context) -> dict[str, Any]:
    report = Report(context, "gaps")
    with archive.reading(backup, keys) as reader:
        for member in reader.members():
            report.count(member)
            for piece in reader.content(member):
                report.advance(len(piece))
    report.name_gaps("gaps", reader.gaps)
    return {"valid": True, **_described(backup, reader.label), **report.output}


class _Series:
    """Goes through one source's backups, newest first."""

    def __init__(self, keep: int, keys: list[age.Key], context: Context) -> None:
        self._wanted, self._keys, self._context = keep, keys, context
        self._missing = {""}
        """The paths of which no kept backup has a sound copy. At first that is the whole source."""

    def needs(self, backup: Path) -> bool:
        if self._wanted <= 0 and not self._missing:
            return False
        report, held = Report(self._context), []
        with archive.reading(backup, self._keys) as reader:
            for member in reader.members():
                report.count(member)
                report.advance(member.size)
                name = member.name.partition("/")[2] or member.name
                if self._wanted <= 0 and not member.isdir() and _is_under(name, self._missing):
                    held.append(name)
        gaps = {gap.path for gap in reader.gaps if not gap.by_rule}
        if self._wanted <= 0 and all(_is_under(name, gaps) for name in held):
            return False
        # A source whose disk was not mounted gives a sound backup of nothing.
        if self._wanted > 0 and not report.output["files"]:
            raise SkillValidationError("It holds no file, so it stands in for no older backup.")
        _sync(backup)
        self._wanted -= 1
        self._missing = {
            path for path in self._missing | gaps if _is_under(path, self._missing) and _is_under(path, gaps)
        }
        return True


def _is_under(name: str, paths: set[str]) -> bool:
    while name and name not in paths:
        name = name.rpartition("/")[0]
    return name in paths


def prune(
    directory: Path, source: Path | None, keep: int, dry_run: bool, keys: list[age.Key], context: Context
) -> dict[str, Any]:
    shelf = survey(directory, keys, source)
    totals = Counter(backup.label.series for backup in shelf.backups)
    series = {each: _Series(keep, keys, context) for each in totals}
    kept, surplus = list[Path](), list[Path]()
    for path, label in shelf.backups:
        try:
            is_needed = totals[label.series] <= keep or series[label.series].needs(path)
        except (SkillError, OSError) as error:
            shelf.skipped.append(_named(path, str(error)))
        else:
            (kept if is_needed else surplus).append(path)
    size = sum(path.stat().st_size for path in surplus)
    if surplus and not dry_run:
        # Or a power cut could keep the removals, and lose the new backup that made them safe.
        _sync(directory)
        for path in reversed(surplus):
            path.unlink(missing_ok=True)
    names = [shown(str(path)) for path in surplus]
    return {
        "dry_run": dry_run,
        "kept": [shown(str(path)) for path in kept],
        "would_remove": names if dry_run else [],
        "removed": [] if dry_run else names,
        "bytes": size,
        "skipped": shelf.skipped,
    }


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _named(path: Path, reason: str) -> dict[str, str]:
    return {"path": shown(str(path)), "reason": shown(reason)}


def _described(path: Path, label: archive.Label | None) -> dict[str, Any]:
    return {
        "backup": shown(str(path)),
        "size": path.stat().st_size,
        "encrypted": archive.is_encrypted(path),
        "source": label and label.source,
        "host": label and label.host,
        "exclude": label and label.exclude,
        "created": label and label.created,
        "format_version": label and label.version,
    }
