"""How often each user may call, and how many of its calls may be open. Only outermost calls count."""

from math import ceil, inf
from time import monotonic

from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import RETRY_AFTER, SkillRateError
from skillyard.skills.user_limits import UserLimits, parse_user_limits

_FIRST_SWEEP = 1000


class Admission:
    """Enforces `user_limits`. The executor calls `enter` before it looks at a request, and `leave` after."""

    def __init__(self, config: SkillsConfig) -> None:
        self._limits = parse_user_limits(config.user_limits)
        self._slots = config.max_concurrent_executions
        self._open: dict[str | None, int] = {}
        self._refilled_at: dict[str | None, float] = {}
        """When each user will have its whole burst again."""
        self._sweep_at = _FIRST_SWEEP

    def enter(self, user_id: str | None) -> None:
        """Raises `SkillRateError`, or must be followed by `leave`. A refused call uses nothing up."""
        limits, held = self._limits_of(user_id), self._open.get(user_id, 0)
        if held and held >= min(self._slots, limits.max_concurrent) + limits.max_queued:
            cause = f"already has {held} running or waiting, which is its limit of calls"
            raise _refusal(user_id, cause, 1, "max_queued")
        if limits.calls_per_minute < inf:
            self._spend(user_id, limits)
        self._open[user_id] = held + 1

    def leave(self, user_id: str | None) -> None:
        if held := self._open.pop(user_id) - 1:
            self._open[user_id] = held

    def _limits_of(self, user_id: str | None) -> UserLimits:
        return self._limits.get(user_id) or self._limits["*"]

    def _spend(self, user_id: str | None, limits: UserLimits) -> None:
        now, interval = monotonic(), 60 / limits.calls_per_minute
        burst = limits.burst or max(1, limits.calls_per_minute)
        owed = max(0, self._refilled_at.get(user_id, now) - now)
        if (wait := owed - (burst - 1) * interval) > 0:
            cause = f"is over its limit of {limits.calls_per_minute:g} a minute"
            raise _refusal(user_id, cause, ceil(wait), "calls_per_minute")
        self._refilled_at[user_id] = now + owed + interval
        if len(self._refilled_at) > self._sweep_at:
            self._refilled_at = {user: time for user, time in self._refilled_at.items() if time > now}
            self._sweep_at = _FIRST_SWEEP + 2 * len(self._refilled_at)


def _refusal(user_id: str | None, cause: str, seconds: int, setting: str) -> SkillRateError:
    who = f"The user {user_id!r}" if user_id else "The caller with no user"
    return SkillRateError(
        f"{who} {cause}. Call again in {seconds} s, or raise {setting} in user_limits.",
        retryable=True,
        metadata={RETRY_AFTER: seconds},
    )
