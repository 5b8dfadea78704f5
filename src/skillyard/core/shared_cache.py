"""Results that several processes share through Redis. When it fails, a call only misses the cache."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from time import monotonic
from typing import Any

import msgspec
from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from skillyard.core.entry import Entry
from skillyard.skills import jsonvalue
from skillyard.skills.config import SkillsConfig
from skillyard.skills.config_variables import with_variables

PATIENCE_SECONDS = 1.0
REST_SECONDS = 5.0
_CONNECTIONS = 16
_check_shape = msgspec.json.Decoder(tuple[msgspec.Raw, dict[str, msgspec.Raw], dict[str, str]]).decode

logger = logging.getLogger("skillyard")


class SharedCache:
    def __init__(self, config: SkillsConfig) -> None:
        self._config = config
        self._version = version("skillyard")
        url = with_variables(config.redis_url)
        if not isinstance(url, str):
            raise ValueError(f"redis_url names the variable {url.get('env')}, which is not set.")
        try:
            # One retry replaces a connection that an earlier restart of Redis has left dead.
            pool = BlockingConnectionPool.from_url(
                url, max_connections=_CONNECTIONS, retry=Retry(NoBackoff(), 1)
            )
        except ValueError:  # Its message could quote the password.
            raise ValueError("Write redis_url as redis://HOST:PORT/DB, rediss://… or unix://PATH.") from None
        self._redis = Redis.from_pool(pool)
        self._resting_until = 0.0

    def identity_of(self, entry: Entry, permissions: frozenset[str]) -> bytes:
        """All that another process must have in common with this one, for its answer to be ours too."""
        definition, config = entry.definition, self._config
        stated = config.stated_settings(entry.skill.settings), config.pack_settings.get(definition.pack or "")
        granted = with_variables(stated), definition.host_variables()
        code = self._version, entry.content_hash, definition
        return jsonvalue.encode([config.name, code, granted, sorted(permissions)])

    async def get(self, key: str) -> bytes | None:
        stored: bytes | None = await self._ask(lambda: self._redis.get(f"skillyard:{key}"))
        try:
            return stored if stored and _check_shape(stored) else None
        except (ValueError, RecursionError):
            return None

    async def put(self, key: str, stored: bytes) -> None:
        lifetime_ms = max(1, int(self._config.cache_ttl_seconds * 1000))
        await self._ask(lambda: self._redis.set(f"skillyard:{key}", stored, px=lifetime_ms))

    async def close(self) -> None:
        await self._redis.aclose()

    async def _ask(self, command: Callable[[], Awaitable[Any]]) -> Any:
        if monotonic() < self._resting_until:
            return None
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                answer = await command()
        except (RedisError, OSError) as error:
            if not self._resting_until:
                cause = str(error) or f"no answer in {PATIENCE_SECONDS:g} s"
                logger.warning("Redis fails, so calls run without the shared cache: %s", cause)
            self._resting_until = monotonic() + REST_SECONDS
            return None
        self._resting_until = 0.0
        return answer
