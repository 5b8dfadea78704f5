"""The limits on how many skills run at once, in all and for each user."""

import asyncio
from collections import deque

from skillyard.skills.config import SkillsConfig
from skillyard.skills.user_limits import parse_user_limits


class Slots:
    """Each running attempt holds one slot. Each user's calls keep their order.

    A slot that comes free goes to the waiting user who holds the fewest. Since a running call cannot be made
    to yield, a server with several users also keeps slots free for those who hold none.
    """

    def __init__(self, config: SkillsConfig) -> None:
        self.count = config.max_concurrent_executions
        self.running = 0
        self._limits = parse_user_limits(config.user_limits)
        # Beside the named users, a caller with the server's own token may come.
        self._expected_users = len(config.user_tokens) + 1
        self._held: dict[str | None, int] = {}
        self._waiting: dict[str | None, deque[asyncio.Future[None]]] = {}

    @property
    def waiting(self) -> int:
        return sum(not turn.done() for turns in self._waiting.values() for turn in turns)

    def take_if_free(self, user_id: str | None) -> bool:
        held = self._held.get(user_id, 0)
        if self.running >= self.count or (held and not self._may_hold_more(user_id, held)):
            return False
        self._held[user_id] = held + 1
        self.running += 1
        return True

    async def take(self, user_id: str | None) -> None:
        if self.take_if_free(user_id):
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
        self.running -= 1
        if held := self._held.pop(user_id) - 1:
            self._held[user_id] = held
        while self._waiting and self._hand_one_out():
            pass

    def _may_hold_more(self, user_id: str | None, held: int) -> bool:
        limits = self._limits.get(user_id) or self._limits["*"]
        kept_for_others = min(self._expected_users - len(self._held), self.count // 2)
        return held < limits.max_concurrent and self.count - self.running > kept_for_others

    def _hand_one_out(self) -> bool:
        for user_id in sorted(self._waiting, key=lambda user_id: self._held.get(user_id, 0)):
            turns = self._waiting[user_id]
            while turns and turns[0].done():  # Cancelled while it waited
                turns.popleft()
            if not turns:
                del self._waiting[user_id]
            elif self.take_if_free(user_id):
                turns.popleft().set_result(None)
                self._waiting[user_id] = self._waiting.pop(user_id)  # Among equals, it now comes last.
                return True
        return False
