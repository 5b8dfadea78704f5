"""What a skill says that it may touch. `skillyard show` and the console put it before a person."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Rule:
    subject: str
    text: str
    names: Sequence[str] = ()
    """The paths, hosts, variables or skills that the text introduces."""


@dataclass(frozen=True, slots=True)
class Reach:
    """All that follows from how a skill runs. Its arguments and its grants add to it."""

    confined: bool | None
    """None where it runs no code of its own here, such as instructions or a composition."""
    rules: Sequence[Rule]
    limits: Sequence[str] = ("timeout_seconds", "output_limit_mb")
    """The limits of its definition that are enforced."""
    refusal: str | None = None
    """Why it cannot run on this machine."""
    includes_grants: bool = False
    """Its rules already name its hosts and keys, since they are not its definition's."""
