"""A pack's third-party libraries. Every pack is looked up here at load, so this module stays light."""

import hashlib
import logging
import os
import sys
from pathlib import Path

from skillyard.skills.config import SkillsConfig

# Wheels and bytecode suit one kind of interpreter, and several can share a state folder.
_INTERPRETER = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"

logger = logging.getLogger("skillyard")


def packages_folder(config: SkillsConfig) -> Path:
    """The state folder, once the packages and records that 0.2.0 kept in the cache have been moved there."""
    cache, state = config.cache_home(), config.lasting_folder()
    if cache != state and (cache / "libraries").is_dir():
        from skillyard.loaders.dependencies.migration import move_libraries

        try:
            move_libraries(cache, state)
        except OSError as error:
            logger.warning("Packs' packages could not be moved from %s to %s: %s", cache, state, error)
    return state


def libraries_for(folder: Path, lasting_folder: Path) -> str:
    """The folder of a pack's installed libraries, or "". It changes whenever the installed set does.

    `folder` is the pack's real path, with no symbolic link in it.
    """
    home = environments_in(lasting_folder)
    try:
        with open(f"{home}/{pack_key(folder)}.pack", "rb") as pointer:
            name = os.fsdecode(pointer.read())
    except OSError:
        return ""
    libraries = os.path.join(home, name)
    return libraries if name and os.path.isdir(libraries) else ""


def environments_in(lasting_folder: Path) -> str:
    return os.path.join(lasting_folder, "libraries", _INTERPRETER)


def pack_key(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
