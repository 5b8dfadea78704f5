"""The shapes that code can depend on without naming Skillyard's own classes."""

from typing import Any, Protocol, runtime_checkable

from skillyard.skills.definition import SkillDefinition
from skillyard.skills.result import Outcome


@runtime_checkable
class SkillProtocol(Protocol):
    @property
    def definition(self) -> SkillDefinition: ...

    async def execute(self, **kwargs: Any) -> Outcome: ...

    def validate(self, params: dict[str, Any]) -> list[str]: ...


@runtime_checkable
class SkillRegistryProtocol(Protocol):
    def register(self, skill: SkillProtocol) -> None: ...

    def get(self, name: str) -> SkillProtocol | None: ...

    def list_skills(
        self, category: str | None = None, permissions: list[str] | None = None
    ) -> list[SkillDefinition]: ...

    def get_schemas(self) -> list[dict[str, Any]]: ...


@runtime_checkable
class SkillExecutorProtocol(Protocol):
    async def execute(
        self,
        skill_name: str,
        params: dict[str, Any],
        user_id: str | None = None,
        session_id: str | None = None,
    ) -> Outcome: ...
