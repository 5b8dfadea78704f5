"""What was installed for a pack, in enough detail to install the same on another machine."""

from typing import Any

from msgspec import Struct


class Pins(Struct, omit_defaults=True):
    """Part of skillyard.lock. What the pack itself declares is in its own files, which the lock also pins."""

    added: list[str] = []
    """Python requirements from `deps add`."""
    found: list[str] = []
    """Python requirements that `setup` found."""
    added_npm: list[str] = []
    """npm requirements from `setup --npm`, as NAME or NAME@RANGE."""
    npm: list[str] = []
    """npm requirements that `setup` found."""
    python_versions: dict[str, str] = {}
    """Of every Python package, indirect ones included."""
    npm_tree: dict[str, dict[str, Any]] = {}
    """The `packages` of npm's own lock, which here holds no address."""
