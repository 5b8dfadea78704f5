"""Which files and folder entries one worker may change."""

import os
from functools import cached_property
from pathlib import PurePath

from skillyard.sandbox.messages import Policy
from skillyard.sandbox.names import OBEYED_NAMES, SECRET_NAMES
from skillyard.skills.places import is_within, within_any


class Protection:
    """A policy's rules for changes. The broker's file calls ask it about real paths that they hold open."""

    def __init__(self, policy: Policy, scratch: list[str], device: int | None) -> None:
        """`device` is that of the worker's own scratch file system, if it has one."""
        self._policy, self._scratch, self._device = policy, scratch, device
        self._granted = (*policy.write, *policy.staging)
        self._writable = (*self._granted, *scratch)
        self._protected = (*policy.hidden, *policy.read_only)

    def may_change(self, place: str, opened: int) -> bool:
        # An absolute link leads into the supervisor's mounts, where the same names mean other folders.
        is_scratch = within_any(place, self._scratch) and not within_any(place, self._granted)
        if self._device and is_scratch and os.fstat(opened).st_dev != self._device:
            return False
        return within_any(place, self._writable) and not within_any(place, self._protected)

    def may_replace(self, place: str, opened_folder: int) -> bool:
        """Whether the entry may be made, opened, moved or removed."""
        folder, name = os.path.split(place)
        if folder in self._policy.guarded and (SECRET_NAMES.match(name) or OBEYED_NAMES.match(name)):
            return False
        return name not in (".", "..") and place not in self._fixed and self.may_change(place, opened_folder)

    def holds_a_secret(self, place: str) -> bool:
        return any(is_within(path, place) for path in self._policy.hidden)

    @cached_property
    def _fixed(self) -> set[str]:
        """What is protected or granted, and every folder that holds such a thing."""
        paths = map(PurePath, (*self._protected, *self._writable))
        return {str(step) for path in paths for step in (path, *path.parents)}
