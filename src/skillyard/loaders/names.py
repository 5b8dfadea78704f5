"""Decides which pack gets a name that several want."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from skillyard.loaders.header import Header
from skillyard.loaders.scan import PackFolder


def choose_names(
    packs: Iterable[tuple[PackFolder, Header]], roots: list[str], is_taken: Callable[[str, str], bool]
) -> dict[str, str]:
    """A name for each folder. Of rivals all but one get a number. `is_taken` is given a name and a folder."""
    names: dict[str, str] = {}
    chosen: set[str] = set()

    def claim(name: str, path: str) -> bool:
        if name in chosen or is_taken(name, path):
            return False
        chosen.add(name)
        names[path] = name
        return True

    def rank(pack: tuple[PackFolder, Header]) -> tuple[int, bool, bool]:
        folder, header = pack
        return roots.index(folder.root), bool(header.problem), os.path.basename(folder.path) != header.name

    ranked = [(header.name, folder.path) for folder, header in sorted(packs, key=rank)]
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(2))
    # Numbers come last, so that none takes a name that a pack states.
    for name, path in [pack for pack in ranked if not claim(*pack)]:
        while not claim(f"{name}-{next(numbers[name])}", path):
            pass
    return names
