"""From what the operator typed to a pack's folder, whether or not the pack can load."""

import os
from collections.abc import Sequence
from pathlib import Path

from skillyard.loaders.manifest import MANIFEST, PackError, read_manifest
from skillyard.loaders.packs import find_packs
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillNotFoundError, SkillValidationError, did_you_mean


def packs_by_name(config: SkillsConfig) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for root in (Path(path).expanduser() for path in config.skill_paths):
        if not root.is_dir():
            raise SkillValidationError(f"The skills folder {root} does not exist. Make it, or name another.")
        for folder in find_packs(root):
            try:
                found.setdefault(read_manifest(folder).name, folder)
            except PackError:
                found.setdefault(folder.name, folder)
    return found


def locate(config: SkillsConfig, words: Sequence[str]) -> list[tuple[str, Path]]:
    """A bare word is always a name, since a skill can make a folder of any name in the workspace."""
    named = {} if all(map(_is_path, words)) else packs_by_name(config)
    return [(word, _at_path(word) if _is_path(word) else _by_name(word, named)) for word in words]


def _is_path(word: str) -> bool:
    return word in (os.curdir, os.pardir) or bool(os.path.dirname(word))


def _at_path(word: str) -> Path:
    folder = Path(word).expanduser().resolve()
    if not any((folder / name).is_file() for name in ("SKILL.md", MANIFEST)):
        raise SkillNotFoundError(f"There is no SKILL.md or pack.yaml in {word}. Name a pack's own folder.")
    return folder


def _by_name(word: str, named: dict[str, Path]) -> Path:
    if word not in named:
        hint = did_you_mean(word, named) or " Say where it is with --skills DIR, or give its path: ./FOLDER."
        raise SkillNotFoundError(f"There is no pack {word[:200]!r}.{hint}")
    return named[word]
