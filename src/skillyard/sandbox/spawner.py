"""The one process spawner: from a program and a call's grants to a running worker."""

import os
import sys
from functools import cached_property

from skillyard.sandbox.backend import Backend, Program
from skillyard.sandbox.gateway.gateway import Gateway
from skillyard.sandbox.gateway.link import Link
from skillyard.sandbox.messages import Policy, describe_fault
from skillyard.sandbox.process import Process
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.paths import PathGrants
from skillyard.skills.places import with_parents

INSPECTION = "(inspection)"
"""The warm group of the workers that only describe a pack."""


class Spawner:
    """Works out each worker's policy, and picks the back end that starts it. The `Pool` calls it."""

    def __init__(self, config: SkillsConfig, workspace: Workspace) -> None:
        self._config = config
        self.workspace = workspace
        self.gateway = Gateway(config)

    @cached_property
    def backend(self) -> Backend:
        """The best that this system has for Python and scripts."""
        if sys.platform == "linux":
            from skillyard.sandbox.linux.kernel import linux_backend

            if confining := linux_backend(self._config, self.workspace):
                return confining
        return self._unconfined

    @cached_property
    def wasm(self) -> Backend:
        from skillyard.sandbox.wasm.backend import WasmBackend

        return WasmBackend(self._config)

    @cached_property
    def _unconfined(self) -> Backend:
        from skillyard.sandbox.unconfined import UnconfinedBackend

        return UnconfinedBackend()

    async def policy_for(self, program: Program, call: Call) -> Policy:
        definition, workspace, grants = call.definition, call.workspace, call.grants or PathGrants()
        # The neighbours of a host's module are a project's files, which come and go.
        own = [path for path in program.readable if os.path.exists(path) and path not in workspace.secrets]
        own += filter(None, [program.code.libraries])
        read = (*own, *grants.read)
        return Policy(
            definition.memory_limit_mb,
            definition.process_limit,
            definition.scratch_limit_mb,
            definition.file_limit_mb,
            read,
            tuple(grants.write),
            (*grants.staging, *grants.cache),
            *await workspace.find_closed(grants.read, grants.write, own),
            _root_needs_other_users_files((*read, *grants.write, *grants.staging, *grants.cache)),
            recording=grants.recording,
            opened=workspace.opened if grants.write else (),
        )

    def check_confinement(self, pack: str, builtin: bool) -> None:
        if not (self.backend.guarantees.confines or builtin or self._config.unconfined):
            raise SkillUnavailableError(
                f"{pack} must run confined, and this system has no Landlock (Linux 5.13 or later, on "
                "x86-64 or ARM64). If you trust the pack with all your files, pass --unconfined."
            )

    def backend_for(self, changes_folders: bool) -> Backend:
        """The operator's --unconfined counts only for the calls that the sandbox here cannot serve."""
        cannot_serve = changes_folders and "workspace" in self.backend.guarantees.gaps
        return self._unconfined if cannot_serve and self._config.unconfined else self.backend

    async def spawn(self, program: Program, definition: SkillDefinition, policy: Policy) -> Process:
        if not program.is_wasm:
            self.check_confinement(program.pack, program.builtin)
        backend = self.wasm if program.is_wasm else self.backend_for(bool(policy.guarded))
        link = self.gateway.link_for(definition, program.builtin)
        try:
            process = await backend.start(program, definition, policy, link)
        except BaseException as error:
            link.close()
            if isinstance(error, OSError):
                raise SkillUnavailableError(
                    f"{definition.name} could not run. {describe_fault(error)}"
                ) from error
            raise
        return _linked(process, link)

    def spawn_spare(self, program: Program, definition: SkillDefinition, policy: Policy) -> Process | None:
        link = self.gateway.link_for(definition, program.builtin)
        process = self.backend_for(bool(policy.guarded)).start_spare(program, definition, policy, link)
        return process and _linked(process, link)

    def retire_idle(self, seconds: float) -> bool:
        """Says whether anything is still kept warm."""
        return "backend" in vars(self) and self.backend.retire_idle(seconds)

    async def close(self, only_group: str | None = None) -> None:
        if "backend" in vars(self):  # A runtime that started no worker need not load one now.
            await self.backend.close(only_group)
        if only_group is None:
            await self.gateway.close()


def _linked(process: Process, link: Link) -> Process:
    process.link = link
    process.ended.add_done_callback(lambda _: link.close())
    return process


def _root_needs_other_users_files(paths: tuple[str, ...]) -> bool:
    if sys.platform != "linux" or os.geteuid():
        return False
    return any(os.stat(step).st_uid for step in with_parents(paths))
