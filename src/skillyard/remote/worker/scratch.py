"""Where a worker keeps the files of the calls that it runs."""

import asyncio
import glob
import os
import tempfile
from contextlib import suppress

from filelock import FileLock

from skillyard.skills.places import remove_tree

_PREFIX = "skillyard-worker-"


class Scratch:
    """Locked while its worker lives, so the next to start can tell what a crash has left."""

    def __init__(self) -> None:
        for lock in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_PREFIX}*", "lock")):
            with suppress(OSError):
                folder = os.path.dirname(lock)
                is_own = not hasattr(os, "geteuid") or os.lstat(folder).st_uid == os.geteuid()
                if is_own and not os.path.islink(folder):
                    with FileLock(lock, timeout=0):
                        remove_tree(folder)
        self._folder = ""
        self._lock: FileLock | None = None
        self._removals: set[asyncio.Future[None]] = set()

    def new_folder(self) -> str:
        if not os.path.isdir(self._folder):  # Made late, and again after a cleaner of /tmp has been by.
            self._folder = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX))
            # Under another name until it is held, or a worker that starts just now would take it.
            self._lock = FileLock(unseen := os.path.join(self._folder, "new"))
            self._lock.acquire()
            os.link(unseen, os.path.join(self._folder, "lock"))
        return tempfile.mkdtemp(dir=self._folder)

    def remove(self, folder: str) -> None:
        self._removals.add(removal := asyncio.get_running_loop().run_in_executor(None, remove_tree, folder))
        removal.add_done_callback(self._removals.discard)

    async def close(self) -> None:
        await asyncio.gather(*self._removals)
        if self._lock:
            self._lock.release()
            remove_tree(self._folder)
