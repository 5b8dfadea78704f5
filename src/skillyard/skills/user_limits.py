"""The config's `user_limits`."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from skillyard.skills.errors import did_you_mean


class UserLimits(NamedTuple):
    calls_per_minute: float = inf
    """The steady rate."""
    burst: float | None = None
    """Calls that may come at once. By default, a minute's worth."""
    max_concurrent: float = inf
    """Slots that the user may hold. Further calls wait."""
    max_queued: float = inf
    """Calls that may be open beyond those. Further ones are refused."""


def parse_user_limits(stated: Mapping[str, Mapping[str, float]]) -> dict[str | None, UserLimits]:
    """By user, with those of `*` filled in. A mistake raises ValueError."""
    for user, limits in stated.items():
        for key, value in limits.items():
            if key not in UserLimits._fields:
                fix = did_you_mean(key, UserLimits._fields) or f" Use {', '.join(UserLimits._fields)}."
                raise ValueError(f"user_limits of {user!r}: there is no limit {key!r}.{fix}")
            if key == "calls_per_minute":
                if not value >= 1e-6:
                    raise ValueError(f"user_limits of {user!r}: {key} must be above zero.")
            elif not (value >= (least := int(key != "max_queued")) and (value == inf or value % 1 == 0)):
                raise ValueError(f"user_limits of {user!r}: {key} must be a whole number from {least} up.")
        if "burst" in limits and "calls_per_minute" not in {*limits, *stated.get("*", ())}:
            raise ValueError(f"user_limits of {user!r}: burst needs calls_per_minute beside it.")
    return {user: UserLimits(**{**stated.get("*", {}), **stated.get(user, {})}) for user in ("*", *stated)}
