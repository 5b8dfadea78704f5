"""Calling, finding and managing services. Each method renames fields and leaves the rules to the core."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from skillyard.compose.steps import Step, run_batch
from skillyard.fastskill.listing import as_service, service_name_of
from skillyard.fastskill.requests import Criteria, Update, read, read_operations
from skillyard.fastskill.validation import problems_of
from skillyard.runtime import Runtime
from skillyard.skills import jsonvalue
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.result import Ok, Outcome


class ExecutionService:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.tools = ToolService(self)
        self._registry = runtime.registry

    async def execute_service(
        self,
        skill_id: str,
        service_name: str,
        parameters: dict[str, Any] | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
    ) -> dict[str, Any]:
        """Gives `success`, `data`, `error`, `execution_time` and `metadata`, also when the service fails."""
        name = self._name_of(skill_id, service_name)
        return _as_result(await self.runtime.executor.execute(name, parameters, user_id, session_id))

    async def execute_batch(
        self,
        operations: Sequence[Mapping[str, Any]],
        user_id: str | None = None,
        session_id: str | None = None,
    ) -> list[dict[str, Any]]:
        """One result for each operation, run in order. A malformed one raises before any has run."""
        steps = [
            Step(self._name_of(each.skill_id, each.service_name), each.parameters, each.id)
            for each in read_operations(operations)
        ]
        outcomes = await run_batch(self.runtime.executor, steps, user_id, session_id, placeholders=True)
        return list(map(_as_result, outcomes))

    async def get_available_services(self) -> list[dict[str, Any]]:
        return await self.search_services({})

    async def find_services_by_capability(self, capability: str) -> list[dict[str, Any]]:
        return await self.search_services({"capabilities": [capability]})

    async def find_services_by_tag(self, tag: str) -> list[dict[str, Any]]:
        return await self.search_services({"tags": [tag]})

    async def search_services(self, criteria: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The enabled services that meet every key. Within a list, any one value is enough."""
        wanted, registry = read(criteria, Criteria, "search_services"), self._registry
        found = registry.search(wanted.query, len(registry)) if wanted.query else registry.list_skills()
        return [as_service(registry.lookup(each.name)) for each in found if _meets(each, wanted)]

    async def get_service_details(self, service_id: str) -> dict[str, Any]:
        """As in a listing, with the exact schemas. A disabled service has details too."""
        entry = self._registry.lookup(service_id)
        own = entry.definition
        return as_service(entry) | deepcopy(
            {"parameters_schema": own.parameters_schema, "output_schema": own.output_schema}
        )

    async def update_service(self, service_id: str, changes: Mapping[str, Any]) -> None:
        """Makes all of the changes, or raises and makes none."""
        update = read(changes, Update, "update_service")
        fields = {key: value for key in changes if (value := getattr(update, key)) is not None}
        if "execution_timeout" in fields:
            fields["timeout_seconds"] = fields.pop("execution_timeout")
        enabled = fields.pop("enabled", None)
        self._registry.update(service_id, **fields)
        if enabled is not None:
            (self._registry.enable if enabled else self._registry.disable)(service_id)

    async def disable_service(self, service_id: str) -> None:
        self._registry.disable(service_id)

    async def remove_service(self, service_id: str) -> None:
        self._registry.remove(service_id)

    async def validate_service(self, service_id: str) -> bool:
        return not await self.get_service_problems(service_id)

    async def get_service_problems(self, service_id: str) -> list[str]:
        """Why `validate_service` says no."""
        return await problems_of(self._registry.lookup(service_id), self.runtime)

    def _name_of(self, skill_id: str, service_name: str) -> str:
        qualified = f"{skill_id}.{service_name}"
        if self._registry.is_taken(qualified):
            return qualified
        # An alias such as `pdf_text_extractor`, or a skill with no pack, is a whole name already.
        if (found := self._find(skill_id)) and service_name_of(found) == service_name:
            return found.name
        if (found := self._find(service_name)) and found.pack == skill_id:
            return found.name
        return qualified

    def _find(self, name: object) -> SkillDefinition | None:
        registry = self._registry
        if (
            type(name) is str
            and registry.is_taken(name)
            and (name not in registry.packs or registry.get(name))
        ):
            return registry.lookup(name).definition
        return None


class ToolService:
    def __init__(self, execution: ExecutionService) -> None:
        self._execution = execution

    async def execute_tool(
        self,
        skill_id: str,
        tool_name: str,
        parameters: dict[str, Any] | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
    ) -> dict[str, Any]:
        """As `execute_service`, with the data as `text` and the metadata also at the top level."""
        result = await self._execution.execute_service(skill_id, tool_name, parameters, user_id, session_id)
        data = result["data"]
        result["text"] = None if data is None else jsonvalue.as_text(data)
        return {**result["metadata"], **result}


def _as_result(outcome: Outcome) -> dict[str, Any]:
    if isinstance(outcome, Ok):
        done = outcome.value
        data, error, duration_ms, metadata = done.output, None, done.duration_ms, done.metadata
    else:
        failure = outcome.error
        data, error = None, failure.with_code
        duration_ms, metadata = failure.duration_ms, dict(failure.metadata)
    return {
        "success": error is None,
        "data": data,
        "error": error,
        "execution_time": duration_ms / 1000,
        "metadata": metadata,
    }


def _meets(definition: SkillDefinition, wanted: Criteria) -> bool:
    lists = (
        (wanted.capabilities, definition.capabilities),
        (wanted.tags, definition.tags),
        (wanted.supported_formats, definition.supported_formats),
    )
    return (
        all(not any_of or not set(any_of).isdisjoint(held) for any_of, held in lists)
        and wanted.requires_network in (None, definition.requires_network)
        and (wanted.max_execution_time is None or definition.timeout_seconds <= wanted.max_execution_time)
    )
