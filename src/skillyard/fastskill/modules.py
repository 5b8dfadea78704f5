"""A Python file that the host program names, as a pack. Like any pack's code, it runs only in workers."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from skillyard.fastskill.listing import service_name_of
from skillyard.fastskill.requests import Registration, ServiceSpec, read
from skillyard.loaders.content import hash_of_files
from skillyard.loaders.manifest import Manifest, PackError
from skillyard.loaders.python import load_functions
from skillyard.runtime import Runtime
from skillyard.sandbox.backend import Program
from skillyard.sandbox.messages import Code
from skillyard.sandbox.system import importable_paths
from skillyard.sandbox.workspace import Workspace, real_path
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import Pack, SkillDefinition
from skillyard.skills.errors import SkillExecutionError, did_you_mean
from skillyard.skills.reach import Reach

_ENVELOPE = {"success", "data", "metadata", "error"}


class ModuleService(Skill):
    """Unwraps in the skill itself, so that the cache, pipelines and every front see the same output."""

    bounds_own_output = True

    def __init__(self, function: Skill, definition: SkillDefinition) -> None:
        self.function = function
        self.definition = definition

    def reach(self, definition: SkillDefinition) -> Reach:
        return self.function.reach(definition)

    async def run(self, call: Call) -> Any:
        output = await self.function.run(call)
        if type(output) is not dict or type(output.get("success")) is not bool:
            return output
        metadata = output.get("metadata") or {}
        is_envelope = output.keys() <= _ENVELOPE and type(metadata) is dict
        if not output["success"] and (is_envelope or "error" in output):
            rest = {key: value for key, value in output.items() if key not in ("success", "error")}
            if type(rest.get("metadata")) is dict:
                rest = rest.pop("metadata") | rest
            reason = output.get("error") or "it gave no reason"
            raise SkillExecutionError(f"{call.definition.name} failed: {reason}", metadata=rest)
        if not (is_envelope and "data" in output) or output.get("error"):
            return output
        call.metadata = metadata | call.metadata
        return output["data"]


async def register_module(runtime: Runtime, given: Mapping[str, Any]) -> str:
    """Raises ValueError, and registers nothing, if any part is wrong."""
    wanted = read(given, Registration, "register_skill")
    try:
        pack, services = await _load(runtime, wanted)
        file = real_path(wanted.skill_file, runtime.workspace.base)
        registry = runtime.registry
        if pack.id in registry.packs and not any(registry.entries(pack.id)):
            registry.remove_pack(pack.id)
        registry.add_pack(
            pack,
            services,
            hash_content=partial(hash_of_files, os.path.dirname(file), [os.path.basename(file)]),
        )
    except (PackError, ValueError) as error:
        raise ValueError(f"register_skill: {error}") from None
    for service in () if wanted.enabled else services:
        registry.disable(service.definition.name)
    # Its code holds whatever was granted here, so no script may rewrite it.
    runtime.workspace.protect(file)
    return pack.id


async def _load(runtime: Runtime, wanted: Registration) -> tuple[Pack, list[ModuleService]]:
    if not wanted.id:
        raise ValueError("`id` cannot be empty.")
    manifest = Manifest(
        name=wanted.id,
        execution=wanted.execution,
        tags=wanted.tags,
        capabilities=wanted.capabilities,
        permissions=wanted.permissions,
    )
    program = _program(wanted.id, wanted.skill_file, runtime.workspace)
    description = ": ".join(filter(None, (wanted.name, wanted.description)))
    pack = Pack(wanted.id, wanted.version, "injected", description)
    located = replace(pack, folder=Path(program.code.root))
    functions = await load_functions(located, manifest, program, "", runtime.pool, None)
    specs = _specs_by_function(wanted, [service_name_of(function.definition) for function in functions])
    return pack, [
        ModuleService(function, _definition(function.definition, wanted, specs)) for function in functions
    ]


def _program(pack_id: str, skill_file: object, workspace: Workspace) -> Program:
    """The file may lie among a project's data and secrets, so its worker gets only the code there."""
    if not isinstance(skill_file, str | os.PathLike):
        raise ValueError("`skill_file` must be the path of a Python file.")
    file = real_path(skill_file, workspace.base)
    if not os.path.isfile(file):
        raise ValueError(f"there is no file {skill_file}. Relative paths start at {workspace.base}.")
    if not file.endswith(".py"):
        raise ValueError(f"{skill_file} is not a .py file. For a skill folder or WASM, use skill_paths.")
    root, name = os.path.split(file)
    return Program(pack_id, Code(root, name), tuple(dict.fromkeys([file, *importable_paths(root)])))


def _specs_by_function(wanted: Registration, functions: list[str]) -> dict[str, ServiceSpec]:
    specs = {}
    for spec in wanted.services:
        if spec.skill_id not in (None, wanted.id):
            raise ValueError(
                f"the service {spec.name} has the skill_id {spec.skill_id!r}, not {wanted.id!r}."
            )
        # With one function there is no doubt which is meant, and the spec's name becomes an alias.
        function = functions[0] if len(functions) == 1 else spec.name
        if function not in functions:
            hint = did_you_mean(function, functions) or f" It has: {', '.join(functions)}."
            raise ValueError(f"{wanted.skill_file} has no public function {function!r}.{hint}")
        if function in specs:
            raise ValueError(f"two of `services` describe {function}. Remove one.")
        specs[function] = spec
    return specs


def _definition(
    found: SkillDefinition, wanted: Registration, specs: dict[str, ServiceSpec]
) -> SkillDefinition:
    name = service_name_of(found)
    fields: dict[str, Any] = {
        "source": "injected",
        "description": found.description or wanted.description or wanted.name,
        "parameters_schema": found.parameters_schema,
        "permissions": list(dict.fromkeys([*(wanted.permissions or ()), *found.permissions])),
        # A hint that allows an object may describe the envelope, and not the data in it.
        "output_schema": found.output_schema if _is_never_an_object(found.output_schema) else None,
    }
    granted = wanted.execution.stated("requires_network", "environment")
    if spec := specs.get(name):
        fields = spec.apply_to(fields) | spec.stated("version", "supported_formats")
        granted |= spec.execution.stated("requires_network", "environment")
        _drop_wordy_defaults(fields["parameters_schema"])
        if spec.name != name:
            fields["aliases"] = [*fields.get("aliases", found.aliases), f"{wanted.id}.{spec.name}"]
    definition = replace(found, **fields)
    _check_granted(definition, granted)
    return definition


def _check_granted(definition: SkillDefinition, granted: dict[str, Any]) -> None:
    """The host program grants what it declares. The file can only ask."""
    lacking: dict[str, Any] = {}
    if definition.requires_network and not granted.get("requires_network"):
        lacking["requires_network"] = True
    if set(definition.environment).difference(granted.get("environment", ())):
        lacking["environment"] = definition.environment
    if lacking:
        raise ValueError(f"{definition.name} asks for more than you granted. Add 'execution': {lacking}.")


def _is_never_an_object(schema: dict[str, Any] | None) -> bool:
    return (schema or {}).get("type") in ("string", "integer", "number", "boolean", "array", "null")


def _drop_wordy_defaults(schema: dict[str, Any]) -> None:
    """For a list, a default such as "all pages" says what no value means."""
    for member in schema.get("properties", {}).values():
        if member.get("type") == "array" and isinstance(member.get("default"), str):
            del member["default"]
