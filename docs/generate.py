"""Writes the reference parts of the manual from the code. Run it with `make docs`.

A page marks each such part with `<!-- generated: KIND NAME -->` and `<!-- end -->`.
"""

import argparse
import ast
import asyncio
import dataclasses
import inspect
import json
import re
import tempfile
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from skillyard import Runtime, SkillsConfig
from skillyard.cli.commands import COMMANDS
from skillyard.cli.options import add_shared_options
from skillyard.loaders.builtins import OPT_IN
from skillyard.skills.builtin_settings import builtin_properties
from skillyard.skills.definition import LIMIT_UNITS, PROGRAM_DEFAULTS, PROGRAM_TIMEOUT, SkillDefinition
from skillyard.skills.errors import ERROR_BY_CODE, SkillRateError
from skillyard.skills.paths import PATH_KEYWORD

PROJECT = Path(__file__).parents[1]
PAGES = sorted([*PROJECT.glob("docs/**/*.md"), *PROJECT.glob("src/skillyard/catalog/**/README.md")])
PART = re.compile(r"(<!-- generated: (\w+) ([\w-]*?) ?-->\n).*?(<!-- end -->)", re.DOTALL)


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |\n"

    return line(headings) + "|---" * len(headings) + "|\n" + "".join(map(line, rows))


def prose(text):
    """Markdown would take `<b>` outside code for a tag."""
    return re.sub(r"(`[^`]*`)|<", lambda found: found[1] or "&lt;", text)


class RecordingParser(argparse.ArgumentParser):
    """Keeps the arguments that it is given, those of its groups too."""

    def __init__(self):
        self.arguments = []
        super().__init__(add_help=False)

    def add_argument(self, *names, **options):
        self.arguments.append(action := super().add_argument(*names, **options))
        return action

    def add_argument_group(self, *names, **options):
        group = super().add_argument_group(*names, **options)
        group.add_argument = self.add_argument
        return group

    def add_mutually_exclusive_group(self, **_):
        return self


def arguments_of(add_arguments):
    add_arguments(parser := RecordingParser())
    rows = []
    for action in parser.arguments:
        value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
        written = " ".join(filter(None, [", ".join(action.option_strings), value]))
        rows.append((f"`{written}`", prose(action.help or "")))
    return table(["Argument", "Meaning"], rows) if rows else ""


def options(_):
    return arguments_of(add_shared_options)


def commands(_):
    sections = []
    for name in COMMANDS:
        module = import_module(f"skillyard.cli.{name}")
        paragraphs = [
            f"```\n{text}\n```" if text.startswith("skillyard ") else prose(text)
            for text in module.__doc__.strip().split("\n\n")
        ]
        sections.append("\n\n".join([f"## {name}", *paragraphs, arguments_of(module.add_arguments)]))
    return "\n".join(sections)


def documented_keys():
    """By the comment that heads their group, the config's keys with their docstrings."""
    source = inspect.getsource(SkillsConfig)
    headings = {number: line[6:] for number, line in enumerate(source.split("\n")) if line[:6] == "    # "}
    groups = {}
    for key, after in pairwise(ast.parse(source).body[0].body):
        if isinstance(key, ast.AnnAssign):
            assert isinstance(after, ast.Expr), f"The config key {key.target.id} needs a docstring."
            heading = headings[max(number for number in headings if number < key.lineno)]
            groups.setdefault(heading, {})[key.target.id] = after.value.value
    return groups


def keys(_):
    defaults = dataclasses.asdict(SkillsConfig())
    sections = []
    for heading, group in documented_keys().items():
        rows = [(f"`{key}`", shown(defaults[key]), text) for key, text in group.items()]
        sections.append(f"## {heading}\n\n{table(['Key', 'Default', 'Meaning'], rows)}")
    return "\n".join(sections)


def errors(_):
    rows = [
        (f"`{kind.code}`", f"`{kind.__name__}`", str(kind.exit_code), str(kind.http_status), kind.__doc__)
        for kind in (*ERROR_BY_CODE.values(), SkillRateError)
    ]
    return table(["Code", "Class", "Exit code", "HTTP status", "When"], sorted(rows, key=lambda row: row[2]))


def limits(_):
    function = SkillDefinition("function", "")
    rows = [("`timeout`", f"{PROGRAM_TIMEOUT:g}", f"{function.timeout_seconds:g}")]
    for key in LIMIT_UNITS:
        usual = getattr(function, key)
        rows.append((f"`{key}`", f"{PROGRAM_DEFAULTS.get(key, usual):,}", f"{usual:,}"))
    return table(["Setting", "Scripts", "Python functions"], rows)


def settings(_):
    described = {key: member for key, member in builtin_properties().items() if "description" in member}
    rows = [
        (f"`{key}`", shown(member["default"]), member["description"]) for key, member in described.items()
    ]
    return table(["Key", "Default", "Meaning"], sorted(rows))


def shown(value):
    if value in (None, "", (), [], {}):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def type_of(schema, root):
    if "$ref" in schema:
        return type_of(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "enum" in schema:
        return ", ".join(shown(value) for value in schema["enum"] if value is not None)
    kinds = schema.get("type", "any")
    if choices := schema.get("anyOf") or (
        [schema | {"type": kind} for kind in kinds] * (type(kinds) is list)
    ):
        return " or ".join(
            dict.fromkeys(type_of(each, root) for each in choices if each.get("type") != "null")
        )
    if kinds == "array" and schema.get("items"):
        return f"list of {type_of(schema['items'], root)}"
    return "path" if PATH_KEYWORD in schema else kinds


def skill_section(definition):
    schema = definition.parameters_schema
    rows = [
        (
            f"`{name}`",
            type_of(parameter, schema),
            "required" if name in schema.get("required", ()) else shown(parameter.get("default")),
            prose(parameter.get("description", "")),
        )
        for name, parameter in schema.get("properties", {}).items()
    ]
    facts = [f"Limits: {definition.timeout_seconds:g} s"]
    facts[0] += "" if definition.sandbox_level == "none" else f", {definition.memory_limit_mb} MB"
    facts += ["Uses the network"] * definition.requires_network + ["Off by default"] * (
        definition.pack in OPT_IN
    )
    facts += [f"Also called {', '.join(map(shown, definition.aliases))}"] * bool(definition.aliases)
    parameters = table(["Parameter", "Type", "Default", "Meaning"], rows) if rows else ""
    return f"### {definition.name}\n\n{prose(definition.description)}\n\n{'. '.join(facts)}.\n\n{parameters}"


async def built_in_skills():
    with tempfile.TemporaryDirectory() as workspace:
        config = SkillsConfig(enable_builtin=True, builtin_skills=["default", *OPT_IN], workspace=workspace)
        async with Runtime(config) as runtime:
            assert not runtime.registry.broken_packs, runtime.registry.broken_packs
            return sorted(runtime.registry.list_skills(), key=lambda each: each.name)


@cache
def catalogue():
    return asyncio.run(built_in_skills())


def skills(pack):
    sections = [skill_section(each) for each in catalogue() if pack in (each.pack, each.name)]
    assert sections, f"There is no built-in pack {pack}."
    return "\n".join(sections)


WRITERS = {
    "options": options,
    "commands": commands,
    "keys": keys,
    "errors": errors,
    "limits": limits,
    "settings": settings,
    "skills": skills,
}


def current(page):
    """The page's text as it should be."""
    return PART.sub(lambda part: f"{part[1]}{WRITERS[part[2]](part[3]).strip()}\n{part[4]}", page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        if (text := current(page)) != page.read_text():
            page.write_text(text)
