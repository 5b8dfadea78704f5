"""The confirmations that a running call waits for, until a later request brings each answer."""

import asyncio
import itertools
from collections.abc import Callable

from skillyard.skills.call import Call


class Questions:
    """`ask` is a `confirm` callback. Parallel steps can ask at once, so each question has its own key."""

    def __init__(self, on_question: Callable[[str, Call], None] = lambda key, call: None) -> None:
        self.on_question = on_question
        self._asked: dict[str, tuple[Call, asyncio.Future[bool]]] = {}
        self._keys = (f"confirm-{number}" for number in itertools.count(1))

    @property
    def open(self) -> dict[str, Call]:
        return {key: call for key, (call, answer) in self._asked.items() if not answer.done()}

    async def ask(self, call: Call) -> bool:
        answer: asyncio.Future[bool] = asyncio.Future()
        self._asked[key := next(self._keys)] = call, answer
        try:
            self.on_question(key, call)
            return await answer
        finally:
            del self._asked[key]

    def answer(self, key: str, is_yes: bool) -> bool:
        """Says whether the question was still open. A step's deadline can pass while the person reads."""
        if is_open := key in self.open:
            self._asked[key][1].set_result(is_yes)
        return is_open
