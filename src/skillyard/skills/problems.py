"""Puts what the validator found wrong into sentences that a model or a person can act on."""

import reprlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

import jsonschema_rs

from skillyard.skills.coercion import Expected
from skillyard.skills.errors import did_you_mean
from skillyard.skills.hints import Schema
from skillyard.skills.schema import branches, types_of
from skillyard.skills.subschemas import map_subschemas

MAX_REPORTED_PROBLEMS = 20
MAX_FULLY_CHECKED_VALUES = 5000
"""The validator collects every error before it gives one. In larger arguments it looks for the first only."""
_Kind = jsonschema_rs.ValidationErrorKind
_CHOICES = ("anyOf", "oneOf")


def explain(error: jsonschema_rs.ValidationError, expected: Expected) -> Iterator[str]:
    """Sentences without their subject, which is the skill. `expected` is that of the whole arguments."""
    kind, path = error.kind, error.instance_path
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    prefix, here = f"{place}." if place else "", expected.at(path)
    if isinstance(kind, _Kind.AdditionalProperties | _Kind.UnevaluatedProperties):
        for name in kind.unexpected[:MAX_REPORTED_PROBLEMS]:
            hint = did_you_mean(name, here.names) or f" It takes: {', '.join(here.names) or 'nothing'}."
            yield f"has no parameter '{prefix}{name[:80]}'.{hint}"
        return
    if isinstance(kind, _Kind.Required):
        yield f"needs the parameter '{prefix}{kind.property}'."
        return
    reason = error.message
    if isinstance(kind, _Kind.AnyOf | _Kind.OneOfNotValid):
        if causes := _nearest_option(kind.context, path):
            for cause in causes:
                yield from explain(cause, expected)
            return
        types = " or ".join(f'"{name}"' for name in sorted(here.types - {"null"} or here.types))
        reason = f"the value is not of type {types}" if types else "no value is allowed there"
    elif isinstance(kind, _Kind.OneOfMultipleValid):
        reason = "it fits more than one of the forms that are allowed, so give only one of them"
    elif isinstance(kind, _Kind.Enum):
        reason = f"choose from {', '.join(map(repr, list(kind.options)[:50]))}"
    subject = f"{reprlib.repr(error.instance)} for '{place}'" if place else "these arguments"
    yield f"cannot take {subject}: {reason}."


def _nearest_option(options: list[list[Any]], path: list[str | int]) -> list[Any]:
    """Why the option that the caller most likely meant has refused the value. It is one of the right type."""

    def has_right_type(causes: list[Any]) -> bool:
        return not any(isinstance(cause.kind, _Kind.Type) and cause.instance_path == path for cause in causes)

    def distance(causes: list[Any]) -> tuple[int, int]:
        # A wrong constant, such as a `kind`, says that another option was meant.
        return sum(isinstance(cause.kind, _Kind.Constant) for cause in causes), len(causes)

    return min(filter(has_right_type, options), key=distance, default=[])


def is_large(arguments: Any) -> bool:
    waiting, room = [arguments], MAX_FULLY_CHECKED_VALUES
    while waiting and room >= 0:
        if isinstance(value := waiting.pop(), dict | list):
            room -= len(value)
            waiting += islice(value.values() if isinstance(value, dict) else value, MAX_FULLY_CHECKED_VALUES)
    return room < 0


def for_first_error(root: Schema) -> Schema:
    """A schema that accepts the same values, but whose choices do not collect the errors of every option.

    A value that fits no option is checked against those of its own type, as plain rules.
    """

    def rewrite(schema: Schema, _: str = "") -> Schema:
        copy = map_subschemas(schema, rewrite)
        for keyword in filter(schema.__contains__, _CHOICES):
            pairs = zip(schema[keyword], copy.pop(keyword), strict=True)
            typed = [(sorted(types_of(branches([option], root))), rewritten) for option, rewritten in pairs]
            rules = [{"if": {"type": types}, "then": option} if types else option for types, option in typed]
            if every_type := sorted({name for types, _ in typed for name in types} - {"null"}):
                rules.append({"type": every_type})
            choice = {"if": {keyword: schema[keyword]}, "else": {"allOf": [*rules, False]}}
            copy["allOf"] = [*copy.get("allOf", ()), choice]
        return copy

    return rewrite(root)
