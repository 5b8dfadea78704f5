"""The one shape that the registry holds and the executor runs."""

from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from skillyard.skills.call import Call
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillExecutionError, SkillValidationError, as_skill_error
from skillyard.skills.protocols import SkillProtocol
from skillyard.skills.reach import Reach, Rule
from skillyard.skills.result import Err, Ok, Outcome, SkillResult

if TYPE_CHECKING:
    from skillyard.skills.validation import Validator


class Skill(ABC):
    """A callable with a definition. Subclasses say how it runs; the executor, whether and for how long."""

    definition: SkillDefinition
    instructions = ""
    """Longer text about the skill, which search also reads."""
    bounds_own_output = False
    """True where the output was decoded from JSON under the skill's output limit."""
    bundled_file = ""
    """The file in its pack that it runs, for a script."""
    accepted_schema: dict[str, Any] | None = None
    """What calls are checked against, where that is looser than the schema that it advertises."""
    settings: tuple[str, ...] = ()
    """The config keys on which its answers depend."""
    origin = ""
    """For a remote skill, the `source` that it has on its worker."""
    edits_workspace = False
    """True where each call is granted the whole workspace, as a script is."""

    @abstractmethod
    def run(self, call: Call) -> Coroutine[Any, Any, Any]:
        """Give the output for `call.arguments`, which are already valid, or raise."""

    def reach(self, definition: SkillDefinition) -> Reach:
        """What it may touch. `definition` is its own, with the operator's changes."""
        text = "Not confined, in Skillyard's own process. It can reach all that the process can."
        return Reach(False, [Rule("Runs", text)])

    def content_hash(self) -> str:
        """Changes with its code. A pack on disk has one hash for all its skills, in place of this."""
        from skillyard.skills.content import hash_of_host_code

        return hash_of_host_code(self.definition, self._host_code())

    def _host_code(self) -> object:
        return type(self)

    async def check(self) -> None:  # noqa: B027 (most skills have been checked by loading them)
        """Raise `SkillError` if it could not run, without running it."""

    def validate(self, params: dict[str, Any]) -> list[str]:
        """Every reason why these arguments would be refused."""
        return self._validator().repair(params)[1]

    async def execute(self, /, **kwargs: Any) -> Outcome:
        """Validate and run, as in a unit test. Permissions, deadlines and path grants need an executor."""
        name = self.definition.name
        try:
            call = Call(self.definition, self._validator().prepare(kwargs, name))
            return Ok(SkillResult(name, True, await self.run(call), metadata=call.metadata))
        except Exception as error:
            return Err(as_skill_error(error, name))

    def _validator(self) -> "Validator":
        from skillyard.skills.validation import validator_for

        return validator_for(self.accepted_schema or self.definition.parameters_schema)


class ProtocolSkill(Skill):
    """Any object that follows `SkillProtocol`, run like a skill of our own."""

    def __init__(self, original: SkillProtocol) -> None:
        self.original = original
        self.definition = original.definition

    def _host_code(self) -> object:
        return type(self.original)

    async def run(self, call: Call) -> Any:
        name = self.definition.name
        if problems := self.original.validate(call.arguments):
            raise SkillValidationError(f"{name}: {'; '.join(problems)}")
        result = (await self.original.execute(**call.arguments)).unwrap()
        if not result.success:
            raise SkillExecutionError(result.error or f"{name} failed and gave no reason.")
        call.metadata.update(result.metadata)
        return result.output
