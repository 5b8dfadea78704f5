"""What a freshly forked worker does to itself before any of a skill's code runs."""

import os
import resource
import struct
import sys
import tempfile
from contextlib import suppress

from skillyard.sandbox import system
from skillyard.sandbox.linux import landlock, namespaces, seccomp
from skillyard.sandbox.linux.descriptors import can_borrow
from skillyard.sandbox.linux.landlock import LIST, READ, USE_TERMINAL, WRITE, Ruleset
from skillyard.sandbox.linux.meter import THREADS_PER_PROCESS
from skillyard.sandbox.linux.namespaces import SHARED_MEMORY, TEMPORARY, TERMINALS, Scratch
from skillyard.sandbox.linux.syscalls import syscall
from skillyard.sandbox.messages import Code, Policy, Setup
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.places import around, is_within, within_any

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

PR_SET_CHILD_SUBREAPER = 36
_CAPABILITY_VERSION_3, _CAP_DAC_OVERRIDE = 0x20080522, 1 << 1
_MAX_OPEN_FILES = 1024
# Browsers, JVMs and linkers map far more than they use, and open far more files than a function does.
_PROGRAMS_RESERVE_TIMES, _PROGRAMS_OPEN_FILES = 4, 8192
# Thread stacks and BLAS buffers are reserved for each core, and mostly never touched.
_RESERVED_BYTES = (512 + 64 * (os.cpu_count() or 1)) * MEGABYTE


class Confinement:
    """Made once by a supervisor, so that each worker has as little as possible left to do."""

    def __init__(self, setup: Setup, has_namespaces: bool) -> None:
        self.setup = setup
        self.has_namespaces = has_namespaces
        self.runs_programs = setup.programs is not None
        paths = system.system_paths(self.runs_programs)
        granted = [part for path in paths for part in around(path, setup.private)]
        granted += [part for path in setup.programs or () for part in around(path, setup.private)]
        granted += [*system.interpreter_paths(), *filter(None, [setup.certificates])]
        listed = list(filter(os.path.isdir, setup.listed))
        for entry in map(os.path.realpath, sys.path):
            if os.path.isdir(entry) and not within_any(entry, granted):  # A project installed for editing
                granted += system.importable_paths(entry)
                listed.append(entry)
        rights = dict.fromkeys(listed, LIST) | dict.fromkeys(filter(os.path.exists, system.DEVICES), WRITE)
        rights |= {path: READ for path in granted if not within_any(os.path.dirname(path), granted)}
        self._system_in_tmp = [path for path in granted if is_within(path, TEMPORARY)]
        self._covers_tmp = self.runs_programs and os.path.isdir(TEMPORARY) and not os.path.islink(TEMPORARY)
        self.system_paths = [path for path, allowed in rights.items() if allowed == READ]
        self.stands_in_for_mounts = self.runs_programs and setup.has_broker and not has_namespaces
        if self.stands_in_for_mounts:
            rights["/proc"] = LIST  # The broker opens the files of the worker's own processes.
        if self.runs_programs:
            # The supervisor's session has no terminal, so /dev/tty can only be one that the worker has made.
            rights |= dict.fromkeys(filter(os.path.exists, ("/dev/tty", "/dev/ptmx")), USE_TERMINAL)
        if self.runs_programs and has_namespaces:
            namespaces.cover_hosts_part_of_proc()
            rights["/proc"] = READ
        self._system_rules = [
            landlock.rule(os.open(path, os.O_PATH), allowed, setup.landlock_abi)
            for path, allowed in rights.items()
        ]
        # Last, since nobody would remove it if this process ended before it had told the host.
        self.scratch_root = os.path.realpath(tempfile.mkdtemp(prefix="skillyard-"))

    def system_ruleset(self) -> Ruleset:
        return Ruleset(self.setup.landlock_abi, self._system_rules)

    def brokers_reading(self, policy: Policy) -> bool:
        """Around a secret that no mount covers, reading is granted entry by entry, which misses new ones."""
        return not self.has_namespaces and any(within_any(path, policy.guarded) for path in policy.hidden)

    def filter_for(self, policy: Policy, scratch: Scratch) -> bytes:
        brokered: seccomp.Brokered = "metadata"  # Landlock alone refuses every change in a guarded folder.
        if self.setup.has_broker and (policy.guarded or scratch.kept_in_tmp or self.stands_in_for_mounts):
            brokered = "all" if self.brokers_reading(policy) or scratch.shows_closed_files else "changes"
        needs = seccomp.Needs(
            self.setup.landlock_abi,
            brokered,
            self.setup.has_broker,
            own_network=self.has_namespaces,
            borrows=can_borrow(),
            terminals=self.runs_programs,
            stands_in_for_mounts=self.stands_in_for_mounts,
        )
        return seccomp.compile_filter(needs)

    def scratch_for(self, policy: Policy, worker: int) -> Scratch:
        """With namespaces, each worker mounts a file system of its own on the same folder."""
        if not self.has_namespaces:
            return Scratch([f"{self.scratch_root}/{worker}"])
        folders, granted = [self.scratch_root], (*policy.read, *policy.write, *policy.staging)
        is_in_use = any(is_within(path, SHARED_MEMORY) for path in (*folders, *granted))
        if os.path.isdir(SHARED_MEMORY) and not is_in_use:
            folders.append(SHARED_MEMORY)  # multiprocessing keeps its locks there.
        if not self._covers_tmp or within_any(TEMPORARY, (*granted, *policy.listed)):
            return Scratch(folders)
        # git would take the files of a repository that did not show through for removed.
        listed = [path for path in policy.listed if is_within(path, TEMPORARY)]
        inside = {path for path in (*granted, *listed, *self._system_in_tmp) if is_within(path, TEMPORARY)}
        kept = sorted(path for path in inside if not within_any(os.path.dirname(path), inside))
        return Scratch([*folders, TEMPORARY], tuple(kept), bool(listed))

    def apply(self, policy: Policy, code: Code, scratch: Scratch) -> int | None:
        """Confine this process for good. Gives the descriptor that the supervisor's broker must serve."""
        # Orphans come to the worker, which can then tell that a call has left processes behind.
        syscall("prctl", PR_SET_CHILD_SUBREAPER, 1)
        _limit_resources(policy, self.runs_programs)
        ruleset = self.system_ruleset()
        if self.has_namespaces:
            namespaces.arrange_mounts(policy, scratch, self.runs_programs)
            if self.runs_programs:
                ruleset.allow(TERMINALS, USE_TERMINAL)
        os.chdir(scratch.folders[0])
        os.environ["HOME"] = os.environ["TMPDIR"] = scratch.folders[0]
        for path in (*scratch.folders, *policy.staging):
            if path == TEMPORARY and scratch.kept_in_tmp:
                # A rule also covers what is mounted below it, so the broker does the rest in /tmp.
                ruleset.allow(path, LIST if scratch.shows_closed_files else READ)
            else:
                ruleset.allow(path, WRITE)
        # Without it, a host's function could not import the neighbours that its policy names one by one.
        if code.root not in policy.read and os.path.isdir(code.root):
            ruleset.allow(code.root, LIST)
        self._allow_grants(ruleset, policy)
        _drop_capabilities(_CAP_DAC_OVERRIDE if policy.overrides_owners else 0)
        ruleset.enforce()
        has_broker = self.setup.has_broker
        listener = seccomp.install(
            self.filter_for(policy, scratch), self.setup.landlock_abi, with_broker=has_broker
        )
        return listener if has_broker else None

    def bind_thread(self, ruleset: Ruleset) -> None:
        """Confine one thread of the supervisor. Each of these rules binds only the thread that sets it."""
        _drop_capabilities(0)
        ruleset.enforce()
        abi = self.setup.landlock_abi
        seccomp.install(seccomp.compile_filter(seccomp.Needs(abi, has_broker=False)), abi, with_broker=False)

    def _allow_grants(self, ruleset: Ruleset, policy: Policy) -> None:
        for path in policy.write:
            if path not in policy.guarded:
                ruleset.allow(path, WRITE)
        for path in policy.listed:
            ruleset.allow(path, LIST)
        ruleset.allow(f"/proc/{os.getpid()}", READ)
        uncovered = () if self.has_namespaces else policy.hidden
        for path in (*policy.read, *policy.guarded):
            if any(is_within(entry, path) for entry in uncovered):
                ruleset.allow(path, LIST)
            for part in around(path, uncovered):
                with suppress(FileNotFoundError):  # It was removed just now, so the skill will not find it.
                    ruleset.allow(part, READ)


def _limit_resources(policy: Policy, runs_programs: bool) -> None:
    """Backstops that act at once. The supervisor's meter holds the exact limits, over all processes."""
    # RLIMIT_AS would stop Node and polars from starting, as they reserve address space that they never use.
    data_in_use = int(_read("/proc/self/statm").split()[5]) * resource.getpagesize()
    # The kernel counts all of a user's threads against RLIMIT_NPROC. The machine's total bounds that.
    threads_in_use = int(_read("/proc/loadavg").split()[3].partition(b"/")[2])
    allowed = policy.memory_limit_mb * MEGABYTE * (_PROGRAMS_RESERVE_TIMES if runs_programs else 1)
    limits = {
        resource.RLIMIT_DATA: data_in_use + allowed + _RESERVED_BYTES,
        resource.RLIMIT_NPROC: threads_in_use + policy.process_limit * THREADS_PER_PROCESS,
        resource.RLIMIT_FSIZE: policy.file_limit_mb * MEGABYTE,
        resource.RLIMIT_NOFILE: _PROGRAMS_OPEN_FILES if runs_programs else _MAX_OPEN_FILES,
        resource.RLIMIT_CORE: 0,
    }
    for kind, wanted in limits.items():
        ceiling = resource.getrlimit(kind)[1]
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (limit, limit))


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    text = os.read(descriptor, 200)
    os.close(descriptor)
    return text


def _drop_capabilities(kept: int) -> None:
    header = struct.pack("Ii", _CAPABILITY_VERSION_3, 0)
    try:
        syscall("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
    except PermissionError:  # This root never had the capability.
        syscall("capset", header, bytes(24))
