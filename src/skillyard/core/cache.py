"""Remembers the successes of cacheable skills, and runs identical calls in flight once."""

import asyncio
import hashlib
import os
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from typing import Any

from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillError, as_skill_error, error_with_code

_ENTRY_OVERHEAD = 400
_MAX_HASHED_BYTES = MEGABYTE


class ResultCache:
    def __init__(self, config: SkillsConfig) -> None:
        self._lifetime = config.cache_ttl_seconds
        self._capacity = self._room = config.cache_limit_mb * MEGABYTE
        self._stored: OrderedDict[Hashable, tuple[float, bytes]] = OrderedDict()
        self._running: dict[Hashable, asyncio.Future[bytes | SkillError | None]] = {}

    async def through(
        self, version: Hashable, call: Call, paths: list[str], run: Callable[[], Awaitable[Any]]
    ) -> Any:
        """The output of `run`, or a copy of an earlier one. `version` stands for the skill."""
        files = await asyncio.to_thread(lambda: [list(_state_of(path)) for path in paths]) if paths else ()
        identity = jsonvalue.encode(
            [call.user_id, call.session_id, sorted(call.arguments.items()), call.route, files]
        )
        key = version, hashlib.sha256(identity).digest()
        stored = self._lookup(key)
        while stored is None and key in self._running:
            shared = await asyncio.shield(self._running[key])
            if isinstance(shared, SkillError):
                raise error_with_code(shared.code, shared.message, shared.retryable, dict(shared.metadata))
            stored = shared  # None if that call was cancelled, in which case this one takes over.
        if stored is None:
            return await self._lead(key, call, run)
        output, call.metadata = jsonvalue.decode(stored)
        call.cached = True
        return output

    async def _lead(self, key: Hashable, call: Call, run: Callable[[], Awaitable[Any]]) -> Any:
        waiting = self._running[key] = asyncio.get_running_loop().create_future()
        shared: bytes | SkillError | None = None
        try:
            output = await run()
            shared = jsonvalue.encode_output([output, call.metadata], call.definition.name)
            if not call.uncacheable:
                self._store(key, shared)
            return output
        except Exception as error:
            shared = as_skill_error(error, call.definition.name)
            raise
        finally:
            del self._running[key]
            waiting.set_result(shared)

    def _lookup(self, key: Hashable) -> bytes | None:
        expiry, stored = self._stored.get(key, (0, None))
        if stored is None:
            return None
        if expiry <= time.monotonic():
            self._evict(key)
            return None
        self._stored.move_to_end(key)
        return stored

    def _store(self, key: Hashable, stored: bytes) -> None:
        if len(stored) + _ENTRY_OVERHEAD > self._capacity:
            return
        self._stored[key] = time.monotonic() + self._lifetime, stored
        self._room -= len(stored) + _ENTRY_OVERHEAD
        while self._room < 0:
            self._evict(next(iter(self._stored)))

    def _evict(self, key: Hashable) -> None:
        self._room += len(self._stored.pop(key)[1]) + _ENTRY_OVERHEAD


def _state_of(path: str) -> Iterator[object]:
    if os.path.isfile(path) and os.path.getsize(path) <= _MAX_HASHED_BYTES:
        # File times are coarse: a small file can be rewritten before the clock moves on.
        with open(path, "rb") as file:
            yield hashlib.file_digest(file, "sha256").digest()
    inside = (
        os.path.join(folder, name) for folder, folders, names in os.walk(path) for name in folders + names
    )
    for entry in (path, *inside):
        status = os.stat(entry, follow_symlinks=os.path.exists(entry))
        yield os.fsencode(entry), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
