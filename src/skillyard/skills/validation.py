"""The one validator: coerces arguments, reports all that is wrong with them, and fills in defaults."""

import reprlib
from collections.abc import Callable, Iterator
from copy import deepcopy
from datetime import datetime, time
from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs

from skillyard.skills import jsonvalue
from skillyard.skills.coercion import coerce
from skillyard.skills.errors import SkillValidationError, did_you_mean
from skillyard.skills.hints import Schema
from skillyard.skills.paths import PATH_KEYWORD
from skillyard.skills.schema import branches, check_expansion, member_schemas

MAX_REPORTED_PROBLEMS = 20
_Kind = jsonschema_rs.ValidationErrorKind
_OPENING_KEYWORDS = {"additionalProperties", "unevaluatedProperties"}
_COMBINING_KEYWORDS = {"allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas"}


def validator_for(schema: Schema) -> "Validator":
    """Raises ValueError for a schema that is invalid or refers to another document."""
    return _compile(jsonvalue.encode(schema))


@lru_cache(maxsize=1024)
def _compile(encoded: bytes) -> "Validator":
    return Validator(jsonvalue.decode(encoded), names_paths=f'"{PATH_KEYWORD}"'.encode() in encoded)


def close_object(schema: Schema) -> None:
    """Makes an object that lists its properties refuse others, unless it says what they may be."""
    if "properties" in schema and not _OPENING_KEYWORDS & schema.keys():
        combined = _COMBINING_KEYWORDS & schema.keys()
        schema["unevaluatedProperties" if combined else "additionalProperties"] = False


class Validator:
    def __init__(
        self, schema: Schema, names_paths: bool, formats: dict[str, Callable[[str], bool]] | None = None
    ) -> None:
        close_object(schema)
        formats = _LOCAL_TIME_FORMATS | (formats or {})
        check_expansion(schema)
        self.schema = schema
        self.names_paths = names_paths
        try:
            self._compiled = jsonschema_rs.validator_for(
                schema, validate_formats=True, formats=formats, mask="the value", offline=True
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(f"the schema is not valid: {getattr(error, 'message', error)}") from error
        self._defaults = {
            name: member["default"]
            for name, member in schema.get("properties", {}).items()
            if isinstance(member, dict) and "default" in member
        }
        self._shares_defaults = any(isinstance(value, list | dict) for value in self._defaults.values())

    def prepare(self, params: Any, skill_name: str) -> dict[str, Any]:
        """Valid arguments with their defaults, or an error that lists every problem."""
        try:
            valid = type(params) is dict and self._compiled.is_valid(params)
        except ValueError:
            valid = False
        if not valid:
            params, problems = self.repair(params)
            if problems:
                raise SkillValidationError(" ".join(f"{skill_name} {problem}" for problem in problems))
        if not self._defaults:
            return dict(params)
        return {**(deepcopy(self._defaults) if self._shares_defaults else self._defaults), **params}

    def repair(self, params: Any) -> tuple[Any, list[str]]:
        """The arguments after coercion, and what is still wrong, as sentences without their subject."""
        try:
            if isinstance(params, str):
                params = jsonvalue.decode(params)
            jsonvalue.refuse_bytes(params)
            params = coerce(jsonvalue.plain({} if params is None else params), self.schema)
            if not isinstance(params, dict):
                return params, [f"takes its arguments as an object, not as {reprlib.repr(params)}."]
            errors = self._compiled.iter_errors(params)
            problems = (problem for error in errors for problem in self._explain(error))
            return params, list(islice(problems, MAX_REPORTED_PROBLEMS))
        except RecursionError:
            return params, ["got arguments that are nested too deeply."]
        except (TypeError, ValueError) as error:
            return params, [f"takes its arguments as JSON values: {error}."]

    def _explain(self, error: jsonschema_rs.ValidationError) -> Iterator[str]:
        kind, path = error.kind, error.instance_path
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
        prefix = f"{place}." if place else ""
        if isinstance(kind, _Kind.AdditionalProperties | _Kind.UnevaluatedProperties):
            known = self.names_at(path)
            for name in kind.unexpected[:MAX_REPORTED_PROBLEMS]:
                hint = did_you_mean(name, known) or f" It takes: {', '.join(known) or 'nothing'}."
                yield f"has no parameter '{prefix}{name[:80]}'.{hint}"
        elif isinstance(kind, _Kind.Required):
            yield f"needs the parameter '{prefix}{kind.property}'."
        elif isinstance(kind, _Kind.AnyOf) and (causes := _only_real_option(kind.context)):
            for cause in causes:
                yield from self._explain(cause)
        else:
            reason = error.message
            if isinstance(kind, _Kind.Enum):
                reason = f"choose from {', '.join(map(repr, list(kind.options)[:50]))}"
            subject = f"{reprlib.repr(error.instance)} for '{place}'" if place else "these arguments"
            yield f"cannot take {subject}: {reason}."

    def errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        return self._compiled.iter_errors(value)

    def names_at(self, path: list[str | int]) -> list[str]:
        """The properties that the schema lists for the object at this place in a value."""
        schemas = branches([self.schema], self.schema)
        for step in path:
            schemas = member_schemas(schemas, step, self.schema)
        return [name for schema in schemas for name in schema.get("properties", ())]


def _only_real_option(options: list[list[Any]]) -> list[Any]:
    """For an optional value, why its own type refused it. That it is not null helps nobody."""
    real = [causes for causes in options if getattr(causes[0].kind, "types", None) != ["null"]]
    return real[0] if len(real) == 1 else []


def _parses_with(parse: Callable[[str], object]) -> Callable[[str], bool]:
    def check(text: str) -> bool:
        try:
            parse(text)
        except ValueError:
            return False
        return not text.isdigit()  # pydantic would read that as a count of seconds.

    return check


# RFC 3339 demands an offset, but a `datetime` hint also takes the local times that people and models write.
_LOCAL_TIME_FORMATS = {
    "date-time": _parses_with(datetime.fromisoformat),
    "time": _parses_with(time.fromisoformat),
}
