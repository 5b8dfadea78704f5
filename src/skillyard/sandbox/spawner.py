"""The one process spawner: from a program and a call's grants to a running worker."""

import asyncio
import os
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from skillyard.sandbox.linux import landlock
from skillyard.sandbox.linux.supervised import Supervisor
from skillyard.sandbox.messages import Code, Policy, Setup
from skillyard.sandbox.process import Process, worker_environment
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.paths import PathGrants

INSPECTION = "(inspection)"
"""The warm group of the workers that only describe a pack."""


@dataclass(frozen=True, eq=False)
class Program:
    """One version of some code that runs in workers. Workers are never shared between programs."""

    pack: str
    code: Code
    readable: tuple[str, ...]
    builtin: bool = False
    extra: str = ""
    """The extra of Skillyard's that installs its libraries."""
    warm_group: str = ""
    """Programs in one group start from the same warm interpreter."""
    sealed: bool = False
    """Its calls cannot call other skills."""


class Spawner:
    def __init__(self, config: SkillsConfig, workspace: Workspace) -> None:
        self._config = config
        self._own_variables = config.own_variables()
        self.workspace = workspace
        self._supervisors: dict[tuple[object, ...], Supervisor] = {}
        self._leaving: set[asyncio.Future[None]] = set()

    @cached_property
    def landlock_abi(self) -> int:
        return landlock.abi_version()

    async def policy_for(
        self, program: Program, definition: SkillDefinition, grants: PathGrants | None
    ) -> Policy:
        grants = grants or PathGrants()
        # The neighbours of a host's module are a project's files, which come and go.
        own = [
            path for path in program.readable if os.path.exists(path) and path not in self.workspace.secrets
        ]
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
            *await self.workspace.find_closed(grants.read, grants.write, own),
            _root_needs_other_users_files((*read, *grants.write, *grants.staging, *grants.cache)),
        )

    def check_confinement(self, pack: str, builtin: bool) -> None:
        if not (self.landlock_abi or builtin or self._config.unconfined):
            raise SkillUnavailableError(
                f"{pack} must run confined, and this system has no Landlock (Linux 5.13 or later, on "
                "x86-64 or ARM64). If you trust the pack with all your files, pass --unconfined."
            )

    async def spawn(self, program: Program, definition: SkillDefinition, policy: Policy) -> Process:
        if self.landlock_abi:
            return self.supervisor_for(program, definition).spawn(policy, program.code)
        self.check_confinement(program.pack, program.builtin)
        from skillyard.sandbox.unconfined import UnconfinedProcess

        return await UnconfinedProcess.start(
            program.code, worker_environment(definition.host_variables(self._own_variables))
        )

    def supervisor_for(self, program: Program, definition: SkillDefinition) -> Supervisor:
        variables = definition.host_variables(self._own_variables)
        key = (program.warm_group or program.pack, definition.requires_network, *variables.items())
        supervisor = self._supervisors.get(key)
        if supervisor is None or not supervisor.can_take_orders():
            self._retire(key)
            if len(self._supervisors) >= self._config.max_workers:
                self.retire_idle(0)
            private = self.workspace.private_folders()
            setup = Setup(self.landlock_abi, self._config.namespaces, definition.requires_network, private)
            supervisor = self._supervisors[key] = Supervisor(setup, worker_environment(variables))
        return supervisor

    def retire_idle(self, seconds: float) -> bool:
        """Says whether any supervisor is left."""
        for key, supervisor in list(self._supervisors.items()):
            if not supervisor.workers and time.monotonic() - supervisor.last_used >= seconds:
                self._retire(key)
        return bool(self._supervisors)

    async def close(self, only_group: str | None = None) -> None:
        for key in list(self._supervisors):
            if only_group in (None, key[0]):
                self._retire(key)
        if self._leaving:
            await asyncio.wait(self._leaving)

    def _retire(self, key: tuple[object, ...]) -> None:
        if supervisor := self._supervisors.pop(key, None):
            supervisor.close()
            self._leaving.add(supervisor.gone)
            supervisor.gone.add_done_callback(self._leaving.discard)


def _root_needs_other_users_files(paths: tuple[str, ...]) -> bool:
    if sys.platform != "linux" or os.geteuid():
        return False
    steps = {step for path in map(PurePath, paths) for step in (path, *path.parents)}
    return any(os.stat(step).st_uid for step in steps)
