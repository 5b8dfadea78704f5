"""One call, as its skill sees it (`Context`) and as the host sees it (`Call`)."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import Struct

from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillError, SkillUnavailableError
from skillyard.skills.paths import PathGrants
from skillyard.skills.request import OnLog, OnProgress, Progress, Request
from skillyard.skills.result import Outcome

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from skillyard.sandbox.gateway.access import NetworkAccess, Traffic
    from skillyard.sandbox.workspace import Workspace
    from skillyard.skills.hiding import HiddenStream

MAX_LOG_LENGTH = 16_000


class Context(ABC):
    """Given to a parameter of this type, in a worker as in the host process."""

    user_id: str | None
    session_id: str | None
    metadata: dict[str, Any]
    """What the skill puts here becomes the metadata of its result."""
    cache_folder: Path | None = None
    """With `uses_cache_folder`, a private folder that outlasts the call, unless none can be had."""
    process_limit = 1
    """How many processes the call may have at once. In the host process a skill should start none."""
    settings: Mapping[str, Any] = MappingProxyType({})
    """The operator's values for the `settings` of its pack.yaml, with their defaults."""

    async def take_turn(self, key: str, seconds: float, force: bool = False) -> float:
        """Hold `key` for some seconds, against every call and user of the pack, in any process.

        Gives 0, or how long another still holds it. Then it is not taken, unless by `force`.
        """
        raise SkillUnavailableError("take_turn works in a Python function that a Runtime runs.")

    @abstractmethod
    async def call(self, name: str, params: dict[str, Any] | None = None) -> Any:
        """Run another skill as the same user and return its output. A failure raises `SkillError`."""

    @abstractmethod
    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Tell the caller how far the work has come."""

    @abstractmethod
    def log(self, message: str) -> None:
        """Add a line to the call's log."""


Confirm: TypeAlias = Callable[["Call"], bool | Awaitable[bool]]


class Listeners(Struct, frozen=True):
    """How a waiting caller is asked and told things. Unlike its `Request`, these cannot be stored."""

    confirm: Confirm | None = None
    on_progress: OnProgress | None = None
    on_log: OnLog | None = None


NO_LISTENERS = Listeners()


class Attempt(Struct):
    """The state of one try at a call. A retry starts with a new one."""

    state: Literal["waiting", "running", "over"] = "waiting"
    deadline: float = inf
    """When it must end, on the clock of `time.monotonic`."""
    grants: PathGrants | None = None
    holds_slot: bool = False
    nested_running: int = 0
    final_error: SkillError | None = None
    """An error that has had its retries elsewhere, so that trying again here would multiply them."""
    relays_outputs: bool = False
    """The outputs of its nested calls only go on to a worker, so they may stay encoded."""

    @contextmanager
    def waiting_for_others(self) -> Iterator[None]:
        """While any such block is open, the attempt takes no slot of its own back."""
        self.nested_running += 1
        try:
            yield
        finally:
            self.nested_running -= 1


class Call(Context):
    """A request that has found its skill. Skills, middleware and `confirm` callbacks receive it.

    Made directly, it runs one skill with no executor, as in a unit test. It then cannot call other skills.
    """

    logs = ""
    """The end of what the skill has logged or printed."""
    peak_memory_mb: float | None = None
    cached = False
    is_cacheable = True
    """False once its answer depends on something that the cache's key does not cover."""
    bounded_by: "Call | None" = None
    """The confined call on whose behalf this one runs, and whose files and network it may not exceed."""
    nested_total = 0
    """On an outermost call, how many calls have been made under it."""
    unread_bytes = 0
    """On an outermost call, the replies that the host holds for all the workers under it."""
    loop: "AbstractEventLoop | None" = None
    """The host's loop, set while the skill runs in another thread."""
    change: Mapping[str, Any] = MappingProxyType({})
    """`change_id` and the other keys of metadata that tell what it did to the workspace."""
    sealed = False
    """It may call no other skill."""
    network: "NetworkAccess | None" = None
    """What the gateway allows it, where that is more than its pack's grants."""
    traffic: "Traffic | None" = None
    """The gateway's record, once it or a call under it has tried to reach a host."""
    hiding: "HiddenStream | None" = None
    """Set where its worker holds real values of variables, which must not show in what comes back."""

    def __init__(
        self,
        definition: SkillDefinition,
        arguments: dict[str, Any],
        request: Request | None = None,
        listeners: Listeners = NO_LISTENERS,
        parent: "Call | None" = None,
        workspace: "Workspace | None" = None,
    ) -> None:
        self.definition = definition
        self.arguments = arguments
        self.request = request = request or Request(definition.name, arguments)
        self.user_id = request.user_id
        self.session_id = request.session_id
        self.listeners = listeners
        self.parent = parent
        self.attempt = Attempt()
        self.metadata = {}
        self._workspace = workspace

    @property
    def workspace(self) -> "Workspace":
        """The caller's workspace, where relative paths start and scripts work."""
        if self._workspace is None:
            raise SkillUnavailableError(f"{self.definition.name} needs a workspace: run it in a Runtime.")
        return self._workspace

    @property
    def grants(self) -> PathGrants | None:
        """The files that the current attempt may use."""
        return self.attempt.grants

    @property
    def root(self) -> "Call":
        return self.parent.root if self.parent else self

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    def with_callers(self) -> Iterator["Call"]:
        """This call, and then each one above it."""
        call: Call | None = self
        while call:
            yield call
            call = call.parent

    def keep_out_of_cache(self) -> None:
        """For an answer that depends on more than the arguments. So do those of its callers."""
        for call in self.with_callers():
            call.is_cacheable = False

    async def call(self, name: str, params: dict[str, Any] | None = None) -> Any:
        return (await self.outcome_of(name, params or {})).unwrap().output

    async def outcome_of(self, name: str, params: dict[str, Any]) -> Outcome:
        """As `call`, but with the whole outcome, and a failure as a value."""
        raise SkillUnavailableError(f"{self.definition.name} calls other skills: run it in a Runtime.")

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        message = self.hiding.redactor(message) if self.hiding else message
        self._notify(self.listeners.on_progress, Progress(done, total, message))

    def log(self, message: str) -> None:
        self.write_log(f"{message}\n")

    def write_log(self, text: str, is_last: bool = False) -> None:
        if self.hiding and not (text := self.hiding.feed(text, is_last)):
            return
        self.logs = (self.logs + text)[-MAX_LOG_LENGTH:]
        self._notify(self.listeners.on_log, text)

    def _notify(self, listener: Callable[[Any], None] | None, event: object) -> None:
        if listener is None:
            return
        if self.loop is None:
            _tell(listener, event)
        elif not self.loop.is_closed():
            self.loop.call_soon_threadsafe(_tell, listener, event)


def _tell(listener: Callable[[Any], None], event: object) -> None:
    try:
        listener(event)
    except Exception:  # A caller that can no longer listen must not break the call, or the reading of a pipe.
        import logging

        logging.getLogger("skillyard").exception("An on_log or on_progress callback raised.")
