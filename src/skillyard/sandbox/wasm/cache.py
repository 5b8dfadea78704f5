"""Compiled code, kept by the content of its source.

Loading such a file runs whatever is in it. So it must be this user's own, writable by nobody else, and match
the checksum in its name. Any other is ignored, and the module is compiled again.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from wasmtime import Engine, Module, WasmtimeError
from wasmtime.component import Component

from skillyard.skills.disk import make_private_folder

Compiled = TypeVar("Compiled", Module, Component)
MAX_CACHE_BYTES = 1 << 30


def compiled(kind: type[Compiled], engine: Engine, wasm: bytes, folder: Path) -> Compiled:
    """wasmtime itself refuses code from another version or processor, which is then replaced."""
    key = hashlib.sha256(wasm).hexdigest()
    for path in folder.glob(f"{key}-*"):
        with suppress(OSError, ValueError, WasmtimeError):
            return _load(lambda name: kind.deserialize_file(engine, name), key, path)
        with suppress(OSError):
            path.unlink()
    made = kind(engine, wasm)
    with suppress(OSError):
        _save(made.serialize(), key, folder)
    return made


def _load(deserialize: Callable[[str], Compiled], key: str, path: Path) -> Compiled:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if sys.platform != "win32" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
            raise ValueError("another user could have written it")
        # The key is in the checksum, so that one module's code cannot be renamed into another's place.
        digest = hashlib.file_digest(file, lambda: hashlib.sha256(key.encode()))
        if path.name != f"{key}-{digest.hexdigest()}":
            raise ValueError("it is damaged")
        with suppress(OSError):
            os.utime(path)
        # By descriptor, so that the file that was checked is the one that is loaded.
        checked = f"/dev/fd/{file.fileno()}"
        return deserialize(checked if os.path.exists(checked) else str(path))


def _save(code: bytearray, key: str, folder: Path) -> None:
    make_private_folder(folder)
    room = MAX_CACHE_BYTES - len(code)
    for path in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
        if (room := room - path.stat().st_size) < 0:
            path.unlink()
    digest = hashlib.sha256(key.encode())
    digest.update(code)
    descriptor, partial = tempfile.mkstemp(dir=folder)
    with open(descriptor, "wb") as file:
        file.write(code)
    os.replace(partial, folder / f"{key}-{digest.hexdigest()}")
