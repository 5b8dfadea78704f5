"""The one validator: coerces arguments, reports all that is wrong with them, and fills in defaults."""

import reprlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from datetime import datetime, time
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs

from skillyard.skills import jsonvalue
from skillyard.skills.coercion import Expected, coerce
from skillyard.skills.errors import SkillValidationError
from skillyard.skills.hints import Schema
from skillyard.skills.paths import PATH_KEYWORD
from skillyard.skills.problems import MAX_REPORTED_PROBLEMS, explain, for_first_error, is_large
from skillyard.skills.schema import check_expansion

_OPENING_KEYWORDS = {"additionalProperties", "unevaluatedProperties"}
_COMBINING_KEYWORDS = {"allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas"}


def validator_for(schema: Schema) -> "Validator":
    """Raises ValueError for a schema that is invalid or refers to another document."""
    return _validator_of(jsonvalue.encode(schema))


@lru_cache(maxsize=1024)
def _validator_of(encoded: bytes) -> "Validator":
    return Validator(jsonvalue.decode(encoded), names_paths=f'"{PATH_KEYWORD}"'.encode() in encoded)


def close_object(schema: Schema) -> None:
    """Makes an object that lists its properties refuse others, unless it says what they may be."""
    if "properties" in schema and not _OPENING_KEYWORDS & schema.keys():
        combined = _COMBINING_KEYWORDS & schema.keys()
        schema["unevaluatedProperties" if combined else "additionalProperties"] = False


class Validator:
    """Checks the arguments of every skill that has one schema."""

    def __init__(
        self, schema: Schema, names_paths: bool, formats: dict[str, Callable[[str], bool]] | None = None
    ) -> None:
        close_object(schema)
        check_expansion(schema)
        self.schema = schema
        self.names_paths = names_paths
        self._formats = _LOCAL_TIME_FORMATS | (formats or {})
        self._compiled = _compiled(schema, self._formats)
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
            params = coerce(jsonvalue.plain({} if params is None else params), self._expected)
            if not isinstance(params, dict):
                return params, [f"takes its arguments as an object, not as {reprlib.repr(params)}."]
            errors = self.errors(params)
            problems = (problem for error in errors for problem in explain(error, self._expected))
            return params, list(islice(problems, MAX_REPORTED_PROBLEMS))
        except RecursionError:
            return params, ["got arguments that are nested too deeply."]
        except (TypeError, ValueError) as error:
            return params, [f"takes its arguments as JSON values: {error}."]

    def errors(self, params: dict[str, Any]) -> Iterable[jsonschema_rs.ValidationError]:
        if self._compiled.is_valid(params):
            return []
        if not is_large(params):
            return self._compiled.iter_errors(params)
        try:
            self._for_large_arguments.validate(params)
        except jsonschema_rs.ValidationError as first:
            return [first]
        return self._compiled.iter_errors(params)

    def names_at(self, path: list[str | int]) -> list[str]:
        """The keys that an object may have at this place."""
        return self._expected.at(path).names

    @cached_property
    def _for_large_arguments(self) -> jsonschema_rs.Validator:
        with suppress(ValueError):  # A reference may lead into a choice, which the rewriting has moved.
            return _compiled(for_first_error(self.schema), self._formats)
        return self._compiled

    @cached_property
    def _expected(self) -> Expected:
        return Expected.of(self.schema)


def _compiled(schema: Schema, formats: dict[str, Callable[[str], bool]]) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(
            schema, validate_formats=True, formats=formats, mask="the value", offline=True
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"the schema is not valid: {getattr(error, 'message', error)}") from error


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
