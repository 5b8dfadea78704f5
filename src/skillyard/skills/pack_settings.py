"""What a pack's skills find in `context.settings`."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from skillyard.skills.builtin_settings import builtin_schemas
from skillyard.skills.config import SkillsConfig
from skillyard.skills.config_variables import read_paths_in, variables_in, with_read_paths, with_variables
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.hints import Schema
from skillyard.skills.model_store import NO_MODEL, installed_model
from skillyard.skills.settings_schema import (
    KEEP_UNSET_VARIABLES,
    SettingsSchema,
    holder_of,
    is_from_toolkit,
    model_settings,
    with_defaults,
)


class Resolved(NamedTuple):
    values: dict[str, Any]
    readable: tuple[str, ...]
    """The files and models that the values name, which the call may read."""


class PackSettings:
    """Joins a pack's schema to the operator's config. The loader makes one for each pack with `settings`.

    Values are worked out for each call, since variables and installed models change while a server runs.
    """

    def __init__(self, config: SkillsConfig, pack: str, written: Schema, builtin: bool) -> None:
        self._config, self._pack, self._written, self._builtin = config, pack, written, builtin
        # Resolved once, so that a link which appears later cannot lead the grant elsewhere.
        named = [*config.builtin_settings.values()] if builtin else []
        named += config.pack_settings.get(pack, {}).values()
        self._real_paths = {path: os.path.realpath(os.path.expanduser(path)) for path in read_paths_in(named)}

    @cached_property
    def schema(self) -> SettingsSchema:
        """Raises ValueError if it cannot be used. Most commands never need a built-in pack's."""
        return SettingsSchema(self._written)

    @property
    def read_paths(self) -> list[str]:
        """What the operator has granted with `{read_path: PATH}`."""
        named = read_paths_in([*self._stated().values()]) if self._real_paths else ()
        return [self._real_paths[path] for path in named if path in self._real_paths]

    @property
    def model_kinds(self) -> list[str]:
        """Those whose installed model it may read."""
        stated, paths = self._stated(), [path for path, _ in model_settings(self.schema.root)]
        return [path[-1] for path in paths if self._builtin or path[-1] in holder_of(stated, path)]

    def problems(self) -> list[str]:
        return list(self._problems(self._filled_in()))

    def resolve(self) -> Resolved:
        """Raises SkillUnavailableError if the skill cannot have what its schema promises."""
        stated = self._filled_in()
        for key, value in stated.items():
            unset = next(variables_in(value), None)
            if unset and not self.schema.properties.get(key, {}).get(KEEP_UNSET_VARIABLES):
                raise SkillUnavailableError(
                    f"The config's {self._place_of(key)} needs the variable {unset}. Set it where Skillyard "
                    "starts."
                )
        if problems := list(self._problems(stated)):
            raise SkillUnavailableError(f"Mend the config: {' '.join(problems)}")
        stated = self.schema.coerced(stated)
        values = with_defaults(stated, self.schema.root)
        return Resolved(values, (*self.read_paths, *self._find_models(stated, values)))

    def _stated(self) -> dict[str, Any]:
        # The config's own keys hold credentials. A pack on disk gets those of the toolkit alone.
        members = self.schema.properties.items()
        shared = [key for key, member in members if self._builtin or is_from_toolkit(key, member)]
        return self._config.stated_settings(shared) | dict(self._config.pack_settings.get(self._pack, {}))

    def _filled_in(self) -> dict[str, Any]:
        return {
            key: with_read_paths(with_variables(value), lambda path: self._real_paths.get(path, path))
            for key, value in self._stated().items()
        }

    def _problems(self, stated: Mapping[str, Any]) -> Iterator[str]:
        yield from self.schema.problems(stated, self._place_of)
        for path in self.read_paths:
            if not os.path.exists(path):
                yield f"{self._place_of('')} names {path}, which does not exist."

    def _place_of(self, key: str) -> str:
        """A key as the operator wrote it."""
        if key and key not in self._config.pack_settings.get(self._pack, {}):
            return key
        return f"pack_settings.{self._pack}.{key}".rstrip(".")

    def _find_models(self, stated: dict[str, Any], values: dict[str, Any]) -> list[str]:
        """Puts each model's folder in place of its name, or "" if the operator's choice is not installed."""
        folders = []
        for path, _ in model_settings(self.schema.root):
            kind, holder = path[-1], holder_of(values, path)
            source, is_chosen = holder.pop(kind, None), kind in holder_of(stated, path)
            if not isinstance(source, str) or source == NO_MODEL or not (is_chosen or self._builtin):
                continue
            if (folder := installed_model(self._config.cache_home(), kind, source)) or is_chosen:
                holder[kind] = folder
                folders.append(folder)
        return list(filter(None, folders))


def builtin_values(config: SkillsConfig, pack: str) -> dict[str, Any]:
    """A built-in pack's `context.settings`, for code that calls its functions directly."""
    return PackSettings(config, pack, builtin_schemas()[pack], builtin=True).resolve().values
