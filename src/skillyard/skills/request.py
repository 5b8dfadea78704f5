"""What a caller asks for, and how it hears back while it waits."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct


class Route(NamedTuple):
    """The ToolFS path by which a call came."""

    path: str
    operation: str


class Request(Struct, frozen=True, omit_defaults=True):
    """One call as its caller stated it. It holds only data, so it can be stored and run later."""

    skill: str
    """A name or an alias, which may turn out to be no skill's."""
    params: Any = None
    user_id: str | None = None
    session_id: str | None = None
    route: Route | None = None
    paths_anywhere: bool = False
    """Lets path arguments lie outside the workspace, because the operator typed them."""
    earlier_results: tuple[str, ...] = ()
    """Files of Skillyard's own that hold earlier results, and that only this call may read."""


class Progress(NamedTuple):
    done: float
    total: float | None
    message: str


OnProgress = Callable[[Progress], None]
OnLog = Callable[[str], None]
