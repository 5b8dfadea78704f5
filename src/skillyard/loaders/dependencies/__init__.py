"""A pack's third-party libraries. Every pack is looked up here at load, so this module stays light."""

import hashlib
import os
import sys
from pathlib import Path

# Wheels and bytecode suit one kind of interpreter, and several can share a state folder.
_INTERPRETER = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"


def libraries_for(folder: Path, state_folder: Path) -> str:
    """The folder of a pack's installed libraries, or "". It changes whenever the installed set does.

    `folder` is the pack's real path, with no symbolic link in it.
    """
    home = environments_in(state_folder)
    try:
        with open(f"{home}/{pack_key(folder)}.pack", "rb") as pointer:
            name = os.fsdecode(pointer.read())
    except OSError:
        return ""
    libraries = os.path.join(home, name)
    return libraries if name and os.path.isdir(libraries) else ""


def environments_in(state_folder: Path) -> str:
    return os.path.join(state_folder, "libraries", _INTERPRETER)


def pack_key(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
