"""What every composition shares: how it is checked, run, and made into a skill."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from time import monotonic
from typing import Any, ClassVar, NamedTuple, Unpack

from skillyard.compose.binding import Parameters, refuse_misspelling, without_paths
from skillyard.compose.steps import INPUT, CallOptions, Invoke, Plan, Step, as_caller
from skillyard.core.executor import SkillExecutor
from skillyard.core.registry import SkillRegistry
from skillyard.sandbox.changes.calls import combined
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import SkillDefinition, SkillOptions
from skillyard.skills.errors import SkillError, SkillValidationError, error_with_code
from skillyard.skills.reach import Reach, Rule
from skillyard.skills.result import Err, Ok, Outcome, SkillResult


class Prepared(NamedTuple):
    """A composition, checked against one state of one registry."""

    registry: SkillRegistry
    revision: int
    plans: list[Plan]
    declared: list[Parameters]
    referred: list[str]
    """The arguments that a reference names."""
    read: frozenset[str]
    """The arguments that some step can be given."""
    reads_all: bool
    """A router's conditions can read any argument, and so can a step that refers to the whole input."""
    fixed: frozenset[str]
    """The parameters that every step which has them sets for itself."""


class Composition(ABC):
    kind: ClassVar[str]

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._prepared: Prepared | None = None

    async def execute(
        self,
        executor: SkillExecutor,
        params: dict[str, Any] | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        **options: Unpack[CallOptions],
    ) -> Outcome:
        """Run the steps as this caller. Every failure is an `Err`; only cancellation raises."""
        started = monotonic()
        metadata: dict[str, Any] = {}
        run_step, changed = as_caller(executor, user_id, session_id, **options), []

        async def invoke(step: Step, params: dict[str, Any]) -> Outcome:
            outcome = await run_step(step, params)
            told = (outcome.error if isinstance(outcome, Err) else outcome.value).metadata
            if {"change_id", "changes"} <= told.keys() and not told.get("rolled_back"):
                changed.append(told)
            return outcome

        def all_changes() -> dict[str, Any]:
            return combined(changed, executor.workspaces.of(user_id).history, user_id) if changed else {}

        try:
            if not isinstance(params := {} if params is None else params, dict):
                raise SkillValidationError(f"A {self.kind} takes its arguments as a dict.")
            prepared = self._prepare(executor.registry)
            refuse_misspelling(params, prepared.read, f"the {self.kind}")
            self._refuse_fixed(prepared, params)
            output = await self._run(prepared, invoke, params, metadata)
        except SkillError as error:
            error.metadata = error.metadata | all_changes()
            error.duration_ms = (monotonic() - started) * 1000
            return Err(error)
        metadata |= all_changes()
        return Ok(SkillResult(self.kind, True, output, None, (monotonic() - started) * 1000, False, metadata))

    def as_skill(self, registry: SkillRegistry, /, **options: Unpack[SkillOptions]) -> Skill:
        """The composition as a skill to register, with `@skill`'s options. It needs a `name`.

        Its parameters and its timeout are worked out from its steps, unless `parameters_schema` is given.
        """
        if "name" not in options:
            raise TypeError(f"Name the {self.kind}, as in as_skill(registry, name='research').")
        fields: dict[str, Any] = {"description": f"A {self.kind} of {', '.join(self.skill_names)}."}
        try:
            self.check()
            if "parameters_schema" not in options:
                fields |= self.fields_from_steps(registry)
                fields["parameters_schema"] = without_paths(fields["parameters_schema"])
        except SkillError as error:
            raise ValueError(f"{options['name']}: {error.message}") from error
        fields.update(options)
        return ComposedSkill(self, registry, SkillDefinition(**fields))

    @property
    def skill_names(self) -> list[str]:
        return [step.skill for step in self._steps]

    def fields_from_steps(self, registry: SkillRegistry) -> dict[str, Any]:
        """The parameters and the timeout that its steps need. Raises `SkillError` if one is missing."""
        steps = [registry.lookup(name).definition for name in self.skill_names]
        return {
            "parameters_schema": self._schema(self._prepare(registry), steps),
            "timeout_seconds": min(sum(step.timeout_seconds for step in steps), 1e8),
        }

    def check(self) -> list[Plan]:
        """Raises `SkillError` if there is no step, or a reference leads nowhere."""
        if not self._steps:
            raise SkillValidationError(f"The {self.kind} has no steps. Add one.")
        return self._plans()

    @abstractmethod
    async def _run(
        self, prepared: Prepared, invoke: Invoke, params: dict[str, Any], metadata: dict[str, Any]
    ) -> Any:
        """Give the output, or raise."""

    def _plans(self) -> list[Plan]:
        return [Plan(self._steps, has_input=True)]

    def _inputs(self, prepared: Prepared) -> list[tuple[int, bool]]:
        """Each step that is offered the arguments, and whether they must meet all that it requires."""
        return [(position, position == 0) for position in range(len(self._steps))]

    def _supplied(self) -> set[str]:
        """The names that the composition's own steps fill."""
        return set()

    def _refuse_fixed(self, prepared: Prepared, params: dict[str, Any]) -> None:
        """A caller who says `dry_run=True` must not get the step's own `False`."""
        for name in prepared.fixed.intersection(params):
            for step in self._steps:
                if step.params and step.params.get(name, params[name]) != params[name]:
                    raise SkillValidationError(
                        f"The {self.kind} sets {name!r} for {step.skill} itself. Leave that argument out."
                    )

    def _add(self, step: Step) -> None:
        self._steps.append(step)
        self._prepared = None

    def _prepare(self, registry: SkillRegistry) -> Prepared:
        prepared = self._prepared
        if prepared and prepared.registry is registry and prepared.revision == registry.revision:
            return prepared
        plans = self.check()
        declared = [self._parameters_of(registry, step) for step in self._steps]
        referred = _referred(plans)
        read = frozenset(name for taken in declared for name in taken.names).union(referred)
        pairs = zip(self._steps, declared, strict=True)
        free = (name for step, taken in pairs for name in taken.names if name not in (step.params or ()))
        reads_all = self.kind == "router" or _refers_to_whole_input(plans)
        fixed = frozenset() if reads_all else read.difference(free, referred)
        self._prepared = Prepared(
            registry, registry.revision, plans, declared, referred, read, reads_all, fixed
        )
        return self._prepared

    def _parameters_of(self, registry: SkillRegistry, step: Step) -> Parameters:
        return Parameters.of(registry.resolve(step.skill).definition)

    def _schema(self, prepared: Prepared, steps: list[SkillDefinition]) -> dict[str, Any]:
        properties: dict[str, Any] = {}
        required: dict[str, None] = {}
        shared: dict[str, Any] = {}
        is_open = prepared.reads_all
        for position, is_needed in self._inputs(prepared):
            schema, taken = steps[position].parameters_schema, prepared.declared[position]
            filled = {*(self._steps[position].params or ()), *(() if is_needed else self._supplied())}
            is_open |= taken.takes_any
            clashes = any(
                shared.setdefault(key, item) != item for key, item in schema.get("$defs", {}).items()
            )
            for name in (name for name in taken.names if name not in filled):
                # Each step applies its own default. Where two disagree on the rest, each checks its own too.
                own = {} if clashes else dict(schema.get("properties", {}).get(name) or {})
                own.pop("default", None)
                if _rules(properties.setdefault(name, own)) != _rules(own):
                    properties[name] = {}
                if is_needed and name in taken.required:
                    required[name] = None
        for name in prepared.referred:
            properties.setdefault(name, {})
        schema = {"type": "object", "properties": properties, "required": list(required)}
        return schema | {"additionalProperties": is_open} | ({"$defs": shared} if shared else {})


class ComposedSkill(Skill):
    """Its steps are nested calls, so they have its caller's identity, deadline and bounds."""

    def __init__(
        self, composition: Composition, registry: SkillRegistry, definition: SkillDefinition
    ) -> None:
        self.definition = definition
        self.composition, self._registry = composition, registry
        self._declared = frozenset(definition.parameters_schema.get("properties", ()))

    def reach(self, definition: SkillDefinition) -> Reach:
        text = "No code of its own. It calls these as the same user, each under its own rules:"
        return Reach(None, [Rule("Runs", text, [*dict.fromkeys(self.composition.skill_names)])])

    async def run(self, call: Call) -> Any:
        def invoke(step: Step, params: dict[str, Any]) -> Awaitable[Outcome]:
            return call.outcome_of(step.skill, params)

        try:
            prepared = self.composition._prepare(self._registry)
            refuse_misspelling(call.arguments, prepared.read | self._declared, call.definition.name)
            given = {key: value for key, value in call.arguments.items() if key not in self._declared}
            self.composition._refuse_fixed(prepared, given)
            with call.attempt.waiting_for_others():  # Or it would queue for a slot again between its steps.
                return await self.composition._run(prepared, invoke, call.arguments, call.metadata)
        except SkillError as error:
            call.attempt.final_error = error  # Or a retry would repeat the steps that succeeded.
            raise


def failure(subject: str, error: SkillError, /, **metadata: Any) -> SkillError:
    """A step's error, with its code, as the error of its composition."""
    raised = error_with_code(error.code, f"{subject} failed: {error.message}", error.retryable, metadata)
    raised.call_id = error.call_id
    return raised


def _referred(plans: list[Plan]) -> list[str]:
    templates = (template for plan in plans for template in plan.templates if template)
    return [path[0] for template in templates for step, path in template.references if step == INPUT and path]


def _refers_to_whole_input(plans: list[Plan]) -> bool:
    return any((INPUT, ()) in each.references for plan in plans for each in plan.templates if each)


def _rules(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key not in ("description", "title")}
