"""Remembers the successes of cacheable skills, and runs identical calls in flight once."""

import asyncio
import hashlib
import os
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any

from skillyard.core.entry import Entry
from skillyard.core.registry import SkillRegistry
from skillyard.skills import jsonvalue
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillError, as_skill_error, error_with_code
from skillyard.skills.extras import how_to_add

if TYPE_CHECKING:
    from skillyard.core.shared_cache import SharedCache

_ENTRY_OVERHEAD = 400
_MAX_HASHED_BYTES = MEGABYTE
_STALE = object()


class ResultCache:
    """Holds encoded results in memory, and in Redis if configured. Each is for one user and session."""

    def __init__(self, registry: SkillRegistry) -> None:
        self._registry, config = registry, registry.config
        self._uses: dict[Call, dict[str, str]] = {}
        """For each call that is working out an answer, the skills that it has called, with their hashes."""
        self._lifetime = config.cache_ttl_seconds
        self._capacity = self._room = config.cache_limit_mb * MEGABYTE
        self._stored: OrderedDict[Hashable, tuple[float, bytes]] = OrderedDict()
        self._running: dict[Hashable, asyncio.Future[bytes | SkillError | None]] = {}
        self._shared = _shared_cache(config) if config.cache_backend == "redis" else None

    async def through(
        self,
        version: tuple[Entry, frozenset[str]],
        call: Call,
        paths: list[str],
        run: Callable[[], Awaitable[Any]],
    ) -> Any:
        """The output of `run`, or a copy of an earlier one. `version` has the caller's permissions."""
        files = await asyncio.to_thread(lambda: [list(_state_of(path)) for path in paths]) if paths else ()
        identity = jsonvalue.encode(
            [call.user_id, call.session_id, sorted(call.arguments.items()), call.request.route, files]
        )
        key = version, hashlib.sha256(identity).digest()
        if stored := self._lookup(key):
            if (output := self._recall(stored, call)) is not _STALE:
                return output
            self._evict(key)
        while key in self._running:
            answer = await asyncio.shield(self._running[key])
            if isinstance(answer, SkillError):
                raise error_with_code(answer.code, answer.message, answer.retryable, dict(answer.metadata))
            # None if that call was cancelled, in which case this one takes over.
            if answer and (output := self._recall(answer, call)) is not _STALE:
                return output
        shared_key = (
            self._shared and hashlib.sha256(self._shared.identity_of(*version) + identity).hexdigest()
        )
        return await self._lead(key, call, run, shared_key or "")

    def note_use(self, entry: Entry, call: Call) -> None:
        """The answers of a nested call's callers are good only while its skill stays the same."""
        for uses in self._uses_above(call):
            uses.setdefault(entry.definition.name, entry.content_hash)

    async def close(self) -> None:
        if self._shared:
            await self._shared.close()

    async def _lead(
        self, key: Hashable, call: Call, run: Callable[[], Awaitable[Any]], shared_key: str
    ) -> Any:
        waiting = self._running[key] = asyncio.get_running_loop().create_future()
        uses = self._uses[call] = {}
        answer: bytes | SkillError | None = None
        try:
            stored = self._shared and await self._shared.get(shared_key)
            if stored and (output := self._recall(stored, call)) is not _STALE:
                answer = stored
                return output
            output = await run()
            answer = jsonvalue.encode_output([output, call.metadata, uses], call.definition.name)
            if call.is_cacheable and len(answer) + _ENTRY_OVERHEAD <= self._capacity:
                self._store(key, answer)
                if self._shared:
                    await self._shared.put(shared_key, answer)
            return output
        except Exception as error:
            answer = as_skill_error(error, call.definition.name)
            raise
        finally:
            del self._running[key]
            self._uses.pop(call, None)
            waiting.set_result(answer)

    def _recall(self, stored: bytes, call: Call) -> Any:
        output, metadata, used = jsonvalue.decode(stored)
        if used:
            try:
                if any(self._registry.resolve(name).content_hash != used[name] for name in used):
                    return _STALE
            except SkillError:
                return _STALE
            for uses in self._uses_above(call):
                uses.update(used | uses)
        call.metadata, call.cached = metadata, True
        return output

    def _uses_above(self, call: Call) -> Iterator[dict[str, str]]:
        while call.parent:
            if (call := call.parent) in self._uses:
                yield self._uses[call]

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
        if key in self._stored:
            self._evict(key)
        self._stored[key] = time.monotonic() + self._lifetime, stored
        self._room -= len(stored) + _ENTRY_OVERHEAD
        while self._room < 0:
            self._evict(next(iter(self._stored)))

    def _evict(self, key: Hashable) -> None:
        self._room += len(self._stored.pop(key)[1]) + _ENTRY_OVERHEAD


def _shared_cache(config: SkillsConfig) -> "SharedCache":
    try:
        from skillyard.core.shared_cache import SharedCache
    except ImportError as error:
        raise ValueError(f"cache_backend: redis needs an extra. {how_to_add('redis')}") from error
    return SharedCache(config)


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
