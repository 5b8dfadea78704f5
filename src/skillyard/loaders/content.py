"""The hash of a pack's files."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from skillyard.skills.disk import open_file


def hash_of_files(root: str, paths: Iterable[str]) -> str:
    """It covers names and bytes alone, so a copy of the pack has the same one."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        digest.update(os.fsencode(path) + b"\0")
        with suppress(OSError, ValueError), open_file(os.path.realpath(f"{root}/{path}")) as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
