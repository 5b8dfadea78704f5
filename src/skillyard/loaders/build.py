"""Makes the skills of one pack, of whichever kinds it holds."""

import asyncio
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skillyard.core.prompt import MANUAL_TAG
from skillyard.core.registry import SkillRegistry
from skillyard.loaders.content import hash_of_files
from skillyard.loaders.dependencies import libraries_for
from skillyard.loaders.document import read_document, split
from skillyard.loaders.header import Header
from skillyard.loaders.instructions import PARAMETERS, InstructionSkill
from skillyard.loaders.manifest import MANIFEST, Manifest, PackError
from skillyard.loaders.memo import Memo
from skillyard.loaders.needs import UnmetNeeds
from skillyard.loaders.python import load_functions, module_file
from skillyard.loaders.scan import PackFolder
from skillyard.loaders.scripts import script_skills
from skillyard.sandbox.backend import Program
from skillyard.sandbox.messages import Code
from skillyard.sandbox.plugins import plugin_root
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.scripts import Script, ScriptSkill
from skillyard.skills.base import Skill
from skillyard.skills.definition import Pack, SkillDefinition, Source
from skillyard.skills.errors import SkillError

if TYPE_CHECKING:
    from skillyard.loaders.snapshots import Snapshot, Snapshots

_NO_MANIFEST = Manifest()
_SHELL = "workspace.shell"


class LoadedPack(NamedTuple):
    pack: Pack
    skills: list[Skill]
    deferred: Callable[[], list[ScriptSkill]] | None = None
    hash_content: Callable[[], str] | None = None


class PackBuilder:
    def __init__(self, registry: SkillRegistry, pool: Pool) -> None:
        self._registry = registry
        self._pool = pool
        self._lasting = registry.config.lasting_folder()
        self.store = Memo(registry.config.cache_home() / "packs")
        self.snapshots: Snapshots | None = None
        """Once set, what is built no longer depends on the code and instructions in the pack's folder."""
        self._importing = asyncio.Semaphore(os.cpu_count() or 1)

    def libraries(self, folder: PackFolder) -> str:
        return libraries_for(Path(folder.path), self._lasting)

    async def build(
        self, folder: PackFolder, header: Header, name: str, builtin: bool = False, edited: Sequence[str] = ()
    ) -> LoadedPack:
        """Raises PackError, also if one of the `edited` files does not parse."""
        if header.problem:
            raise PackError(header.problem)
        pack, root, snapshot = _pack_for(folder, header, name, builtin), folder.path, None
        try:
            # A plugin's scripts find its shared code by their own place, so they cannot run from a copy.
            needs_its_place = (
                pack.source == "folder" and self.snapshots and plugin_root(root) not in (None, root)
            )
            if self.snapshots and (folder.code or header.manifest) and not needs_its_place:
                snapshot = await asyncio.to_thread(self.snapshots.take, root, whole=pack.source == "wasm")
                root = snapshot.path
            for path in edited:
                from skillyard.loaders.source_files import syntax_error

                if problem := syntax_error(root, path):
                    raise PackError(f"{root}/{path}: {problem}")
            loaded = await self._build(folder, header, pack, snapshot)
            return loaded._replace(hash_content=partial(self._hash, folder, snapshot))
        except (PackError, OSError, ValueError, TypeError) as error:
            reason = str(error) if isinstance(error, PackError) else f"{root}: {error}"
        raise PackError(reason.replace(root, folder.path))

    async def check_replacement(self, loaded: LoadedPack) -> None:
        """A WASM file that loads may still not link, which must show before the last good one goes."""
        guests = [skill for skill in loaded.skills if skill.definition.source == "wasm"]
        if self.snapshots and guests:
            try:
                await guests[0].check()
            except SkillError as error:
                raise PackError(error.message) from error

    async def _build(
        self, folder: PackFolder, header: Header, pack: Pack, snapshot: "Snapshot | None"
    ) -> LoadedPack:
        manifest, location = header.manifest or _NO_MANIFEST, pack.folder
        skills = [self._instructions(folder, header, pack)] if folder.document else []
        if not (folder.code or header.manifest):
            return LoadedPack(pack, skills)
        assert location
        module = module_file(location, manifest.module) if manifest.module else ""
        program_for = partial(_program, folder, pack, manifest, self.libraries(folder), snapshot)
        own: list[Skill] = []
        if module:
            async with self._importing:
                own = await load_functions(
                    pack, manifest, program_for(module), folder.stamp, self._pool, self.store
                )
        elif manifest.wasm:
            own = self._wasm(pack, manifest, snapshot)
        taken = {_short_name(skill) for skill in own}
        scripts = None
        if folder.document and folder.code:
            scripts = partial(self._scripts, folder, pack, manifest, module, taken, program_for)
        if header.manifest is None:
            # Reading scripts is most of the work of loading, and most are never called.
            return LoadedPack(pack, skills, scripts)
        if skills and own and own[0].definition.name == pack.id:
            raise PackError(
                f"{location / MANIFEST}: its SKILL.md has the name {pack.id}. Name what the WASM file does "
                "under `skills`."
            )
        skills += [*own, *(scripts() if scripts else ())]
        manifest.check_skills(location, names := list(map(_short_name, skills)))
        if manifest.compositions:
            from skillyard.loaders.compositions import load_compositions

            skills += load_compositions(pack, manifest, dict(zip(names, skills, strict=True)), self._registry)
        return LoadedPack(pack, skills)

    def _hash(self, folder: PackFolder, snapshot: "Snapshot | None") -> str:
        """Remembered, since a pack may hold large files."""
        subject = f"content of {folder.path}"
        if not (found := self.store.read(subject, folder.stamp, str)):
            found = hash_of_files(snapshot.path if snapshot else folder.path, folder.files)
            self.store.write(subject, folder.stamp, found)
        return found

    def _wasm(self, pack: Pack, manifest: Manifest, snapshot: "Snapshot | None") -> list[Skill]:
        from skillyard.loaders.wasm import load_wasm

        copy = replace(pack, folder=Path(snapshot.path)) if snapshot else pack
        skills = load_wasm(copy, manifest, self._pool)
        for skill in skills:
            if snapshot:
                snapshot.keep_for(skill)
        return [*skills]

    def _instructions(self, folder: PackFolder, header: Header, pack: Pack) -> Skill:
        written = header.front_matter
        fields: dict[str, Any] = {"description": pack.description, "tags": _tags(written)}
        if isinstance(category := _stated(written, "category"), str):
            fields["category"] = category
        if manifest := header.manifest:
            # Execution settings are for the pack's code. Reading its instructions needs no grant.
            for settings in filter(None, (manifest, manifest.skills.get(pack.id))):
                fields |= settings.stated("category", "tags", "capabilities", "permissions")
            if own := manifest.skills.get(pack.id):
                fields |= own.stated("description", "examples", "aliases", "requires_confirmation")
        if written.get("disable-model-invocation") is True:
            fields["tags"] = [*fields["tags"], MANUAL_TAG]
        definition = SkillDefinition(
            pack.id,
            parameters_schema=PARAMETERS,
            pack=pack.id,
            source="folder",
            version=pack.version,
            read_only=True,
            idempotent=True,
            timeout_seconds=float(self._registry.config.default_timeout_seconds),
            **fields,
        )
        body = split(read_document(folder))[1] if self.snapshots else None
        workspace = self._pool.spawner.workspace
        scripts = partial(self._offered, pack.id)
        unmet = UnmetNeeds(folder, pack, self._registry.config)
        return InstructionSkill(definition, folder, written, workspace, scripts, self._has_shell, unmet, body)

    def _has_shell(self) -> bool:
        return any(
            each.enabled and each.definition.name == _SHELL for each in self._registry.entries("workspace")
        )

    def _offered(self, pack_id: str) -> list[dict[str, str]]:
        return [
            {"name": entry.definition.name, "file": file, "description": entry.definition.description}
            for entry in self._registry.entries(pack_id)
            if entry.enabled and (file := entry.skill.bundled_file)
        ]

    def _scripts(
        self,
        folder: PackFolder,
        pack: Pack,
        manifest: Manifest,
        module: str,
        taken: set[str],
        program_for: Callable[[str], Program],
    ) -> list[ScriptSkill]:
        program = program_for("")
        subject = f"scripts in {folder.path}"
        scripts = self.store.read(subject, folder.stamp, list[Script])
        if scripts is None:
            from skillyard.loaders.entry_scripts import find_scripts

            scripts = find_scripts(program.code.root, folder.code, folder.document)
            self.store.write(subject, folder.stamp, scripts)
        scripts = [script for script in scripts if script.path != module]
        return script_skills(pack, manifest, scripts, taken, self._pool, program)


def _program(
    folder: PackFolder,
    pack: Pack,
    manifest: Manifest,
    libraries: str,
    snapshot: "Snapshot | None",
    module: str,
) -> Program:
    readable = (snapshot.path, folder.path) if snapshot else (folder.path,)
    program = Program(pack.id, Code(readable[0], module, libraries), readable, pack.builtin, manifest.extra)
    if snapshot:
        snapshot.keep_for(program)
    return program


def _short_name(skill: Skill) -> str:
    return skill.definition.name.removeprefix(f"{skill.definition.pack}.")


def _pack_for(folder: PackFolder, header: Header, name: str, builtin: bool) -> Pack:
    manifest, written = header.manifest or _NO_MANIFEST, header.front_matter
    source: Source = "python" if manifest.module else "wasm" if manifest.wasm else "folder"
    version = manifest.version
    if version == _NO_MANIFEST.version and isinstance(stated := _stated(written, "version"), str):
        version = stated or version
    description = manifest.description or written.get("description", "").strip()
    location = Path(folder.path)
    return Pack(
        name, version, source, description, location, manifest.mount_path, manifest.default_skill, builtin
    )


def _stated(front_matter: dict[str, Any], key: str) -> object:
    """The specification keeps such keys under `metadata`, and many authors do not."""
    metadata = front_matter.get("metadata")
    return front_matter.get(key) or (metadata.get(key) if isinstance(metadata, dict) else None)


def _tags(front_matter: dict[str, Any]) -> list[str]:
    stated = _stated(front_matter, "tags")
    words = stated.split(",") if isinstance(stated, str) else stated if isinstance(stated, list) else []
    return [word.strip() for word in words if isinstance(word, str) and word.strip()]
