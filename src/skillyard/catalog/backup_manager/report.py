"""What a result says of the entries that a skill went through."""

import tarfile
import time
from typing import Any

from skillyard import Context
from skillyard.catalog.backup_manager.archive import Gap
from skillyard.catalog.shared.results import shown

MAX_NAMED = 10_000
_PROGRESS_SECONDS = 0.5


class Report:
    """Builds a skill's output: counts of entries, and bounded lists of paths with their reasons."""

    def __init__(self, context: Context, *lists: str) -> None:
        self._context, self._next_progress = context, time.monotonic() + _PROGRESS_SECONDS
        self.output: dict[str, Any] = dict.fromkeys(("files", "folders", "links", "bytes"), 0)
        for key in lists:
            self.output |= {key: [], f"{key}_count": 0}

    def count(self, member: tarfile.TarInfo) -> None:
        self.output["folders" if member.isdir() else "links" if member.issym() else "files"] += 1

    def advance(self, size: int) -> None:
        self.output["bytes"] += size
        if (now := time.monotonic()) > self._next_progress:
            self._next_progress = now + _PROGRESS_SECONDS
            self._context.progress(self.output["bytes"], None, f"{self.output['files']:,} files")

    def name(self, key: str, path: str, reason: str) -> None:
        self.output[f"{key}_count"] += 1
        if len(self.output[key]) < MAX_NAMED:
            self.output[key].append({"path": shown(path), "reason": reason})

    def name_gaps(self, key: str, gaps: list[Gap]) -> None:
        for gap in gaps:
            self.name(key, gap.path, f"At the time of the backup: {gap.reason}")
