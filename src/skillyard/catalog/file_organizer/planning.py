"""Chooses a free place for each file."""

import os
import re
from collections.abc import Iterator
from itertools import count

from .entries import Survey, is_folder, is_repository, protection
from .journal import MAX_NAME_BYTES, Move, NewFolder, Step

_SUFFIX = re.compile(r"(?i)(?:\.tar)?\.[a-z0-9]{1,10}\Z|\Z")


def plan(top: str, found: Survey, categories: dict[str, str]) -> list[Step]:
    """`categories` has one for each file that is to move."""
    folders = _choose_folders(top, found, categories)
    wanted = {(folders[category], name) for name, category in categories.items()}
    existing = {folder for folder in folders.values() if is_folder(found.entries.get(folder))}
    ready, folder_names = set(existing), {folder.casefold() for folder in folders.values()}

    def is_taken(folder: str, name: str) -> bool:
        # Only the file system knows whether it tells capitals apart.
        return folder in existing and os.path.lexists(f"{top}/{folder}/{name}")

    steps: list[Step] = []
    # A file that has a folder's name makes way first.
    for name in sorted(categories, key=lambda name: (name.casefold() not in folder_names, name)):
        folder, new_name = folders[categories[name]], name
        if folder not in ready:
            ready.add(folder)
            steps.append(NewFolder(folder))
        if is_taken(folder, name):
            unwanted = (other for other in _numbered(name) if (folder, other) not in wanted)
            new_name = next(other for other in unwanted if not is_taken(folder, other))
            wanted.add((folder, new_name))
        steps.append(Move(name, folder, new_name, found.loose[name]))
    return steps


def _choose_folders(top: str, found: Survey, categories: dict[str, str]) -> dict[str, str]:
    spellings: dict[str, list[str]] = {}
    for name in found.entries:
        spellings.setdefault(name.casefold(), []).append(name)

    def can_receive(name: str) -> bool:
        return is_folder(found.entries[name]) and not protection(name) and not is_repository(f"{top}/{name}")

    def makes_way(name: str) -> bool:
        """It must not wait for another file to do the same."""
        return name in categories and all(map(can_receive, spellings.get(categories[name].casefold(), [])))

    def choose(category: str) -> str:
        others, candidate = _numbered(category), category
        while True:
            holders = sorted(spellings.get(candidate.casefold(), []), key=candidate.__ne__)
            if folder := next(filter(can_receive, holders), None):
                return folder
            if all(map(makes_way, holders)):
                return candidate
            candidate = next(others)

    return {category: choose(category) for category in set(categories.values())}


def _numbered(name: str) -> Iterator[str]:
    suffix = _SUFFIX.findall(name)[0]
    stem = name.removesuffix(suffix)
    for number in count(2):
        while len(os.fsencode(numbered := f"{stem} ({number}){suffix}")) > MAX_NAME_BYTES:
            stem = stem[:-1]
        yield numbered
