"""Which values a composition's step is given, by what its skill declares."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from skillyard.compose.references import own_copy
from skillyard.skills import jsonvalue
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillValidationError, nearest_choice
from skillyard.skills.paths import PATH_KEYWORD
from skillyard.skills.schema import branches, member_schemas, types_of

NOTHING: Any = object()
"""The previous output of a first step."""


class Parameters(NamedTuple):
    """The parameters of one skill."""

    names: tuple[str, ...]
    required: tuple[str, ...]
    texts: frozenset[str]
    takes_any: bool

    @classmethod
    def of(cls, definition: SkillDefinition) -> "Parameters":
        root = definition.parameters_schema
        schemas = branches([root], root)
        names = tuple({name: None for schema in schemas for name in schema.get("properties", ())})
        texts = frozenset(
            name for name in names if types_of(member_schemas(schemas, name, root)) - {"null"} == {"string"}
        )
        takes_any = bool(root.get("additionalProperties", not names and "properties" not in root))
        return cls(names, tuple(root.get("required", ())), texts, takes_any)

    def bind(self, stated: dict[str, Any], offered: Mapping[str, Any], previous: Any) -> dict[str, Any]:
        """Adds what is offered and declared. A sole required parameter that is left takes `previous`."""
        names, required, texts, takes_any = self
        for name in offered if takes_any else names:
            if name in offered and name not in stated:
                stated[name] = own_copy(offered[name])
        if previous is not NOTHING and len(left := [name for name in required if name not in stated]) == 1:
            wants_text = left[0] in texts and previous is not None
            stated[left[0]] = jsonvalue.as_text(previous) if wants_text else own_copy(previous)
        return stated


def refuse_misspelling(given: Mapping[str, Any], read: frozenset[str], subject: str) -> None:
    """A value that no step reads is passed over, but `dryrun` must not leave `dry_run` at its default."""
    for key in given.keys() - read:
        if (meant := _nearest(str(key)[:200], read)) and meant not in given:
            raise SkillValidationError(
                f"No step of {subject} takes {str(key)[:200]!r}. Did you mean {meant!r}?"
            )


@lru_cache(maxsize=1024)
def _nearest(key: str, names: frozenset[str]) -> str | None:
    return nearest_choice(key, names, likeness=0.8)


def without_paths(schema: Any) -> Any:
    """A path stays text until it reaches the step that uses it, where it is checked and granted."""
    if isinstance(schema, dict):
        return {key: without_paths(item) for key, item in schema.items() if key != PATH_KEYWORD}
    return list(map(without_paths, schema)) if isinstance(schema, list) else schema
