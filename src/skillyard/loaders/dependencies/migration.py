"""Moves packs' packages, and the records of `deps add`, from the cache folder to the state folder."""

import errno
import os
import shutil
from pathlib import Path

from filelock import FileLock

from skillyard.skills.disk import make_private_folder
from skillyard.skills.places import remove_tree


def install_lock(lasting_folder: Path) -> FileLock:
    """Held by whoever changes the packages under a folder."""
    make_private_folder(lasting_folder / "libraries")
    return FileLock(lasting_folder / "libraries" / "install.lock")


def move_libraries(cache: Path, state: Path) -> None:
    """Each item moves whole, so a run that was cut short is finished by the next. The newer file wins."""
    with install_lock(state):
        for old in sorted(cache.glob("libraries/*/*")):
            new = state / old.relative_to(cache)
            if not new.exists() or (old.is_file() and old.stat().st_mtime > new.stat().st_mtime):
                new.parent.mkdir(exist_ok=True)
                _move(old, new)
        remove_tree(str(cache / "libraries"))


def _move(old: Path, new: Path) -> None:
    try:
        old.replace(new)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        partial = new.with_name(f"partial-{os.urandom(4).hex()}")
        if old.is_dir():
            shutil.copytree(old, partial, symlinks=True)
        else:
            shutil.copy2(old, partial)
        partial.replace(new)
