"""A back end starts code under a policy, and declares what it guarantees."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from skillyard.sandbox.gateway.link import Link
from skillyard.sandbox.messages import Code, Policy
from skillyard.sandbox.process import Process
from skillyard.skills.definition import SkillDefinition

RULES = {
    "environment": "host variables are hidden",
    "seccomp": "system calls are filtered",
    "files": "a file outside the grant cannot be read or changed",
    "workspace": "a granted folder can be changed, its secrets apart",
    "network": "the host's TCP, UDP and Unix sockets are closed",
    "host": "other processes cannot be signalled or read",
    "time": "ending a call ends all its processes",
    "memory": "memory is capped",
    "processes": "processes are capped",
    "scratch": "scratch disk is capped",
    "output": "output is capped",
}
"""What a back end can promise. `skillyard doctor` and the conformance tests try each."""
FACILITIES = {
    "tmp": "files in a /tmp of their own",
    "tmp-folders": "folders in /tmp that they can enter and run programs from",
    "loopback": "TCP servers on a loopback of their own",
    "udp-ipv6": "UDP, IPv6 and the list of interfaces on that loopback",
    "unix-sockets": "Unix sockets of their own",
    "pipes": "named pipes",
    "terminals": "terminals and job control",
    "proc": "their own processes in /proc",
    "watching": "notice of changes to files",
    "shared-memory": "locks and shared memory in /dev/shm",
}
"""What ordinary programs expect of a machine, and a back end can give each call in private."""


@dataclass(frozen=True)
class Guarantees:
    mechanism: str
    """What holds the rules, in a few words."""
    gaps: Mapping[str, str] = field(default_factory=dict)
    """The `RULES` that do not hold, each with the way to mend that."""

    @property
    def confines(self) -> bool:
        return "files" not in self.gaps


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
    is_wasm: bool = False


class Backend(ABC):
    """Starts workers in one way. The `Spawner` owns the back ends, and picks one for each worker."""

    guarantees: Guarantees

    @abstractmethod
    async def start(
        self, program: Program, definition: SkillDefinition, policy: Policy, link: Link
    ) -> Process: ...

    def start_spare(
        self, program: Program, definition: SkillDefinition, policy: Policy, link: Link
    ) -> Process | None:
        """A worker for a call that has yet to come, if one is cheap to start and to keep waiting."""
        return None

    async def missing_facilities(self) -> Mapping[str, str]:
        """The `FACILITIES` that it cannot give on this machine, each with the way to get it."""
        return {}

    def retire_idle(self, seconds: float) -> bool:
        """End what it keeps warm and has not used for so long. Says whether anything is left."""
        return False

    async def close(self, only_group: str | None = None) -> None:  # noqa: B027 (most keep nothing warm)
        """End what it keeps warm, for all programs or for one warm group."""
