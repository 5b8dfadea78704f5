"""Reads what a failed program said, and names the wall that it met and the grant that would open it."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress

from skillyard.sandbox.messages import Policy
from skillyard.sandbox.names import OBEYED_NAMES, SECRET_NAMES
from skillyard.sandbox.process import Process
from skillyard.skills.call import Call
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillError, SkillExecutionError, SkillPermissionError
from skillyard.skills.places import is_within, within_any

_DENIED = re.compile(
    r"permission denied|read-only file system|operation not permitted|EACCES|EROFS|EPERM", re.I
)
_NOT_FOUND = re.compile(r"no such file|ENOENT", re.I)
# As the C library, Node and Go put it. A skill that has caught the error and explained it keeps its words.
_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded|ENOSPC|write .*: no space left")
# A path in quotes, or the word before the colon, as in `cat: .env: Permission denied`.
_PATH = re.compile(r"""['"\u2018]([^'"\u2019\n]+)['"\u2019]|([^\s:'"]+): (?=[A-Z])""")
_DISGUISED = re.compile("FileNotFoundError")
"""How a refusal looks to a call that has a /tmp of its own."""
GIT_LEFT_A_FILE = "unable to unlink old '"
"""git says so of a file that a checkout could not replace, and may still exit with 0."""
_KEEPS_OLD_CONTENT = " git has left it as it was, so it now shows as modified. Do not commit it."
_TEXT_LENGTH = 3000


def explained(error: SkillError, call: Call, process: Process) -> SkillError:
    """The error of a failed call, with its cause if the sandbox or a full disk was that."""
    if error.code not in ("failed", "permission_denied"):
        return error
    if no_room := _full_disk(call, process, error.message):
        return no_room
    if advice := advice_for(call, process, error.message):
        kind = SkillPermissionError if _DISGUISED.search(error.message) else type(error)
        separator = "\n" if "\n" in error.message else " " if error.message.endswith(".") else ". "
        return kind(f"{error.message}{separator}{advice}", metadata=error.metadata)
    return error


def advice_for(call: Call, process: Process, said: str) -> str:
    """Some sentences for the end of an error, or nothing if the sandbox seems to have had no part in it."""
    said, refused = said[-_TEXT_LENGTH:], process.take_refusals()
    if not process.confined or process.policy is None:
        return ""
    if "socket" in refused and _DENIED.search(said):
        return (
            f"{refused['socket']} is the socket of a program outside the sandbox, which no grant opens. "
            "Start that program inside the call, or reach it over TCP with --allow-network."
        )
    if "tmp" in refused and _NOT_FOUND.search(said):
        return (
            f"Without namespaces, a program cannot change to {refused['tmp']} or be run from there. "
            "Use $TMPDIR in place of /tmp, or see `skillyard doctor` for how to get namespaces."
        )
    for line in reversed(said.splitlines()):
        if _DENIED.search(line) or _NOT_FOUND.search(line):
            explain = _why_closed if _DENIED.search(line) else _why_missing
            for path in _paths_in(line, call.workspace.base):
                if advice := explain(path, call, process.policy):
                    return advice + _KEEPS_OLD_CONTENT * (GIT_LEFT_A_FILE in line)
    if "network" in refused and _DENIED.search(said):
        return (
            "It was refused a socket. Without namespaces a call has only TCP over IPv4 and Unix sockets. "
            "`skillyard doctor` says how to get them."
        )
    return process.limitation if _DENIED.search(said) or "not implemented" in said else ""


def _full_disk(call: Call, process: Process, said: str) -> SkillError | None:
    """The error for a program that found no room, unless it is known to have filled its scratch folder."""
    if not _NO_ROOM.search(said[-_TEXT_LENGTH:]) or process.policy is None:
        return None
    # The program may have removed what it had written, so a disk need not be quite full any more.
    for folder in (*process.policy.write, *map(os.path.dirname, process.policy.staging)):
        with suppress(OSError):
            if (free_mb := shutil.disk_usage(folder).free // MEGABYTE) < process.policy.scratch_limit_mb:
                return SkillExecutionError(
                    f"{call.definition.name} found no space left on the disk that holds {folder}, which has "
                    f"{free_mb} MB free. Make room there, or write elsewhere."
                )
    return call.definition.exceeded("scratch_limit_mb") if process.has_own_disk() else None


def _paths_in(line: str, base: str) -> Iterator[str]:
    """The last first, since a line may begin with the name of the program."""
    for quoted, bare in reversed(_PATH.findall(line)):
        if "\0" not in (name := quoted or bare) and not name.endswith("Error"):
            yield os.path.normpath(os.path.join(base, name))


def _why_closed(path: str, call: Call, policy: Policy) -> str:
    if within_any(path, ("/dev/tcp", "/dev/udp")):  # These are bash's words for a socket.
        return ""
    names = os.path.relpath(path, call.workspace.base).split(os.sep)
    if within_any(path, policy.hidden) or any(map(SECRET_NAMES.match, names)):
        return f"{path} counts as a secret, so it is closed to every skill. Pass a copy of what it needs."
    if within_any(path, policy.write):
        if within_any(path, policy.read_only) or any(map(OBEYED_NAMES.match, names)):
            return f"{path} is code or settings that other programs obey. Name it in write_paths to open it."
        return ""
    if not call.definition.runs_programs and within_any(path, ("/dev", "/proc", "/etc")):
        return f"{path} is only for skills that run programs. Set execution.runs_programs in pack.yaml."
    if within_any(path, ("/dev", "/proc", "/sys")):
        return f"{path} belongs to the host machine, and no grant opens it."
    if not policy.guarded and call.definition.source != "folder":
        return (
            "A confined function reaches only its InputPath and OutputPath arguments and its TMPDIR. "
            f"Pass {path} as one."
        )
    if within_any(path, policy.read):
        return (
            f"It may only read {path}. Write in the workspace or $TMPDIR, or add the folder to write_paths."
        )
    return f"It reaches only the workspace and its own folders. Add {path} to read_paths or write_paths."


def _why_missing(path: str, call: Call, policy: Policy) -> str:
    is_hosts = is_within(path, "/tmp") and not within_any(path, (*policy.read, *policy.write))
    folder = os.path.dirname(path)
    exists = os.path.lexists(path) or (folder != "/tmp" and os.path.isdir(folder))
    if call.definition.runs_programs and is_hosts and exists:
        return f"It has a /tmp of its own. {_why_closed(path, call, policy)}"
    return ""
