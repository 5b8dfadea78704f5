"""The file operations. libfuse calls them on its own threads, and they hand their work to the loop."""

import asyncio
import ctypes
import errno
import os
import stat
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from ctypes.util import find_library
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any, TypeVar
from urllib.parse import quote

import mfusepy

from skillyard.core.mounts import ROOT
from skillyard.runtime import Runtime
from skillyard.servers.fuse.callers import is_own_thread, is_skill
from skillyard.servers.fuse.tree import Listing, Tree
from skillyard.skills import jsonvalue
from skillyard.skills.call import Confirm
from skillyard.toolfs import ToolFS

T = TypeVar("T")

LOOP_PATIENCE_SECONDS = 10
INTERRUPT_POLL_SECONDS = 0.1
MAX_KEPT_LISTINGS = 256

_libfuse = ctypes.CDLL(find_library(os.environ["FUSE_LIBRARY_NAME"]))


@dataclass(slots=True)
class _OpenFile:
    """Its content is fixed for as long as it is open, so a call runs once however it is read."""

    content: "bytes | Future[bytes] | None"


class FileSystem:
    use_ns = True

    def __init__(self, runtime: Runtime, user_id: str | None, confirm: Confirm | None) -> None:
        self._runtime, self._user_id, self._confirm = runtime, user_id, confirm
        self._toolfs = ToolFS(runtime)
        self._loop = asyncio.get_running_loop()
        self._tree = Tree(runtime, user_id)
        self._changed_at = time.time_ns()
        self._listing_of = lru_cache(MAX_KEPT_LISTINGS)(lambda tree, path: self._ask(tree.listing, path))
        self._files: dict[int, _OpenFile] = {}
        self._handles = count(1)
        self._starting = threading.Lock()
        self.max_waiting = runtime.config.max_concurrent_executions + runtime.config.max_queued_requests
        # Each waiting reader holds a thread. Some must stay free, since the runtime itself stats the mount.
        self._places = threading.Semaphore(self.max_waiting)
        self.mounted: asyncio.Future[None] = self._loop.create_future()

    def init(self, path: str) -> None:
        self._loop.call_soon_threadsafe(self.mounted.set_result, None)

    def getattr(self, path: str, fh: int | None = None) -> dict[str, int]:
        content = self._content(path)
        mode = stat.S_IFDIR | 0o500 if content is None else stat.S_IFREG | 0o400
        times = dict.fromkeys(("st_atime", "st_mtime", "st_ctime"), self._changed_at)
        owner: dict[str, int] = {}
        if sys.platform != "win32":
            owner = {"st_uid": os.getuid(), "st_gid": os.getgid()}
        return {"st_mode": mode, "st_nlink": 1, "st_size": len(content or b""), **times, **owner}

    def readdir(self, path: str, fh: int) -> list[str]:
        return [".", "..", *self._listing(path.rstrip("/"))]

    def open(self, path: str, flags: int) -> int:
        if _is_call(path) and is_skill(mfusepy.fuse_get_context()[2]):
            raise mfusepy.FuseOSError(errno.EACCES)
        self._files[handle := next(self._handles)] = _OpenFile(
            None if _is_call(path) else self._content(path)
        )
        return handle

    def read(self, path: str, size: int, offset: int, fh: int) -> bytes:
        file = self._files[fh]
        content = file.content if isinstance(file.content, bytes) else self._answer(path, file)
        return content[offset : offset + size]

    def release(self, path: str, fh: int) -> None:
        if isinstance(running := self._files.pop(fh).content, Future):
            running.cancel()

    def cancel_calls(self) -> None:
        for file in list(self._files.values()):
            if isinstance(file.content, Future):
                file.content.cancel()

    def _content(self, path: str) -> bytes | None:
        if path == "/":
            return None
        folder, _, name = path.rpartition("/")
        if name in (listing := self._listing(folder)):
            return listing[name]
        if _is_call(path) and not is_own_thread(mfusepy.fuse_get_context()[2]):
            return b""
        if name == "skill" and folder in self._tree.mounts:
            return None  # ToolFS paths may have it before the operation.
        raise mfusepy.FuseOSError(errno.ENOENT)

    def _listing(self, path: str) -> Listing:
        # To the runtime's own threads it is an empty folder, or the loop would wait for itself.
        if is_own_thread(mfusepy.fuse_get_context()[2]):
            return {}
        if self._tree.revision != self._runtime.registry.revision:
            self._tree, self._changed_at = self._ask(Tree, self._runtime, self._user_id), time.time_ns()
            self._listing_of.cache_clear()
        tree = self._tree
        listing: Listing = self._listing_of(tree, path) if path in tree.mounts else tree.folders.get(path, {})
        return listing

    def _ask(self, function: Callable[..., T], *arguments: Any) -> T:
        async def on_loop() -> T:
            return function(*arguments)

        try:
            # The kernel locks a folder during a lookup, and the loop may be waiting for that very lock.
            return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result(LOOP_PATIENCE_SECONDS)
        except TimeoutError:
            raise mfusepy.FuseOSError(errno.EBUSY) from None

    def _answer(self, path: str, file: _OpenFile) -> bytes:
        if not self._places.acquire(blocking=False):
            raise mfusepy.FuseOSError(errno.EBUSY)
        try:
            with self._starting:
                if not isinstance(running := file.content, Future):
                    running = file.content = asyncio.run_coroutine_threadsafe(self._run(path), self._loop)
            while not running.done():
                wait([running], INTERRUPT_POLL_SECONDS)
                if not running.done() and _libfuse.fuse_interrupted():
                    # The call goes on: a reader that survives its signal reads again, and a dead one closes.
                    raise mfusepy.FuseOSError(errno.EINTR)
        finally:
            self._places.release()
        if running.cancelled():
            raise mfusepy.FuseOSError(errno.ECANCELED)
        return running.result()

    async def _run(self, path: str) -> bytes:
        place, _, query = os.fsencode(path).partition(b"?")
        escaped = f"{ROOT}{quote(place)}?{quote(query, safe='%&=+')}"
        return (
            jsonvalue.encode(await self._toolfs.read(escaped, self._user_id, confirm=self._confirm)) + b"\n"
        )


def _is_call(path: str) -> bool:
    # No listed name has the mark, so nothing that walks the folder can come upon a call.
    return "?" in path
