"""Steps in order: a pipeline enriches one context, and a chain hands each output on."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from skillyard.compose.base import Composition, Prepared, failure
from skillyard.compose.binding import NOTHING, Parameters
from skillyard.compose.references import own_copy
from skillyard.compose.steps import Feed, Invoke, Plan, Step
from skillyard.skills.errors import SkillValidationError, did_you_mean
from skillyard.skills.result import Ok


class SkillPipeline(Composition):
    """Each stage takes what it declares from a shared context, and adds to it. The result is the context."""

    kind = "pipeline"

    def add_stage(
        self, skill_name: str, output_key: str | None = None, *, params: dict[str, Any] | None = None
    ) -> Self:
        """With no `output_key`, an output that is a dict is merged into the context."""
        self._add(Step(skill_name, params, output_key))
        return self

    def _plans(self) -> list[Plan]:
        return [Plan(self._steps, has_input=True, reuses_ids=True)]

    def _supplied(self) -> set[str]:
        return {step.id for step in self._steps if step.id}

    async def _run(
        self, prepared: Prepared, invoke: Invoke, params: dict[str, Any], metadata: dict[str, Any]
    ) -> Any:
        feed = _Context(prepared.plans[0].steps, prepared.declared, params)
        await _run_in_order(prepared, invoke, params, feed, metadata)
        return feed.values


class _Context:
    def __init__(self, steps: list[Step], declared: list[Parameters], params: dict[str, Any]) -> None:
        self._steps, self._declared = steps, declared
        self.values, self._previous = dict(params), NOTHING

    def arguments(self, position: int, stated: dict[str, Any]) -> dict[str, Any]:
        return self._declared[position].bind(stated, self.values, self._previous)

    def keep(self, position: int, output: Any) -> None:
        self._previous = output
        if (key := self._steps[position].id) is not None:
            self.values[key] = output
        elif isinstance(output, dict):
            self.values.update(output)


class SkillChain(Composition):
    """Each step takes the output of the one before. The result is the last output."""

    kind = "chain"

    def __init__(self, steps: Iterable[str | tuple[str, Mapping[str, str]]] = ()) -> None:
        """A step is a skill's name, or that and the `rename` of `add_step`."""
        super().__init__()
        self._renames: list[Mapping[str, str]] = []
        for step in [steps] if isinstance(steps, str) else steps:
            self.add_step(*((step, None) if isinstance(step, str) else step))

    def add_step(
        self,
        skill_name: str,
        rename: Mapping[str, str] | None = None,
        *,
        params: dict[str, Any] | None = None,
        id: str | None = None,
    ) -> Self:
        """`rename` maps keys of this step's output to parameters of the next step."""
        self._add(Step(skill_name, params, id))
        self._renames.append(rename or {})
        return self

    def _inputs(self, prepared: Prepared) -> list[tuple[int, bool]]:
        return [(0, True)]

    async def _run(
        self, prepared: Prepared, invoke: Invoke, params: dict[str, Any], metadata: dict[str, Any]
    ) -> Any:
        feed = _Link(self._renames, prepared, params)
        await _run_in_order(prepared, invoke, params, feed, metadata)
        return feed.previous


class _Link:
    def __init__(self, renames: list[Mapping[str, str]], prepared: Prepared, params: dict[str, Any]) -> None:
        self._renames, self._prepared = renames, prepared
        self.previous: Any = params

    def arguments(self, position: int, stated: dict[str, Any]) -> dict[str, Any]:
        taken, previous = self._prepared.declared[position], self.previous
        if position == 0:
            # No later step is offered the arguments, so the first must refuse those that it does not know.
            referred = self._prepared.referred
            return {
                k: own_copy(v) for k, v in previous.items() if k in taken.names or k not in referred
            } | stated
        offered = previous if isinstance(previous, dict) else {}
        if rename := self._renames[position - 1]:
            for key in rename.keys() - offered.keys():
                hint = did_you_mean(key, offered)
                raise SkillValidationError(f"The previous output has no key {key!r} to rename.{hint}")
            kept = {key: value for key, value in offered.items() if key not in rename}
            offered = kept | {new: offered[old] for old, new in rename.items()}
        arguments = taken.bind(stated, offered, previous)
        return arguments if taken.required or previous is None else self._handed_on(position, arguments)

    def _handed_on(self, position: int, arguments: dict[str, Any]) -> dict[str, Any]:
        """A step that requires nothing would otherwise run on its defaults, and seem to have succeeded."""
        taken, step = self._prepared.declared[position], self._prepared.plans[0].steps[position]
        if "stdin" in taken.texts and arguments.keys() <= (step.params or {}).keys() - {"stdin"}:
            return taken._replace(required=("stdin",)).bind(arguments, {}, self.previous)
        if step.params is None and taken.names and not isinstance(self.previous, dict):
            raise SkillValidationError(
                "It requires no parameter, so none takes the previous output. Name one, as in "
                f'params={{"{taken.names[0]}": {{"$from": {position - 1}}}}}, or give it params={{}}.'
            )
        return arguments

    def keep(self, position: int, output: Any) -> None:
        self.previous = output


async def _run_in_order(
    prepared: Prepared, invoke: Invoke, params: dict[str, Any], feed: Feed, metadata: dict[str, Any]
) -> None:
    plan = prepared.plans[0]
    for position, outcome in enumerate(await plan.run(invoke, params, feed)):
        if not isinstance(outcome, Ok):
            raise failure(plan.describe(position), outcome.error, failed_step=position)
        if outcome.value.metadata:
            metadata.setdefault("steps", {})[str(position)] = outcome.value.metadata
