"""Python packs. The host never imports one: a confined worker does, and says what it found."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from skillyard.loaders.manifest import MANIFEST, Manifest, PackError, SkillSettings
from skillyard.loaders.memo import Memo
from skillyard.sandbox.backend import Program
from skillyard.sandbox.functions import ConfinedFunction, inspect_program
from skillyard.sandbox.pool import Pool
from skillyard.skills.base import Skill
from skillyard.skills.definition import Pack, SkillDefinition, SkillOptions
from skillyard.skills.errors import SkillError, did_you_mean
from skillyard.skills.pack_settings import PackSettings

IMPORT_SECONDS = 30.0


async def load_functions(
    pack: Pack, manifest: Manifest, program: Program, stamp: str, pool: Pool, store: Memo | None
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
    # A strict built-in runs its caller's code, so it too is refused where the system cannot confine it.
    if manifest.execution.sandbox_level == "strict":
        program = replace(program, builtin=False)
    settings = _settings_of(pack, manifest, pool)
    skills: list[Skill] = []
    for function, stated in found.items():
        name = stated["name"]
        fields: dict[str, Any] = common | dict(stated)
        if fields["sandbox_level"] == "none":
            fields["sandbox_level"] = common["sandbox_level"]
        fields = manifest.skills.get(name, SkillSettings()).apply_to(fields) | fixed
        # A built-in that is a pack to itself keeps its short name.
        fields["name"] = name if pack.builtin and name == pack.id else f"{pack.id}.{name}"
        definition = SkillDefinition(**fields)
        if name in manifest.sealed:
            skills.append(ConfinedFunction(pool, replace(program, sealed=True), function, definition))
        else:
            skills.append(ConfinedFunction(pool, program, function, definition, settings))
    return skills


def _settings_of(pack: Pack, manifest: Manifest, pool: Pool) -> PackSettings | None:
    if manifest.settings is None:
        return None
    settings = PackSettings(pool.config, pack.id, manifest.settings, pack.builtin)
    try:
        if not pack.builtin:
            settings.schema.check_defaults()
    except ValueError as error:
        raise PackError(f"{pack.folder}/{MANIFEST}: settings: {error}.") from error
    for path in settings.read_paths:
        pool.spawner.workspace.protect(path)  # Or a skill could put a link to other files in its place.
    return settings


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
