"""What the broker gives one worker for its own: sockets, pipes, watches, and what stands in for mounts."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from skillyard.sandbox.linux.confinement import Confinement
from skillyard.sandbox.linux.descriptors import Descriptors, can_borrow
from skillyard.sandbox.linux.groups import Groups
from skillyard.sandbox.linux.loopback import Address, PrivateLoopback, SignedLoopback
from skillyard.sandbox.linux.namespaces import SHARED_MEMORY, TEMPORARY
from skillyard.sandbox.linux.own_links import OwnLinks, without_links
from skillyard.sandbox.linux.protection import Protection
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request, int32
from skillyard.sandbox.linux.sockets import Sockets
from skillyard.sandbox.linux.special_files import SpecialFiles
from skillyard.sandbox.linux.stand_in_mounts import StandInMounts
from skillyard.sandbox.linux.syscalls import AT_FDCWD, CHANGING
from skillyard.sandbox.linux.unix_sockets import UnixSockets
from skillyard.sandbox.linux.watches import Watches
from skillyard.sandbox.messages import Policy
from skillyard.skills.places import within_any

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")


class OwnResources:
    """The supervisor makes one for each worker's broker, which closes it when the worker has ended."""

    def __init__(
        self,
        confinement: Confinement,
        policy: Policy,
        scratch: str,
        groups: Groups,
        protection: Protection,
        note: Callable[[str, str], None],
        connect_outward: Callable[[Request, Address, bool], None],
    ) -> None:
        """`note` takes the kind and the name of something that was refused."""
        loopback = (
            PrivateLoopback() if confinement.has_namespaces else SignedLoopback(confinement.setup.has_hosts)
        )
        self._descriptors = Descriptors(groups, can_borrow())
        self.special_files = SpecialFiles(protection)
        unix = UnixSockets(self.special_files, confinement.scratch_root, note)
        self.sockets = Sockets(self._descriptors, loopback, unix, connect_outward)
        self._policy, self._protection, self._system = policy, protection, confinement.system_paths
        self._note = note
        self._copies = {} if confinement.has_namespaces else dict(policy.copies)
        self._watches = Watches(groups, self._may_read, can_borrow())
        self._mounts = None
        if confinement.stands_in_for_mounts:
            granted = (*self._system, *policy.read, *policy.write, *policy.staging, *policy.listed)
            reading = confinement.brokers_reading(policy)
            self._mounts = StandInMounts(scratch, granted, groups, self._may_read, note, reading)
        self._links = OwnLinks([TEMPORARY, SHARED_MEMORY, scratch])

    def moved(self, pid: int, start: int, text: bytes, follow: bool) -> bytes | None:
        """Where a path leads for the worker, if the supervisor would come to another file by it."""

        def locate(path: bytes) -> bytes:
            stand_in = self._mounts and self._mounts.moved(pid, start, path)
            return stand_in or b"/proc/%d/root%b" % (pid, path)

        if self._links.exist and text:
            begin = "cwd" if int32(start) == AT_FDCWD else f"fd/{int32(start)}"
            with suppress(OSError):
                folder = b"" if text.startswith(b"/") else os.fsencode(os.readlink(f"/proc/{pid}/{begin}"))
                if direct := without_links(os.path.join(folder, text), locate, follow):
                    return locate(direct)
        return self._mounts.moved(pid, start, text) if self._mounts else None

    def handlers(self, for_files: dict[str, Handler]) -> dict[str, Handler]:
        """Those for regular files, with these added."""

        def open_any(request: Request) -> int | None:
            try:
                return for_files["openat"](request)
            except LeaveToLandlock:
                if copy := self._copy_named_by(request):
                    opened = request.keep(os.open(copy, os.O_RDONLY))
                    return request.hand_over(opened, request.words[2] & os.O_CLOEXEC)
                return self.special_files.open_pipe(request)

        handlers = for_files | {"openat": open_any, "symlinkat": self._links.noting(for_files["symlinkat"])}
        for part in (self.special_files, self.sockets, self._watches):
            handlers |= part.handlers()
        handlers["socket"] = partial(self._make_socket, handlers["socket"])
        return self._mounts.handlers(handlers) if self._mounts else handlers

    def close(self) -> None:
        self.sockets.close()
        self.special_files.close()
        self._watches.close()
        self._descriptors.close()

    def _copy_named_by(self, request: Request) -> str | None:
        """For an `openat`, where no mount can put a hidden file's copy in its place."""
        start, address, flags = request.words[:3]
        if self._copies and not flags & (CHANGING | os.O_DIRECTORY):
            with suppress(OSError):
                path = request.path(start, request.text(address), follow=True)
                return self._copies.get(
                    os.readlink(f"/proc/self/fd/{request.keep(os.open(path, os.O_PATH))}")
                )
        return None

    def _make_socket(self, make: Handler, request: Request) -> int | None:
        try:
            return make(request)
        except PermissionError:
            self._note("network", "")
            raise

    def _may_read(self, opened: int) -> bool:
        place, policy = os.readlink(f"/proc/self/fd/{opened}"), self._policy
        if within_any(place, (*policy.read, *policy.write, *self._system)):
            return not within_any(place, policy.hidden)
        return self._protection.may_change(place, opened)
