"""A worker as an ordinary subprocess, for systems that cannot confine one."""

import os
import sys
import tempfile
from collections.abc import Mapping
from typing import Self

from skillyard.sandbox.backend import FACILITIES, RULES, Backend, Guarantees, Program
from skillyard.sandbox.child import ChildProcess
from skillyard.sandbox.gateway.link import Link
from skillyard.sandbox.messages import Code, Policy
from skillyard.sandbox.process import Process, worker_environment
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.places import remove_tree

_GET_LANDLOCK = (
    "Use Linux 5.13 or later on x86-64 or ARM64, with landlock in the kernel's lsm= list, and in a container "
    "a seccomp profile that allows its calls. Until then, your own packs run only with --unconfined."
)
_STILL_HOLD = ("environment", "time", "output")


class UnconfinedBackend(Backend):
    guarantees = Guarantees(
        "this system has no Landlock", {rule: _GET_LANDLOCK for rule in RULES if rule not in _STILL_HOLD}
    )

    async def start(
        self, program: Program, definition: SkillDefinition, policy: Policy, link: Link
    ) -> Process:
        environment = worker_environment(link.variables | link.without_a_wall())
        if definition.runs_programs:
            environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        return await UnconfinedProcess.start(program.code, environment)

    async def missing_facilities(self) -> Mapping[str, str]:
        return dict.fromkeys(FACILITIES, _GET_LANDLOCK)


class UnconfinedProcess(ChildProcess):
    confined = False
    _scratch: str

    @classmethod
    async def start(cls, code: Code, environment: dict[str, str]) -> Self:
        process = cls()
        scratch = process._scratch = tempfile.mkdtemp(prefix="skillyard-")
        homes = dict.fromkeys(("HOME", "TMPDIR", "USERPROFILE", "TEMP"), scratch)
        try:
            await process.launch("skillyard.sandbox.guest.unconfined", environment | homes, cwd=scratch)
        except BaseException:
            remove_tree(scratch)
            raise
        process.send(code)
        return process

    def finish(self, status: int) -> None:
        remove_tree(self._scratch)
        super().finish(status)
