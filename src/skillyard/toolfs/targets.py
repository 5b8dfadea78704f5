"""From a virtual path to a skill, and from its query string to arguments."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote

from skillyard.core.entry import Entry
from skillyard.core.mounts import Mount, segments_of
from skillyard.core.registry import SkillRegistry
from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE, SkillDefinition
from skillyard.skills.errors import SkillLimitError, SkillNotFoundError, SkillValidationError, did_you_mean

MAX_PATH_LENGTH = 4096
MAX_QUERY_LENGTH = MEGABYTE
# With more digits, a guest that holds numbers as doubles would round one.
_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15})?")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Target:
    """What a path would run."""

    mount: Mount
    operation: str
    definition: SkillDefinition
    text_key: str
    """The parameter that `?text=` fills."""
    is_untyped: bool
    """A WASM skill with no schema, whose guest still expects `top_k=5` as a number."""
    metadata: dict[str, str]

    def arguments(self, query: str, data: dict[str, Any] | None = None) -> dict[str, Any]:
        """A query string as arguments. The executor coerces them to the schema."""
        if len(query) > MAX_QUERY_LENGTH:
            raise SkillLimitError("A query string can have 1 MB. Send more as `skill_data`.")
        if not query.isascii() and _SURROGATE.search(query):
            raise SkillValidationError("The query string is not Unicode text. Escape it as UTF-8.")
        try:
            pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
        except UnicodeDecodeError:
            raise SkillValidationError(
                f"{query[:200]!r} is not escaped UTF-8. Write a plain % as %25."
            ) from None
        given: dict[str, list[Any]] = {}
        for key, text in pairs:
            is_guessed = self.is_untyped and key not in ("text", "query")
            given.setdefault(key, []).append(_as_written(text) if is_guessed else text)
        arguments = {key: values if len(values) > 1 else values[0] for key, values in given.items()}
        if data:
            arguments |= data
        if "text" in arguments and self.text_key != "text":
            if "query" in arguments:
                raise SkillValidationError("`text` is another name for `query` here. Give one of the two.")
            arguments["query"] = arguments.pop("text")
        return arguments


def _as_written(text: str) -> Any:
    """A number or a boolean, if JSON would write it just so. `007` and `1.10` stay text."""
    if _SCALAR.fullmatch(text) and jsonvalue.as_json(value := jsonvalue.decode(text)) == text:
        return value
    return text


def find_mount(registry: SkillRegistry, path: str) -> tuple[Mount, list[str]]:
    try:
        if len(path) > MAX_PATH_LENGTH:
            raise ValueError(f"it can have at most {MAX_PATH_LENGTH} characters")
        if "%2f" in path.lower():
            raise ValueError("it cannot hold an escaped slash")
        segments = segments_of(unquote(path))
    except ValueError as error:
        raise SkillNotFoundError(f"{path[:200]!r} is not a ToolFS path: {error}.") from None
    return registry.mounts.find(segments)


def find_target(registry: SkillRegistry, path: str) -> Target:
    mount, below = find_mount(registry, path)
    operation, entry = _operation(registry, mount, below[-1] if below else None)
    declared = entry.definition.parameters_schema.get("properties", {})
    metadata = {"skill_name": mount.name, "skill_version": mount.version}
    # Where both names would be refused, the error should quote the one that was typed.
    refuses_query = "query" not in declared and entry.validator.schema.get("additionalProperties") is False
    text_key = "text" if "text" in declared or refuses_query else "query"
    is_untyped = entry.origin == "wasm" and not declared
    return Target(mount, operation, entry.definition, text_key, is_untyped, metadata)


def _operation(registry: SkillRegistry, mount: Mount, wanted: str | None) -> tuple[str, Entry]:
    name, pack = mount.name, registry.packs.get(mount.name)
    if wanted is None and pack and pack.default_skill:
        wanted = pack.default_skill.removeprefix(f"{name}.")
    # Looked up by name first, since a pack can hold very many.
    is_named = pack and wanted and registry.is_taken(full_name := f"{name}.{wanted}")
    if wanted and is_named and (entry := registry.lookup(full_name)).definition.pack == name:
        return wanted, entry
    operations = registry.mounts.operations(name)
    if wanted is None and len(operations) == 1:
        [wanted] = operations
    if (wanted := wanted or name) in operations:
        return wanted, operations[wanted]
    if pack and name in operations and operations[name].origin == "wasm":
        return wanted, operations[name]
    problem = "no default operation" if wanted == name else f"no operation {wanted[:200]!r}"
    known = list(operations)[:200]
    hint = "" if wanted == name else did_you_mean(wanted, known)
    raise SkillNotFoundError(
        f"{mount.mount_path} has {problem}.{hint or ' It has: ' + (', '.join(known[:20]) or 'none') + '.'}"
    )
