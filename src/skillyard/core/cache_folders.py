"""The folders that skills keep between calls."""

import asyncio
import hashlib
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from skillyard.core.registry import SkillRegistry
from skillyard.skills.call import Call
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.paths import PathGrants
from skillyard.skills.places import remove_tree, sizes_under, within_any

UNUSED_SECONDS = 30 * 24 * 3600


@asynccontextmanager
async def with_cache_folder(registry: SkillRegistry, call: Call) -> AsyncIterator[None]:
    """Grant the call its folder, and afterwards bring all of the pack's folders back within their limit."""
    definition, grants = call.definition, call.grants or PathGrants()
    state, pack = registry.config.state_folder(), registry.packs.get(definition.pack or "")
    owner = _digest((pack.id, pack.folder) if pack else definition.name)
    closed = await call.workspace.find_closed(grants.read, grants.write)
    # The skill gets a folder inside this one, so it cannot touch the lock or the time of last use.
    holder = state / "caches" / f"{owner}-{_digest(_reach_of(call, grants, closed.hidden))}"
    call.cache_folder = None
    # Inside a granted folder, the state is covered as a whole, which keeps other calls' caches closed.
    lock = None if within_any(str(state), (*grants.read, *grants.write)) else _hold(holder)
    if lock is None:
        yield
        return
    call.cache_folder = holder / "files"
    call.attempt.grants, grants.cache = grants, [str(call.cache_folder)]
    try:
        yield
    finally:
        os.close(lock)
        await asyncio.to_thread(_trim, holder.parent, owner, definition.file_limit_mb * MEGABYTE)


def _reach_of(call: Call, grants: PathGrants, hidden: tuple[str, ...]) -> object:
    """All that decides what a call can learn and whom it can tell. Only calls alike in it share a folder."""
    paths = sorted({*grants.read, *grants.write})
    folders = [os.stat(path).st_ino for path in paths if os.path.isdir(path)]
    return call.user_id, paths, folders, hidden, call.definition.requires_network, call.definition.environment


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _hold(holder: Path) -> int | None:
    """A descriptor that keeps the folder from being removed, or None if it cannot be had just now."""
    with suppress(OSError):
        holder.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        for folder in (holder.parent, holder, holder / "files"):
            folder.mkdir(0o700, exist_ok=True)
        os.utime(holder)
        return _lock(holder, alone=False)
    return None


def _lock(holder: Path, alone: bool) -> int:
    descriptor = os.open(holder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        os.stat(holder / "files")  # Another process may have removed it before the lock was had.
    except BlockingIOError:
        os.close(descriptor)
        raise
    except FileNotFoundError:
        if not alone:
            os.close(descriptor)
            raise
    return descriptor


def _trim(root: Path, owner: str, room: int) -> None:
    """Keep the owner's latest folders as far as they fit, and nobody's that has long been unused."""
    last_used = {}
    for holder in root.glob("*"):
        with suppress(OSError):
            last_used[holder] = holder.stat().st_mtime
    for holder in sorted(last_used, key=last_used.__getitem__, reverse=True):
        try:
            size = sum(sizes_under(str(holder))) if holder.name.startswith(owner) else 0
        except OSError:
            size = room + 1
        if size <= room and time.time() - last_used[holder] < UNUSED_SECONDS:
            room -= size
            continue
        with suppress(OSError), open(_lock(holder, alone=True)):
            remove_tree(str(holder / "files"))
            remove_tree(str(holder))
