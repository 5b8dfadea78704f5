"""Where `skillyard deps model` keeps the models that packs' settings name.

Each is a folder that never changes. A small file names it, and is written only once the folder is whole.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NO_MODEL = "none"
_FORMAT = 2
"""A model in another format is not found, and so is installed anew."""


def model_source(written: str) -> str:
    """A name on the hub, or an absolute path. A bare name is never a folder, since a skill can make one."""
    return os.path.abspath(os.path.expanduser(written)) if written.startswith((".", "~")) else written


def installed_model(state: Path, kind: str, source: str) -> str:
    """The model's folder, or "" if it is not installed."""
    pointer = _pointer(state, kind, source)
    with suppress(OSError):
        if (folder := Path(f"{pointer}.{pointer.read_text()}")).is_dir():
            return str(folder)
    return ""


@contextmanager
def installing_model(state: Path, kind: str, source: str) -> Iterator[Path]:
    """Gives a folder to fill. Until the block has ended well, calls go on with the model that they had."""
    from filelock import FileLock

    pointer = _pointer(state, kind, source)
    pointer.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(pointer.parent / ".lock"):
        version = secrets.token_hex(8)
        folder = Path(f"{pointer}.{version}")
        try:
            folder.mkdir()
            yield folder
            (folder / "version").write_text(version)
            for path in folder.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        os.replace(folder / "version", pointer)
        for earlier in set(pointer.parent.glob(f"{pointer.name}.*")) - {folder}:
            shutil.rmtree(earlier, ignore_errors=True)


def _pointer(state: Path, kind: str, source: str) -> Path:
    digest = hashlib.sha256(os.fsencode(f"{_FORMAT} {model_source(source)}")).hexdigest()
    return state / "models" / f"{os.path.basename(kind)}-{digest[:12]}"
