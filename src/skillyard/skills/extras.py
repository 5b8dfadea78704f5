"""How to add one of Skillyard's extras."""

import shlex
import sys
from importlib.util import find_spec


def how_to_add(extra: str) -> str:
    # The pip on PATH may serve another environment, where it would ask an index for a package of our name.
    words = ["pip", "install", f"skillyard[{extra}]"]
    if not find_spec("pip"):
        # uv, one of our dependencies, compiles only when asked, and a sandbox cannot write bytecode.
        words = ["uv", *words, "--compile-bytecode"]
    return f"Install it with: {shlex.join([sys.executable, '-m', *words])}"


def lacking_extra(extra: str, error: ModuleNotFoundError) -> ModuleNotFoundError:
    """For a module that needs the extra to be imported at all."""
    return ModuleNotFoundError(
        f"{error}. It comes with the extra {extra}. {how_to_add(extra)}", name=error.name
    )
