"""The outcome of a call."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NoReturn, TypeAlias, TypeVar

from msgspec import Struct

from skillyard.skills.errors import SkillError

T = TypeVar("T")
E = TypeVar("E")


@dataclass(frozen=True, init=False)
class SkillResult:
    skill_name: str
    success: bool
    output: Any = None
    error: str | None = None
    duration_ms: float = 0.0
    cached: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)
    call_id: int = 0
    """Finds the call's logs and resource use in `executor.history`."""

    # The generated one sets each frozen field through a call, which was a quarter of a quick skill's time.
    def __init__(
        self,
        skill_name: str,
        success: bool,
        output: Any = None,
        error: str | None = None,
        duration_ms: float = 0.0,
        cached: bool = False,
        metadata: dict[str, Any] | None = None,
        call_id: int = 0,
    ) -> None:
        own = self.__dict__
        own["skill_name"], own["success"], own["output"], own["error"] = skill_name, success, output, error
        own["duration_ms"], own["cached"], own["call_id"] = duration_ms, cached, call_id
        own["metadata"] = {} if metadata is None else metadata


class Ok(Struct, Generic[T]):
    value: T

    def is_ok(self) -> Literal[True]:
        return True

    def is_err(self) -> Literal[False]:
        return False

    def unwrap(self) -> T:
        return self.value

    def unwrap_err(self) -> NoReturn:
        raise ValueError("This result is a success: check is_err() before unwrap_err().")


class Err(Struct, Generic[E]):
    error: E

    def is_ok(self) -> Literal[False]:
        return False

    def is_err(self) -> Literal[True]:
        return True

    def unwrap(self) -> NoReturn:
        raise self.error if isinstance(self.error, BaseException) else ValueError(self.error)

    def unwrap_err(self) -> E:
        return self.error


Result: TypeAlias = Ok[T] | Err[E]
Outcome: TypeAlias = Ok[SkillResult] | Err[SkillError]


def envelope(outcome: Outcome) -> dict[str, Any]:
    """The JSON form of an outcome, as the command line and HTTP give it."""
    if isinstance(outcome, Ok):
        done = outcome.value
        output, error, metadata = done.output, None, done.metadata
        duration_ms, cached = done.duration_ms, done.cached
    else:
        failure = outcome.error
        output, error, metadata = None, {"code": failure.code, "message": failure.message}, failure.metadata
        duration_ms, cached = failure.duration_ms, False
    return {
        "success": error is None,
        "output": output,
        "error": error,
        "metadata": metadata,
        "duration_ms": round(duration_ms, 3),
        "cached": cached,
    }
