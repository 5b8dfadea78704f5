"""All that passes between the host, a supervisor and its workers. It is always JSON."""

import errno
import os
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from msgspec import Raw, Struct, structs

from skillyard.skills.paths import Recording

MAX_CONTROL_BYTES = 200_000
"""One message to a supervisor must fit a socket's default buffer."""
SETUP_FAILED = "The sandbox could not be built"
"""How the log starts of a worker that could not be confined, and so ran nothing."""
MAX_OPEN_REQUESTS = 1000
"""A worker's calls to other skills that still wait for their reply."""
LENGTH_DIGITS = 12
"""Each message to a worker starts with its length, so that a script's input can follow it unread."""


def describe_fault(error: BaseException) -> str:
    """Why the sandbox itself has failed, in a sentence or two."""
    if isinstance(error, OSError) and error.errno == errno.EMFILE:
        return (
            "Skillyard has run out of file descriptors. Raise their limit (`ulimit -n`, or LimitNOFILE under "
            "systemd), or lower max_workers."
        )
    return f"{error if isinstance(error, OSError) else repr(error)}."


class Message(Struct, tag=True, omit_defaults=True):
    pass


class Policy(Struct, frozen=True):
    """What one worker may touch and use, beyond the system and its scratch folder."""

    memory_limit_mb: int
    process_limit: int
    scratch_limit_mb: int
    file_limit_mb: int
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    staging: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    """Unreadable, even inside a granted folder."""
    read_only: tuple[str, ...] = ()
    """Unchangeable, even inside a writable folder."""
    guarded: tuple[str, ...] = ()
    """The writable folders. The broker makes every change in them, and refuses protected names."""
    overrides_owners: bool = False
    """Lets root use a granted path that another user owns, as it often must in a container."""
    recording: Recording | None = None
    """How its changes to the `write` paths are recorded, if they are."""
    opened: tuple[str, ...] = ()
    """The operator's `write_paths`. A protected path among them is not protected."""
    listed: tuple[str, ...] = ()
    """Folders in which it may see the names, and read nothing."""
    allows_git: bool = False
    """Lets it make a repository at the top of a guarded folder."""
    copies: tuple[tuple[str, str], ...] = ()
    """Some of the hidden files, each with the file that it reads in its place."""

    def packed(self) -> "Policy":
        """JSON must be Unicode, and the names that a search finds need not be. Each byte becomes a letter."""
        return self._with_found_paths(lambda path: os.fsencode(path).decode("latin-1"))

    def unpacked(self) -> "Policy":
        return self._with_found_paths(lambda path: os.fsdecode(path.encode("latin-1")))

    def _with_found_paths(self, convert: Callable[[str], str]) -> "Policy":
        hidden, read_only = tuple(map(convert, self.hidden)), tuple(map(convert, self.read_only))
        copies = tuple((convert(path), copy) for path, copy in self.copies)
        return structs.replace(self, hidden=hidden, read_only=read_only, copies=copies)


class Code(Struct, frozen=True):
    """Where a worker finds what it runs."""

    root: str
    module: str = ""
    """A file under `root` for a pack, a dotted name for a host's function, and nothing for scripts."""
    libraries: str = ""
    """The folder of the pack's own dependencies, if it has one."""


# From the host to a supervisor


class Setup(Message):
    landlock_abi: int
    namespaces: bool
    certificates: str
    """A file of certificate authorities that its workers may read, or nothing."""
    private: list[str]
    """The user's folders, which stay closed even where they lie inside a system folder."""
    programs: list[str] | None = None
    """If its workers run programs, the files of those on the operator's PATH."""
    has_broker: bool = True
    has_hosts: bool = False
    """Whether its workers were granted any."""
    listed: list[str] = []
    """Folders of programs in which its workers may see every name."""


class Spawn(Message):
    """Comes with the three pipes that become the worker's standard streams."""

    worker: int
    policy: Policy
    """It travels `packed`."""
    code: Code


class Control(Message):
    worker: int
    action: Literal["kill", "finish", "pause", "resume"]
    """`finish` kills a worker that has done its work, so its changes stay."""


class SignalCommand(Message):
    """For the processes of one shell command, which carry its number as their soft RLIMIT_RSS in KB."""

    worker: int
    command: int
    signal: int


class Rest(Message):
    """Stops an idle shell session, so that it need not be measured, unless it has background processes."""

    worker: int
    is_resting: bool


class Checkpoint(Message):
    """Closes the worker's current change, and starts the next."""

    worker: int
    title: str


class Warm(Message):
    """What a worker had to load. The supervisor loads it too, so that later workers start with it."""

    modules: list[str]
    sources: list[str]


class Connected(Message):
    """The answer to `Connect`. It comes with the connected socket, or has an errno."""

    ticket: int
    error: int = 0


# From a supervisor to the host


class Connect(Message):
    """A worker waits in `connect`, for an address that is no server of its own."""

    worker: int
    ticket: int
    address: str
    port: int
    is_udp: bool = False
    """Only for a lookup, which the gateway answers itself."""


class Hello(Message):
    scratch_root: str
    has_namespaces: bool


class Refused(Message):
    """What the broker has just refused a worker, for the error that may follow."""

    worker: int
    kind: str
    name: str


class Changing(Message):
    """Sent before the first file of a change is touched, and when a change is refused."""

    worker: int
    change_id: str


class Checkpointed(Message):
    worker: int
    change_id: str = ""
    refusal: str = ""
    next_id: str = ""
    """The next change, if files that are still open have already begun it."""


class Ended(Message):
    """Sent when the last of the worker's processes is gone."""

    worker: int
    status: int
    """The exit status, or minus the signal."""
    exceeded: str = ""
    peak_memory_mb: float = 0
    written: tuple[str, ...] = ()
    """The files that it made or changed in guarded folders, as many as fit."""
    written_count: int = 0
    refusal: str = ""
    """Why a change could not be recorded, and so was not made."""
    unfinished: str = ""
    """A file that a process which outlived the script was still writing."""
    fault: str = ""
    """Why the sandbox itself failed, through no act of the skill's."""


class Failed(Message):
    """The supervisor cannot start or go on. Its workers end with it."""

    fault: str


# From the host to a worker


class Inspect(Message):
    id: int


class Invoke(Message):
    id: int
    skill: str
    function: str
    arguments: dict[str, Any]
    user_id: str | None = None
    session_id: str | None = None
    writes_files: bool = False
    process_limit: int = 1
    cache_folder: str | None = None
    settings: dict[str, Any] | None = None
    waits_for_children: bool = False


class Environment(Struct):
    """What a script or a shell starts with, beyond what every worker has."""

    folder: str
    variables: dict[str, str]
    programs: list[str]
    """Folders for the start of its PATH."""


class StartShell(Message):
    """What follows it on the worker's input is for `guest/shell.py`."""

    environment: Environment
    bash: str
    marker: str = ""
    """Sets a session's reports apart from its output."""
    state: bytes = b""
    """Commands that restore an earlier session's folder and variables."""
    terminal: tuple[int, int] | None = None
    """The rows and columns of a terminal, for a person's shell in place of a session."""
    arguments: list[str] = []


class RunScript(Message):
    """What follows it on the worker's input is the script's."""

    skill: str
    command: list[str]
    """For Python, the script and its arguments. Otherwise the interpreter comes first."""
    is_python: bool
    environment: Environment
    marker: str
    """On the script's output, it starts the line with the worker's own `Answer`."""


class Failure(Struct, frozen=True):
    code: str
    message: str
    retryable: bool = False
    limit: str = ""
    missing_module: str = ""
    traceback: str = ""
    metadata: dict[str, Any] | None = None


class Reply(Message):
    """The outcome of a `Request`."""

    id: int
    output: Any = None
    failure: Failure | None = None


# From a worker to the host, which trusts none of it


class Usage(Struct, frozen=True, array_like=True):
    peak_memory_mb: float = 0
    scratch_mb: float = 0
    must_end: bool = False
    """The call left processes behind, or a scratch folder that cannot be measured."""


class Ready(Message):
    pass


class Answer(Message):
    id: int
    output: Raw = Raw(b"null")
    failure: Failure | None = None
    metadata: dict[str, Any] = {}
    usage: Usage = Usage()
    loaded: Warm | None = None


class Request(Message):
    """A call to another skill."""

    id: int
    skill: str
    arguments: Any
    """The validator judges them, as it does any caller's."""


class TakeTurn(Message):
    """As `Context.take_turn`. A `Reply` answers it."""

    id: int
    key: str
    seconds: float
    force: bool


class Advance(Message):
    done: float
    total: float | None
    message: str


ToSupervisor: TypeAlias = Spawn | Connected | Control | SignalCommand | Rest | Checkpoint | Warm
FromSupervisor: TypeAlias = Hello | Failed | Connect | Refused | Changing | Checkpointed | Ended
ToWorker: TypeAlias = Inspect | Invoke | Reply
FromWorker: TypeAlias = Ready | Answer | Request | TakeTurn | Advance
