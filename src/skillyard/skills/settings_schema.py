"""The JSON Schema under `settings` in a pack.yaml, and the checking of an operator's values against it."""

import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from skillyard.skills import jsonvalue
from skillyard.skills.coercion import Expected, coerce
from skillyard.skills.config_variables import is_variable, read_paths_in, variables_in
from skillyard.skills.errors import did_you_mean
from skillyard.skills.hints import Schema
from skillyard.skills.validation import Validator, close_object

PACKAGE_FOLDER = Path(__file__).resolve().parents[1]
PRIVATE_VARIABLES = "x-private-variables"
"""On a setting: a variable that it names holds credentials, and so can be granted to no pack."""
KEEP_UNSET_VARIABLES = "x-keep-unset-variables"
"""On a setting: an unset `{env: NAME}` in it reaches the skill as it is, and does not refuse the call."""
FROM_TOOLKIT = "x-from-toolkit"
"""Marks the settings that a pack took from a schema of the toolkit's."""

_PUBLISHED = re.compile(r"skillyard(\.\w+)+")
_HOST_RULE = " Write a host's name or address, or a range, with no scheme or path."


class SettingsSchema:
    """One pack's schema, with the published schemas that it refers to written out."""

    def __init__(self, written: Schema) -> None:
        """Raises ValueError for a schema that cannot be used."""
        self.root = expanded(written)
        self.properties: dict[str, Schema] = self.root["properties"]
        self._validator = Validator(self.root, names_paths=False, formats={"host": _is_host})

    def problems(self, values: Mapping[str, Any], place_of: Callable[[str], str]) -> Iterator[str]:
        """Sentences that name each faulty key, as `place_of` spells it. A value may be secret, so none is
        repeated. A variable that is not set is no fault here."""
        for error in self._validator.errors(self.coerced(values)):
            if not is_variable(error.instance) or not error.instance_path:
                yield from self._explain(error, place_of)

    def check_defaults(self) -> None:
        """Raises ValueError for a default that its own schema refuses, or that tries to be a grant."""
        defaults = with_defaults({}, self.root)
        if any(variables_in([*defaults.values()])) or any(read_paths_in([*defaults.values()])):
            raise ValueError("only the operator can write {env: NAME} or {read_path: PATH}, not a default")
        for error in self._validator.errors(defaults):
            if error.instance_path and error.instance is not None and error.schema_path[-1] != "required":
                raise ValueError(f"the default of {next(self._explain(error, str))[:-1]}")

    def coerced(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A variable's text becomes the number that the schema asks for, and an empty key goes."""
        plain: dict[str, Any] = coerce(jsonvalue.plain(dict(values)), Expected.of(self.root))
        return plain

    def _explain(self, error: Any, place_of: Callable[[str], str]) -> Iterator[str]:
        first, *rest = error.instance_path or [""]
        place = place_of(first) + "".join(f"[{step}]" if type(step) is int else f".{step}" for step in rest)
        if unexpected := getattr(error.kind, "unexpected", None):
            known = self._validator.names_at(error.instance_path)
            for key in unexpected:
                hint = did_you_mean(key, known) or f" It takes: {', '.join(known) or 'nothing'}."
                yield f"{place} has no {key[:80]!r}.{hint}"
        elif error.schema_path[-1:] == ["required"]:
            yield f"{place} needs {error.kind.property!r}."
        elif "propertyNames" in error.schema_path:
            name = getattr(error.kind, "error", error).instance
            rule = _HOST_RULE if error.schema_path[-1] == "format" else ""
            yield f"{place} cannot have the key {name!r}.{rule}"
        elif error.schema_path[-1:] == ["enum"]:
            yield f"{place} must be one of: {', '.join(map(str, error.kind.options))}."
        else:
            yield f"{place}: {error.message}."


def expanded(written: Schema) -> Schema:
    """The schema with the properties of each published one that its `$ref` or `allOf` names."""
    schema = deepcopy(written)
    properties, parts = schema.get("properties", {}), schema.pop("allOf", [])
    if not (isinstance(properties, dict) and isinstance(parts, list)):
        raise ValueError("`properties` must be a mapping of names to schemas, and `allOf` a list")
    if not all(isinstance(member, dict) for member in properties.values()):
        raise ValueError("each of its `properties` needs keys and values, such as `type: string`")
    if "$ref" in schema:
        parts.append({"$ref": schema.pop("$ref")})
    for part in parts:
        if isinstance(part, dict) and _PUBLISHED.fullmatch(name := str(part.get("$ref"))):
            properties = deepcopy(_published(name)) | properties
        else:
            schema.setdefault("allOf", []).append(part)
    if not properties or schema.setdefault("type", "object") != "object":
        raise ValueError("it must be the schema of an object, with each setting under `properties`")
    schema["properties"] = properties
    _close(schema)
    return schema


def with_defaults(value: Any, schema: Any, is_top: bool = True) -> Any:
    """A copy in which each object has the defaults of the keys that it lacks."""
    if not isinstance(schema, dict) or (is_variable(value) and not is_top):
        return value
    if isinstance(value, list):
        return [with_defaults(item, schema.get("items"), False) for item in value]
    if not isinstance(value, dict):
        return value
    members = {key: member for key, member in schema.get("properties", {}).items() if type(member) is dict}
    defaults = {key: deepcopy(member["default"]) for key, member in members.items() if "default" in member}
    return {
        key: with_defaults(item, members.get(key, schema.get("additionalProperties")), False)
        for key, item in (defaults | value).items()
    }


def model_settings(schema: Schema, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Schema]]:
    """The settings of `format: model`, each with the keys that lead to it."""
    for key, member in schema.get("properties", {}).items():
        if isinstance(member, dict) and member.get("format") == "model":
            yield (*path, key), member
        elif isinstance(member, dict):
            yield from model_settings(member, (*path, key))


def holder_of(values: Any, path: tuple[str, ...]) -> dict[str, Any]:
    """The mapping that holds the last key of `path`, or an empty one."""
    for key in path[:-1]:
        values = values.get(key) if isinstance(values, dict) else None
    return values if isinstance(values, dict) else {}


@cache
def _published(name: str) -> dict[str, Schema]:
    """The properties in the settings.yaml of one of Skillyard's packages, such as skillyard.toolkit.web."""
    from skillyard.skills.yamlfile import read_yaml

    file = PACKAGE_FOLDER.joinpath(*name.split(".")[1:], "settings.yaml")
    if not file.is_file():
        raise ValueError(f"{name} publishes no settings")
    properties: dict[str, Schema] = read_yaml(file)["properties"]
    if name.startswith("skillyard.toolkit."):
        return {key: member | {FROM_TOOLKIT: name} for key, member in properties.items()}
    return properties


def is_from_toolkit(key: str, member: Schema) -> bool:
    """A pack could write the mark itself, so the toolkit's own schema has the last word."""
    name = member.get(FROM_TOOLKIT)
    if not (isinstance(name, str) and _PUBLISHED.fullmatch(name)):
        return False
    return FROM_TOOLKIT in _published(name).get(key, ())


def _close(schema: Any) -> None:
    """An object that lists its keys takes no others, unless it says so. A misspelt key would be ignored."""
    if not isinstance(schema, dict):
        return
    close_object(schema)
    named = [schema.get(keyword) for keyword in ("properties", "patternProperties", "$defs")]
    members = [member for each in named if isinstance(each, dict) for member in each.values()]
    for inner in (*members, schema.get("items"), schema.get("additionalProperties")):
        _close(inner)


def _is_host(text: str) -> bool:
    """For `format: host`: a host as an operator names one, or `*` for any."""
    from skillyard.skills.hosts import parse_host

    try:
        return text == "*" or bool(parse_host(text))
    except ValueError:
        return False
