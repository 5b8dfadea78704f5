"""Takes calls from NATS, as many as it can run at once and no more."""

import asyncio
import logging
import os
import tempfile
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self

from skillyard.core.entry import Entry
from skillyard.remote import wire
from skillyard.remote.connecting import Client
from skillyard.remote.worker.catalogue import Catalogue
from skillyard.remote.worker.scratch import Scratch
from skillyard.remote.worker.served_call import CallHost, ServedCall
from skillyard.skills.errors import SkillError, SkillUnavailableError
from skillyard.skills.nats import nats_settings
from skillyard.skills.places import within_any

if TYPE_CHECKING:
    from nats.aio.subscription import Subscription

    from skillyard.runtime import Runtime

CALLER_PATIENCE = 3
"""Times the usual. The server reports a dead caller at once, and a silent one may only be busy."""
LEAVING_SECONDS = 0.3
_CALLS_IN_MESSAGE = 1000

logger = logging.getLogger("skillyard")


class Worker(CallHost):
    """Serves from `async with Worker(runtime)` until the block ends, and then drains."""

    role = "worker"

    def __init__(self, runtime: "Runtime") -> None:
        config = runtime.config
        if not config.nats:
            raise ValueError("A worker needs a NATS server. Pass --nats URL, or set `nats` in the config.")
        if within_any(temporary := os.path.realpath(tempfile.gettempdir()), runtime.workspace.readable):
            raise ValueError(
                f"A worker keeps its callers' files in {temporary}, where its scripts could read them. "
                "Set TMPDIR to a folder outside the workspace, read_paths and write_paths."
            )
        super().__init__(nats_settings(config.nats))
        self.executor, self.scratch = runtime.executor, Scratch()
        self.calls = {}
        self.catalogue = Catalogue()
        self._registry, self._drain_seconds = runtime.registry, config.drain_seconds
        self._slots = config.max_concurrent_executions
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._cores = min(cores or 1, self._slots)
        self._state: Literal["serving", "draining", "gone"] = "serving"
        self._groups: dict[str, Subscription] = {}
        self._renewal: asyncio.Task[None] | None = None
        self._refused: dict[str, None] = {}
        # Ticks since each was last heard.
        self._callers: dict[str, int] = {}
        self._peers: dict[str, int] = {}

    async def __aenter__(self) -> Self:
        try:
            self.catalogue = await self.catalogue.renewed(self._registry)
            await self.open()
            await self.confirm_delivery()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            self._state = "draining"
            self._tell_status(wire.STATUSES)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._drain_seconds):
                    await asyncio.gather(self._regroup(), self._idle())
        finally:
            await self.close()

    def cut_off(self) -> None:
        """End the calls that are running. Those that are idempotent move to another worker."""
        for served in self.calls.values():
            served.end(SkillUnavailableError("Its worker was stopped."), cut_off=True)

    async def close(self) -> None:
        self._state = "draining"
        self.cut_off()
        if self._renewal:
            self._renewal.cancel()
        await self._idle()
        self._state = "gone"
        self._tell_status(wire.STATUSES)
        await super().close()
        await self.scratch.close()

    def release(self, served: ServedCall) -> None:
        del self.calls[served.request.call]
        refused, self._refused = self._refused, {}
        for caller in refused:
            self._tell_status(wire.inbox("caller", caller))

    async def on_connected(self, client: Client) -> None:
        self._groups, self._peers = {}, {}
        await client.subscribe(wire.ALL_WORKERS, cb=self.receive)
        await client.subscribe(wire.STATUSES, cb=self.receive)
        await self._join(client)

    def on_disconnected(self) -> None:
        for served in self.calls.values():
            served.end()

    def on_other_version(self, version: str) -> None:
        """Callers hear this worker's status, and they say so."""

    def on_message(self, message: wire.Message, body: bytes) -> None:
        caller = wire.inbox("caller", message.sender)
        match message:
            case wire.Request():
                self._take(message, body)
            case wire.Cancel() | wire.Verdict():
                if (served := self.calls.get(message.call)) and served.request.sender == message.sender:
                    served.hear(message) if isinstance(message, wire.Verdict) else served.end()
            case wire.Ping():
                self._callers[message.sender] = 0
                self._tell_status(caller, message.wants_peers)
            case wire.Fetch() if message.catalogue == self.catalogue.digest:
                page = wire.Page(message.catalogue, message.offset, len(self.catalogue.packed))
                self.send(
                    caller, page, self.catalogue.packed[page.offset : page.offset + self.room_after(page)]
                )
            case wire.Status() if message.state == "gone":
                self._peers.pop(message.sender, None)
            case wire.Status() if message.sender != self.id:
                if message.sender not in self._peers:  # So that it can name this one to callers too.
                    self._tell_status(wire.STATUSES)
                self._peers[message.sender] = 0

    def on_absent(self, tag: str) -> None:
        for served in self.calls.values():
            if served.request.sender == tag:
                served.end()

    def on_tick(self) -> None:
        self._tell_status(wire.STATUSES)
        self._peers = {peer: ticks + 1 for peer, ticks in self._peers.items() if ticks < self.patience}
        held: dict[str, list[str]] = {}
        for call, served in self.calls.items():
            held.setdefault(served.request.sender, []).append(call)
        self._callers = {caller: self._callers.get(caller, 0) + 1 for caller in held}
        for caller, calls in held.items():
            if self._callers[caller] > CALLER_PATIENCE * self.patience:
                self.on_absent(caller)
            for start in range(0, len(calls), _CALLS_IN_MESSAGE):
                holding = wire.Holding(calls[start : start + _CALLS_IN_MESSAGE])
                self.send(wire.inbox("caller", caller), holding, tag=caller)
        is_stale = self.catalogue.revision != self._registry.revision
        if is_stale and self._state == "serving" and (self._renewal is None or self._renewal.done()):
            self._renewal = asyncio.create_task(self._renew())

    def _take(self, request: wire.Request, body: bytes) -> None:
        if request.call in self.calls:
            return
        entry, running = self._entry_for(request), len(self.calls)
        is_firm = entry is None or running >= self._slots or self._state != "serving"
        if entry and not (is_firm or (request.has_choice and running >= self._cores)):
            self.calls[request.call] = ServedCall(self, request, body, entry)
            return
        if running >= self._slots:
            self._refused[request.sender] = None
        self.send(wire.inbox("caller", request.sender), wire.Refusal(request.call, running, is_firm))

    def _entry_for(self, request: wire.Request) -> Entry | None:
        """None unless this worker holds the very code that the caller means."""
        entry = self.catalogue.entries.get((request.key, request.skill))
        try:
            return entry if entry and self._registry.lookup(request.skill).skill is entry.skill else None
        except SkillError:
            return None

    async def _renew(self) -> None:
        try:
            self.catalogue = await self.catalogue.renewed(self._registry)
            await self._regroup()
        except Exception as error:
            self.warn_once(f"The worker cannot announce its changed packs: {error}")

    async def _join(self, client: Client) -> None:
        groups = self._groups
        for key in self.catalogue.since.keys() - groups.keys() if self._state == "serving" else ():
            groups[key] = await client.subscribe(wire.queue_of(key), wire.QUEUE_GROUP, cb=self.receive)
        self._tell_status(wire.STATUSES)

    async def _regroup(self) -> None:
        if client := self.client:
            await self._join(client)
        kept = self.catalogue.since if self._state == "serving" else {}
        leaving = [self._groups.pop(key) for key in self._groups.keys() - kept]
        # Callers get a moment to hear of it: the library can drop a message that crosses its unsubscribe.
        await asyncio.sleep(LEAVING_SECONDS)
        await asyncio.gather(*(group.drain() for group in leaving), return_exceptions=True)  # type: ignore[no-untyped-call]

    async def _idle(self) -> None:
        while self.calls:
            await asyncio.wait([served.task for served in self.calls.values()])

    def _tell_status(self, subject: str, with_peers: bool = False) -> None:
        peers = [self.id, *self._peers] if with_peers else []
        load = len(self.calls), self._slots, self._cores
        self.send(subject, wire.Status(self.catalogue.digest, *load, self._state, peers))
