"""A worker's own /tmp, /dev/shm, /proc and /dev/pts where there are no namespaces to mount them in.

The filter sends the broker each call that looks a path up. For a path in one of these folders the broker
makes the call on the worker's own file, and it lets every other go on to Landlock. It cannot make `chdir` or
`execve` for another process, so those two see the host's /tmp.
"""

import ctypes
import errno
import os
import platform
import re
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from skillyard.sandbox.linux.descriptors import open_files
from skillyard.sandbox.linux.groups import Groups
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request, int32
from skillyard.sandbox.linux.syscalls import AT_FDCWD, AT_SYMLINK_NOFOLLOW, CHANGING, syscall

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_FOLDERS = {b"/tmp": b".tmp", b"/dev/shm": b".shm"}
_OF_INTEREST = (b"/tmp", b"/dev/shm", b"/dev/pts/", b"/proc/")
# The supervisor may be root, so it opens only the files that tell root no more than the process itself.
_OWN_PROCESS = re.compile(
    rb"/proc/(self|thread-self|\d+)/+((?:task/\d+/)?(?:stat|statm|status|cmdline|comm|environ|auxv|limits|maps"
    rb"|smaps|smaps_rollup|cgroup|cpuset|mounts|mountinfo|io|children|oom_score|oom_score_adj|fdinfo/\d+))"
)
_TERMINAL = re.compile(rb"/dev/pts/(\d+)")
# By call: the argument that points to its result, and the size of that.
_RESULTS = {"newfstatat": (2, 144 if platform.machine() == "x86_64" else 128), "statx": (4, 256)}


class StandInMounts:
    """Serves one worker. Its folders lie in its scratch folder, and so share that one's limit and end."""

    def __init__(
        self,
        scratch: str,
        granted: Iterable[str],
        groups: Groups,
        may_read: Callable[[int], bool],
        note: Callable[[str, str], None],
        brokers_reading: bool,
    ) -> None:
        """With `brokers_reading`, Landlock alone would refuse some files that the worker may read."""
        self._brokers_reading = brokers_reading
        self._groups, self._may_read, self._note = groups, may_read, note
        self._has_entered = False
        """Whether a process may have one of the host's folders as its current one."""
        self._own: dict[bytes, tuple[bytes, set[bytes]]] = {}
        """By folder, the one that stands in for it, and the names in it that lead to the worker's grants."""
        paths = [os.fsencode(path) + b"/" for path in (scratch, *granted)]
        for folder, name in _FOLDERS.items():
            inside = [path.removeprefix(folder + b"/") for path in paths if path.startswith(folder + b"/")]
            if b"" not in inside:
                self._own[folder] = (
                    os.fsencode(scratch) + b"/" + name,
                    {path.split(b"/")[0] for path in inside},
                )
        self._made: set[bytes] = set()

    def handlers(self, others: dict[str, Handler]) -> dict[str, Handler]:
        def open_any(request: Request) -> int | None:
            return self._open(request, others["openat"])

        lookups = dict.fromkeys((*_RESULTS, "faccessat2", "readlinkat"), self._look_up)
        return others | lookups | {"openat": open_any, "chdir": self._enter, "execve": self._enter}

    def moved(self, pid: int, start: int, text: bytes) -> bytes | None:
        """Where a path really leads, if it lies in one of the worker's own folders."""
        if not text.startswith(b"/"):
            if not self._has_entered or int32(start) != AT_FDCWD or not text:
                return None
            text = os.readlink(b"/proc/%d/cwd" % pid) + b"/" + text
        for folder, (own, kept) in self._own.items():
            rest = text.removeprefix(folder)
            if rest != text and rest[:1] in (b"", b"/"):
                first = next((name for name in rest.split(b"/") if name not in (b"", b".")), b"")
                if first not in kept and first != b"..":
                    self._make(folder)
                    return own + rest
        return None

    def _make(self, folder: bytes) -> None:
        if folder not in self._made:
            self._made.add(folder)
            own, kept = self._own[folder]
            with suppress(FileExistsError):
                os.mkdir(own, 0o700)
                made = os.open(own, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY)
                try:
                    for name in kept:
                        os.symlink(folder + b"/" + name, name, dir_fd=made)
                finally:
                    os.close(made)

    def _path_of_interest(self, request: Request, address: int) -> bytes | None:
        """Most paths are of none, and then this is all that their calls cost."""
        with suppress(OSError):
            text = request.text(address)
            if text.startswith(_OF_INTEREST) or (self._has_entered and not text.startswith(b"/")):
                return text
        return None

    def _open(self, request: Request, open_granted: Handler) -> int | None:
        start, address, flags = request.words[0], request.words[1], int32(request.words[2])
        if (text := self._path_of_interest(request, address)) is None:
            if flags & CHANGING or self._brokers_reading:
                return open_granted(request)
            raise LeaveToLandlock
        if own_file := _OWN_PROCESS.fullmatch(text):
            return self._open_in_proc(request, own_file[1], own_file[2], flags)
        if terminal := _TERMINAL.fullmatch(text):
            return self._open_terminal(request, int(terminal[1]), flags)
        try:
            return open_granted(request)
        except LeaveToLandlock:
            if (path := request.moved(start, text, not flags & os.O_NOFOLLOW)) is None:
                raise
        # What is left is a folder, a link that leads out of the worker's own, or an error.
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, request.name)
        found = request.keep(os.open(path, os.O_PATH | flags & (os.O_NOFOLLOW | os.O_DIRECTORY)))
        mode = os.fstat(found).st_mode
        if flags & (os.O_ACCMODE | os.O_TRUNC) and stat.S_ISDIR(mode):
            raise IsADirectoryError(errno.EISDIR, request.name)
        is_plain = stat.S_ISDIR(mode) or stat.S_ISREG(mode)
        if flags & (os.O_ACCMODE | os.O_TRUNC) or not (is_plain and self._may_read(found)):
            raise OSError(errno.ELOOP if stat.S_ISLNK(mode) else errno.EACCES, request.name)
        # A link in /proc leads to a file whatever its name: to a removed one, or to one in a container.
        place = os.readlink(held := f"/proc/self/fd/{found}")
        if not os.path.samestat(os.fstat(found), os.lstat(place)):
            raise PermissionError(errno.EACCES, request.name)
        opened = request.keep(os.open(held, os.O_RDONLY))
        return request.hand_over(opened, flags & os.O_CLOEXEC)

    def _open_in_proc(self, request: Request, process: bytes, name: bytes, flags: int) -> int:
        pid = request.process() if process == b"self" else int(process) if process.isdigit() else request.pid
        # Once it is open, the folder stays this process's, even if another takes its number.
        folder = request.keep(os.open(f"/proc/{pid}", os.O_PATH))
        if flags & (os.O_ACCMODE | os.O_PATH) or not self._groups.holds(pid):
            raise LeaveToLandlock
        return request.hand_over(
            request.keep(os.open(name, os.O_RDONLY, dir_fd=folder)), flags & os.O_CLOEXEC
        )

    def _open_terminal(self, request: Request, number: int, flags: int) -> int:
        if not self._holds_other_end(number):
            raise LeaveToLandlock
        careful = flags & os.O_ACCMODE | os.O_NOCTTY | os.O_NONBLOCK
        terminal = request.keep(os.open(f"/dev/pts/{number}", careful))
        # Again, now that it is open and so cannot be closed and given to the host under the same number.
        if not self._holds_other_end(number):
            raise LeaveToLandlock
        os.set_blocking(terminal, not flags & os.O_NONBLOCK)
        return request.hand_over(terminal, flags & os.O_CLOEXEC)

    def _holds_other_end(self, number: int) -> bool:
        for path, target in open_files(self._groups).items():
            with suppress(OSError):
                is_master = target in ("/dev/ptmx", "/dev/pts/ptmx")
                if (
                    is_master
                    and b"tty-index:\t%d\n" % number in Path(path.replace("/fd/", "/fdinfo/")).read_bytes()
                ):
                    return True
        return False

    def _look_up(self, request: Request) -> int:
        """A skill may learn the size and times of any path, so these need no check."""
        name, words = request.name, request.words
        text = self._path_of_interest(request, words[1])
        follow = name != "readlinkat" and not words[2 if name == "statx" else 3] & AT_SYMLINK_NOFOLLOW
        if text is None or (path := request.moved(words[0], text, follow)) is None:
            raise LeaveToLandlock
        if name == "faccessat2":
            return syscall(name, AT_FDCWD, path, words[2], words[3])
        if name == "readlinkat":
            target = os.readlink(path)
            # The path could lead on into /proc, where links tell what other processes are doing.
            if not self._may_read(request.keep(os.open(path, os.O_PATH | os.O_NOFOLLOW))):
                raise PermissionError(errno.EACCES, name)
            target = target[: max(0, int32(words[3]))]
            request.write(words[2], target)
            return len(target)
        index, size = _RESULTS[name]
        result = ctypes.create_string_buffer(size)
        syscall(name, AT_FDCWD, path, *words[2:index], result, *words[index + 1 : 4])
        request.write(words[index], result.raw)
        return 0

    def _enter(self, request: Request) -> None:
        text = self._path_of_interest(request, request.words[0])
        if text is not None and (path := self.moved(request.pid, AT_FDCWD, text)) is not None:
            if os.path.isdir(text):
                self._has_entered = True
            elif os.path.lexists(path):
                self._note("tmp", os.fsdecode(text))
            elif request.name == "execve":
                raise FileNotFoundError(errno.ENOENT, request.name)
        raise LeaveToLandlock
