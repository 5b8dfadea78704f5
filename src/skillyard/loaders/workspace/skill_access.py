"""What a shell gets when it is started for a skill: that pack's folder, packages and hosts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from skillyard.core.permissions import Permissions
from skillyard.core.registry import SkillRegistry
from skillyard.loaders.dependencies import libraries_for
from skillyard.sandbox.backend import Program
from skillyard.sandbox.messages import Code
from skillyard.skills.call import Call
from skillyard.skills.config import WORKSPACE_PACK
from skillyard.skills.definition import Pack
from skillyard.skills.errors import SkillDisabledError, SkillNotFoundError, SkillPermissionError, did_you_mean
from skillyard.skills.grants import GivenGrants


class SkillAccess:
    """Checks that a caller may use the pack that it names, and describes a shell for that pack."""

    def __init__(self, registry: SkillRegistry, permissions: Permissions) -> None:
        self._registry, self._permissions = registry, permissions
        self.plain = Program(WORKSPACE_PACK, Code(""), ())
        """For a shell with no skill."""
        self._programs: dict[tuple[str, GivenGrants | None], Program] = {}

    @contextmanager
    def as_its_skill(self, call: Call) -> Iterator[Program]:
        """Inside the block the call counts as one of the pack that `skill` names, whose grants then apply."""
        own, program = call.definition, self.plain
        if name := call.arguments.get("skill"):
            program = self._program_for(pack := self._allowed_pack(name, call))
            has_network = self._registry.grants.of(pack.id).has_network
            call.definition = replace(own, pack=pack.id, requires_network=has_network, environment=[])
        elif own.environment:  # A model could read a raw value, and write it out in any disguise.
            call.definition = replace(own, environment=[])
        try:
            yield program
        finally:
            call.definition = own

    def _allowed_pack(self, name: str, call: Call) -> Pack:
        pack = self._pack_named(name)
        entries = list(self._registry.entries(pack.id))
        if not any(entry.enabled for entry in entries):
            raise SkillDisabledError(f"{pack.id} is disabled. Its operator can enable it again.")
        # The shell can run any of the pack's code, so it needs all that any of its skills needs.
        for entry in entries:
            if entry.definition.permissions:
                self._permissions.check_caller(entry.definition, call.user_id)
        if call.bounded_by and (caller := call.bounded_by.definition).pack != pack.id:
            raise SkillPermissionError(f"{caller.name} cannot use another pack's shell. Leave out `skill`.")
        return pack

    def _pack_named(self, name: str) -> Pack:
        packs = self._registry.packs
        pack = packs.get(name) or packs.get(name.partition(".")[0])
        if pack and pack.folder and not pack.builtin:
            return pack
        if reason := self._registry.broken_packs.get(name):
            raise SkillNotFoundError(f"The pack {name} did not load. {reason}")
        on_disk = [each.id for each in packs.values() if each.folder and not each.builtin]
        hint = did_you_mean(name, on_disk) or " Leave out `skill` for a plain shell."
        raise SkillNotFoundError(f"There is no skill folder {name!r} on this machine.{hint}")

    def _program_for(self, pack: Pack) -> Program:
        """The same object for as long as nothing changes, since sessions are started again if it does."""
        assert pack.folder
        folder = str(pack.folder)
        code = Code(folder, "", libraries_for(pack.folder, self._registry.config.lasting_folder()))
        key = pack.id, self._registry.grants.given.get(pack.id)
        if (known := self._programs.get(key)) is None or known.code != code:
            known = self._programs[key] = Program(pack.id, code, (folder,))
        return known
