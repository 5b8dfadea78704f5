"""What the gateway allows one call, and what the call then did."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from skillyard.sandbox.gateway.addresses import HostGrants
from skillyard.skills.errors import MAX_MESSAGE_LENGTH, SkillError, SkillPermissionError

if TYPE_CHECKING:
    from skillyard.sandbox.gateway.keys import Key
    from skillyard.sandbox.gateway.postgres import Database

MAX_LISTED_HOSTS = 100
_MAX_EXPLAINED = 5
_NO_CONNECTION = re.compile(
    r"(?i)connect|refused|denied|EACCES|fetch failed|unreachable|resol[uv]|not known|EAI_AGAIN|ENOTFOUND|"
    r"no such host|UnknownHost"
)


@dataclass(frozen=True)
class NetworkAccess:
    """The `Gateway` works it out from the config, and a worker's `Link` enforces it."""

    grants: HostGrants
    keys: "tuple[Key, ...]" = ()
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """By the variable in which the worker finds each."""
    named: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By name, how the guarded client sends each secret that the call may use."""
    database: "Database | None" = None


class Traffic:
    """The hosts that one call, with the calls under it, has reached and has been refused."""

    def __init__(self) -> None:
        self.reached: dict[str, None] = {}
        self.refused: dict[str, str] = {}
        """With each, the sentences that name the flag which grants it."""
        self.failed: dict[str, str] = {}
        """With each, why the gateway could not get through. The worker often sees only an errno."""
        self.not_listed = 0

    def note(self, target: str, error: SkillError | None = None) -> None:
        is_refusal = isinstance(error, SkillPermissionError)
        listed: dict[str, Any] = self.refused if is_refusal else self.failed if error else self.reached
        if target in listed or len(listed) < MAX_LISTED_HOSTS:
            listed[target] = error and error.message
        else:
            self.not_listed += 1

    def as_metadata(self) -> dict[str, Any]:
        found = {
            "hosts_reached": list(self.reached),
            "hosts_refused": list(self.refused),
            "hosts_not_listed": self.not_listed,
            "network_refusal": " ".join(list(self.refused.values())[:_MAX_EXPLAINED]),
        }
        return {key: value for key, value in found.items() if value}

    def explained(self, error: SkillError) -> SkillError:
        """A failed call's error, with what the gateway knows of its cause."""
        causes = [*self.refused.values(), *self.failed.values()][:_MAX_EXPLAINED]
        added = " ".join(cause for cause in causes if cause not in error.message)
        # Many programs look for updates, and go on without them. Such a refusal is not why the call failed.
        is_the_cause = self.refused and error.code == "failed" and _NO_CONNECTION.search(error.message)
        kind = SkillPermissionError if is_the_cause else type(error)
        message = (
            f"{error.message[: MAX_MESSAGE_LENGTH - len(added) - 1]}\n{added}" if added else error.message
        )
        return kind(message, retryable=error.retryable, metadata=error.metadata | self.as_metadata())
