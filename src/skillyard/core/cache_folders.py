"""The folders that skills keep between calls."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from skillyard.core.registry import SkillRegistry
from skillyard.skills.call import Call
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.disk import folder_name_for, make_private_folder, release_lock, take_lock
from skillyard.skills.paths import PathGrants
from skillyard.skills.places import remove_tree, sizes_under, within_any

UNUSED_SECONDS = 30 * 24 * 3600


@asynccontextmanager
async def with_cache_folder(registry: SkillRegistry, call: Call) -> AsyncIterator[None]:
    """Grant the call its folder, and afterwards bring all of the pack's folders back within their limit."""
    definition, grants = call.definition, call.grants or PathGrants()
    state, pack = registry.config.cache_home(), registry.packs.get(definition.pack or "")
    owner = folder_name_for((pack.id, pack.folder) if pack else definition.name)
    closed = await call.workspace.find_closed(grants.read, grants.write)
    # The skill gets a folder inside this one, so it cannot touch the lock or the time of last use.
    holder = state / "caches" / f"{owner}-{folder_name_for(_reach_of(call, grants, closed.hidden))}"
    call.cache_folder = None
    # Inside a granted folder, the state is covered as a whole, which keeps other calls' caches closed.
    with ExitStack() as held:
        if within_any(str(state), (*grants.read, *grants.write)) or not _hold(holder, held):
            yield
            return
        call.cache_folder = holder / "files"
        call.attempt.grants, grants.cache = grants, [str(call.cache_folder)]
        try:
            yield
        finally:
            held.close()
            await asyncio.to_thread(_trim, holder.parent, owner, definition.file_limit_mb * MEGABYTE)


def _reach_of(call: Call, grants: PathGrants, hidden: tuple[str, ...]) -> object:
    """All that decides what a call can learn and whom it can tell. Only calls alike in it share a folder."""
    paths = sorted({*grants.read, *grants.write})
    folders = [os.stat(path).st_ino for path in paths if os.path.isdir(path)]
    return call.user_id, paths, folders, hidden, call.definition.requires_network, call.definition.environment


def _hold(holder: Path, held: ExitStack) -> bool:
    """Keep the folder from being removed. Says whether that is possible just now."""
    with suppress(OSError):
        make_private_folder(holder / "files")
        os.utime(holder)
        _lock(holder, held, shared=True)
        return (holder / "files").is_dir()  # Another process may have removed it before the lock was had.
    return False


def _lock(holder: Path, held: ExitStack, *, shared: bool) -> None:
    (holder / "lock").touch(0o600)
    held.callback(release_lock, take_lock(holder / "lock", shared=shared))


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
        with suppress(OSError), ExitStack() as held:
            _lock(holder, held, shared=False)
            remove_tree(str(holder / "files"))
            remove_tree(str(holder))
