"""Whether a service is fit to offer to an agent. Its function is never called."""

from collections.abc import Iterator

from skillyard.core.entry import Entry
from skillyard.fastskill.modules import ModuleService
from skillyard.loaders.manifest import PackError
from skillyard.loaders.python import check_function
from skillyard.runtime import Runtime
from skillyard.sandbox.functions import ConfinedFunction
from skillyard.skills.errors import SkillError
from skillyard.skills.validation import validator_for


async def problems_of(entry: Entry, runtime: Runtime) -> list[str]:
    definition = entry.definition
    problems = list(_in_definition(entry))
    if reason := runtime.registry.broken_packs.get(definition.pack or ""):
        problems.append(f"Its pack no longer loads. {reason}")
    try:
        runtime.executor.check_grants(definition)
    except SkillError as error:
        problems.append(error.message)
    skill = entry.skill.function if isinstance(entry.skill, ModuleService) else entry.skill
    if isinstance(skill, ConfinedFunction):
        try:
            await check_function(skill, definition, runtime.pool)
        except PackError as error:
            problems.append(str(error))
    return problems


def _in_definition(entry: Entry) -> Iterator[str]:
    name, schema = entry.definition.name, entry.validator.schema
    if not entry.definition.description.strip():
        yield f"{name} has no description, so no agent will find it. Give it a docstring."
    properties = schema.get("properties", {})
    if schema.get("additionalProperties") is False and "patternProperties" not in schema:
        for missing in [key for key in schema.get("required", ()) if key not in properties]:
            yield f"{name} requires {missing!r}, which is not among its parameters. Describe it."
    alone = validator_for(
        {key: schema[key] for key in schema.keys() & {"properties", "$defs", "definitions"}}
    )
    for key, member in properties.items():
        if isinstance(member, dict) and (default := member.get("default")) is not None:
            for problem in alone.repair({key: default})[1]:
                yield f"{name} refuses its own default: it {problem}"
