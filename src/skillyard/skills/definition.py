"""Frozen descriptions of skills and of the packs that they come from."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from skillyard.skills.errors import SkillLimitError

SandboxLevel: TypeAlias = Literal["none", "basic", "strict"]
Source: TypeAlias = Literal["injected", "python", "folder", "wasm", "mcp", "remote"]

MEGABYTE = 1 << 20
TOKEN_VARIABLE = "SKILLYARD_TOKEN"
NAME_PATTERN = re.compile(r"\w[\w.-]{0,199}")
LIMIT_UNITS = {
    "memory_limit_mb": "MB of memory",
    "process_limit": "processes",
    "scratch_limit_mb": "MB of scratch disk",
    "file_limit_mb": "MB for a written file",
    "output_limit_mb": "MB of output",
}
PROGRAM_DEFAULTS: dict[str, Any] = {
    "runs_programs": True,
    "memory_limit_mb": 4096,
    "process_limit": 256,
    "scratch_limit_mb": 2048,
    "file_limit_mb": 2048,
}
"""For scripts and the shell, in which an office suite, a browser or a build must be able to finish."""


class _Unstated(float):
    """Reads as a number, yet lets the registry see that the configured default applies."""


UNSTATED_TIMEOUT: float = _Unstated(30.0)
PROGRAM_TIMEOUT = 300.0
"""For a skill that runs programs, where neither it nor the config states a timeout."""


@dataclass(frozen=True, slots=True)
class SkillDefinition:
    """All that a skill declares: its name and schemas, what it asks for, and its limits. It holds no code."""

    name: str
    """By default the function's."""
    description: str
    """What a model is told that it does. By default the function's docstring."""
    parameters_schema: dict[str, Any] = field(default_factory=dict)
    """The JSON Schema of its arguments. By default it comes from the type hints."""
    category: str = "general"
    """For listings and search."""
    requires_confirmation: bool = False
    """The caller is asked first, through the `confirm` callback."""
    cacheable: bool = False
    """Its successes are remembered."""
    timeout_seconds: float = UNSTATED_TIMEOUT
    """For each attempt. Unless it is stated, the config's `default_timeout_seconds` applies."""
    permissions: list[str] = field(default_factory=list)
    """What a caller must hold to list or run it."""
    pack: str | None = None
    source: Source = "injected"
    version: str = "0.0.0"
    """A new one makes its cached results stale."""
    tags: list[str] = field(default_factory=list)
    """For search. A skill with `search-hidden` is never found."""
    capabilities: list[str] = field(default_factory=list)
    """For search."""
    supported_formats: list[str] = field(default_factory=list)
    """For search."""
    aliases: list[str] = field(default_factory=list)
    """Other names that reach it."""
    examples: list[str] = field(default_factory=list)
    """Requests in the words that its users would type, for search."""
    output_schema: dict[str, Any] | None = None
    """The JSON Schema of its output. By default it comes from the type hints."""
    read_only: bool = False
    """A hint for clients."""
    idempotent: bool = False
    """A hint for clients. It is also retried after a timeout."""
    uses_cache_folder: bool = False
    """It gets a `context.cache_folder`, which outlasts the call."""
    sandbox_level: SandboxLevel = "none"
    """`none` runs in the host process. `basic`, a pack's default, keeps a warm worker for the same pack, user
    and grants. `strict` takes a fresh process for each call, as does every call that names a path."""
    requires_network: bool = False
    """It runs only once the operator has granted hosts. A pack need not ask, but if one of its skills does,
    the others get none."""
    runs_programs: bool = False
    """It gets the operator's PATH, terminals, /proc and a /tmp of its own, as every script does."""
    environment: list[str] = field(default_factory=list)
    """The host variables that it asks for. The operator grants each with `--secret` or `--allow-env`."""
    memory_limit_mb: int = 256
    """For the call and its children together."""
    process_limit: int = 64
    """Processes at once. Threads may number 16 times as many."""
    scratch_limit_mb: int = 256
    """What its scratch folder may hold."""
    file_limit_mb: int = 1024
    """The largest file or `OutputPath` folder that it may write, and the room for its cache folders."""
    output_limit_mb: int = 64
    """Its result and what it prints, together."""
    overruled_by: dict[str, Literal["limits", "update"]] = field(default_factory=dict)
    """The limits that the operator has replaced, and how. The registry fills it in."""

    def __post_init__(self) -> None:
        for name in (self.name, *self.aliases):
            if not NAME_PATTERN.fullmatch(name):
                raise ValueError(
                    f"{name!r} cannot name a skill: use up to 200 letters, digits, '_', '-' or '.'."
                )
        for setting in ("timeout_seconds", *LIMIT_UNITS):
            if not 0 < getattr(self, setting) < 1e9:
                raise ValueError(f"{self.name}: {setting} must be above zero and below a billion.")
        if self.sandbox_level not in get_args(SandboxLevel):
            raise ValueError(f"{self.name}: sandbox_level must be 'none', 'basic' or 'strict'.")
        for setting in ("permissions", "tags", "capabilities", "aliases", "examples", "environment"):
            if isinstance(getattr(self, setting), str):
                raise TypeError(f"{self.name}: {setting} must be a list of strings, not one string.")

    @property
    def owner(self) -> str:
        """The name by which it is granted things and listed: its pack's, or with no pack its own."""
        return self.pack or self.name

    @property
    def is_remote(self) -> bool:
        return self.source == "remote"

    @property
    def is_hosts_own(self) -> bool:
        """Whether the host's code registered it, so that no reload brings it back."""
        return self.source == "injected"

    @property
    def asks_for_grants(self) -> bool:
        """The rest is the host's own code, a configured server, or on a worker with its own grants."""
        return self.source in ("python", "folder", "wasm")

    @property
    def runs_behind_gateway(self) -> bool:
        """Whether it runs in one of this runtime's worker processes, whose connections the gateway makes."""
        return self.sandbox_level != "none" and self.source not in ("wasm", "mcp", "remote")

    def host_variables(self, withheld: Collection[str] = (TOKEN_VARIABLE,)) -> dict[str, str]:
        """Those that it asks for, without the `withheld`, which are the config's `own_variables`."""
        return {
            name: os.environ[name] for name in self.environment if name in os.environ and name not in withheld
        }

    def where_to_set(self, setting: str) -> str:
        """The setting as its user would write it, for error messages."""
        key = setting.removesuffix("_seconds")
        by_operator = f"--limit {key}=N or the config's `limits`"
        if self.overruled_by.get(setting) == "update":
            by_operator = "update_service or registry.update, which set it"
        if self.is_remote:
            return f"it with {by_operator}, here and on its workers"
        if self.source == "mcp" or self.name.startswith("workspace.") or setting in self.overruled_by:
            return f"it with {by_operator}"
        own = f"{setting} in its @skill decorator" if self.is_hosts_own else f"execution.{key} in pack.yaml"
        return f"{own}, or overrule it with {by_operator}"

    def exceeded(self, limit: str) -> SkillLimitError:
        return SkillLimitError(
            f"{self.name} needed more than its {getattr(self, limit)} {LIMIT_UNITS[limit]}. "
            f"Raise {self.where_to_set(limit)}."
        )


def overruled(
    definition: SkillDefinition, changes: dict[str, Any], by: Literal["limits", "update"]
) -> SkillDefinition:
    """With an operator's changes, and a note of them, so that an error names the setting that counts."""
    if not changes:
        return definition
    limits = {setting: by for setting in ("timeout_seconds", *LIMIT_UNITS) if setting in changes}
    return replace(definition, **changes, overruled_by=definition.overruled_by | limits)


class SkillOptions(TypedDict, total=False):
    """The fields of a definition that a skill's author may set."""

    name: str
    description: str
    parameters_schema: dict[str, Any]
    category: str
    requires_confirmation: bool
    cacheable: bool
    timeout_seconds: float
    permissions: list[str]
    version: str
    tags: list[str]
    capabilities: list[str]
    supported_formats: list[str]
    aliases: list[str]
    examples: list[str]
    output_schema: dict[str, Any] | None
    read_only: bool
    idempotent: bool
    uses_cache_folder: bool
    sandbox_level: SandboxLevel
    requires_network: bool
    runs_programs: bool
    environment: list[str]
    memory_limit_mb: int
    process_limit: int
    scratch_limit_mb: int
    file_limit_mb: int
    output_limit_mb: int


@dataclass(frozen=True, slots=True)
class Pack:
    """Where several skills came from."""

    id: str
    version: str = "0.0.0"
    source: Source = "injected"
    description: str = ""
    folder: Path | None = None
    mount_path: str | None = None
    default_skill: str | None = None
    builtin: bool = False
