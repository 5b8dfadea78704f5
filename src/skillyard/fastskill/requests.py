"""The dictionaries that callers pass, as types, so that a wrong key or value is refused by name."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from skillyard.loaders.manifest import Execution, SkillSettings
from skillyard.skills.errors import did_you_mean

T = TypeVar("T", bound=Struct)


class Operation(Struct, forbid_unknown_fields=True):
    skill_id: str
    service_name: str
    parameters: Any = None
    id: str | None = None


class Criteria(Struct):
    query: str | None = None
    capabilities: list[str] | None = None
    tags: list[str] | None = None
    supported_formats: list[str] | None = None
    max_execution_time: float | None = None
    requires_network: bool | None = None


class Update(Struct):
    enabled: bool | None = None
    execution_timeout: float | None = None
    memory_limit_mb: int | None = None
    description: str | None = None
    tags: list[str] | None = None
    capabilities: list[str] | None = None


class ServiceSpec(SkillSettings, kw_only=True):
    name: str
    skill_id: str | None = None
    version: str | None = None
    supported_formats: list[str] | None = None


class Registration(Struct):
    id: str
    skill_file: Any
    name: str = ""
    description: str = ""
    version: str = "0.0.0"
    tags: list[str] | None = None
    capabilities: list[str] | None = None
    permissions: list[str] | None = None
    enabled: bool = True
    execution: Execution = msgspec.field(default_factory=Execution)
    services: list[ServiceSpec] = msgspec.field(default_factory=list)


def read_operations(given: object) -> list[Operation]:
    if not isinstance(given, list | tuple):
        raise ValueError("execute_batch takes a list of operations.")
    return [read(each, Operation, f"Operation {position}") for position, each in enumerate(given)]


def read(given: object, kind: type[T], subject: str) -> T:
    """Raises ValueError, whose message starts with `subject`."""
    known = kind.__struct_fields__
    for key in given if isinstance(given, Mapping) else ():
        if key not in known:
            hint = did_you_mean(str(key), known) or f" The keys are: {', '.join(known)}."
            raise ValueError(f"{subject}: there is no key {key!r}.{hint}")
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{subject}: {str(error).replace('$.', '')}.") from None
