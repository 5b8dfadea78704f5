"""Show a skill's parameters, its limits and what it may touch, or a pack's skills."""

import shlex
from argparse import ArgumentParser, Namespace
from typing import Any

from skillyard.cli import output
from skillyard.cli.definitions import print_definitions
from skillyard.cli.options import add_json_option
from skillyard.cli.startup import config_from, open_runtime
from skillyard.core.access import Access, access_of
from skillyard.loaders.needs import unmet_needs_of
from skillyard.loaders.needs.status import in_words
from skillyard.skills import jsonvalue
from skillyard.skills.definition import Pack, SkillDefinition
from skillyard.skills.hints import Schema
from skillyard.skills.paths import PATH_KEYWORD
from skillyard.skills.schema import branches, member_schemas, types_of

_PATH_WORDS = {
    "input": "path to read",
    "output": "path to write",
    "destination": "path or folder to write",
    "in_place": "path to change",
}
_TRAITS = ("read_only", "idempotent", "cacheable", "requires_confirmation", "requires_network")
_LISTS = ("aliases", "permissions", "environment", "tags", "capabilities", "supported_formats")
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "format", "pattern")


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME [OPTION ...]"
    parser.add_argument("name", metavar="NAME", help="a skill or a pack")
    add_json_option(parser)


async def execute(args: Namespace) -> None:
    async with open_runtime(config_from(args)) as runtime:
        registry = runtime.registry
    members = [entry.definition for entry in registry.entries(args.name)] if args.name else []
    if members and registry.get(args.name) is None:
        print_definitions(members, args.json)
        for sentence in in_words(unmet_needs_of(registry.packs.get(args.name), runtime.config)):
            output.note(sentence)
        return
    entry = registry.lookup(args.name)
    definition = entry.definition
    if args.json:
        output.print_json(definition)
        return
    schema = definition.parameters_schema
    needed = [f"{shlex.quote(name)}=..." for name in schema.get("required", ())]
    output.print_text(f"{definition.description.strip()}\n\n")
    output.print_text(" ".join(["  skillyard run", definition.name, *needed]) + "\n\n")
    if rows := [_parameter(name, schema) for name in schema.get("properties", ())]:
        output.print_table(("Parameter", "Type", "Description"), rows)
        output.print_text("\n")
    access = access_of(runtime.executor, entry, None)
    facts = _facts(definition, pack := registry.packs.get(definition.pack or ""), access)
    facts += [("unmet", sentence) for sentence in in_words(unmet_needs_of(pack, runtime.config))]
    # A SKILL.md folder shares its name with one skill, so its scripts would not be shown otherwise.
    if scripts := [one.name for one in members if one is not definition]:
        facts.append(("also in this pack", ", ".join(scripts)))
    output.print_table(("", ""), facts)


def _parameter(name: str, root: Schema) -> tuple[str, str, str]:
    schemas = member_schemas([root], name, root)
    items = member_schemas(schemas, 0, root)
    stated: dict[str, Any] = {key: value for one in reversed(schemas + items) for key, value in one.items()}
    notes = [f"{key}: {stated[key]}" for key in _BOUNDS if key in stated]
    if choices := [choice for one in schemas + items for choice in one.get("enum", ())]:
        notes.append(f"one of: {', '.join(map(str, choices))}")
    if keys := [key for one in branches(schemas + items, root) for key in one.get("properties", ())]:
        notes.append(f"keys: {', '.join(keys)}")
    if name in root.get("required", ()):
        notes.append("required")
    elif stated.get("default") is not None:
        notes.append(f"default: {jsonvalue.as_json(stated['default'])}")
    kind = _type_words(schemas).replace("array", f"list of {_type_words(items)}" if items else "list")
    return name, kind, stated.get("description", "") + (f" ({'; '.join(notes)})" if notes else "")


def _type_words(schemas: list[Schema]) -> str:
    paths = [_PATH_WORDS.get(str(one[PATH_KEYWORD]), "path") for one in schemas if PATH_KEYWORD in one]
    return " or ".join(paths[:1] + sorted(types_of(schemas) - {"null", "string" if paths else ""})) or "any"


def _facts(definition: SkillDefinition, pack: Pack | None, access: Access) -> list[tuple[str, str]]:
    limits = [f"{key.removesuffix('_seconds')}={value:.12g}" for key, value in access.limits.items()]
    facts = {
        "pack": pack and f"{pack.id} {pack.version} ({'built in' if pack.builtin else pack.source})",
        "folder": pack and not pack.builtin and pack.folder,
        "category": definition.category,
        "sandbox": definition.sandbox_level,
        "limits": " ".join(limits),
        "traits": ", ".join(trait for trait in _TRAITS if getattr(definition, trait)),
        **{key: ", ".join(getattr(definition, key)) for key in _LISTS},
        "examples": " | ".join(definition.examples),
    }
    rules = [(rule.subject.lower(), f"{rule.text} {', '.join(rule.names)}".strip()) for rule in access.rules]
    rows = [*facts.items(), *rules, ("refused", access.refusal)]
    return [(key, str(value)) for key, value in rows if value]
