"""One call, as its skill sees it (`Context`) and as the host sees it (`Call`)."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillError, SkillUnavailableError
from skillyard.skills.paths import PathGrants
from skillyard.skills.result import Outcome

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

MAX_LOG_LENGTH = 16_000
TAKE_TURN = "(take turn)"
"""No skill can have this name."""


class Progress(NamedTuple):
    done: float
    total: float | None
    message: str


class Route(NamedTuple):
    """The ToolFS path by which a call came."""

    path: str
    operation: str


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
    """For a built-in pack, the config keys that its pack.yaml lists under `settings`."""

    async def take_turn(self, key: str, seconds: float, force: bool = False) -> float:
        """For a built-in pack with settings: hold `key` for some seconds, against every call and user.

        Gives 0, or how long another still holds it. Then it is not taken, unless by `force`.
        """
        return float(await self.call(TAKE_TURN, {"key": key, "seconds": seconds, "force": force}))

    @abstractmethod
    async def call(self, name: str, params: dict[str, Any] | None = None) -> Any:
        """Run another skill as the same user and return its output. A failure raises `SkillError`."""

    @abstractmethod
    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Tell the caller how far the work has come."""

    @abstractmethod
    def log(self, message: str) -> None:
        """Add a line to the call's log."""


class Dispatcher(Protocol):
    async def call_from(self, parent: "Call", name: str, params: dict[str, Any]) -> Outcome: ...


Confirm: TypeAlias = Callable[["Call"], bool | Awaitable[bool]]


class Call(Context):
    """A call on its way through the executor. Middleware and `confirm` callbacks receive it."""

    # What most calls leave unset lives on the class, where it costs them nothing.
    parent: "Call | None" = None
    depth = 0
    deadline = float("inf")
    """When the current attempt must end, on the clock of `time.monotonic`."""
    grants: PathGrants | None = None
    bounded_by: "Call | None" = None
    """The confined call on whose behalf this one runs, and whose files and network it may not exceed."""
    route: Route | None = None
    lent: Sequence[str] = ()
    """Files of Skillyard's own that this call alone may read, such as an earlier result."""
    confirm: Confirm | None = None
    on_progress: Callable[[Progress], None] | None = None
    on_log: Callable[[str], None] | None = None
    loop: "AbstractEventLoop | None" = None
    """The host's loop, set while the skill runs in another thread."""
    turns: Callable[..., float] | None = None
    """Answers `take_turn`, where the skill may use it."""
    logs = ""
    """The end of what the skill has logged or printed."""
    peak_memory_mb: float | None = None
    cached = False
    uncacheable = False
    """A nested call used files that this call's own arguments do not cover."""
    sealed = False
    """It may call no other skill."""
    holds_slot = False
    nested_running = 0
    nested_total = 0
    relays = False
    """The outputs of its nested calls only go on to a worker, so they may stay encoded."""
    unread_bytes = 0
    """On an outermost call, the replies that the host holds for all the workers under it."""
    nested_error: SkillError | None = None
    span: Any = None
    """Its open span, while tracing is on."""
    audit_id = ""

    def __init__(
        self,
        definition: SkillDefinition,
        arguments: dict[str, Any],
        user_id: str | None = None,
        session_id: str | None = None,
        dispatcher: Dispatcher | None = None,
    ) -> None:
        self.definition = definition
        self.arguments = arguments
        self.user_id = user_id
        self.session_id = session_id
        self.metadata = {}
        self._dispatcher = dispatcher

    @property
    def root(self) -> "Call":
        return self.parent.root if self.parent else self

    async def call(self, name: str, params: dict[str, Any] | None = None) -> Any:
        if self.turns and name == TAKE_TURN:
            from asyncio import to_thread

            return await to_thread(self.turns, **params or {})
        return (await self.outcome_of(name, params or {})).unwrap().output

    def outcome_of(self, name: str, params: dict[str, Any]) -> Awaitable[Outcome]:
        """As `call`, but with the whole outcome, and a failure as a value."""
        if self._dispatcher is None:
            raise SkillUnavailableError(f"{self.definition.name} calls other skills: run it in a Runtime.")
        nested = self._dispatcher.call_from(self, name, params)
        if self.loop is None:
            return nested
        import asyncio

        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(nested, self.loop))

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        self._notify(self.on_progress, Progress(done, total, message))

    def log(self, message: str) -> None:
        self.write_log(f"{message}\n")

    def write_log(self, text: str) -> None:
        self.logs = (self.logs + text)[-MAX_LOG_LENGTH:]
        self._notify(self.on_log, text)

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
