"""The ToolFS requests and their answers. Every rule is the registry's or the executor's."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Unpack

import msgspec

from skillyard.compose.steps import CallOptions, Step, check_count, run_batch
from skillyard.core.mounts import RESERVED, Mount
from skillyard.observe.history import KEPT_CALLS
from skillyard.skills import jsonvalue
from skillyard.skills.call import Confirm
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillError, SkillNotFoundError, SkillValidationError
from skillyard.skills.request import Progress, Route
from skillyard.skills.result import Ok, Outcome
from skillyard.toolfs.targets import Target, find_mount, find_target

if TYPE_CHECKING:
    from skillyard.runtime import Runtime

_MAX_REMEMBERED_PATHS = 4096
_CALLS = f"{RESERVED}/calls/"
_OPERATION = '{"type": "execute_code_skill", "skill_path": "/toolfs/NAME", "skill_data": {}}'


class Answer(dict[str, Any]):
    """A JSON answer. What its shape has no place for is in attributes."""

    call_id = 0
    """For `ToolFS.call`. It is 0 where no call was made."""
    error: SkillError | None = None

    @property
    def status(self) -> int:
        """The fitting HTTP status."""
        return self.error.http_status if self.error else 200


class _Operation(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["execute_code_skill"]
    skill_path: str
    query: Any = None
    skill_data: dict[str, Any] | None = None
    id: str | None = None


class ToolFS:
    def __init__(self, runtime: "Runtime") -> None:
        self._registry, self._executor = runtime.registry, runtime.executor
        self._targets: dict[str, Target] = {}
        self._revision = self._registry.revision

    def mount(self, pack: str, path: str) -> None:
        """Give a pack, or one skill, a further path. A path that is taken or malformed raises ValueError."""
        self._registry.mounts.mount(pack, path)

    def unmount(self, path: str) -> None:
        self._registry.mounts.unmount(path)

    def skills(self) -> dict[str, Any]:
        """One row for each mount, in the order of their paths."""
        return {"skills": [mount._asdict() for mount in self._registry.mounts]}

    def resolve(self, path: str) -> Target:
        """What a path would run, without running it. Raises `SkillError`."""
        if self._revision != self._registry.revision or len(self._targets) > _MAX_REMEMBERED_PATHS:
            self._targets, self._revision = {}, self._registry.revision
        path = path.partition("?")[0]
        if not (target := self._targets.get(path)):
            target = self._targets[path] = find_target(self._registry, path)
        return target

    def locate(self, path: str) -> tuple[Mount, list[str]]:
        """The mount that holds a path, and the segments below it. Raises `SkillError`."""
        return find_mount(self._registry, path.partition("?")[0])

    def operations(self, path: str) -> dict[str, SkillDefinition]:
        """The enabled operations of the mount that holds a path. Raises `SkillError`."""
        entries = self._registry.mounts.operations(self.locate(path)[0].name)
        return {operation: entry.definition for operation, entry in entries.items() if entry.enabled}

    def call(self, call_id: int, user_id: str | None = None) -> dict[str, Any]:
        """The logs, time and peak memory of one of this user's calls. Raises `SkillNotFoundError`."""
        record = self._executor.history.get(call_id)
        if record is None or record.user_id != user_id:
            raise SkillNotFoundError(f"You have no call {call_id} among the last {KEPT_CALLS:,}.")
        return record.as_dict()

    async def read(
        self,
        path: str,
        user_id: str | None = None,
        session_id: str | None = None,
        *,
        data: dict[str, Any] | None = None,
        confirm: Confirm | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        on_log: Callable[[str], None] | None = None,
        paths_anywhere: bool = False,
    ) -> Answer:
        """Run a path, given escaped as in a URL. `data` adds arguments. Only cancellation raises."""
        place, _, query = path.partition("?")
        target = None
        try:
            if f"{place}/".startswith(f"{RESERVED}/"):
                return Answer(self._read_reserved(place.rstrip("/"), user_id))
            target = self.resolve(place)
            arguments = target.arguments(query, data)
        except SkillError as error:
            self._executor.note_refusal(target.definition.name if target else None, user_id, error)
            return _failed(Answer(success=False, result=None, metadata=_metadata(target, {})), error)
        outcome = await self._executor.execute(
            target.definition.name,
            arguments,
            user_id,
            session_id,
            confirm=confirm,
            on_progress=on_progress,
            on_log=on_log,
            paths_anywhere=paths_anywhere,
            route=Route(path, target.operation),
        )
        if not isinstance(outcome, Ok):
            metadata = _metadata(target, outcome.error.metadata)
            return _failed(Answer(success=False, result=None, metadata=metadata), outcome.error)
        done = outcome.value
        answer = Answer(success=True, result=done.output, metadata=_metadata(target, done.metadata))
        answer.call_id = done.call_id
        return answer

    async def execute(
        self,
        body: Any,
        user_id: str | None = None,
        session_id: str | None = None,
        **options: Unpack[CallOptions],
    ) -> dict[str, list[Answer]]:
        """Run `operations` in order, with a result for each. A body without them raises `SkillError`."""
        if not (isinstance(body, dict) and len(body) == 1 and isinstance(body.get("operations"), list)):
            raise SkillValidationError(f'The body must be {{"operations": [{_OPERATION}]}}.')
        check_count(operations := body["operations"])
        steps, targets = [], []
        for operation in operations:
            step, target = self._step_for(operation)
            if step.refusal:
                self._executor.note_refusal(target.definition.name if target else None, user_id, step.refusal)
            steps.append(step)
            targets.append(target)
        outcomes = await run_batch(self._executor, steps, user_id, session_id, **options)
        return {"results": list(map(_result, steps, targets, outcomes))}

    def _read_reserved(self, path: str, user_id: str | None) -> dict[str, Any]:
        if path == RESERVED:
            return self.skills()
        number = path.removeprefix(_CALLS)
        if number.isdecimal() and len(number) < 19:
            return self.call(int(number), user_id)
        raise SkillNotFoundError(
            f"{path[:200]!r} cannot be read. Read {RESERVED} or {_CALLS}ID, or POST to {RESERVED}/execute."
        )

    def _step_for(self, written: Any) -> tuple[Step, Target | None]:
        target = None
        try:
            operation = msgspec.convert(written, _Operation)
            target = self.resolve(path := operation.skill_path)
            params = target.arguments(path.partition("?")[2]) if "?" in path else {}
            if operation.query is not None:
                declared = target.definition.parameters_schema.get("properties", ())
                params["text" if "text" in declared and "query" not in declared else "query"] = (
                    operation.query
                )
            params |= operation.skill_data or {}
            route = Route(path, target.operation)
            return Step(target.definition.name, params, operation.id, route), target
        except (msgspec.ValidationError, UnicodeError) as error:
            refusal: SkillError = SkillValidationError(f"{error}. An operation is {_OPERATION}.")
        except SkillError as error:
            refusal = error
        stated = written if isinstance(written, dict) else {}
        path, name = (
            value if isinstance(value := stated.get(key), str) else "" for key in ("skill_path", "id")
        )
        return Step(path, None, name or None, Route(path, ""), refusal), target


def _metadata(target: Target | None, own: dict[str, Any]) -> dict[str, Any]:
    return own | target.metadata if target else {}


def _failed(answer: Answer, error: SkillError) -> Answer:
    answer["error"] = error.with_code
    answer.error, answer.call_id = error, error.call_id
    return answer


def _result(step: Step, target: Target | None, outcome: Outcome) -> Answer:
    done = outcome.value if isinstance(outcome, Ok) else outcome.error
    output = outcome.value.output if isinstance(outcome, Ok) else None
    name, version = target.mount[:2] if target else ("", "")
    answer = Answer(
        type="code",
        source=step.route.path if step.route else "",
        content="",
        metadata=_metadata(target, done.metadata),
        success=isinstance(outcome, Ok),
        code={"name": name, "version": version, "output": output},
    )
    if isinstance(done, SkillError):
        return _failed(answer, done)
    answer["content"] = jsonvalue.as_text(output)
    answer.call_id = done.call_id
    return answer
