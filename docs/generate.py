"""Writes the reference parts of the manual from the code. Run it with `make docs`.

A page marks each such part with `<!-- generated: KIND WORD ... -->` and `<!-- end -->`. KIND names one of
`WRITERS`, which is called with the words.
"""

import argparse
import ast
import asyncio
import dataclasses
import inspect
import json
import re
import tempfile
import textwrap
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name

from starlette.testclient import TestClient

from skillyard import Runtime, SkillsConfig
from skillyard.cli.commands import COMMANDS
from skillyard.cli.options import add_shared_options
from skillyard.loaders.builtins import OPT_IN
from skillyard.loaders.manifest import Execution, SkillSettings
from skillyard.servers.http import HttpApp
from skillyard.skills.builtin_settings import builtin_properties
from skillyard.skills.definition import PROGRAM_DEFAULTS, PROGRAM_TIMEOUT, SkillDefinition, SkillOptions
from skillyard.skills.errors import ERROR_BY_CODE, SkillRateError
from skillyard.skills.paths import PATH_KEYWORD

PROJECT = Path(__file__).parents[1]
PAGES = sorted([*PROJECT.glob("docs/**/*.md"), *PROJECT.glob("src/skillyard/catalog/**/README.md")])
PART = re.compile(r"(<!-- generated: (\w+) (.*?)-->\n).*?(<!-- end -->)", re.DOTALL)
UNSAID_DEFAULTS = ("", "`false`", "`0`")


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
        if action.option_strings == ["--json"]:
            continue  # The page says once which commands take it.
        value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
        written = " ".join(filter(None, [", ".join(action.option_strings), value]))
        rows.append((f"`{written}`", prose(action.help or "")))
    return table(["Argument", "Meaning"], rows) if rows else ""


def options():
    return arguments_of(add_shared_options)


def commands():
    sections = []
    for name in COMMANDS:
        module = import_module(f"skillyard.cli.commands.{name}")
        paragraphs = [
            f"```\n{text}\n```" if text.startswith("skillyard ") else prose(text)
            for text in module.__doc__.strip().split("\n\n")
        ]
        sections.append("\n\n".join([f"## {name}", *paragraphs, arguments_of(module.add_arguments)]))
    return "\n".join(sections)


def commands_with_json():
    def takes_json(name):
        import_module(f"skillyard.cli.commands.{name}").add_arguments(parser := RecordingParser())
        return any("--json" in action.option_strings for action in parser.arguments)

    *others, last = (f"`{name}`" for name in COMMANDS if not takes_json(name))
    return f"Every command takes `--json`, except {', '.join(others)} and {last}."


def source_of(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def documented_fields(kind):
    """Each field of a class: its name, the statement that declares it, and the docstring below that."""
    for field, after in pairwise([*source_of(kind).body, None]):
        if isinstance(field, ast.AnnAssign | ast.Assign):
            name = (field.target if isinstance(field, ast.AnnAssign) else field.targets[0]).id
            yield name, field, after.value.value if isinstance(after, ast.Expr) else ""


def fields(name):
    """The keys of a file or a setting, from the class that it is read into. Each needs a docstring."""
    rows = []
    for key, field, text in documented_fields(resolve_name(name)):
        assert text, f"{name}.{key} needs a docstring."
        default = shown(field.value.value) if isinstance(field.value, ast.Constant) else ""
        rows.append((f"`{key}`", text if default in UNSAID_DEFAULTS else f"{text} Default: {default}."))
    return table(["Key", "Meaning"], rows)


def skill_options():
    """The options of `@skill`, with their names in pack.yaml and their defaults."""
    function = SkillDefinition("function", "")
    texts = {key: text for key, _, text in documented_fields(SkillDefinition)}
    manifest_keys = {key: f"`{key}`" for key in SkillSettings.__struct_fields__}
    manifest_keys |= {key: f"`execution.{key}`" for key in Execution.__struct_fields__}
    of_scripts = PROGRAM_DEFAULTS | {"timeout_seconds": PROGRAM_TIMEOUT}
    rows = []
    for option in SkillOptions.__annotations__:
        key = {"timeout_seconds": "timeout", "parameters_schema": "parameters"}.get(option, option)
        in_manifest = manifest_keys.get(key, "")
        default = "" if option == "name" else shown(getattr(function, option))
        default += f"; scripts {shown(of_scripts[option])}" if option in of_scripts else ""
        rows.append((f"`{option}`", in_manifest, default, texts[option]))
    return table(["In `@skill`", "In `pack.yaml`", "Default", "Meaning"], rows)


def signature_of(function):
    """As a caller would write it: with its defaults, and without type hints."""
    definition = source_of(function)
    arguments = definition.args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    written = re.sub(r"^(self|cls)(, (/, )?)?", "", ast.unparse(arguments)).replace(", /", "")
    call = f"{definition.name}({written})"
    return f"await {call}" if inspect.iscoroutinefunction(function) else call


def api(owner_name, *members):
    """Some members of a module or a class, each with its signature and its docstring's first paragraph."""
    owner = resolve_name(owner_name)
    attributes = {}
    if inspect.isclass(owner):
        attributes = {key: text for key, _, text in documented_fields(owner)}
    rows = []
    for name in members:
        if name in attributes:
            written, text = name, attributes[name]
        else:
            member = getattr(owner, name)
            written = signature_of(member) if inspect.isfunction(member) else name
            text = inspect.getdoc(member) or ""
        assert text, f"{owner_name}.{name} needs a docstring."
        rows.append((f"`{written}`", prose(text.partition("\n\n")[0])))
    return table([f"In `{owner.__name__}`", "Meaning"], rows)


def parameters(name):
    """A function's parameters, from the `Args:` of its docstring."""
    function = resolve_name(name)
    defaults = {key: each.default for key, each in inspect.signature(function).parameters.items()}
    rows = [
        (f"`{key}`", "required" if defaults[key] is inspect.Parameter.empty else f"`{defaults[key]!r}`", text)
        for key, text in re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", inspect.getdoc(function), re.MULTILINE)
    ]
    return table(["Parameter", "Default", "Meaning"], rows)


def properties(name):
    schema = resolve_name(name)
    rows = [
        (f"`{key}`", type_of(each, schema), each["description"]) for key, each in schema["properties"].items()
    ]
    return table(["Key", "Type", "Meaning"], rows)


@cache
def served(path):
    """What a server with no skills answers."""
    with tempfile.TemporaryDirectory() as folder:
        app = HttpApp(
            Runtime(SkillsConfig(workspace=folder, state_dir=f"{folder}/state", audit=True)), token="t"
        )
        return TestClient(app, "http://localhost").get(path, headers={"Authorization": "Bearer t"}).text


def routes():
    document = json.loads(served("/openapi.json"))

    def keys_of(operation):
        answer = next(each for status, each in operation["responses"].items() if status.startswith("2"))
        schema = answer["content"].get("application/json", {}).get("schema", {})
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        return ", ".join(f"`{key}`" for key in schema.get("properties", ()))

    rows = [
        (f"`{method.upper()} {path}`", operation["description"].partition("\n")[0], keys_of(operation))
        for path, operations in sorted(document["paths"].items())
        for method, operation in operations.items()
    ]
    return table(["Route", "Does", "Main keys of its answer"], rows)


def metrics():
    found = re.findall(r"^# HELP (\w+) (.*)\n# TYPE \w+ (\w+)", served("/metrics"), re.MULTILINE)
    return table(["Metric", "Type", "Meaning"], [(f"`{name}`", kind, text) for name, text, kind in found])


def documented_keys():
    """By the comment that heads their group, the config's keys with their docstrings."""
    source = inspect.getsource(SkillsConfig)
    headings = {number: line[6:] for number, line in enumerate(source.split("\n")) if line[:6] == "    # "}
    groups = {}
    for key, field, text in documented_fields(SkillsConfig):
        assert text, f"The config key {key} needs a docstring."
        heading = headings[max(number for number in headings if number < field.lineno)]
        groups.setdefault(heading, {})[key] = text
    return groups


def keys():
    defaults = dataclasses.asdict(SkillsConfig())
    sections = []
    for heading, group in documented_keys().items():
        rows = [(f"`{key}`", shown(defaults[key]), text) for key, text in group.items()]
        sections.append(f"## {heading}\n\n{table(['Key', 'Default', 'Meaning'], rows)}")
    return "\n".join(sections)


def errors():
    rows = [
        (f"`{kind.code}`", f"`{kind.__name__}`", str(kind.exit_code), str(kind.http_status), kind.__doc__)
        for kind in (*ERROR_BY_CODE.values(), SkillRateError)
    ]
    return table(["Code", "Class", "Exit code", "HTTP status", "When"], sorted(rows, key=lambda row: row[2]))


def settings():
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


def parameter_rows(definition):
    schema = definition.parameters_schema
    return [
        (
            f"`{name}`",
            type_of(parameter, schema),
            "required" if name in schema.get("required", ()) else shown(parameter.get("default")),
            prose(parameter.get("description", "")),
        )
        for name, parameter in schema.get("properties", {}).items()
    ]


def skill_section(definition, shown_above):
    """`shown_above` has the rows of the page's earlier skills, which are only named again."""
    rows = parameter_rows(definition)
    own = [row for row in rows if row not in shown_above]
    limits = f"Limits: {definition.timeout_seconds:g} s"
    facts = [limits if definition.sandbox_level == "none" else f"{limits}, {definition.memory_limit_mb} MB"]
    if definition.requires_network:
        facts.append("Uses the network")
    if definition.aliases:
        facts.append(f"Also called {', '.join(map(shown, definition.aliases))}")
    if repeated := [row[0] for row in rows if row in shown_above]:
        facts.append(f"Takes {', '.join(repeated)} as above")
    shown_above.update(own)
    listed = "\n" + table(["Parameter", "Type", "Default", "Meaning"], own) if own else ""
    return f"### {definition.name}\n\n{prose(definition.description)}\n\n{'. '.join(facts)}.\n{listed}"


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
    shown_above = set()
    sections = [skill_section(each, shown_above) for each in catalogue() if pack in (each.pack, each.name)]
    assert sections, f"There is no built-in pack {pack}."
    return "\n".join(sections)


WRITERS = {
    writer.__name__: writer
    for writer in [
        *(options, commands, commands_with_json, keys, settings, routes, metrics),
        *(errors, api, fields, parameters, properties, skill_options, skills),
    ]
}


def current(page):
    """The page's text as it should be."""

    def written(part):
        return f"{part[1]}{WRITERS[part[2]](*part[3].split()).strip()}\n{part[4]}"

    return PART.sub(written, page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        if (text := current(page)) != page.read_text():
            page.write_text(text)
