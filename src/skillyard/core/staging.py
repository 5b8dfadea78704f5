"""The private folders in which one attempt makes its outputs."""

import os
import sys
import time
from contextlib import suppress

from skillyard.skills.disk import release_lock, take_lock
from skillyard.skills.paths import new_staging_name
from skillyard.skills.places import pinned, remove_tree

_STARTING_SECONDS = 60
"""A holder that is younger may be one that its call has yet to lock."""


class Staging:
    """`CallFiles` makes one for each attempt, and calls `remove` at its end.

    A private folder is made beside its output, so that it inherits that place's group and default ACL. It
    is then moved out of other calls' sight, to `HOLDER/PLACE/NAME`, from which `final_place` reads the place.
    If that move fails, so would the delivery from there, and the folder stays where it is.
    """

    def __init__(self, hiding_place: str) -> None:
        self.name = new_staging_name()
        self.holder = os.path.join(hiding_place, self.name)
        self.folders: dict[str, str] = {}
        """By the existing folder that outputs will be moved to or below, their private folder."""
        self._lock: int | None = None

    def prepare(self, path: str, anchor: str, *, hide: bool) -> str:
        """Where to write an output. `anchor` is the nearest folder on its way that exists."""
        if anchor not in self.folders:
            with pinned(anchor) as held:
                os.mkdir(made := os.path.join(held, self.name))
                self.folders[anchor] = os.path.join(anchor, self.name)
                with suppress(OSError):
                    if hide and sys.platform == "linux":  # No other system confines a script.
                        self._hide(made, anchor)
        below = os.path.relpath(path, anchor)
        with pinned(self.folders[anchor]) as held:
            os.makedirs(os.path.join(held, os.path.dirname(below)), exist_ok=True)
        return os.path.normpath(os.path.join(self.folders[anchor], below))

    def remove(self) -> None:
        for folder in self.folders.values():
            with suppress(OSError), pinned(os.path.dirname(folder)) as parent:
                remove_tree(os.path.join(parent, self.name))
        if self._lock is not None:
            with suppress(OSError):  # The outputs may be in place by now. A later call clears it away.
                remove_tree(self.holder)
            release_lock(self._lock)
            self._lock = None

    def _hide(self, made: str, anchor: str) -> None:
        if self._lock is None:
            os.makedirs(hiding_place := os.path.dirname(self.holder), 0o700, exist_ok=True)
            if os.stat(hiding_place).st_dev != os.stat(made).st_dev:
                return
            _remove_abandoned(hiding_place)
            os.mkdir(self.holder, 0o700)
            self._lock = take_lock(self.holder)
        os.makedirs(parent := self.holder + anchor.rstrip("/"), exist_ok=True)
        os.rename(made, hidden := os.path.join(parent, self.name))
        self.folders[anchor] = hidden


def _remove_abandoned(hiding_place: str) -> None:
    """What a kill has left there, no user would find."""
    for name in os.listdir(hiding_place):
        with suppress(OSError):
            holder = os.path.join(hiding_place, name)
            if time.time() - os.stat(holder).st_mtime > _STARTING_SECONDS:
                release_lock(take_lock(holder))  # Raises if its call still runs.
                remove_tree(holder)
