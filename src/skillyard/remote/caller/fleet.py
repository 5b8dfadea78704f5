"""The caller's end of NATS: finds the workers, hands each call to one, and notices when it is lost."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from skillyard.core.executor import SkillExecutor
from skillyard.remote import wire
from skillyard.remote.caller.packs import NO_WORKER, RemotePack, RemotePacks
from skillyard.remote.caller.roster import QUIET_TICKS, Peer, WaitingLines, least_busy
from skillyard.remote.caller.skill import Courier, LostError, RemoteSkill
from skillyard.remote.connecting import Client
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.nats import NatsSettings

MAX_WORKERS = 10_000
_ROLL_CALL = "roll"
_SETTLING_SECONDS = 2
_STALE_MEMBER_SECONDS = 360
"""How long a server with default settings keeps a silent connection in its queue groups."""

_Reply = tuple[wire.Answer, bytes] | str | None
"""An answer, or why the call is lost, or None if no worker has taken it."""


@dataclass(slots=True)
class _Sent:
    reply: asyncio.Future[_Reply]
    listener: Callable[[wire.Events | wire.Question], None]
    worker: str
    """Empty while the queue group's choice is not known."""
    patience: int

    def settle(self, reply: _Reply) -> None:
        if not self.reply.done():
            self.reply.set_result(reply)


class Fleet(Courier):
    role = "caller"

    def __init__(self, settings: NatsSettings, executor: SkillExecutor) -> None:
        super().__init__(settings)
        self.executor = executor
        self.packs = RemotePacks(
            executor.registry, lambda offered: RemoteSkill(offered, self), self.warn_once
        )
        self._peers: dict[str, Peer] = {}
        self._sent: dict[str, _Sent] = {}
        self._lines = WaitingLines()
        self._tickets = itertools.count()
        self._has_roll = False
        self._settled = asyncio.Event()
        self._bypasses_queue_until = 0.0

    async def start(self) -> None:
        """Returns with the skills of every worker that is there."""
        await self.open()
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.silence_seconds):
                await self._settled.wait()
        if self.problem:
            raise SkillUnavailableError(self.problem)
        if not self._peers:
            self.warn_once("No worker answers on NATS, so there are no remote skills yet.")
        self._bypass_queue(
            _SETTLING_SECONDS
        )  # These have just answered. The group may still hold a dead one.

    async def exchange(
        self,
        skill: RemoteSkill,
        call: Call,
        request: wire.Request,
        body: bytes,
        listener: Callable[[wire.Events | wire.Question], None],
    ) -> tuple[wire.Answer, bytes]:
        """The request is sent again only where it is certain that no worker has taken it."""
        ticket, is_first = next(self._tickets), True
        while True:
            pack = self._pack_of(skill)
            ready = [peer for peer in pack.holders if not peer.is_full]
            if not ready or (is_first and pack.listing.name in self._lines.waiting):
                await self._lines.wait(pack.listing.name, ticket)
                is_first = False
                continue
            request.key, request.seconds = pack.listing.key, call.attempt.deadline - monotonic()
            subject, worker = self._address(pack, ready, request, is_first)
            self.send(subject, request, body, tag=request.call)
            reply = asyncio.get_running_loop().create_future()
            self._sent[request.call] = _Sent(reply, listener, worker, self.patience)
            try:
                outcome: _Reply = await reply
                if isinstance(outcome, str):
                    raise LostError(outcome)
            except BaseException:
                self.send(wire.ALL_WORKERS, wire.Cancel(request.call))
                raise
            finally:
                del self._sent[request.call]
            if outcome:
                return outcome
            is_first = False

    async def close(self) -> None:
        for call in self._sent:
            self.send(wire.ALL_WORKERS, wire.Cancel(call))
        await super().close()
        self.packs.by_name.clear()
        self._wake_all()

    async def on_connected(self, client: Client) -> None:
        await client.subscribe(wire.STATUSES, cb=self.receive)
        self.send(wire.ALL_WORKERS, wire.Ping(wants_peers=True), tag=_ROLL_CALL)

    def on_disconnected(self) -> None:
        for sent in self._sent.values():
            sent.settle(self.problem)
        self._peers.clear()
        self.packs.follow(())
        self._settled.set()

    def on_message(self, message: wire.Message, body: bytes) -> None:
        if peer := self._peers.get(message.sender):
            peer.silent = 0
        match message:
            case wire.Answer():
                if sent := self._sent.get(message.call):
                    sent.settle((message, body))
                elif message.stored:
                    self.store.discard(f"{message.call}.out")
                if peer:
                    self._note_load(peer, message.running)
            case wire.Refusal():
                if sent := self._sent.get(message.call):
                    sent.settle(None)
                if peer:
                    peer.running, peer.is_full = message.running, message.is_firm
            case wire.Events() | wire.Question():
                if sent := self._sent.get(message.call):
                    sent.worker = message.sender
                    sent.listener(message)
            case wire.Holding():
                self._renew(message)
            case wire.Status():
                self._note_status(message)
            case wire.Page() if peer:
                self._note_page(peer, message, body)

    def on_absent(self, tag: str) -> None:
        if tag == _ROLL_CALL:
            self._has_roll = True
        elif sent := self._sent.get(tag):
            sent.settle(None)
            tag = sent.worker
        self._forget(tag, "Its worker has gone.")

    def on_tick(self) -> None:
        silence = f"Its worker has been silent for {self.settings.silence_seconds:g} seconds."
        for peer in list(self._peers.values()):
            peer.silent += 1
            peer.download_silent += 1
            if peer.silent > self.patience:
                self._bypass_queue(_STALE_MEMBER_SECONDS)
                self._forget(peer.id, silence)
            elif peer.silent >= QUIET_TICKS - 1:
                self._ping(peer.id)
        for sent in self._sent.values():
            sent.patience -= 1
            if sent.patience < 0 and not sent.reply.done():
                self._bypass_queue(_STALE_MEMBER_SECONDS)
                sent.settle("No worker holds it any more.")
        self.packs.tick(self._peers.values(), self.patience, self.problem)
        for name in self._lines.waiting.keys() - self.packs.by_name.keys():
            self._lines.wake(name)

    def _pack_of(self, skill: RemoteSkill) -> RemotePack:
        name = skill.definition.name
        pack = self.packs.by_name.get(skill.definition.pack or "")
        if pack is None or pack.listing.problem:
            raise SkillUnavailableError(f"{name} did not run. {self.problem or NO_WORKER}", retryable=True)
        if not skill.may_go_to(pack.skills.get(name)):
            raise SkillUnavailableError(
                f"{name} did not run, since its workers now hold another version. Call it again.",
                retryable=True,
            )
        return pack

    def _address(
        self, pack: RemotePack, ready: list[Peer], request: wire.Request, is_first: bool
    ) -> tuple[str, str]:
        has_choice = len(pack.holders) > 1
        is_any_good = not has_choice or all(peer.is_calm for peer in pack.holders)
        if is_first and is_any_good and monotonic() > self._bypasses_queue_until:
            request.has_choice = has_choice
            return wire.queue_of(request.key), ""
        request.has_choice = False
        peer = least_busy(ready)
        peer.running += 1
        return wire.inbox("worker", peer.id), peer.id

    def _renew(self, holding: wire.Holding) -> None:
        worker = wire.inbox("worker", holding.sender)
        for call in holding.calls:
            if sent := self._sent.get(call):
                sent.worker, sent.patience = holding.sender, self.patience
            else:
                self.send(worker, wire.Cancel(call))
        self._ping(holding.sender)

    def _note_status(self, status: wire.Status) -> None:
        # Its last answers come on another subject, and may be behind. A ping will find that it has gone.
        if status.state == "gone" and status.sender not in self._peers:
            return
        for other in (status.sender, *status.peers):
            if other not in self._peers and len(self._peers) < MAX_WORKERS:
                self._peers[other] = Peer(other)
                self._ping(other)
        self._has_roll |= bool(status.peers)
        peer = self._peers[status.sender]
        peer.slots, peer.cores = status.slots, status.cores
        if status.catalogue != peer.announced or (not peer.is_known and peer.download_silent > QUIET_TICKS):
            if peer.catalogue:
                self._bypass_queue(_SETTLING_SECONDS)  # It is about to leave some groups.
            peer.announced, peer.download, peer.download_silent = status.catalogue, bytearray(), 0
            self.send(wire.inbox("worker", peer.id), wire.Fetch(peer.announced, 0))
        if status.state != "serving" and not peer.is_draining:
            peer.is_draining = True
            self._bypass_queue(_SETTLING_SECONDS)
            self._follow()
        self._note_load(peer, status.running)
        self._check_settled()

    def _note_page(self, peer: Peer, page: wire.Page, body: bytes) -> None:
        if (page.catalogue, page.offset) != (peer.announced, len(peer.download)):
            return
        try:
            peer.take(page, body)
        except ValueError as error:
            self.warn_once(f"The catalogue of the worker {peer.id} is ignored: {error}.")
        if peer.download:
            self.send(wire.inbox("worker", peer.id), wire.Fetch(page.catalogue, len(peer.download)))
        else:
            self._follow()

    def _note_load(self, peer: Peer, running: int) -> None:
        peer.running = running
        if (room := peer.slots - running) > 0:
            peer.is_full = False
            for name in list(self._lines.waiting):
                if (pack := self.packs.by_name.get(name)) and peer in pack.holders:
                    # One too many, since a worker reports new room only to those whom it has refused.
                    self._lines.wake(name, room + 1)

    def _forget(self, worker: str, reason: str) -> None:
        if self._peers.pop(worker, None):
            for sent in self._sent.values():
                if sent.worker == worker:
                    sent.settle(reason)
                elif not sent.worker:  # A worker that lives will claim it by then.
                    sent.patience = min(sent.patience, QUIET_TICKS + 1)
            self._follow()
        self._check_settled()

    def _follow(self) -> None:
        self.packs.follow(self._peers.values())
        self._wake_all()
        self._check_settled()

    def _wake_all(self) -> None:
        for name in list(self._lines.waiting):
            self._lines.wake(name)

    def _check_settled(self) -> None:
        if (
            not self._settled.is_set()
            and self._has_roll
            and all(one.is_known for one in self._peers.values())
        ):
            self._settled.set()

    def _ping(self, worker: str) -> None:
        self.send(wire.inbox("worker", worker), wire.Ping(), tag=worker)

    def _bypass_queue(self, seconds: float) -> None:
        self._bypasses_queue_until = max(self._bypasses_queue_until, monotonic() + seconds)
