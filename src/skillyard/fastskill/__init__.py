"""The FastSkill service API. What it calls a skill is a pack here, and its service is a skill."""

from collections.abc import Mapping
from typing import Any, Self

from skillyard.fastskill.execution import ExecutionService, ToolService
from skillyard.fastskill.modules import register_module
from skillyard.runtime import Runtime
from skillyard.skills.call import Confirm
from skillyard.skills.config import SkillsConfig

__all__ = ["ExecutionService", "FastSkillService", "SkillsConfig", "ToolService"]


class FastSkillService:
    """With no argument it has the built-in catalogue. A `Runtime` is shared: its owner starts and ends it."""

    def __init__(self, config: SkillsConfig | Runtime | None = None, *, confirm: Confirm | None = None):
        if not isinstance(config, SkillsConfig | Runtime | None):
            raise TypeError("FastSkillService takes a SkillsConfig or a Runtime.")
        if confirm and isinstance(config, Runtime):
            raise TypeError("Give `confirm` to the Runtime, which this service only shares.")
        self._source = config or SkillsConfig(enable_builtin=True)
        self._confirm = confirm
        self._execution = ExecutionService(config) if isinstance(config, Runtime) else None

    async def __aenter__(self) -> Self:
        await self.initialize()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    @property
    def execution_service(self) -> ExecutionService:
        if self._execution is None:
            raise RuntimeError("The service is not running. Call `await service.initialize()` first.")
        return self._execution

    @property
    def tool_service(self) -> ToolService:
        return self.execution_service.tools

    @property
    def runtime(self) -> Runtime:
        return self.execution_service.runtime

    async def initialize(self) -> None:
        if self._execution is None and isinstance(self._source, SkillsConfig):
            started = await Runtime(self._source, confirm=self._confirm).__aenter__()
            if self._execution is None:
                self._execution = ExecutionService(started)
            else:  # Another task was initializing too, and finished first.
                await started.close()

    async def shutdown(self) -> None:
        if self._execution and isinstance(self._source, SkillsConfig):
            running, self._execution = self._execution.runtime, None
            await running.close()

    async def register_skill(self, definition: Mapping[str, Any]) -> str:
        """Load `skill_file` confined, with its public functions as services. Gives the skill's id."""
        return await register_module(self.runtime, definition)
