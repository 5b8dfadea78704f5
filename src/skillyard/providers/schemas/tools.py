"""The tools that a model sees: the skills themselves or, where they are many, tools that find them."""

from collections import Counter
from dataclasses import dataclass, replace

from skillyard.core.toolnames import tool_name
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.hints import Schema

_MAX_TOPIC_BYTES = 800


@dataclass(frozen=True, slots=True, eq=False)
class Tool:
    """Shared between callers, so copy a schema before you change it."""

    name: str
    description: str
    input_schema: Schema
    output_schema: Schema | None = None
    """From a toolbox, without the rules that a cut result could break."""
    read_only: bool = False
    idempotent: bool = False
    definition: SkillDefinition | None = None
    """None for the toolbox's own tools."""


def _own(name: str, description: str, required: str, /, read_only: bool = True, **properties: Schema) -> Tool:
    schema = {"type": "object", "properties": properties, "required": [required]}
    return Tool(name, description, schema | {"additionalProperties": False}, None, read_only, read_only)


_NAME = {"type": "string", "description": "The skill's name, as search_skills gives it."}
SEARCH = _own(
    "search_skills",
    "Find skills for a task, best first. Then run one with call_skill.",
    "query",
    query={"type": "string", "maxLength": 2000, "description": "The task, in plain words."},
    limit={"type": "integer", "minimum": 1, "maximum": 20, "default": 5},
)
DESCRIBE = _own("describe_skill", "Give a skill's whole description and its schemas.", "name", name=_NAME)
CALL = _own(
    "call_skill",
    "Run a skill that search_skills found.",
    "name",
    read_only=False,
    name=_NAME,
    arguments={"type": "object", "additionalProperties": True, "description": "The skill's arguments."},
)
READ = _own(
    "read_result",
    "Read a page of a result that was cut. To give it to another tool, pass its handle there unread.",
    "handle",
    handle={"type": "string", "description": "result://..., with /KEY or /INDEX added for a part."},
    offset={"type": "integer", "minimum": 0, "default": 0, "description": "Where to start, in bytes."},
    find={"type": "string", "description": "Start just before this exact text next occurs."},
)
OWN_TOOLS = {tool.name: tool for tool in (SEARCH, DESCRIBE, CALL, READ)}


def tool_for(definition: SkillDefinition) -> Tool:
    return Tool(
        tool_name(definition.name),
        definition.description,
        {"properties": {}} | definition.parameters_schema | {"type": "object"},
        definition.output_schema,
        definition.read_only,
        definition.idempotent,
        definition,
    )


def finders_for(definitions: list[SkillDefinition]) -> tuple[Tool, ...]:
    # A model searches only for what it expects to find.
    packs = Counter(definition.owner for definition in definitions)
    topics = ", ".join(pack for pack, _ in packs.most_common(_MAX_TOPIC_BYTES // 3)).encode()
    if len(topics) > _MAX_TOPIC_BYTES:
        topics = topics[:_MAX_TOPIC_BYTES].rpartition(b", ")[0] + b" and more"
    description = f"{SEARCH.description} {len(definitions)} are not listed as tools, in: {topics.decode()}."
    return replace(SEARCH, description=description), DESCRIBE, CALL, READ
