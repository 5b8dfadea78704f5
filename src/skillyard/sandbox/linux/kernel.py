"""The back end for Linux, as the host sees it: what this kernel offers, and the supervisors that use it."""

import asyncio
import sys
import time
from collections.abc import Mapping
from functools import cached_property

from skillyard.sandbox.backend import FACILITIES, Backend, Guarantees, Program
from skillyard.sandbox.gateway.link import Link
from skillyard.sandbox.linux import landlock, seccomp
from skillyard.sandbox.linux.supervised import SupervisorHandle
from skillyard.sandbox.messages import Policy, Setup
from skillyard.sandbox.process import Process, worker_environment
from skillyard.sandbox.programs import InstalledPrograms
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import SkillDefinition

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_FREE_THE_LISTENER = (
    "Another program holds the one seccomp listener that a process can have, so skills can read their "
    "grants but change no folder, and have no sockets. Under WSL2, take networkingMode=mirrored out of "
    ".wslconfig and run `wsl --shutdown`. Inside another sandbox, run Skillyard outside it. With "
    "--unconfined, the calls that may change a folder run with no sandbox."
)
_GET_NAMESPACES = (
    "This needs namespaces. Leave `namespaces` on in the config, and allow unprivileged user namespaces: on "
    "Ubuntu with the sysctl kernel.apparmor_restrict_unprivileged_userns=0, and in Docker with a seccomp "
    "profile that allows unshare and mount, and --security-opt systempaths=unconfined."
)
# glibc and c-ares then look up names over TCP, which leads to the gateway, and add no search domain.
_LOOKUPS = {"RES_OPTIONS": "use-vc attempts:1", "LOCALDOMAIN": "."}
_NEED_NAMESPACES = ("tmp-folders", "udp-ipv6")
_NEED_A_BROKER = ("tmp", "loopback", "udp-ipv6", "unix-sockets", "terminals", "watching")


def linux_backend(config: SkillsConfig, workspace: Workspace) -> Backend | None:
    """None where the kernel cannot confine a process."""
    abi = landlock.abi_version()
    return LinuxBackend(config, workspace, abi) if abi else None


class LinuxBackend(Backend):
    """Keeps a supervisor for each pack in use, which forks the pack's workers and confines them."""

    def __init__(self, config: SkillsConfig, workspace: Workspace, landlock_abi: int) -> None:
        self._config, self._workspace, self._landlock_abi = config, workspace, landlock_abi
        self._has_broker = seccomp.listener_is_free()
        gaps = {} if self._has_broker else {"workspace": _FREE_THE_LISTENER}
        self.guarantees = Guarantees(f"Landlock version {landlock_abi}, and seccomp", gaps)
        self._supervisors: dict[tuple[object, ...], SupervisorHandle] = {}
        self._leaving: set[asyncio.Future[None]] = set()

    async def start(
        self, program: Program, definition: SkillDefinition, policy: Policy, link: Link
    ) -> Process:
        return self.start_spare(program, definition, policy, link)

    def start_spare(
        self, program: Program, definition: SkillDefinition, policy: Policy, link: Link
    ) -> Process:
        # A worker inherits its supervisor's memory, where recording leaves a user's files and commands.
        # On a server with users, the operator's own calls, which name none, are kept apart too.
        operator = "" if self._config.user_tokens else None
        user = (policy.recording.user or operator) if policy.recording else None
        group = program.warm_group or program.pack
        supervisor = self._supervisor_for(group, definition, link.variables, user)
        process = supervisor.spawn(policy, program.code)
        process.limitation = "" if self._has_broker else _FREE_THE_LISTENER
        return process

    async def missing_facilities(self) -> Mapping[str, str]:
        supervisor = self._supervisor_for("doctor", SkillDefinition("doctor", "", runs_programs=True), {})
        has_namespaces = await supervisor.has_namespaces
        missing = {} if has_namespaces else dict.fromkeys(_NEED_NAMESPACES, _GET_NAMESPACES)
        if not self._has_broker:
            missing |= dict.fromkeys(_NEED_A_BROKER if has_namespaces else FACILITIES, _FREE_THE_LISTENER)
        return missing

    def retire_idle(self, seconds: float) -> bool:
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

    @cached_property
    def _programs(self) -> InstalledPrograms:
        return InstalledPrograms(self._workspace.private_folders())

    def _supervisor_for(
        self, group: str, definition: SkillDefinition, variables: dict[str, str], user: str | None = None
    ) -> SupervisorHandle:
        key = (group, user, definition.requires_network, definition.runs_programs, *variables.items())
        supervisor = self._supervisors.get(key)
        if supervisor is None or not supervisor.can_take_orders():
            self._retire(key)
            if len(self._supervisors) >= self._config.max_workers:
                self.retire_idle(0)
            setup = Setup(
                self._landlock_abi,
                self._config.namespaces,
                variables.get("SSL_CERT_FILE", "") if definition.requires_network else "",
                self._workspace.private_folders(),
                self._programs.paths if definition.runs_programs else None,
                self._has_broker,
                has_hosts=definition.requires_network,
                listed=self._programs.listed if definition.runs_programs else [],
            )
            if definition.runs_programs:
                variables = self._programs.variables | variables
            supervisor = self._supervisors[key] = SupervisorHandle(
                setup, worker_environment(_LOOKUPS | variables)
            )
        return supervisor

    def _retire(self, key: tuple[object, ...]) -> None:
        if supervisor := self._supervisors.pop(key, None):
            supervisor.close()
            self._leaving.add(supervisor.gone)
            supervisor.gone.add_done_callback(self._leaving.discard)
