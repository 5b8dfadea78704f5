"""WASM packs. Loading one reads only the outline of its file: it is compiled when it is first called."""

from pathlib import Path
from typing import Any

import msgspec

from skillyard.loaders.dependencies import libraries_for
from skillyard.loaders.header import legal_name
from skillyard.loaders.manifest import MANIFEST, Manifest, PackError, SkillSettings
from skillyard.loaders.python import inspect_module, module_file
from skillyard.sandbox.backend import Program
from skillyard.sandbox.messages import Code
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.wasm.binary import read_description
from skillyard.sandbox.wasm.skill import WasmFile, WasmSkill
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import Pack, SkillDefinition, SkillOptions
from skillyard.skills.errors import did_you_mean
from skillyard.skills.request import Route

_ANY_OBJECT = {"type": "object", "additionalProperties": True}


def load_wasm(pack: Pack, manifest: Manifest, pool: Pool) -> list[WasmSkill]:
    """The skills that the file or the manifest describes, or else one that is named as the pack."""
    assert pack.folder
    path = _wasm_file(pack.folder, manifest.wasm or "")
    built = _built_skills(path)
    if built and (unknown := manifest.skills.keys() - built.keys()):
        name = min(unknown)
        raise PackError(
            f"{pack.folder / MANIFEST}: {path.name} has no skill {name!r}.{did_you_mean(name, built)} "
            "After a change to its source, run `skillyard build`."
        )
    data = (pack.folder / "data").resolve()
    has_data = data.is_dir() and pack.folder in data.parents
    file = WasmFile(path, data if has_data else None, pool)
    common = {"description": pack.description, "version": pack.version} | manifest.definition_fields()
    named = list(built or manifest.skills)
    skills = []
    for name in named or [pack.id]:
        fields = manifest.skills.get(name, SkillSettings()).apply_to(common | built.get(name, {}))
        fields.setdefault("parameters_schema", dict(_ANY_OBJECT))
        fields["name"] = f"{pack.id}.{name}" if named else name
        fields |= {"pack": pack.id, "source": "wasm", "sandbox_level": "strict"}
        definition = SkillDefinition(**fields)
        if definition.requires_network:
            raise PackError(
                f"{definition.name} sets requires_network, and a WASM skill cannot have the network. Remove "
                "the setting, or make it a Python pack."
            )
        route = Route(pack.mount_path or f"/toolfs/{pack.id}", name)
        skills.append(WasmSkill(file, definition, route, any_operation=not named))
    return skills


async def build_wasm(
    folder: Path, manifest: Manifest, source: str, pool: Pool, config: SkillsConfig
) -> tuple[Path, list[str]]:
    """Build a Python file of the pack into its WASM file. Gives that file, and the names of its skills."""
    from skillyard.sandbox.wasm.componentize import componentize, require_componentize

    require_componentize()
    name = manifest.name or legal_name(folder.name)
    target = _inside(folder, manifest.wasm or "skill.wasm")
    if target.suffix != ".wasm":
        raise PackError(f"{folder / MANIFEST}: building would replace {target.name}. Name a .wasm file.")
    code = Code(str(folder), module_file(folder, source), libraries_for(folder, config.lasting_folder()))
    definition = SkillDefinition(name, "", source="python", **manifest.definition_fields())
    # The schemas come from the worker that reads a Python pack, so they are the same in both kinds.
    found = await inspect_module(pool, Program(name, code, (code.root,)), definition, folder / code.module)
    if not found:
        raise PackError(f"{folder / code.module} has no public function. Each one becomes a skill.")
    target.parent.mkdir(parents=True, exist_ok=True)
    await componentize(code, found, target)
    # Compiling it now spares its first call the wait.
    pack = Pack(name, source="wasm", folder=folder)
    built = msgspec.structs.replace(manifest, module=None, wasm=str(target))
    await load_wasm(pack, built, pool)[0].check()
    return target, [stated["name"] for stated in found.values()]


def _inside(folder: Path, name: str) -> Path:
    if not (path := (folder / name).resolve()).is_relative_to(folder):
        raise PackError(f"{folder / MANIFEST}: {name!r} lies outside the pack. Name a file in it.")
    return path


def _wasm_file(folder: Path, name: str) -> Path:
    if not (path := _inside(folder, name)).is_file():
        nearest = did_you_mean(name, [other.name for other in folder.glob("*.wasm")])
        fix = nearest or (f" Make it with: skillyard build {folder}" if any(folder.glob("*.py")) else "")
        raise PackError(f"{folder / MANIFEST}: there is no file {name!r} in the pack.{fix}")
    return path


def _built_skills(path: Path) -> dict[str, dict[str, Any]]:
    try:
        described = msgspec.json.decode(read_description(path) or b"{}", type=dict[str, SkillOptions])
    except (msgspec.DecodeError, RecursionError) as error:
        raise PackError(f"{path}: its description of its skills is damaged. Build it again.") from error
    except ValueError as error:
        raise PackError(f"{path}: {error}.") from error
    return {name: dict(fields) for name, fields in described.items()}
