"""The limit on how many skills run at once."""

import asyncio
from collections import deque


class Slots:
    """First come, first served. Unlike `asyncio.Semaphore`, taking a free slot needs no coroutine."""

    def __init__(self, count: int) -> None:
        self.free = count
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def take(self) -> None:
        if self.free:
            self.free -= 1
            return
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It was handed a slot in the same moment.
                self.give_back()
            raise

    def give_back(self) -> None:
        while self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                return
        self.free += 1
