"""Steps side by side: all of them at once, or the one that fits."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Self, TypeAlias

from skillyard.compose.base import Composition, Prepared, failure
from skillyard.compose.binding import NOTHING, Parameters
from skillyard.compose.steps import Invoke, Plan, Step
from skillyard.core.registry import SkillRegistry
from skillyard.skills.errors import SkillError, SkillValidationError, as_skill_error
from skillyard.skills.result import Err, Ok

Condition: TypeAlias = Callable[[dict[str, Any]], object | Awaitable[object]]


class ParallelSkills(Composition):
    """Runs skills at once, each with the arguments that it declares. The result has their outputs by name."""

    kind = "parallel"

    def __init__(self, skill_names: Iterable[str] = ()) -> None:
        super().__init__()
        for name in [skill_names] if isinstance(skill_names, str) else skill_names:
            self.add_skill(name)

    def add_skill(
        self, skill_name: str, output_key: str | None = None, *, params: dict[str, Any] | None = None
    ) -> Self:
        self._add(Step(skill_name, params, output_key or skill_name))
        return self

    def _plans(self) -> list[Plan]:
        return [Plan(self._steps, has_input=True, together=True)]

    def _inputs(self, prepared: Prepared) -> list[tuple[int, bool]]:
        return [(position, True) for position in range(len(self._steps))]

    async def _run(
        self, prepared: Prepared, invoke: Invoke, params: dict[str, Any], metadata: dict[str, Any]
    ) -> Any:
        plan = prepared.plans[0]
        outcomes = await plan.run(invoke, params, _Shared(prepared.declared, params))
        outputs, errors = {}, {}
        for position, (step, outcome) in enumerate(zip(plan.steps, outcomes, strict=True)):
            if isinstance(outcome, Err):
                errors[str(step.id)] = outcome.error
                continue
            outputs[step.id] = outcome.value.output
            if outcome.value.metadata:
                metadata.setdefault("steps", {})[str(position)] = outcome.value.metadata
        if not errors:
            return outputs
        reasons = {key: {"code": error.code, "message": error.message} for key, error in errors.items()}
        raise failure(", ".join(errors), next(iter(errors.values())), outputs=outputs, errors=reasons)


class SkillRouter(Composition):
    """Runs the first skill whose condition holds, or else the fallback. The result is that skill's output."""

    kind = "router"

    def __init__(self, fallback: str | None = None) -> None:
        super().__init__()
        self._conditions: list[Condition] = []
        if fallback:
            self._add(Step(fallback))

    def add_route(
        self, skill_name: str, condition: Condition, *, params: dict[str, Any] | None = None
    ) -> Self:
        """`condition` is given the arguments. It can be async."""
        if not callable(condition):
            raise TypeError(f"The route to {skill_name} needs a function of the arguments as its condition.")
        self._steps.insert(len(self._conditions), Step(skill_name, params))  # The fallback stays last.
        self._conditions.append(condition)
        self._prepared = None
        return self

    def _plans(self) -> list[Plan]:
        return [Plan([step], has_input=True) for step in self._steps]

    def _inputs(self, prepared: Prepared) -> list[tuple[int, bool]]:
        return [(position, False) for position in range(len(self._steps))]

    def _parameters_of(self, registry: SkillRegistry, step: Step) -> Parameters:
        """A disabled skill fails only the calls that are routed to it."""
        return Parameters.of(registry.lookup(step.skill).definition)

    async def _run(
        self, prepared: Prepared, invoke: Invoke, params: dict[str, Any], metadata: dict[str, Any]
    ) -> Any:
        position = await self._choose(params)
        plan = prepared.plans[position]
        [outcome] = await plan.run(invoke, params, _Shared([prepared.declared[position]], params))
        name = plan.steps[0].skill
        if not isinstance(outcome, Ok):
            raise failure(f"The route to {name}", outcome.error, routed_to=name)
        metadata |= outcome.value.metadata | {"routed_to": name}
        return outcome.value.output

    async def _choose(self, params: dict[str, Any]) -> int:
        for position, condition in enumerate(self._conditions):
            try:
                holds = condition(params)
                if await holds if inspect.isawaitable(holds) else holds:
                    return position
            except SkillError:
                raise
            except Exception as error:
                raise as_skill_error(error, f"The condition for {self._steps[position].skill}") from error
        if len(self._steps) > len(self._conditions):
            return len(self._conditions)
        names = ", ".join(step.skill for step in self._steps)
        raise SkillValidationError(f"These arguments fit no route ({names}), and the router has no fallback.")


class _Shared:
    def __init__(self, declared: list[Parameters], params: dict[str, Any]) -> None:
        self._declared, self._params = declared, params

    def arguments(self, position: int, stated: dict[str, Any]) -> dict[str, Any]:
        return self._declared[position].bind(stated, self._params, NOTHING)

    def keep(self, position: int, output: Any) -> None:
        """No step takes another's output."""
