"""Finds the folders of the packs that a command line names."""

import asyncio
import logging
import os
from dataclasses import replace
from pathlib import Path

from skillyard.cli.startup import open_runtime
from skillyard.loaders.header import read_header
from skillyard.loaders.scan import find_packs, pack_at
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillNotFoundError, did_you_mean


def is_path(word: str) -> bool:
    """A bare word is never a path, since a skill can make a folder of any name."""
    return bool(os.path.dirname(word)) or word in (os.curdir, os.pardir)


def locate(config: SkillsConfig, words: list[str]) -> list[tuple[str, Path]]:
    """With no words, every pack."""
    known = {} if words and all(map(is_path, words)) else asyncio.run(_packs_by_name(config))
    for word in words:
        if is_path(word):
            known[word] = Path(word).expanduser().resolve()
            if not pack_at(str(known[word])):
                raise SkillNotFoundError(
                    f"There is no SKILL.md or pack.yaml in {word}. Name a pack's folder."
                )
        elif word not in known:
            hint = did_you_mean(word, known) or " Say where it is with --skills DIR, or write ./FOLDER."
            raise SkillNotFoundError(f"There is no pack {word[:200]!r} in your skills folders.{hint}")
    return [(word, known[word]) for word in words or known]


async def _packs_by_name(config: SkillsConfig) -> dict[str, Path]:
    """The names that `run` uses. A pack that did not load counts too, since a package may be all it lacks."""
    if not (logger := logging.getLogger("skillyard")).isEnabledFor(logging.DEBUG):
        logger.setLevel(logging.ERROR)
    async with open_runtime(replace(config, pack_settings={})) as runtime:
        packs = runtime.registry.packs
        known = {name: pack.folder for name, pack in packs.items() if pack.folder and not pack.builtin}
        loaded = set(known.values())
        for folder in find_packs(runtime.loader.roots) if runtime.registry.broken_packs else ():
            if (path := Path(folder.path)) not in loaded:
                name = read_header(folder).name
                known[folder.path if name in known or name in packs else name] = path
    return known
