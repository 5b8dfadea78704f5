"""The one step runner. Batches, ToolFS operations and every composition are a `Plan`."""

import asyncio
import reprlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypedDict, Unpack

from skillyard.compose.references import Outputs, Template
from skillyard.core.executor import SkillExecutor
from skillyard.skills import jsonvalue
from skillyard.skills.call import Confirm
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import (
    SkillError,
    SkillLimitError,
    SkillValidationError,
    did_you_mean,
)
from skillyard.skills.request import Progress, Route
from skillyard.skills.result import Err, Ok, Outcome

MAX_STEPS = 1000
MAX_BATCH_OUTPUT_MB = 256
INPUT = -1
"""Where a composition's own arguments lie among the outputs. A reference names them `input`."""


@dataclass(slots=True)
class Step:
    skill: str
    params: Any = None
    id: str | None = None
    """A name for references. They can also give the step's skill, or its position from 0."""
    route: Route | None = None
    refusal: SkillError | None = None
    """Why a front could make no call of this step. It then fails in its turn."""


class CallOptions(TypedDict, total=False):
    """As `SkillExecutor.execute` takes them. Not `paths_anywhere`: a skill's output is no typed path."""

    confirm: Confirm | None
    on_progress: Callable[[Progress], None] | None
    on_log: Callable[[str], None] | None


Invoke: TypeAlias = Callable[[Step, Any], Awaitable[Outcome]]


class Feed(Protocol):
    """What a composition gives its steps beyond their own parameters."""

    def arguments(self, position: int, stated: dict[str, Any]) -> dict[str, Any]: ...

    def keep(self, position: int, output: Any) -> None: ...


class Plan:
    """Steps whose references all lead to an earlier step. Any other raises `SkillError` here."""

    def __init__(
        self,
        steps: Sequence[Step],
        *,
        has_input: bool = False,
        placeholders: bool = False,
        together: bool = False,
        reuses_ids: bool = False,
    ) -> None:
        check_count(steps)
        self.steps = list(steps)
        self.templates: list[Template | None] = []
        self._together = together
        self._earlier = 0
        self._ids: dict[str, int] = {"input": INPUT} if has_input else {}
        self._skills: dict[str, int] = {}
        for position, step in enumerate(steps):
            try:
                previous = position - 1 if placeholders else None
                self.templates.append(Template(step.params, self._find, previous) if step.params else None)
                if step.id in self._ids and not (reuses_ids and self._ids[step.id] != INPUT):
                    raise SkillValidationError(f"The name {reprlib.repr(step.id)} is taken. Choose another.")
            except SkillValidationError as error:
                raise SkillValidationError(f"{self.describe(position)}: {error.message}") from None
            if step.id is not None:
                self._ids[step.id] = position
            self._skills[step.skill] = position
            self._earlier = 0 if together else position + 1

    def describe(self, position: int) -> str:
        return f"Step {position} ({self.steps[position].skill[:200]})"

    def run(self, invoke: Invoke, given: Any = None, feed: Feed | None = None) -> Awaitable[list[Outcome]]:
        """An outcome for each step. Fed steps in order all depend on the last, so a failure ends those."""
        outputs = Outputs({INPUT: given})
        if self._together:
            return self._at_once(invoke, outputs, feed)
        return self._in_order(range(len(self.steps)), invoke, outputs, feed)

    async def _at_once(self, invoke: Invoke, outputs: Outputs, feed: Feed | None) -> list[Outcome]:
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._in_order([position], invoke, outputs, feed))
                for position in range(len(self.steps))
            ]
        return [task.result()[0] for task in tasks]

    async def _in_order(
        self, positions: Sequence[int], invoke: Invoke, outputs: Outputs, feed: Feed | None
    ) -> list[Outcome]:
        outcomes: list[Outcome] = []
        held = 0
        for position in positions:
            step, template = self.steps[position], self.templates[position]
            outcome: Outcome
            try:
                if step.refusal:
                    raise step.refusal
                if held > MAX_BATCH_OUTPUT_MB * MEGABYTE:
                    raise SkillLimitError(
                        f"It did not run, since the outputs before it pass {MAX_BATCH_OUTPUT_MB} MB. "
                        "Send the remaining steps on their own."
                    )
                params = template.fill(outputs) if template else {}
                outcome = await invoke(step, feed.arguments(position, params) if feed else params)
            except SkillError as error:
                outcome = Err(error)
            outcomes.append(outcome)
            if isinstance(outcome, Ok):
                outputs[position] = output = outcome.value.output
                if feed:
                    feed.keep(position, output)
                elif position != positions[-1]:
                    # A batch's caller chooses its steps, so a short request could fill the host's memory.
                    held += len(output if type(output) is str else jsonvalue.encode(output))
            elif feed:
                break
            else:
                # A refusal never waits, so a thousand of them would hold up every other call.
                await asyncio.sleep(0)
        return outcomes

    def _find(self, name: Any) -> int:
        position = self._ids.get(name, self._skills.get(name)) if isinstance(name, str) else name
        if type(position) is int and (0 <= position < self._earlier or (position == INPUT != name)):
            return position
        if self._together:
            hint = " Steps that run at once can refer only to 'input'."
        else:
            hint = did_you_mean(str(name), [*self._ids, *self._skills])
        raise SkillValidationError(
            f"It refers to {reprlib.repr(name)}, which is no earlier step."
            + (hint or " Give an earlier step's id, or its position from 0.")
        )


def check_count(steps: Sequence[object]) -> None:
    if len(steps) > MAX_STEPS:
        raise SkillLimitError(f"At most {MAX_STEPS:,} steps can run together. Split these {len(steps):,}.")


def as_caller(
    executor: SkillExecutor,
    user_id: str | None,
    session_id: str | None,
    confirm: Confirm | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    on_log: Callable[[str], None] | None = None,
) -> Invoke:
    return lambda step, params: executor.execute(
        step.skill,
        params,
        user_id,
        session_id,
        confirm=confirm,
        on_progress=on_progress,
        on_log=on_log,
        route=step.route,
    )


async def run_batch(
    executor: SkillExecutor,
    steps: Sequence[Step],
    user_id: str | None = None,
    session_id: str | None = None,
    *,
    placeholders: bool = False,
    **options: Unpack[CallOptions],
) -> list[Outcome]:
    """One outcome for each step, in order. A failure skips only the steps that refer to it.

    If a reference leads nowhere, nothing runs, and every outcome says why.
    """
    try:
        plan = Plan(steps, placeholders=placeholders)
    except SkillError as error:
        return [Err(type(error)(f"Nothing ran. {error.message}"))] * len(steps)
    return await plan.run(as_caller(executor, user_id, session_id, **options))
