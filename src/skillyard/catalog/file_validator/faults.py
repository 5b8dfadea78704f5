"""What every check takes and gives."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from .schemas import Schema

MAX_FAULTS = 100
_MAX_MESSAGE = 400

Fault: TypeAlias = dict[str, Any]


@dataclass
class Subject:
    path: Path
    format: str
    schema: "Schema | None"
    password: str | None
    read_options: dict[str, Any]
    notes: list[str] = field(default_factory=list)


class Unreadable(Exception):
    """The content cannot be checked, which says nothing against it."""


def fault(message: object, check: str = "parse", **place: int | str | None) -> Fault:
    text = str(message).strip()
    if len(text) > _MAX_MESSAGE:
        # Such a message quotes a long value first, and ends in what is wrong with it.
        text = f"{text[: _MAX_MESSAGE // 2]} … {text[-_MAX_MESSAGE // 2 :]}"
    found = {"check": check, "message": text} | place
    # JSON can spell half a surrogate pair, and a result cannot carry one.
    return {
        key: value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
        for key, value in found.items()
        if value is not None
    }
