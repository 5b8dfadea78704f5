"""Parcels ride in their message where they fit, and otherwise through JetStream's object store."""

import asyncio
import logging
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from hashlib import sha256
from typing import Any

from nats.errors import Error as NatsError
from nats.js import JetStreamContext, api, errors
from nats.js.object_store import ObjectStore

from skillyard.remote.connecting import Dialer, disconnect
from skillyard.remote.parcels import NO_FILES, LocalItem, Packer, Unpacker, damaged
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.nats import NatsSettings

BUCKET = "skillyard"
KEPT_SECONDS = 1800
"""The server removes what a crash on both sides, or in the middle of an upload, has left."""
_CHUNK_BYTES = 512 * 1024
_ATTEMPTS = 6
"""Their pauses alone come to six seconds, in which a cluster can elect a new leader."""
_NO_JETSTREAM = (None, 10039, 10076)
_NO_LEADER = 10008
_TOO_FEW_SERVERS = (10005, 10023, 10074)

logger = logging.getLogger("skillyard")


class TransferError(SkillUnavailableError):
    """The store, not the parcel, was at fault."""


class _Download:
    """Asks the stream's leader for chunk after chunk, and goes on where an earlier attempt broke off.

    The library's `get` makes a consumer, which a cluster may place on a dead server, and then waits for ever.
    """

    def __init__(self, unpacker: Unpacker) -> None:
        self._unpacker, self._hash = unpacker, sha256()
        self._chunks = self._sequence = 0

    async def finish(self, jetstream: JetStreamContext, stored: api.ObjectInfo) -> None:
        subject = f"$O.{BUCKET}.C.{stored.nuid}"
        while self._chunks < (stored.chunks or 0):
            chunk = await jetstream.get_msg(f"OBJ_{BUCKET}", self._sequence + 1, subject, next=True)
            self._hash.update(data := chunk.data or b"")
            await asyncio.to_thread(self._unpacker.write, data)
            self._chunks, self._sequence = self._chunks + 1, chunk.seq or 0
        if stored.digest != f"SHA-256={urlsafe_b64encode(self._hash.digest()).decode()}":
            raise damaged("its checksum is wrong")


class Bucket:
    def __init__(self, settings: NatsSettings, dialer: Dialer) -> None:
        self._settings, self._dialer = settings, dialer
        self._chores: set[asyncio.Task[None]] = set()

    async def pack(self, name: str, value: bytes, sources: list[LocalItem], room: int) -> bytes | None:
        """The parcel if it fits the room. Otherwise None, and it is stored under the name."""
        if not sources and len(value) + len(NO_FILES) <= room:
            return value + NO_FILES
        with closing(Packer(value, sources, self._settings.max_transfer_mb)) as packer:
            if packer.size <= room:
                return await asyncio.to_thread(packer.read)
            # The library removes an upload's chunks when reading fails, but not when it is cancelled.
            upload = self._start(partial(self._put, name, packer))
            try:
                await asyncio.shield(upload)
            except asyncio.CancelledError:
                upload.add_done_callback(lambda _: self.discard(name))
                raise
        return None

    async def unpack(self, name: str, parcel: bytes | None, places: Mapping[int, str]) -> bytes:
        """Writes a parcel's files to their places, and gives its value. None stands for a stored parcel."""
        if parcel is not None and not places and parcel.endswith(NO_FILES):
            return parcel[: -len(NO_FILES)]
        with closing(Unpacker(places, self._settings.max_transfer_mb)) as unpacker:
            if parcel is not None:
                await asyncio.to_thread(unpacker.write, parcel)
                return unpacker.value()
            # In its own task, since the library can swallow a cancellation.
            download = self._start(partial(self._get, name, _Download(unpacker)))
            try:
                await asyncio.shield(download)
            finally:
                download.cancel()
            return unpacker.value()

    def discard(self, *names: str) -> None:
        self._start(partial(self._delete, names))

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.silence_seconds):
                while self._chores:
                    await asyncio.wait(self._chores)
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)

    def _start(self, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        self._chores.add(task := asyncio.create_task(_persist(work)))
        task.add_done_callback(self._chores.discard)
        task.add_done_callback(_settle)
        return task

    async def _put(self, name: str, packer: Any) -> None:
        packer.rewind()
        async with self._connection() as (jetstream, max_payload):
            # A chunk comes back as base64.
            options = api.ObjectMetaOptions(max_chunk_size=min(_CHUNK_BYTES, max_payload // 2))
            await (await _bucket(jetstream)).put(name, packer, api.ObjectMeta(options=options))

    async def _get(self, name: str, download: _Download) -> None:
        async with self._connection() as (jetstream, _):
            await download.finish(jetstream, await (await jetstream.object_store(BUCKET)).get_info(name))

    async def _delete(self, names: tuple[str, ...]) -> None:
        async with self._connection() as (jetstream, _):
            bucket = await jetstream.object_store(BUCKET)
            for name in names:
                with suppress(errors.NotFoundError):
                    await bucket.delete(name)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[tuple[JetStreamContext, int]]:
        """One of its own, so that a large file holds up neither calls nor signs of life."""
        try:
            client = await self._dialer.connect("skillyard transfer")
        except SkillUnavailableError as error:
            raise TransferError(error.message, retryable=True) from None
        try:
            yield client.jetstream(timeout=self._settings.silence_seconds), client.max_payload
        except (NatsError, OSError) as error:
            raise _explain(error, client.max_payload) from None
        finally:
            await disconnect(client)


async def _persist(work: Callable[[], Awaitable[None]]) -> None:
    for attempt in range(_ATTEMPTS - 1):
        try:
            return await work()
        except TransferError as error:
            if not error.retryable:
                raise
        await asyncio.sleep(0.2 * 2**attempt)
    return await work()


def _settle(task: asyncio.Task[Any]) -> None:
    """Nobody may be waiting for it any more."""
    if not task.cancelled() and (error := task.exception()):
        logger.debug("Work on stored parcels failed. %s", error)


async def _bucket(jetstream: JetStreamContext) -> ObjectStore:
    with suppress(errors.BucketNotFoundError):
        return await jetstream.object_store(BUCKET)
    try:  # With one copy, the loss of that one server of a cluster would stop every transfer.
        return await jetstream.create_object_store(BUCKET, ttl=KEPT_SECONDS, replicas=3)
    except errors.APIError as error:
        if error.err_code not in _TOO_FEW_SERVERS:
            raise
    return await jetstream.create_object_store(BUCKET, ttl=KEPT_SECONDS)


def _explain(error: Exception, max_payload: int) -> TransferError:
    reason = (getattr(error, "description", "") or str(error)).removeprefix("nats: ") or type(error).__name__
    if isinstance(error, errors.ServiceUnavailableError) and error.err_code in _NO_JETSTREAM:
        return TransferError(
            f"Values and files over {max_payload:,} bytes travel through JetStream, which this NATS server "
            "or account lacks. Start nats-server with --jetstream."
        )
    if isinstance(error, errors.APIError) and error.err_code != _NO_LEADER:
        return TransferError(
            f"JetStream's bucket {BUCKET} failed: {reason}. Check the server's storage limits."
        )
    return TransferError(f"A transfer through JetStream broke off: {reason}.", retryable=True)
