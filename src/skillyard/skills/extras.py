"""How to add one of Skillyard's extras."""

import shlex
import sys
from importlib.util import find_spec


def how_to_add(extra: str) -> str:
    # The pip on PATH may serve another environment, where it would ask an index for a package of our name.
    # An environment that uv made has no pip, but uv is one of our dependencies.
    installer = ["pip"] if find_spec("pip") else ["uv", "pip"]
    words = [sys.executable, "-m", *installer, "install", f"skillyard[{extra}]"]
    return f"Install it with: {shlex.join(words)}"
