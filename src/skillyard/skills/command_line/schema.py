"""The flat JSON Schema of a command and its subcommands."""

import copy
import json
from collections import defaultdict
from typing import Any

from .model import Command, Parameter

Schema = dict[str, Any]
MAX_COUNT = 100


def object_schema(root: Command, selector: str) -> Schema:
    properties: Schema = {}
    uses: dict[str, list[tuple[str, Parameter, str]]] = defaultdict(list)
    for label, command in _commands(root, ""):
        for parameter in command.parameters:
            uses[parameter.name].append((label, parameter, _describe(parameter, command, bool(label))))
    if root.subcommands:
        properties[selector] = _selector_schema(root)
    for name, variants in uses.items():
        properties[name] = _union([_shape(parameter) for _, parameter, _ in variants])
        if description := _merge_descriptions([(label, text) for label, _, text in variants]):
            properties[name]["description"] = description
    for name, default in root.defaults().items():
        properties[name]["default"] = copy.copy(default)

    schema: Schema = {"type": "object", "properties": properties, "additionalProperties": False}
    if required := [selector] * root.needs_subcommand + _required((root,)):
        schema["required"] = required
    needs: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for words, path in root.routes():
        if names := _required(path[1:]):
            needs[tuple(names)].append(words)
    if needs:
        schema["allOf"] = [
            {
                "if": {"properties": {selector: {"enum": chosen}}, "required": [selector]},
                "then": {"required": list(wanted)},
            }
            for wanted, chosen in needs.items()
        ]
    return schema


def _commands(command: Command, label: str) -> list[tuple[str, Command]]:
    found = [(label, command)]
    for subcommand in command.subcommands:
        found += _commands(subcommand, f"{label} {subcommand.names[0]}".strip())
    return found


def _required(path: tuple[Command, ...]) -> list[str]:
    return list(dict.fromkeys(each.name for command in path for each in command.parameters if each.required))


def _selector_schema(root: Command) -> Schema:
    lines = ["The subcommand to run."]
    for label, command in _commands(root, "")[1:]:
        aliases = f" (or {', '.join(command.names[1:])})" if command.names[1:] else ""
        if command.help or aliases:
            lines.append(f"{label}{aliases}: {command.help}".rstrip(": "))
    choices = [words for words, _ in root.routes() if words]
    return {"type": "string", "enum": choices, "description": "\n".join(lines)}


def _shape(parameter: Parameter) -> Schema:
    if parameter.action == "count":
        return {"type": "integer", "minimum": int(parameter.required), "maximum": MAX_COUNT}
    shape: Schema = {"type": parameter.type}
    if parameter.choices:
        shape["enum"] = list(parameter.choices)
    if parameter.bounds:
        shape["minimum"], shape["maximum"] = parameter.bounds
    nargs = parameter.nargs
    if parameter.action != "extend":
        if nargs == "?":
            shape = _union([shape, {"type": "boolean"}]) if parameter.flag else shape
        elif isinstance(nargs, int):
            shape = {"type": "array", "items": shape, "minItems": nargs, "maxItems": nargs}
        elif nargs:
            shape = {"type": "array", "items": shape} | ({"minItems": 1} if nargs == "+" else {})
    if parameter.action in ("append", "extend"):
        shape = {"type": "array", "items": shape} | ({"minItems": 1} if parameter.required else {})
    return shape


def _union(shapes: list[Schema]) -> Schema:
    """A schema that admits all the shapes. Which one a subcommand wants is checked when it is spelt."""
    options: list[Schema] = [option for shape in shapes for option in shape.get("anyOf", [shape])]
    distinct = list({json.dumps(option): option for option in options}.values())
    if len(distinct) == 1:
        return distinct[0]
    kind = distinct[0]["type"]
    if kind == "array" or any(option["type"] != kind for option in distinct):
        return {"anyOf": distinct}
    if all("enum" in option for option in distinct):
        return {"type": kind, "enum": list(dict.fromkeys(c for option in distinct for c in option["enum"]))}
    return {"type": kind}


def _describe(parameter: Parameter, command: Command, nested: bool) -> str:
    notes = [parameter.help]
    if parameter.action == "count":
        notes.append(f"How many times to give {parameter.flag}.")
    if parameter.flag and parameter.nargs == "?":
        notes.append(f"true gives {parameter.flag} with no value.")
    if nested and parameter.required:
        notes.append("Required.")
    if nested and parameter.default is not None and parameter.action != "flag":
        notes.append(default_note(parameter.default, parameter.help))
    for group in command.exclusive:
        if parameter.name in group.names:
            notes.append(
                f"Give {'exactly' if group.required else 'at most'} one of: {', '.join(group.names)}."
            )
    return sentences(notes)


def _merge_descriptions(texts: list[tuple[str, str]]) -> str:
    labels: dict[str, list[str]] = defaultdict(list)
    for label, text in texts:
        labels[text].append(label)
    return "\n".join(
        text if "" in takers else f"For {', '.join(takers)}{': ' if text else '.'}{text}"
        for text, takers in labels.items()
    ).strip()


def default_note(default: object, help_text: str) -> str:
    return "" if "default" in help_text.lower() else f"Default: {json.dumps(default, ensure_ascii=False)}."


def sentences(texts: list[str]) -> str:
    *first, last = [text for text in texts if text] or [""]
    return " ".join([*(text if text[-1] in ".!?" else f"{text}." for text in first), last])
