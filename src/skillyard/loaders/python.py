"""Python packs. The host never imports one: a confined worker does, and says what it found."""

import asyncio
import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec

from skillyard.loaders.manifest import MANIFEST, Manifest, PackError, SkillSettings
from skillyard.loaders.store import Store
from skillyard.runners.functions import ConfinedFunction, inspect_program
from skillyard.runners.pool import Pool
from skillyard.runners.spawner import Program
from skillyard.sandbox.messages import Code
from skillyard.skills.base import Skill
from skillyard.skills.definition import Pack, SkillDefinition, SkillOptions
from skillyard.skills.errors import SkillError, did_you_mean

IMPORT_SECONDS = 30.0
MAX_PACK_FILES = 50_000
_MAX_HASHED_BYTES = 1 << 20
_NOT_PART_OF_A_PACK = {"__pycache__", "node_modules", "site-packages"}


async def load_functions(pack: Pack, manifest: Manifest, pool: Pool, store: Store) -> list[Skill]:
    assert pack.folder
    code = Code(str(pack.folder), _module_file(pack.folder, manifest.module or ""))
    program = Program(pack.id, code, (code.root,), pack.builtin, manifest.extra if pack.builtin else "")
    common = {"sandbox_level": "basic", "version": pack.version} | manifest.definition_fields()
    fixed = {"pack": pack.id, "source": "python"}
    version = content_hash(pack.folder)
    found = store.read(code.root, version, dict[str, SkillOptions])
    if found is None:
        found = await _inspect(pool, program, SkillDefinition(pack.id, "", **common | fixed))
        store.write(code.root, version, found)
    if not found:
        raise PackError(f"{pack.folder / code.module} has no public function. Each one becomes a skill.")
    names = [stated["name"] for stated in found.values()]
    for name in manifest.skills.keys() - names:
        raise PackError(
            f"{pack.folder / MANIFEST}: {code.module} has no skill {name!r}.{did_you_mean(name, names)}"
        )
    skills: list[Skill] = []
    for function, stated in found.items():
        name = stated["name"]
        fields = common | dict(stated)
        if fields["sandbox_level"] == "none":
            fields["sandbox_level"] = common["sandbox_level"]
        fields = manifest.skills.get(name, SkillSettings()).apply_to(fields) | fixed
        # A built-in that is a pack to itself keeps its short name.
        fields["name"] = name if pack.builtin and name == pack.id else f"{pack.id}.{name}"
        skills.append(ConfinedFunction(pool, program, function, SkillDefinition(**fields)))
    return skills


def content_hash(folder: Path) -> str:
    """Covers every file, since a schema can come from a neighbour or from data."""
    digest = hashlib.sha256()
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_PART_OF_A_PACK)
        if (count := count + len(names)) > MAX_PACK_FILES:
            raise PackError(
                f"{folder} holds over {MAX_PACK_FILES:,} files. Give the pack a folder of its own."
            )
        for path in (Path(parent, name) for name in sorted(names)):
            status = path.lstat()
            is_source = path.suffix == ".py" and path.is_file() and status.st_size <= _MAX_HASHED_BYTES
            content = path.read_bytes() if is_source else b"%d" % status.st_mtime_ns
            digest.update(b"%b\0%d\0%b" % (bytes(path), status.st_size, content))
    return digest.hexdigest()


def _module_file(folder: Path, module: str) -> str:
    file = (folder / (module if module.endswith(".py") else f"{module}.py")).resolve()
    if not file.is_file() or not file.is_relative_to(folder):
        nearest = did_you_mean(module, [path.name for path in folder.glob("*.py")])
        raise PackError(
            f"{folder / MANIFEST}: the module {module!r} is not a Python file in the pack.{nearest}"
        )
    return file.relative_to(folder).as_posix()


async def _inspect(pool: Pool, program: Program, definition: SkillDefinition) -> dict[str, SkillOptions]:
    place = os.path.join(program.code.root, program.code.module)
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
