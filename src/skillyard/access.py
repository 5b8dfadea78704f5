"""What a skill may touch, in words. The answers come from the objects that enforce them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from skillyard.compose.base import ComposedSkill
from skillyard.core.files import CallFiles
from skillyard.core.registry import Entry
from skillyard.loaders.instructions import InstructionSkill
from skillyard.providers.schemas.subschemas import map_subschemas
from skillyard.runtime import Runtime
from skillyard.sandbox.functions import ConfinedFunction
from skillyard.sandbox.spawner import Program
from skillyard.skills.call import Call
from skillyard.skills.definition import LIMIT_UNITS
from skillyard.skills.errors import SkillError
from skillyard.skills.hints import Schema
from skillyard.skills.paths import PATH_KEYWORD, PathMode
from skillyard.skills.schema import branches, member_schemas

_SUBJECTS = ["Runs", "Reads", "Writes", "Changes", "Cannot read", "Cannot change", "Network", "Environment"]
_SUBJECTS += ["Settings", "Other skills", "Callers"]
_LIMITS_EVERYWHERE = ("timeout_seconds", "output_limit_mb")


@dataclass(frozen=True, slots=True)
class Rule:
    subject: str
    text: str
    names: Sequence[str] = ()
    """The paths, hosts, variables or skills that the text introduces."""


@dataclass(frozen=True, slots=True)
class Access:
    confined: bool | None
    """None where it runs no code of its own here, such as instructions or a composition."""
    rules: list[Rule]
    limits: dict[str, float]
    """Only those that are enforced."""
    refusal: str | None
    """Why every call is refused as things stand."""


def access_of(runtime: Runtime, entry: Entry) -> Access:
    definition, refusal = entry.definition, None
    confined, rules = _kind(runtime, entry)
    try:
        if definition.sandbox_level != "none":
            runtime.executor.check_grants(definition)
        if confined and definition.source != "wasm":
            runtime.pool.spawner.check_confinement(definition.pack or "", _is_own_code(entry))
        if entry.skill.edits_workspace:
            rules += _workspace(runtime, entry, confined)
    except SkillError as error:
        refusal = error.message
    if entry.validator.names_paths:
        rules += _path_arguments(runtime, entry, confined)
    if confined:
        rules += _outside(runtime, entry)
    if definition.permissions:
        rules.append(Rule("Callers", "Only those who hold:", definition.permissions))
    enforced = ["timeout_seconds", *LIMIT_UNITS] if confined else [*_LIMITS_EVERYWHERE]
    if confined and definition.source == "wasm":
        enforced.remove("process_limit")
    rules.sort(key=lambda rule: _SUBJECTS.index(rule.subject))
    return Access(confined, rules, {key: getattr(definition, key) for key in enforced}, refusal)


def _is_builtin(runtime: Runtime, entry: Entry) -> bool:
    pack = runtime.registry.packs.get(entry.definition.pack or "")
    return bool(pack and pack.builtin)


def _program_of(entry: Entry) -> Program | None:
    return entry.skill.program if isinstance(entry.skill, ConfinedFunction) else None


def _is_own_code(entry: Entry) -> bool:
    """Unlike its pack, a built-in that runs its caller's code does not count."""
    return bool((program := _program_of(entry)) and program.builtin)


def _kind(runtime: Runtime, entry: Entry) -> tuple[bool | None, list[Rule]]:
    definition, skill = entry.definition, entry.skill
    pack, builtin = runtime.registry.packs.get(definition.pack or ""), _is_builtin(runtime, entry)
    folder = [str(pack.folder)] if pack and pack.folder and not builtin else []
    if isinstance(skill, InstructionSkill):
        return None, [Rule("Runs", "No code. It only reads the files of its own folder:", folder)]
    if isinstance(skill, ComposedSkill):
        text = "No code of its own. It calls these as the same user, each under its own rules:"
        return None, [Rule("Runs", text, [*dict.fromkeys(skill.composition.skill_names)])]
    if definition.source == "mcp":
        return False, [Rule("Runs", "Not confined, on an MCP server. It can reach all that the server can.")]
    if definition.source == "remote":
        return None, [Rule("Runs", "On a worker, which applies its own sandbox, grants and limits.")]
    if definition.sandbox_level == "none":
        text = "Not confined, in Skillyard's own process. It can reach all that the process can."
        return False, [Rule("Runs", text)]
    if definition.source == "wasm":
        runs = Rule("Runs", "Confined, in a fresh WebAssembly instance for each call.")
        return True, [runs, Rule("Reads", "The `data` folder of its pack, if there is one in:", folder)]
    if not runtime.pool.spawner.landlock_abi and (_is_own_code(entry) or runtime.config.unconfined):
        text = "Not confined, since this system has no Landlock. It can reach all that Skillyard's user can."
        return False, [Rule("Runs", text)]
    where = "a fresh process for each call"
    if definition.sandbox_level == "basic" and not definition.uses_cache_folder:
        where = "a process that only the same pack and user reuse"
        where += ". A call that names a path gets a fresh one" if entry.validator.names_paths else ""
    own = folder
    if (program := _program_of(entry)) and not (pack and pack.folder):
        own = list(program.readable)
    return True, [
        Rule("Runs", f"Confined, in {where}."),
        Rule("Reads", f"The system's programs and libraries, and its own code{':' if own else '.'}", own),
        Rule("Writes", "A private scratch folder."),
    ]


def _workspace(runtime: Runtime, entry: Entry, confined: bool | None) -> Iterator[Rule]:
    files = CallFiles(entry, Call(entry.definition, {}, workspace=runtime.workspace))
    if files.inputs:
        yield Rule("Reads", "Everything in:", files.inputs)
    yield Rule("Changes", "It reads, writes and deletes anything in:", files.edited)
    if confined:
        yield from _exceptions(runtime, files.inputs, files.edited)


def _path_arguments(runtime: Runtime, entry: Entry, confined: bool | None) -> Iterator[Rule]:
    workspace, root = runtime.workspace, entry.validator.schema
    tops = branches([root], root)
    by_mode: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for top in tops for name in top.get("properties", ())):
        for mode in _path_modes(member_schemas(tops, name, root), root):
            by_mode.setdefault(mode, []).append(name)
    for mode in _path_modes([top.get("additionalProperties") for top in tops], root):
        by_mode.setdefault(mode, []).append("a further parameter")
    for mode in get_args(PathMode):
        if mode in by_mode:
            roots = workspace.roots_for(mode)
            where = "if it lies in:" if roots else "but no folder is open. Name one with --workspace."
            subject = {"input": "Reads", "in_place": "Changes"}.get(mode, "Writes")
            yield Rule(subject, f"What a call names in {' or '.join(by_mode[mode])}, {where}", roots)
    if confined is not False and not entry.skill.edits_workspace:
        writable = workspace.writable if by_mode.keys() - {"input"} else []
        yield from _exceptions(runtime, workspace.readable, writable)


def _path_modes(schemas: list[Any], root: Schema) -> set[str]:
    seen: dict[int, Schema] = {}

    def visit(node: Schema, _: str = "") -> Schema:
        for schema in branches([node], root):
            if id(schema) not in seen:
                seen[id(schema)] = schema
                map_subschemas(schema, visit)
        return node

    for schema in schemas:
        visit(schema)
    return {schema[PATH_KEYWORD] for schema in seen.values() if PATH_KEYWORD in schema}


def _exceptions(runtime: Runtime, read: list[str], write: list[str]) -> Iterator[Rule]:
    hidden, read_only, _ = runtime.workspace.closed_within(read, write)
    depth = runtime.config.secret_depth
    where = "at any depth" if depth is None else f"to a depth of {depth}"
    text = f"Secrets in those folders {where}, such as .env and .ssh"
    # A whole tree's would show every user its layout, and can be thousands.
    hidden = tuple(path for path in hidden if os.path.dirname(path) in (*read, *write))
    yield Rule("Cannot read", f"{text}. At the top now:" if hidden else f"{text}.", hidden)
    if write:
        text = "Skills, and code and configuration at the top of those folders, such as .git"
        yield Rule("Cannot change", f"{text}. Now:" if read_only else f"{text}.", read_only)


def _outside(runtime: Runtime, entry: Entry) -> Iterator[Rule]:
    definition, skill, program = entry.definition, entry.skill, _program_of(entry)
    settings = skill.settings
    if program and program.models:
        yield Rule("Reads", "The local models that are installed for:", program.models)
    if definition.uses_cache_folder:
        yield Rule("Writes", "A private cache folder, which outlasts the call.")
    if not definition.requires_network:
        yield Rule("Network", "None.")
    elif "allow_hosts" in settings:
        hosts = list(runtime.config.allow_hosts)
        yield Rule("Network", "Public hosts, and these:" if hosts else "Public hosts only.", hosts)
    else:
        yield Rule("Network", "All of it, loopback and private addresses included.")
    variables = definition.environment
    yield Rule("Environment", "These variables:" if variables else "No variable of the host.", variables)
    if settings:
        yield Rule("Settings", "These keys of the config:", settings)
    if definition.source != "wasm" and not skill.bundled_file and not (program and program.sealed):
        reach = "no more files or network than it has itself"
        if _is_builtin(runtime, entry):
            reach = "their own access to files and the network"
        yield Rule("Other skills", f"It may call them as the same user, with {reach}.")
