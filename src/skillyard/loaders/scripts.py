"""A folder's entry scripts as skills."""

import re
from pathlib import PurePosixPath

from skillyard.loaders.manifest import Manifest, SkillSettings
from skillyard.sandbox.backend import Program
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.scripts import Script, ScriptSkill
from skillyard.skills.definition import PROGRAM_DEFAULTS, Pack, SkillDefinition
from skillyard.skills.hints import Schema

_STDIN = {"type": "string", "description": "Text for the script's standard input."}
_ARGS = {"type": "array", "items": {"type": "string"}}
_RAW_ARGS = _ARGS | {"description": "Command-line arguments, one word each. No shell reads them."}
_EXTRA_ARGS = _ARGS | {"description": "Raw command-line words, after the named parameters or in their place."}
_ONLY_RAW = {
    "required": ["args"],
    "propertyNames": {"enum": ["args", "stdin"]},
    "properties": {"args": {"minItems": 1}},
}


def script_skills(
    pack: Pack, manifest: Manifest, scripts: list[Script], taken: set[str], pool: Pool, program: Program
) -> list[ScriptSkill]:
    """`taken` holds the names of the pack's other skills."""
    skills = []
    names = _names_for(scripts, taken)
    taken = {*taken, *names}
    for name, script in names.items():
        schema: Schema = script.command_line.schema() if script.command_line else {"type": "object"}
        args = _EXTRA_ARGS if script.command_line else _RAW_ARGS
        schema["properties"] = schema.get("properties", {}) | {"args": args, "stdin": _STDIN}
        plain = name.replace("-", "_")
        fields = PROGRAM_DEFAULTS | manifest.definition_fields()
        fields |= {
            "description": script.description,
            "parameters_schema": schema | {"additionalProperties": False},
            "aliases": [] if plain in taken else [f"{pack.id}.{plain}"],
        }
        taken.add(plain)
        fields = manifest.skills.get(name, SkillSettings()).apply_to(fields)
        fields |= {"pack": pack.id, "version": pack.version, "source": "folder", "sandbox_level": "strict"}
        skills.append(
            skill := ScriptSkill(pool, program, SkillDefinition(f"{pack.id}.{name}", **fields), script)
        )
        if script.command_line:
            skill.accepted_schema = _accepting_raw(skill.definition.parameters_schema)
    return skills


def _names_for(scripts: list[Script], taken: set[str]) -> dict[str, Script]:
    """A script is named as its file. Of two that would share a name, the second adds its folder or suffix."""
    named: dict[str, Script] = {}
    for script in sorted(scripts, key=lambda each: (each.path.count("/"), each.language != "python")):
        path = PurePosixPath(script.path)
        stem = (path.parent.name or "main") if path.stem == "__main__" else path.stem
        rival = named.get(_word(stem))
        is_neighbour = rival is None or PurePosixPath(rival.path).parent == path.parent
        options = [stem, path.name if is_neighbour else f"{path.parent.name}_{stem}", script.path[-80:]]
        free = (name for name in map(_word, options) if name not in named and name not in taken)
        named[next(free, f"{_word(stem)}_{len(named)}")] = script
    return named


def _word(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text)[:80]


def _accepting_raw(schema: Schema) -> Schema:
    """With no defaults, since the script has its own, and with nothing required beside raw `args` alone."""
    demands = {key: schema[key] for key in ("required", "allOf") if key in schema}
    accepted = {key: value for key, value in schema.items() if key not in demands}
    accepted["properties"] = {
        name: {key: value for key, value in member.items() if key != "default"}
        for name, member in schema["properties"].items()
    }
    return accepted | {"if": _ONLY_RAW, "else": demands} if demands else accepted
