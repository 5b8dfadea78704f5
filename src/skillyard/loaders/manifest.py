"""`pack.yaml`: a pack's name, its code, and how its skills run."""

import re
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from skillyard.skills.errors import did_you_mean

MANIFEST = "pack.yaml"
PACK_NAME = re.compile(r"\w[\w-]{0,99}")


class PackError(Exception):
    """Why a pack cannot load, and how to mend it."""


class _Section(Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    def stated(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class Execution(_Section):
    timeout: float | None = None
    memory_limit_mb: int | None = None
    process_limit: int | None = None
    scratch_limit_mb: int | None = None
    file_limit_mb: int | None = None
    output_limit_mb: int | None = None
    requires_network: bool | None = None
    runs_programs: bool | None = None
    environment: list[str] | None = None
    sandbox_level: Literal["none", "basic", "strict"] | None = None

    def __post_init__(self) -> None:
        if self.sandbox_level == "none":
            raise ValueError("a pack on disk always runs confined, so sandbox_level must be basic or strict")


class _Settings(_Section):
    """What can be said of a whole pack, or of one skill."""

    execution: Execution = msgspec.field(default_factory=Execution)
    category: str | None = None
    tags: list[str] | None = None
    capabilities: list[str] | None = None
    permissions: list[str] | None = None

    def definition_fields(self) -> dict[str, Any]:
        execution = self.execution.stated(*Execution.__struct_fields__)
        if "timeout" in execution:
            execution["timeout_seconds"] = execution.pop("timeout")
        return execution | self.stated("category", "tags", "capabilities", "permissions")


class SkillSettings(_Settings):
    description: str | None = None
    parameters: dict[str, Any] | None = None
    examples: list[str] | None = None
    aliases: list[str] | None = None
    cacheable: bool | None = None
    requires_confirmation: bool | None = None
    read_only: bool | None = None
    idempotent: bool | None = None

    def apply_to(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A definition's fields with these settings laid over them."""
        own = [name for name in SkillSettings.__annotations__ if name != "parameters"]
        fields = fields | self.definition_fields() | self.stated(*own)
        if self.parameters is not None:
            fields["parameters_schema"] = overlay_parameters(
                fields.get("parameters_schema", {}), self.parameters
            )
        return fields


class StepSettings(_Section, kw_only=True):
    skill: str
    """A short name in this pack, or any skill's full name. A step with no other key can be just the name."""
    params: dict[str, Any] | None = None
    """Fixed values and references."""
    output_key: str | None = None
    """The name of its output, also for references."""
    rename: dict[str, str] | None = None
    """In a chain: keys of its output, and the next step's parameters for them."""
    when: dict[str, Any] | None = None
    """In a router: arguments, and the value or list of values that each must have."""


class CompositionSettings(SkillSettings):
    pipeline: list[str | StepSettings] | None = None
    chain: list[str | StepSettings] | None = None
    parallel: list[str | StepSettings] | None = None
    router: list[str | StepSettings] | None = None
    fallback: str | None = None


class Manifest(_Settings, kw_only=True):
    name: str = ""
    """Its skills are `NAME.FUNCTION`. Only beside a SKILL.md, which has a name of its own, may it be left
    out."""
    version: str = "0.0.0"
    """Of the pack and its skills."""
    description: str = ""
    """What the pack is for."""
    module: str | None = None
    """The Python file whose public functions are its skills."""
    wasm: str | None = None
    """A WebAssembly file, in place of `module`."""
    dependencies: list[str] = msgspec.field(default_factory=list)
    """The Python packages that it needs."""
    mount_path: str | None = None
    """Its ToolFS path, if that is not `/toolfs/NAME`."""
    default_skill: str | None = None
    """The skill that the bare ToolFS path runs."""
    extra: str = ""
    """The extra of Skillyard's that installs its libraries. An error about a missing module then names it."""
    settings: dict[str, Any] | None = None
    """The JSON Schema of what the operator may set, which its functions read in `context.settings`."""
    sealed: list[str] = msgspec.field(default_factory=list)
    """Skills that handle untrusted code, such as templates. They get workers of their own, no settings, no
    turns and no calls to other skills."""
    skills: dict[str, SkillSettings] = msgspec.field(default_factory=dict)
    """By name, the options of single skills."""
    compositions: dict[str, CompositionSettings] = msgspec.field(default_factory=dict)
    """By name, skills that are made of other skills."""

    def __post_init__(self) -> None:
        if self.name and not PACK_NAME.fullmatch(self.name):
            raise ValueError(f"{self.name!r} cannot name a pack: use up to 100 letters, digits, '_' or '-'")
        if self.module and self.wasm:
            raise ValueError("a pack has either `module` or `wasm`. Move one into a pack of its own")
        if self.settings is not None and not self.module:
            raise ValueError("only the functions of a `module` can read `settings`. Add one, or remove them")

    def check_skills(self, folder: Path, names: list[str]) -> None:
        if unknown := {*self.skills, *self.sealed}.difference(names):
            name = min(unknown)
            raise PackError(
                f"{folder / MANIFEST}: the pack has no skill {name!r}.{did_you_mean(name, names)}"
            )


def read_manifest(folder: Path) -> Manifest:
    # Imported late: a warm start reads no YAML.
    from skillyard.skills.yamlfile import read_yaml

    try:
        if not (folder / MANIFEST).is_file():
            raise ValueError("it is not a regular file, or a link to one.")
        written = read_yaml(folder / MANIFEST)
        if not isinstance(written, dict):
            raise ValueError("it must hold keys and values, such as `name: invoices` and `module: tools.py`.")
        written = _without_empty(written)
        if isinstance(written.get("version"), int | float):
            written["version"] = str(written["version"])
        return msgspec.convert(written, Manifest, strict=False)
    except ValueError as error:
        raise PackError(f"{folder / MANIFEST}: {_explain(str(error))}") from error


def overlay_parameters(schema: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    """Lay a JSON Schema, or a mapping of names to `type`, `required` and the like, over a schema."""
    if parameters.get("type") == "object" or isinstance(parameters.get("properties"), dict):
        whole, stated = parameters, parameters.get("properties", {})
    else:
        whole, stated = {"type": "object"}, parameters
    properties = dict(schema.get("properties", {}))
    required = dict.fromkeys([*schema.get("required", ()), *whole.get("required", ())])
    for name, settings in stated.items():
        if not isinstance(settings, dict):
            raise ValueError(f"the parameter {name!r} needs keys and values, such as `type: string`.")
        if name not in properties and schema.get("additionalProperties") is False:
            raise ValueError(
                f"there is no parameter {name!r} to describe.{did_you_mean(str(name), properties)}"
            )
        merged = properties[name] = properties.get(name, {}) | settings
        if isinstance(merged.get("required"), bool):
            required[name] = None
            if not merged.pop("required"):
                del required[name]
        elif "default" in settings:
            required.pop(name, None)
        if merged.get("type") == "array" and not any(
            isinstance(one, list) for one in merged.get("enum", [[]])
        ):
            merged["items"] = merged.get("items", {}) | {"enum": merged.pop("enum")}
    return schema | whole | {"properties": properties, "required": list(required)}


def _without_empty(written: dict[Any, Any]) -> dict[Any, Any]:
    """A key with nothing after it, such as `skills:`, is as good as absent."""
    kept = {key: value for key, value in written.items() if value is not None}
    if isinstance(kept.get("skills"), dict):
        kept["skills"] = {name: settings or {} for name, settings in kept["skills"].items()}
    return kept


def _explain(message: str) -> str:
    message = message.replace("$.", "").replace("Object ", "it ").rstrip(".") + "."
    if unknown := re.search(r"unknown field `(.*?)`", message):
        sections = get_args(Manifest | CompositionSettings | StepSettings | Execution)
        known = {key for section in sections for key in section.__struct_fields__}
        if unknown[1] in Execution.__struct_fields__:
            return f"{message} It belongs under `execution`."
        return message + did_you_mean(unknown[1], known - {unknown[1]})
    return message
