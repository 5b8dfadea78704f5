"""All that a call may touch, in words: its skill's own reach, its arguments and the operator's grants."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from skillyard.core.entry import Entry
from skillyard.core.executor import SkillExecutor
from skillyard.core.files import CallFiles
from skillyard.core.registry import SkillRegistry
from skillyard.sandbox.gateway.granting import describe_grants
from skillyard.sandbox.git.access import find_access
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillError
from skillyard.skills.hints import Schema
from skillyard.skills.paths import PATH_KEYWORD, PathMode
from skillyard.skills.reach import Rule
from skillyard.skills.schema import branches, member_schemas
from skillyard.skills.subschemas import map_subschemas

_SUBJECTS = ["Runs", "Reads", "Writes", "Changes", "Cannot read", "Cannot change", "Network", "Keys"]
_SUBJECTS += ["Environment", "Settings", "Other skills", "Callers"]


@dataclass(frozen=True, slots=True)
class Access:
    confined: bool | None
    rules: list[Rule]
    limits: dict[str, float]
    """Only those that are enforced."""
    refusal: str | None
    """Why every call is refused as things stand. The rules then say what a call could do otherwise."""


def access_of(executor: SkillExecutor, entry: Entry, user_id: str | None) -> Access:
    workspace = executor.workspaces.of(user_id)
    definition, config = entry.definition, executor.registry.config
    reach = entry.skill.reach(definition)
    rules, refusal = list(reach.rules), reach.refusal
    try:
        if entry.skill.edits_workspace:
            rules += _whole_workspace(config, workspace, entry, reach.confined)
        if definition.sandbox_level != "none":
            executor.check_grants(definition)
    except SkillError as error:
        refusal = refusal or error.message
    if entry.validator.names_paths:
        rules += _path_arguments(config, workspace, entry, reach.confined)
    if reach.confined and not reach.includes_grants:
        rules += _grants(executor.registry, entry)
    if definition.permissions:
        rules.append(Rule("Callers", "Only those who hold:", definition.permissions))
    rules.sort(key=lambda rule: _SUBJECTS.index(rule.subject))
    return Access(reach.confined, rules, {key: getattr(definition, key) for key in reach.limits}, refusal)


def _whole_workspace(
    config: SkillsConfig, workspace: Workspace, entry: Entry, confined: bool | None
) -> Iterator[Rule]:
    files = CallFiles(entry, Call(entry.definition, {}, workspace=workspace))
    if files.inputs:
        yield Rule("Reads", "Everything in:", files.inputs)
    # The repository of a subfolder or a worktree lies outside the workspace.
    changed = [*files.edited, *find_access(workspace.base, not workspace.is_personal).folders]
    yield Rule("Changes", "It reads, writes and deletes anything in:", changed)
    if confined:
        yield from _exceptions(config, workspace, files.inputs, changed, may_commit=True)


def _path_arguments(
    config: SkillsConfig, workspace: Workspace, entry: Entry, confined: bool | None
) -> Iterator[Rule]:
    root = entry.validator.schema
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
        yield from _exceptions(config, workspace, workspace.readable, writable)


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


def _exceptions(
    config: SkillsConfig, workspace: Workspace, read: list[str], write: list[str], may_commit: bool = False
) -> Iterator[Rule]:
    hidden, read_only, _ = workspace.closed_within(read, write)
    if may_commit:
        read_only = tuple(part for path in read_only for part in _closed_parts(path))
    depth = config.secret_depth
    where = "at any depth" if depth is None else f"to a depth of {depth}"
    text = f"Secrets in those folders {where}, such as .env and .ssh"
    # A whole tree's would show every user its layout, and can be thousands.
    hidden = tuple(path for path in hidden if os.path.dirname(path) in (*read, *write))
    yield Rule("Cannot read", f"{text}. At the top now:" if hidden else f"{text}.", hidden)
    if write:
        text = "Skills, and the files in those folders that other programs obey, such as git's hooks"
        yield Rule("Cannot change", f"{text}. Now:" if read_only else f"{text}.", read_only)


def _closed_parts(path: str) -> list[str]:
    """A script may commit, so in a git folder only the settings are closed to it."""
    if os.path.basename(path) != ".git" or not os.path.isdir(path):
        return [path]
    return list(filter(os.path.exists, (f"{path}/config", f"{path}/hooks")))


def _grants(registry: SkillRegistry, entry: Entry) -> Iterator[Rule]:
    definition, settings = entry.definition, entry.skill.settings
    if definition.uses_cache_folder:
        yield Rule("Writes", "A private cache folder, which outlasts the call.")
    yield from describe_grants(registry.grants, definition, registry.is_builtin(definition))
    if settings:
        yield Rule("Settings", "Its values of:", settings)
