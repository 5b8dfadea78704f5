"""The turns of `Context.take_turn`. They are kept on disk, so that they outlast a worker or a command."""

import hashlib
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from skillyard.skills.disk import make_private_folder
from skillyard.skills.errors import SkillLimitError, SkillUnavailableError

MAX_SECONDS = 3600.0
MAX_HELD_KEYS = 10_000


def take_turn(folder: Path, owner: str, key: str, seconds: float, force: bool) -> float:
    """Each `owner` has keys of its own."""
    file = folder / "turns.sqlite"
    digest = hashlib.sha256(key.encode(errors="surrogatepass")).digest()  # A key may be long, or private.
    try:
        make_private_folder(folder)
        with closing(sqlite3.connect(file)) as turns, turns:
            return _take(turns, owner, digest, min(seconds, MAX_SECONDS), force)
    except (OSError, sqlite3.Error) as error:
        raise SkillUnavailableError(
            f"Rate limits cannot be kept in {file}: {error}. Delete it, or set state_dir to another folder."
        ) from error


def _take(turns: sqlite3.Connection, owner: str, key: bytes, seconds: float, force: bool) -> float:
    turns.execute("PRAGMA synchronous = OFF")
    turns.execute("BEGIN IMMEDIATE")
    turns.execute("CREATE TABLE IF NOT EXISTS held (owner, key, since, until, PRIMARY KEY (owner, key))")
    now = time.time()
    # A turn that starts in the future was taken before the clock was set back.
    turns.execute("DELETE FROM held WHERE until <= ? OR since > ?", [now, now])
    held = turns.execute("SELECT until FROM held WHERE owner = ? AND key = ?", [owner, key]).fetchone()
    wait: float = held[0] - now if held else 0.0
    if seconds > wait and (force or not wait):
        (count,) = turns.execute("SELECT count(*) FROM held WHERE owner = ?", [owner]).fetchone()
        if count >= MAX_HELD_KEYS and not held:
            raise SkillLimitError(f"A pack may hold {MAX_HELD_KEYS:,} turns at once. Hold each more briefly.")
        turns.execute("REPLACE INTO held VALUES (?, ?, ?, ?)", [owner, key, now, now + seconds])
    return wait
