"""Reloads packs as their files change."""

import asyncio
import ctypes
import logging
import os
import sys
import time
from contextlib import suppress

from skillyard.loaders.packs import PackLoader

SETTLE_SECONDS = 0.1
# From inotify(7): modify, attrib, moved from and to, create, delete, delete self and move self.
_CHANGES = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800

logger = logging.getLogger("skillyard")


class Watcher:
    """The kernel only says when to look. What changed is found by a scan, so a lost event loses no change."""

    def __init__(self, loader: PackLoader, libraries: str) -> None:
        self._loader = loader
        self._libraries = libraries
        self._libc = ctypes.CDLL(None) if sys.platform == "linux" else None
        self._events: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if self._libc else -1
        self._hears_all = self._events >= 0
        self._stirred = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        with suppress(OSError):
            os.makedirs(self._libraries, exist_ok=True)
        self._listen_to(self._libraries)
        if self._events >= 0:
            asyncio.get_running_loop().add_reader(self._events, self._drain)
        await self._loader.reload(self._listen_to, everything=True)
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        events, self._events = self._events, -1
        if events >= 0:
            asyncio.get_running_loop().remove_reader(events)
            os.close(events)

    async def _run(self) -> None:
        cost = 0.0
        while True:
            await self._loader.read_scripts()
            # Network and container mounts change without a word, so there is always a slow poll.
            patience = max(5.0, 200 * cost) if self._hears_all else max(1.0, 20 * cost)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stirred.wait(), patience)
            # An editor saves in several steps, and a busy log file must not keep the scan running.
            await asyncio.sleep(max(SETTLE_SECONDS, 2 * cost))
            self._stirred.clear()
            started = time.process_time()
            try:
                changes = await self._loader.reload(self._listen_to)
            except Exception:
                logger.exception("The packs could not be reloaded.")
                continue
            if names := changes.added + changes.changed + changes.removed:
                logger.info("Reloaded %s.", ", ".join(names[:20]))
            if len(names) < 20:
                cost = time.process_time() - started

    def _listen_to(self, folder: str) -> None:
        if self._libc and self._events >= 0:
            added = self._libc.inotify_add_watch(self._events, os.fsencode(folder), _CHANGES) >= 0
            self._hears_all = self._hears_all and (added or not os.access(folder, os.R_OK))

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._events, 1 << 20)
        self._stirred.set()
