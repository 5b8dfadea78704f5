"""From a virtual path to a skill, and from its query string to arguments."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from skillyard.core.mounts import Mount, segments_of
from skillyard.core.registry import Entry, SkillRegistry
from skillyard.skills.definition import MEGABYTE, SkillDefinition
from skillyard.skills.errors import SkillLimitError, SkillNotFoundError, SkillValidationError, did_you_mean

MAX_PATH_LENGTH = 4096
MAX_QUERY_LENGTH = MEGABYTE


@dataclass(frozen=True, slots=True)
class Target:
    """What a path would run."""

    mount: Mount
    operation: str
    definition: SkillDefinition
    text_key: str
    """The parameter that `?text=` fills."""
    integers: frozenset[str]

    def arguments(self, query: str, data: dict[str, Any] | None = None) -> dict[str, Any]:
        """A query string as arguments. The executor coerces them to the schema."""
        if len(query) > MAX_QUERY_LENGTH:
            raise SkillLimitError("A query string can have 1 MB. Send more as `skill_data`.")
        arguments: dict[str, Any] = {}
        is_escaped = "%" in query or "+" in query
        value: Any
        for pair in query.split("&"):
            if not pair:
                continue
            key, _, value = pair.partition("=")
            if is_escaped:
                key, value = _unescape(key), _unescape(value)
            # Any other text is coerced too, by a slower road: the validator's, after it has refused it once.
            if key in self.integers and value.isdigit() and value.isascii() and len(value) < 19:
                value = int(value)
            if key not in arguments:
                arguments[key] = value
            elif type(arguments[key]) is list:
                arguments[key].append(value)
            else:
                arguments[key] = [arguments[key], value]
        if data:
            arguments |= data
        if "text" in arguments and self.text_key != "text":
            if self.text_key in arguments:
                raise SkillValidationError("`text` is another name for `query` here. Give one of the two.")
            arguments[self.text_key] = arguments.pop("text")
        return arguments


def _unescape(text: str) -> str:
    text = text.replace("+", " ").replace("%20", " ")
    try:
        return unquote(text, errors="strict") if "%" in text else text
    except UnicodeDecodeError:
        raise SkillValidationError(f"{text[:200]!r} is not escaped UTF-8. Write a plain % as %25.") from None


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
    integers = frozenset(
        key
        for key, schema in declared.items()
        if isinstance(schema, dict) and schema.get("type") == "integer"
    )
    return Target(mount, operation, entry.definition, "text" if "text" in declared else "query", integers)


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
    if pack and name in operations and operations[name].definition.source == "wasm":
        return wanted, operations[name]
    problem = "no default operation" if wanted == name else f"no operation {wanted[:200]!r}"
    known = list(operations)[:200]
    hint = "" if wanted == name else did_you_mean(wanted, known)
    raise SkillNotFoundError(
        f"{mount.mount_path} has {problem}.{hint or ' It has: ' + (', '.join(known[:20]) or 'none') + '.'}"
    )
