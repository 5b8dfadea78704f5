"""Rate limits for built-in packs. They are kept on disk, so that they outlast a worker or a command."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from skillyard.skills.errors import SkillUnavailableError

MAX_SECONDS = 3600.0


def take_turn(folder: Path, key: str, seconds: float, force: bool) -> float:
    """As `Context.take_turn`."""
    file = folder / "turns.sqlite"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _take(file, key, seconds, force)
    except (OSError, sqlite3.Error) as error:
        raise SkillUnavailableError(
            f"Rate limits cannot be kept in {file}: {error}. Delete it, or set state_dir to another folder."
        ) from error


def _take(file: Path, key: str, seconds: float, force: bool) -> float:
    with closing(sqlite3.connect(file)) as turns, turns:
        turns.execute("PRAGMA synchronous = OFF")
        turns.execute("BEGIN IMMEDIATE")
        turns.execute("CREATE TABLE IF NOT EXISTS turns (key TEXT PRIMARY KEY, since REAL, until REAL)")
        now = time.time()
        # A turn that starts in the future was taken before the clock was set back.
        turns.execute("DELETE FROM turns WHERE until <= ? OR since > ?", [now, now])
        held = turns.execute("SELECT until FROM turns WHERE key = ?", [key]).fetchone()
        wait: float = held[0] - now if held else 0.0
        if seconds > wait and (force or not wait):
            turns.execute("REPLACE INTO turns VALUES (?, ?, ?)", [key, now, now + min(seconds, MAX_SECONDS)])
        return wait
