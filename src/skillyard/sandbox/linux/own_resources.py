"""What the broker gives one worker for its own: sockets, named pipes and watches on files."""

from collections.abc import Callable

from skillyard.sandbox.linux.confinement import Confinement
from skillyard.sandbox.linux.descriptors import Descriptors, can_borrow
from skillyard.sandbox.linux.groups import Groups
from skillyard.sandbox.linux.loopback import Address, PrivateLoopback, SignedLoopback
from skillyard.sandbox.linux.protection import Protection
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request
from skillyard.sandbox.linux.sockets import Sockets
from skillyard.sandbox.linux.special_files import SpecialFiles
from skillyard.sandbox.linux.unix_sockets import UnixSockets


class OwnResources:
    """The supervisor makes one for each worker's broker, which closes it when the worker has ended."""

    def __init__(
        self,
        confinement: Confinement,
        groups: Groups,
        protection: Protection,
        note: Callable[[str, str], None],
        connect_outward: Callable[[Request, Address], None],
    ) -> None:
        """`note` takes the kind and the name of something that was refused."""
        loopback = PrivateLoopback() if confinement.has_namespaces else SignedLoopback()
        self._descriptors = Descriptors(groups, can_borrow())
        self.special_files = SpecialFiles(protection)
        unix = UnixSockets(self.special_files, confinement.scratch_root, note)
        self.sockets = Sockets(self._descriptors, loopback, unix, connect_outward)

    def handlers(self, for_files: dict[str, Handler]) -> dict[str, Handler]:
        """Those for regular files, with these added."""

        def open_any(request: Request) -> int | None:
            try:
                return for_files["openat"](request)
            except LeaveToLandlock:
                return self.special_files.open_pipe(request)

        return for_files | self.special_files.handlers() | self.sockets.handlers() | {"openat": open_any}

    def close(self) -> None:
        self.sockets.close()
        self.special_files.close()
        self._descriptors.close()
