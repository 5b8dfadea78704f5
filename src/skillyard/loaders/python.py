"""Python packs. The host never imports one: a confined worker does, and says what it found."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from skillyard.loaders.manifest import MANIFEST, Manifest, PackError, SkillSettings
from skillyard.loaders.memo import Store
from skillyard.sandbox.functions import ConfinedFunction, inspect_program
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.spawner import Program
from skillyard.skills.base import Skill
from skillyard.skills.definition import Pack, SkillDefinition, SkillOptions
from skillyard.skills.errors import SkillError, did_you_mean

IMPORT_SECONDS = 30.0


async def load_functions(
    pack: Pack, manifest: Manifest, program: Program, stamp: str, pool: Pool, store: Store | None
) -> list[Skill]:
    """`stamp` changes with any file of the pack."""
    assert pack.folder
    code = program.code
    version = f"{stamp} {code.libraries}"
    common: dict[str, Any] = {
        "sandbox_level": "basic",
        "version": pack.version,
    } | manifest.definition_fields()
    fixed: dict[str, Any] = {"pack": pack.id, "source": "python"}
    found = store.read(str(pack.folder), version, dict[str, SkillOptions]) if store else None
    if found is None:
        definition = SkillDefinition(pack.id, "", **common | fixed)
        found = await inspect_module(pool, program, definition, pack.folder / code.module)
        if store:
            store.write(str(pack.folder), version, found)
    if not found:
        raise PackError(f"{pack.folder / code.module} has no public function. Each one becomes a skill.")
    if manifest.runs_callers_code:
        program = replace(program, builtin=False)
    if program.builtin:
        program = replace(program, settings=tuple(manifest.settings), models=tuple(manifest.models))
    skills: list[Skill] = []
    for function, stated in found.items():
        name = stated["name"]
        fields: dict[str, Any] = common | dict(stated)
        if fields["sandbox_level"] == "none":
            fields["sandbox_level"] = common["sandbox_level"]
        fields = manifest.skills.get(name, SkillSettings()).apply_to(fields) | fixed
        # A built-in that is a pack to itself keeps its short name.
        fields["name"] = name if pack.builtin and name == pack.id else f"{pack.id}.{name}"
        own = replace(program, settings=(), sealed=True) if name in manifest.sealed else program
        skills.append(ConfinedFunction(pool, own, function, SkillDefinition(**fields)))
    return skills


async def check_function(skill: ConfinedFunction, definition: SkillDefinition, pool: Pool) -> None:
    """Raises PackError unless a new worker can import the module, and finds the function in it."""
    program, function = skill.program, skill.function
    file = Path(program.code.root, program.code.module)
    if file.suffix == ".py" and function not in await inspect_module(pool, program, definition, file):
        raise PackError(f"{file} no longer has the function {function}. Restore it, or load the file again.")


def module_file(folder: Path, module: str) -> str:
    file = (folder / (module if module.endswith(".py") else f"{module}.py")).resolve()
    if not file.is_file() or not file.is_relative_to(folder):
        nearest = did_you_mean(module, [path.name for path in folder.glob("*.py")])
        raise PackError(
            f"{folder / MANIFEST}: the module {module!r} is not a Python file in the pack.{nearest}"
        )
    return file.relative_to(folder).as_posix()


async def inspect_module(
    pool: Pool, program: Program, definition: SkillDefinition, place: Path
) -> dict[str, SkillOptions]:
    seconds = max(IMPORT_SECONDS, definition.timeout_seconds)
    try:
        async with asyncio.timeout(seconds):
            said: Any = await inspect_program(pool, program, definition)
        found = msgspec.convert(said, dict[str, SkillOptions])
    except TimeoutError as error:
        raise PackError(
            f"{place} took over {seconds:g} seconds to import. Move slow work into its functions."
        ) from error
    except (SkillError, msgspec.ValidationError) as error:
        raise PackError(f"{place}: {error}") from error
    if not all({"name", "description"} <= stated.keys() for stated in found.values()):
        raise PackError(f"{place}: its worker described a skill with no name.")
    return found
