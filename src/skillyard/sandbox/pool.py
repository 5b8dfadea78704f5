"""Starts workers on demand, bounds their number, reuses them where that is safe, and retires them."""

import asyncio
import os
import stat
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import suppress
from typing import TypeVar, cast

from skillyard.sandbox.backend import Program
from skillyard.sandbox.environment import Environments
from skillyard.sandbox.messages import Ended, Policy
from skillyard.sandbox.process import Process
from skillyard.sandbox.spawner import Spawner
from skillyard.sandbox.workers import Worker
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillLimitError, SkillUnavailableError
from skillyard.skills.places import within_any

W = TypeVar("W", bound=Worker)
SWEEP_SECONDS = 0.25
_SPARE_DELAY_SECONDS = 0.015
"""Longer than a quick script takes."""


class Pool:
    def __init__(self, config: SkillsConfig, spawner: Spawner) -> None:
        self.config = config
        self.spawner = spawner
        self.environments = Environments(config, spawner)
        self._idle: dict[Hashable, list[Worker]] = {}
        self._live: set[Worker] = set()
        self._ending: set[asyncio.Future[Ended]] = set()
        self._starting = 0
        self._waiters: deque[asyncio.Future[None]] = deque()
        self._recent: deque[Hashable] = deque(maxlen=config.max_workers)
        self._sweeper: asyncio.TimerHandle | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    def take_idle(self, key: Hashable) -> Worker | None:
        self._check_loop()
        while workers := self._idle.get(key):
            worker = workers.pop()
            if worker.spent or not worker.process.can_take_orders():
                self.drop(worker)
                continue
            if worker.paused:
                worker.paused = False
                worker.process.set_paused(False)
            return worker
        return None

    def keep(self, key: Hashable, worker: Worker) -> None:
        """Hold a worker for a later call with the same key."""
        if self._waiters or len(self._live) > self.config.max_workers:
            self.drop(worker)
        else:
            worker.idle_since = time.monotonic()
            self._idle.setdefault(key, []).append(worker)

    def drop(self, worker: Worker) -> None:
        worker.discard()
        self._live.discard(worker)
        if not (ended := worker.process.ended).done():
            self._ending.add(ended)
            ended.add_done_callback(self._ending.discard)
        self._wake_one()

    def hand_over(self, worker: Worker) -> None:
        """Stop counting a worker. Whoever takes it must bound their number, and end it."""
        self._live.discard(worker)
        self._wake_one()

    async def start(self, call: Call, make: Callable[[], Awaitable[W]]) -> W:
        """Make a worker of any kind, once there is room for it."""
        self._check_loop()
        await self._make_room(call)
        self._starting += 1
        try:
            if self._closed:
                raise SkillUnavailableError(f"{call.definition.name} cannot run: its Runtime is closed.")
            return self._adopt(await make())
        finally:
            self._starting -= 1
            self._wake_one()

    async def fresh(
        self,
        kind: Callable[[Process], W],
        program: Program,
        call: Call,
        *,
        spare: bool,
        policy: Policy | None = None,
    ) -> W:
        """A worker that has run no call.

        With `spare`, a kind of call that repeats finds its next worker already confined and waiting.
        """
        definition = call.definition
        policy = policy or await self.spawner.policy_for(program, call)

        async def make() -> W:
            return kind(await self.spawner.spawn(program, definition, policy))

        if not spare:
            return await self.start(call, make)
        asked = definition.requires_network, definition.runs_programs, *definition.environment
        key = (kind, program, policy, *asked, *_files_of(policy))
        waiting = cast("W | None", self.take_idle(key))
        worker = waiting or await self.start(call, make)
        if key not in self._recent:
            self._recent.append(key)
        elif self._has_room():
            # Making the next spare slows this call, so that waits unless calls follow each other closely.
            loop, arguments = asyncio.get_running_loop(), (key, kind, program, definition, policy)
            if waiting and time.monotonic() - waiting.idle_since > 2 * _SPARE_DELAY_SECONDS:
                loop.call_later(_SPARE_DELAY_SECONDS, self._prepare_spare, *arguments)
            else:
                loop.call_soon(self._prepare_spare, *arguments)  # After this call's own order has gone out.
        return worker

    async def close(self) -> None:
        self._closed = True
        if self._sweeper:
            self._sweeper.cancel()
        for worker in list(self._live):
            self.drop(worker)
        self._idle.clear()
        await self.spawner.close()
        if self._ending:
            await asyncio.wait(self._ending)

    def _prepare_spare(
        self,
        key: Hashable,
        kind: Callable[[Process], Worker],
        program: Program,
        definition: SkillDefinition,
        policy: Policy,
    ) -> None:
        if self._has_room() and not self._closed and not self._idle.get(key):
            with suppress(OSError):  # The call that needs it will try again, and be told.
                if process := self.spawner.spawn_spare(program, definition, policy):
                    self.keep(key, self._adopt(kind(process)))

    def _check_loop(self) -> None:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise SkillUnavailableError(
                "A Runtime's workers belong to the event loop that started them. Use one Runtime inside one "
                "asyncio.run(), or make a Runtime for each."
            )

    def _adopt(self, worker: W) -> W:
        self._live.add(worker)
        if self._sweeper is None:
            self._sweeper = asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep)
        return worker

    def _has_room(self, times: int = 1) -> bool:
        return len(self._live) + self._starting < times * self.config.max_workers

    async def _make_room(self, call: Call) -> None:
        while not self._has_room():
            if idle := [(workers[0].idle_since, key) for key, workers in self._idle.items() if workers]:
                self.drop(self._idle[min(idle, key=lambda entry: entry[0])[1]].pop(0))
            elif (call.parent or self._is_crowded_out(call.user_id)) and self._has_room(times=4):
                return  # Its own callers, or other users, may hold every worker for a long time.
            elif call.parent:
                raise SkillLimitError(
                    f"{call.definition.name} found every worker waiting. Raise max_workers."
                )
            else:
                await self._wait_for_a_worker()

    def _is_crowded_out(self, user_id: str | None) -> bool:
        """On a server with several users, whether this one has no worker while others have them all."""
        users = {worker.call.user_id for worker in self._live if worker.call}
        return bool(self.config.user_tokens and users) and user_id not in users

    async def _wait_for_a_worker(self) -> None:
        self._waiters.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if turn in self._waiters:
                self._waiters.remove(turn)
            self._wake_one()
            raise

    def _wake_one(self) -> None:
        while self._waiters and self._has_room():
            if not (turn := self._waiters.popleft()).done():
                turn.set_result(None)
                return

    def _sweep(self) -> None:
        now = time.monotonic()
        for key, workers in list(self._idle.items()):
            for worker in list(workers):
                idle_for = now - worker.idle_since
                if idle_for >= self.config.worker_idle_seconds or worker.process.ended.done():
                    workers.remove(worker)
                    self.drop(worker)
                elif worker.ready and not worker.paused and idle_for >= SWEEP_SECONDS:
                    # Threads that a call left behind stop here, and the supervisor can sleep.
                    worker.paused = True
                    worker.process.set_paused(True)
            if not workers:
                del self._idle[key]
        more = self.spawner.retire_idle(self.config.worker_idle_seconds) or self._live
        self._sweeper = asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep) if more else None


def _files_of(policy: Policy) -> Iterator[tuple[int, int]]:
    """Kernel rules hold on to files, not to names, so a spare is good only while these stay the same."""
    # The way to a secret must stay too. Without namespaces, each entry on it has a rule of its own.
    granted, on_the_way = (*policy.read, *policy.write), set()
    for path in policy.hidden:
        while within_any(path := os.path.dirname(path), granted) and path not in on_the_way:
            on_the_way.add(path)
    for path in (*granted, *policy.hidden, *sorted(on_the_way)):
        with suppress(OSError):
            status = os.stat(path)
            takes_new_files = (
                path in policy.write and path not in policy.read and stat.S_ISDIR(status.st_mode)
            )
            # A folder's time changes with each new file. Its parent's shows that it has been made anew,
            # which its number may not.
            dated = os.stat(os.path.dirname(path)) if takes_new_files else status
            yield status.st_ino, dated.st_ctime_ns
