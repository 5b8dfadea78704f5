"""Reloads packs as their files change."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from watchfiles import Change, awatch

from skillyard.loaders.packs import PackLoader

SETTLE_SECONDS = 0.1
TICK_SECONDS = 0.5

logger = logging.getLogger("skillyard")


class Watcher:
    """Has the loader reload when something may have changed, from `start` until `stop`.

    The system only says when to look. What changed is found by a scan, so a lost event loses no change.
    `other_folders` hold no packs, but what a pack's version depends on, such as its libraries.
    """

    def __init__(self, loader: PackLoader, other_folders: Sequence[str]) -> None:
        self._loader = loader
        self._other_folders = other_folders
        self._woken = asyncio.Event()
        self._missing: list[str] = []
        """Folders that cannot be listened to until someone makes them."""
        self._listener: _Listener | None = None
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self._reload(everything=True)
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        if self._listener:
            await self._listener.stop()

    async def _run(self) -> None:
        cost = 0.0
        while True:
            await self._loader.read_scripts()
            # Network and container mounts change without a word, so there is always a slow poll.
            hears = self._listener and self._listener.hears
            await self._wait_for_news(max(5.0, 200 * cost) if hears else max(1.0, 20 * cost))
            # An editor saves in several steps, and a busy log file must not keep the scan running.
            await asyncio.sleep(max(SETTLE_SECONDS, 2 * cost))
            self._woken.clear()
            started = time.process_time()
            try:
                names = await self._reload()
            except Exception:
                logger.exception("The packs could not be reloaded.")
                continue
            if names:
                logger.info("Reloaded %s.", ", ".join(names[:20]))
            if len(names) < 20:
                cost = time.process_time() - started

    async def _wait_for_news(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and not self._woken.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await self._woken.wait()
            if any(map(os.path.isdir, self._missing)) or self._loader.has_lost_its_copies():
                return

    async def _reload(self, everything: bool = False) -> list[str]:
        """Gives the names of the packs that were touched."""
        tops = [*self._loader.roots, *self._other_folders]
        self._missing = [folder for folder in tops if not os.path.isdir(folder)]
        folders = set(self._other_folders)
        changes = await self._loader.reload(folders.add, everything)
        folders.difference_update(self._missing)
        if not (self._listener and self._listener.covers(folders)):
            if self._listener:
                await self._listener.stop()
            self._listener = _Listener(folders, self._woken)
            # What changed between the scan and now was not heard.
            self._woken.set()
        return changes.added + changes.changed + changes.removed


class _Listener:
    """Sets `woken` when one of the folders changes.

    It is told each folder, since a recursive watch would follow a pack's links to anywhere on the disk.
    """

    def __init__(self, folders: set[str], woken: asyncio.Event) -> None:
        self.hears = True
        self._folders, self._woken = folders, woken
        self._has_lost_a_folder = False
        self._stopping = threading.Event()
        self._task = asyncio.create_task(self._listen())

    def covers(self, folders: set[str]) -> bool:
        """A folder that was replaced has its old path, but is no longer heard."""
        return folders == self._folders and not self._has_lost_a_folder

    async def stop(self) -> None:
        self._stopping.set()
        await asyncio.wait([self._task])

    async def _listen(self) -> None:
        try:
            async for events in awatch(
                *filter(os.path.isdir, self._folders),
                recursive=False,
                watch_filter=None,
                debounce=100,
                stop_event=self._stopping,
                ignore_permission_denied=True,
            ):
                gone = (path for change, path in events if change == Change.deleted)
                self._has_lost_a_folder |= not self._folders.isdisjoint(gone)
                self._woken.set()
        except Exception as error:
            # The system's limit on watches, or a name that is not Unicode.
            logger.debug("The skills folders are polled, since they cannot be watched: %r", error)
            self.hears = False
            self._woken.set()
