"""Hashes that tell one version of a skill from another, and are the same on every machine."""

import hashlib
import inspect
from contextlib import suppress
from pathlib import Path

from skillyard.skills import jsonvalue
from skillyard.skills.definition import SkillDefinition


def hash_of_host_code(definition: SkillDefinition, code: object) -> str:
    """For a function or a class of this process: its definition and the file that it is written in."""
    digest = hashlib.sha256(jsonvalue.encode(definition))
    code = inspect.unwrap(code) if callable(code) else code
    # The file may have been edited since it was imported, or there may be none.
    if compiled := getattr(code, "__code__", None):
        constants = [each for each in compiled.co_consts if isinstance(each, int | float | str)]
        digest.update(ascii((compiled.co_code, compiled.co_names, constants)).encode())
    with suppress(OSError, TypeError):
        digest.update(Path(inspect.getfile(code)).read_bytes())  # type: ignore[arg-type]
    return digest.hexdigest()
