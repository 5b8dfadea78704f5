"""A caller's or a worker's presence on NATS.

Each connection has a new id, and nothing that was meant for one is sent on the next. So a message arrives
once or not at all, and the server itself can say that a peer has gone.
"""

import asyncio
import logging
import os
import random
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, ClassVar

from skillyard.remote.connecting import Client, Dialer, disconnect
from skillyard.remote.objects import Bucket
from skillyard.remote.wire import (
    TICK_SECONDS,
    VERSION,
    Message,
    OtherVersionError,
    frame,
    inbox,
    unframe,
)
from skillyard.skills.errors import SkillLimitError, SkillUnavailableError
from skillyard.skills.nats import NatsSettings

if TYPE_CHECKING:
    from nats.aio.msg import Msg

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 1.0
_LATER_FIELDS_BYTES = 200

logger = logging.getLogger("skillyard")


def new_id() -> str:
    return os.urandom(16).hex()


class Link(ABC):
    role: ClassVar[str]

    def __init__(self, settings: NatsSettings) -> None:
        self.settings = settings
        self._dialer = Dialer(settings)
        self.store = Bucket(settings, self._dialer)
        self.id = new_id()
        self.client: Client | None = None
        self.problem = ""
        """Why there is no connection."""
        self.max_frame = 0
        self.patience = round(settings.silence_seconds / TICK_SECONDS)
        """In ticks. Counting them, not time, keeps a stall of this process from being blamed on a peer."""
        self._outbox: deque[tuple[str, bytes, str]] = deque()
        self._woken = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._warned: set[str] = set()
        self._parting: asyncio.Task[None] | None = None
        self._is_closing = False

    @abstractmethod
    async def on_connected(self, client: Client) -> None: ...

    @abstractmethod
    def on_disconnected(self) -> None: ...

    @abstractmethod
    def on_message(self, message: Message, body: bytes) -> None: ...

    @abstractmethod
    def on_absent(self, tag: str) -> None:
        """Nobody listened to the message that was sent with this tag."""

    @abstractmethod
    def on_tick(self) -> None: ...

    def on_other_version(self, version: str) -> None:
        self.warn_once(
            f"A peer on NATS speaks version {version} of the wire format, and this Skillyard version "
            f"{VERSION}, so it is ignored. Run the same release on both."
        )

    async def open(self) -> None:
        await self._connect()
        self._tasks = [asyncio.create_task(self._keep()), asyncio.create_task(self._tick())]

    async def confirm_delivery(self) -> None:
        """Raises unless the server has accepted all that was sent so far, subscriptions included."""
        await self._flush()
        with suppress(Exception):
            for _ in range(2):  # The library's ping can overtake what it has buffered.
                if self.client and not self.problem:
                    await self.client.flush(round(self.settings.silence_seconds))
        if self.problem:
            raise SkillUnavailableError(self.problem)

    async def close(self) -> None:
        self._is_closing = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._flush()
        await self._drop("The runtime has closed.")
        await self.store.close()

    def send(self, subject: str, message: Message, body: bytes = b"", tag: str = "") -> None:
        """In order, and at most once. With no connection it is dropped."""
        if self.client is None:
            return
        message.sender = self.id
        if len(data := frame(message, body)) > self.max_frame:
            raise SkillLimitError(
                f"A message of {len(data):,} bytes is over the NATS server's max_payload. Raise that."
            )
        self._outbox.append((subject, data, tag and inbox(self.role, self.id, tag)))
        self._woken.set()

    def room_after(self, message: Message) -> int:
        """How many bytes can follow it in one frame."""
        return self.max_frame - len(frame(message)) - _LATER_FIELDS_BYTES

    def warn_once(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < 1000:
            self._warned.add(text)
            logger.warning("%s", text)

    async def receive(self, delivery: "Msg") -> None:
        if self.client is None:
            return
        try:
            if delivery.headers and delivery.headers.get("Status") == "503":
                self.on_absent(delivery.subject.rpartition(".")[2])
            else:
                self.on_message(*unframe(delivery.data))
        except OtherVersionError as error:
            self.on_other_version(str(error))
        except Exception:
            self.warn_once("A message on Skillyard's NATS subjects could not be used. --verbose shows why.")
            logger.debug("A message was dropped", exc_info=True)

    async def _connect(self) -> None:
        own = self.id = new_id()

        def on_trouble(error: Exception | None) -> None:
            # After any error, such as a refused subject or an overrun, messages may be missing.
            if self.id == own and not self.problem:
                cause = str(error or "it closed").removeprefix("nats: ").replace(own, "ID")
                self.problem = f"The connection to NATS was lost: {cause[:300]}."
                self._woken.set()

        client = self.client = await self._dialer.connect(f"skillyard {self.role}", on_trouble)
        self.problem, self.max_frame = "", client.max_payload
        await client.subscribe(inbox(self.role, own, "*"), cb=self.receive)
        await self.on_connected(client)

    async def _keep(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not self._is_closing:
            connected_at = monotonic()
            while self.client and self.client.is_connected and not self.problem:
                await self._woken.wait()
                self._woken.clear()
                await self._flush()
            await self._drop(self.problem or "The connection to NATS was lost.")
            logger.warning("%s Connecting again.", self.problem)
            if monotonic() - connected_at > LONGEST_PAUSE_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            while self.client is None and not self._is_closing:
                await asyncio.sleep(pause * random.uniform(1, 1.5))
                pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
                try:
                    await self._connect()
                except Exception as error:
                    await self._drop(str(error))
                    self.warn_once(self.problem)

    async def _flush(self) -> None:
        try:
            while self._outbox and self.client:
                await self.client.publish(*self._outbox.popleft())
        except Exception as error:
            self.problem = self.problem or f"The connection to NATS was lost: {error}."

    async def _drop(self, problem: str) -> None:
        client, self.client, self.problem = self.client, None, problem
        self._outbox.clear()
        if client:
            self.on_disconnected()
            self._parting = asyncio.create_task(disconnect(client))
        if self._parting:
            await asyncio.shield(self._parting)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._woken.set()  # The library does not report every way in which a connection ends.
            try:
                self.on_tick()
            except Exception:
                logger.exception("The NATS %s failed in its upkeep.", self.role)
