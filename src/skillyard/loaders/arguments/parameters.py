"""Turns one recorded `add_argument` call into a Parameter."""

import ast
import math
import re
from typing import Any

from msgspec.structs import replace

from skillyard.skills.command_line.model import REMAINDER, Action, Parameter, ValueType
from skillyard.skills.command_line.schema import default_note, sentences

from .folding import items_of
from .parsers import Argument, Parser, setting
from .values import UNKNOWN, Budget, Class, Function, Imported, Prose, Span, Uncertain, current, is_data

MAX_LISTED_RANGE = 20
MAX_TEXT = 4_000
_OPTIONAL_BOOLEAN = Imported("argparse.BooleanOptionalAction")
_ACTIONS: dict[object, Action] = {
    **dict.fromkeys(("store_true", "store_false", "store_const", "append_const", _OPTIONAL_BOOLEAN), "flag"),
    None: "store",
    "store": "store",
    "count": "count",
    "append": "append",
    "extend": "extend",
}
_TYPES: dict[str, ValueType] = {"int": "integer", "float": "number", "bool": "boolean"}
_PYTHON_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


def text_of(value: object) -> str:
    text = value.text if isinstance(value, Prose) else value if isinstance(value, str) else ""
    return (text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…").strip()


def one_line(text: str, budget: Budget) -> str:
    budget.spend(len(text) // 16)
    return " ".join(text.split())


def describe(argument: Argument, name: str, parser: Parser, budget: Budget, keeps_default: bool) -> Parameter:
    settings = {key: current(value) for key, value in argument.settings.items()}
    nargs = setting(argument, "nargs", int | str, None)
    action = _action(settings.get("action"), nargs)
    if action in ("flag", "count"):
        nargs, kind = None, "boolean" if action == "flag" else "integer"
    else:
        kind = _value_type(settings.get("type"), budget)
    if not (nargs in (None, "?", "*", "+", REMAINDER) or (type(nargs) is int and nargs > 0)):
        raise Uncertain("an unusual nargs")
    if (action == "extend" and nargs in (None, "?")) or (action != "store" and not argument.flags):
        raise Uncertain("an unusual action")
    if action != "store" and nargs == REMAINDER:
        raise Uncertain("a repeated remainder")
    required = (
        setting(argument, "required", int, False) if argument.flags else nargs not in ("?", "*", REMAINDER)
    )
    parameter = Parameter(name, argument.flag, action, kind, nargs, required=bool(required))  # type: ignore[arg-type]
    parameter = _with_choices(parameter, settings, budget)
    default = settings.get("default")
    default = default if budget.is_known(default) else UNKNOWN
    parameter = replace(parameter, help=one_line(_help(settings.get("help"), default, parameter), budget))
    if action == "flag":
        budget.spend(len(parser.arguments) // 4)
        return _as_switch(parameter, argument, parser, keeps_default)
    return _with_default(parameter, default, settings, keeps_default)


def _action(action: Any, nargs: object) -> Action:
    # Without an __init__ of its own, an action takes its words as the declaration says.
    if (
        isinstance(action, Class)
        and action.foreign == {"argparse.Action"}
        and action.find("__init__") is UNKNOWN
    ):
        return "flag" if nargs == 0 else "store"
    if isinstance(action, str | Imported | None) and action in _ACTIONS:
        return _ACTIONS[action]
    raise Uncertain("an unknown action")


def _value_type(converter: object, budget: Budget) -> ValueType:
    if isinstance(converter, Imported):
        return _TYPES.get(converter.name, "string")
    if not isinstance(converter, Function) or not converter.node.args.args:
        return "string"
    # A checker such as positive_int takes a number if, messages aside, it does nothing else with its text.
    text = converter.node.args.args[0].arg
    readers: set[str] = set()
    pending: list[ast.AST] = [converter.node]
    while pending:
        budget.spend()
        match node := pending.pop():
            case ast.Call(ast.Name("int" | "float" as reader), [ast.Name(name)], []) if name == text:
                readers.add(reader)
            case ast.Name(name) if name == text:
                return "string"
            case ast.ExceptHandler(body=[*_, last]) if not isinstance(last, ast.Raise):
                return "string"
            case _ if not isinstance(node, ast.Raise):
                pending += ast.iter_child_nodes(node)
    return "number" if "float" in readers else "integer" if readers else "string"


def _with_choices(parameter: Parameter, settings: dict[str, Any], budget: Budget) -> Parameter:
    """Choices that are not known are left for the script to check."""
    choices = settings.get("choices")
    if parameter.nargs == REMAINDER or parameter.type == "boolean":
        return parameter
    numbers = choices.numbers if isinstance(choices, Span) else choices
    if isinstance(numbers, range) and numbers.step == 1 and numbers[MAX_LISTED_RANGE:]:
        return replace(parameter, bounds=(numbers[0], numbers[-1]) if parameter.type == "integer" else None)
    items = items_of(choices) or []
    if not budget.is_known(items) or not all(_is_a(parameter.type, x) for x in items if x is not None):
        return parameter
    return replace(parameter, choices=tuple(dict.fromkeys(item for item in items if item is not None)))


def _is_a(kind: ValueType, value: object) -> bool:
    return type(value) in _PYTHON_TYPES[kind] and (not isinstance(value, float) or math.isfinite(value))


def _help(text: object, default: object, parameter: Parameter) -> str:
    fields = {"default": "…" if default is UNKNOWN else str(default)[:200]}
    fields["choices"] = ", ".join(map(str, parameter.choices))[:200] or "…"

    def fill(match: re.Match[str]) -> str:
        return fields.get(match[1], "…") if match[1] else "%"

    return re.sub(r"%%|%\((\w+)\)[\d.]*[a-z]", fill, text_of(text))


def _as_switch(parameter: Parameter, argument: Argument, parser: Parser, keeps_default: bool) -> Parameter:
    action = argument.settings.get("action")
    sharers = [each for each in parser.arguments if each.dest == argument.dest]
    # The first argument to name a dest gives it its default.
    default = sharers[0].settings.get("default", sharers[0].settings.get("action") == "store_false")
    if action == _OPTIONAL_BOOLEAN:
        off = f"--no-{parameter.flag[2:]}" if parameter.flag.startswith("--") else None
        default = argument.settings.get("default")
        keeps_default &= isinstance(default, bool) and not parameter.required
        return replace(parameter, off=off, default=default if keeps_default else None)
    if action == "store_true" and default is True:
        opposites = (each.flag for each in sharers if each.settings.get("action") == "store_false")
        return replace(parameter, off=next(opposites, None))
    keeps_default &= is_data(default) and not parameter.required
    return replace(parameter, default=False if keeps_default else None)


def _with_default(parameter: Parameter, default: Any, settings: dict[str, Any], keep: bool) -> Parameter:
    is_list = isinstance(default, list | tuple)
    items = list(default) if is_list else [default]
    scalar = all(_is_a("string", item) or _is_a("number", item) or isinstance(item, bool) for item in items)
    if parameter.required or not scalar or not items:
        return parameter
    if parameter.action in ("append", "extend"):
        return replace(parameter, help=sentences([parameter.help, f"Values are added to {items}."]))
    converter = settings.get("type")
    # argparse converts a default only if it is one string, so any other must be the converted value already.
    converted = isinstance(default, str) or converter in (None, *map(Imported, ("str", *_TYPES)))
    low, high = parameter.bounds or (None, None)
    if (
        keep
        and converted
        and settings.get("action") in (None, "store")
        and is_list == parameter.takes_list
        and (not isinstance(parameter.nargs, int) or len(items) == parameter.nargs)
        and all(_is_a(parameter.type, item) for item in items)
        and all(item in parameter.choices for item in items if parameter.choices)
        and all(low <= item <= high for item in items if parameter.bounds)
    ):
        return replace(parameter, default=items if is_list else default)
    return replace(parameter, help=sentences([parameter.help, default_note(default, parameter.help)]))
