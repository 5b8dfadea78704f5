"""Where skills come from: the catalogue, folders, MCP servers and workers on other machines."""

from abc import ABC, abstractmethod
from typing import NamedTuple


class Changes(NamedTuple):
    """The names of the packs that a reload touched."""

    added: list[str]
    changed: list[str]
    removed: list[str]
    broken: list[str]


class Source(ABC):
    """Keeps some of a registry's packs current. A runtime opens its sources in order, and closes them all."""

    @abstractmethod
    async def open(self) -> None:
        """Register its packs. A broken pack goes into `broken_packs`, and a bad setting raises ValueError."""

    async def reload(self) -> Changes:
        """Look for changes now. A source that never changes, or that hears of changes itself, has none."""
        return Changes([], [], [], [])

    async def watch(self) -> None:  # noqa: B027 (most sources need not be told to)
        """From now until `close`, reload as things change."""

    async def close(self) -> None:  # noqa: B027 (not every source holds something)
        """Let go of all that it holds. It is also called if `open` failed."""
