"""The settings that the built-in packs declare. A config may state them once, for all of those packs.

Their manifests are read only for a config that states such a setting.
"""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from skillyard.skills.config_variables import with_read_paths, with_variables
from skillyard.skills.hints import Schema
from skillyard.skills.settings_schema import (
    PACKAGE_FOLDER,
    PRIVATE_VARIABLES,
    SettingsSchema,
    expanded,
    holder_of,
    model_settings,
)

CATALOG_FOLDER = PACKAGE_FOLDER / "catalog"


@cache
def builtin_schemas() -> dict[str, Schema]:
    """By the name of each built-in pack, its settings as it wrote them."""
    from skillyard.skills.yamlfile import read_yaml

    manifests = map(read_yaml, sorted(CATALOG_FOLDER.glob("*/pack.yaml")))
    return {manifest["name"]: manifest.get("settings", {}) for manifest in manifests}


@cache
def builtin_properties() -> dict[str, Schema]:
    schemas = map(expanded, filter(None, builtin_schemas().values()))
    return {key: member for schema in schemas for key, member in schema["properties"].items()}


def check_builtin_settings(values: Mapping[str, Any]) -> None:
    schema = SettingsSchema({"properties": builtin_properties()})
    filled = {key: with_read_paths(with_variables(value), str) for key, value in values.items()}
    if problems := list(schema.problems(filled, lambda key: key or "builtin_settings")):
        raise ValueError(" ".join(problems))


def private_settings(*stated: Mapping[str, Any]) -> list[Any]:
    """The values whose variables are for the built-in packs alone."""
    private = [key for key, member in builtin_properties().items() if member.get(PRIVATE_VARIABLES)]
    return [values[key] for values in stated for key in private if key in values]


def anchored(stated: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """Settings from a config file, with each `read_path`, and each model's `./FOLDER`, starting at `base`."""

    def absolute(path: str) -> str:
        return os.path.abspath(base / os.path.expanduser(path))

    values = {
        key: with_read_paths(value, lambda path: {"read_path": absolute(path)})
        for key, value in stated.items()
    }
    for path, _ in model_settings({"properties": builtin_properties()}):
        holder = holder_of(values, path)
        if isinstance(source := holder.get(path[-1]), str) and source.startswith("."):
            holder[path[-1]] = absolute(source)
    return values
