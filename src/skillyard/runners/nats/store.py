"""Parcels ride in their message where they fit, and otherwise through JetStream's object store."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

from nats.errors import Error as NatsError
from nats.js import api, errors
from nats.js.object_store import ObjectStore

from skillyard.runners.nats.connecting import connect, disconnect
from skillyard.runners.nats.parcels import NO_FILES, Packer, Source, Unpacker
from skillyard.skills.errors import SkillError, SkillUnavailableError
from skillyard.skills.nats import NatsSettings

BUCKET = "skillyard"
KEPT_SECONDS = 1800
"""The server removes what a crash on both sides, or in the middle of an upload, has left."""
_CHUNK_BYTES = 512 * 1024
_HEADER_BYTES = 512
_DELETE_ATTEMPTS = 5

logger = logging.getLogger("skillyard")


class TransferError(SkillUnavailableError):
    """The store, not the parcel, was at fault."""


class Store:
    def __init__(self, settings: NatsSettings) -> None:
        self._settings = settings
        self._chores: set[asyncio.Task[None]] = set()

    async def pack(self, name: str, value: bytes, sources: list[Source], room: int) -> bytes | None:
        """The parcel if it fits the room. Otherwise None, and it is stored under the name."""
        if not sources and len(value) + len(NO_FILES) <= room:
            return value + NO_FILES
        with closing(Packer(value, sources, self._settings.max_transfer_mb)) as packer:
            if packer.size <= room:
                return await asyncio.to_thread(packer.read)
            # The library removes an upload's chunks when reading fails, but not when it is cancelled.
            upload = self._start(self._put(name, packer))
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
            download = self._start(self._get(name, unpacker))
            try:
                await asyncio.shield(download)
            finally:
                download.cancel()
            return unpacker.value()

    def discard(self, *names: str) -> None:
        self._start(self._delete(names))

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.silence_seconds):
                while self._chores:
                    await asyncio.wait(self._chores)
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._chores.add(task := asyncio.create_task(work))
        task.add_done_callback(self._chores.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def _put(self, name: str, packer: Any) -> None:
        async with self._bucket(create=True) as (bucket, max_payload):
            options = api.ObjectMetaOptions(max_chunk_size=min(_CHUNK_BYTES, max_payload - _HEADER_BYTES))
            await bucket.put(name, packer, api.ObjectMeta(options=options))

    async def _get(self, name: str, unpacker: Any) -> None:
        async with self._bucket() as (bucket, _):
            if (await bucket.get_info(name)).is_link():
                raise errors.BadObjectMetaError
            await bucket.get(name, writeinto=unpacker)

    async def _delete(self, names: tuple[str, ...]) -> None:
        for attempt in range(_DELETE_ATTEMPTS):
            try:
                async with self._bucket() as (bucket, _):
                    for name in names:
                        with suppress(errors.NotFoundError):
                            await bucket.delete(name)
                return
            except (SkillError, ValueError) as error:
                logger.debug("Stored parcels were not removed. %s", error)
                if not (isinstance(error, SkillError) and error.retryable):
                    return
            await asyncio.sleep(0.2 * 2**attempt)

    @asynccontextmanager
    async def _bucket(self, create: bool = False) -> AsyncIterator[tuple[ObjectStore, int]]:
        """On a connection of its own, so that a large file holds up neither calls nor signs of life."""
        try:
            client = await connect(self._settings, "skillyard transfer")
        except SkillUnavailableError as error:
            raise TransferError(error.message, retryable=True) from None
        try:
            jetstream = client.jetstream(timeout=2 * self._settings.silence_seconds)
            try:
                bucket = await jetstream.object_store(BUCKET)
            except errors.BucketNotFoundError:
                if not create:
                    raise
                bucket = await jetstream.create_object_store(BUCKET, ttl=KEPT_SECONDS)
            yield bucket, client.max_payload
            if not client.is_connected:  # The library then ends a download as if it were whole.
                raise ConnectionError("the connection was lost")
        except (NatsError, OSError) as error:
            raise _explain(error, client.max_payload) from None
        finally:
            await disconnect(client)


def _explain(error: Exception, max_payload: int) -> TransferError:
    reason = (getattr(error, "description", "") or str(error)).removeprefix("nats: ") or type(error).__name__
    is_off = isinstance(error, errors.ServiceUnavailableError) and error.err_code in (None, 10039, 10076)
    if is_off:
        return TransferError(
            f"Values and files over {max_payload:,} bytes travel through JetStream, which this NATS server "
            "or account lacks. Start nats-server with --jetstream."
        )
    if isinstance(error, errors.APIError):
        return TransferError(
            f"JetStream's bucket {BUCKET} failed: {reason}. Check the server's storage limits."
        )
    return TransferError(f"A transfer through JetStream broke off: {reason}.", retryable=True)
