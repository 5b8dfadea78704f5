"""The limits on how many skills run at once, in all and for each user."""

import asyncio
from collections import deque
from collections.abc import Callable


class Slots:
    """Waiting users take turns, and each user's calls keep their order.

    Unlike with `asyncio.Semaphore`, a free slot can be taken without a coroutine, by lowering `free`.
    """

    def __init__(self, count: int) -> None:
        self.free = self.count = count
        self._waiting: dict[str | None, deque[asyncio.Future[None]]] = {}

    @property
    def running(self) -> int:
        return self.count - self.free

    @property
    def waiting(self) -> int:
        return sum(not turn.done() for turns in self._waiting.values() for turn in turns)

    async def take(self, user_id: str | None) -> None:
        if self.free:
            self.free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(user_id, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It was handed a slot in the same moment.
                self.give_back(user_id)
            raise

    def give_back(self, user_id: str | None) -> None:
        while self._waiting:
            turns = self._waiting.pop(next_user := next(iter(self._waiting)))
            while turns:
                if not (turn := turns.popleft()).done():
                    turn.set_result(None)
                    if turns:
                        self._waiting[next_user] = turns
                    return
        self.free += 1


class CappedSlots:
    """A call takes one of its user's own slots, and then one of those that all share."""

    free = 0
    """So that none is taken without `take`."""

    def __init__(self, count: int, cap_of: Callable[[str | None], int]) -> None:
        self._shared, self._cap_of = Slots(count), cap_of
        self._own: dict[str | None, Slots] = {}

    @property
    def running(self) -> int:
        return self._shared.running

    @property
    def waiting(self) -> int:
        return self._shared.waiting + sum(own.waiting for own in self._own.values())

    async def take(self, user_id: str | None) -> None:
        if (own := self._own.get(user_id)) is None:
            own = self._own[user_id] = Slots(self._cap_of(user_id))
        try:
            await own.take(user_id)
            try:
                await self._shared.take(user_id)
            except asyncio.CancelledError:
                own.give_back(user_id)
                raise
        finally:
            self._forget_if_idle(user_id)

    def give_back(self, user_id: str | None) -> None:
        self._shared.give_back(user_id)
        self._own[user_id].give_back(user_id)
        self._forget_if_idle(user_id)

    def _forget_if_idle(self, user_id: str | None) -> None:
        if (own := self._own.get(user_id)) and not own.running:
            del self._own[user_id]
