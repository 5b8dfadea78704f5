"""Makes later workers start warm: a supervisor loads what an earlier worker had to load.

A supervisor is never confined, so it runs nothing of a pack's. It imports only libraries that the operator
installed, and only compiles the pack's own files.
"""

import importlib
import os
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import ClassVar

from skillyard.sandbox.messages import Code, Warm
from skillyard.sandbox.system import library_folders
from skillyard.skills.places import is_within, within_any

MAX_MODULES = 3000
MAX_SOURCES = 100
MAX_SOURCE_BYTES = 300_000

_LIBRARIES = library_folders()
_compiled: dict[str, tuple[bytes, CodeType]] = {}


class PackLoader(SourceFileLoader):
    """A pack's folder is read-only and may hold stale bytecode, so its code always comes from the source."""

    loaded: ClassVar[list[str]] = []

    def get_code(self, fullname: str) -> CodeType:
        self.loaded.append(fullname)
        return code_of(self.path)


class Newcomers:
    """Notes what a worker loads."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._known = set(sys.modules)
        self._variables = dict(os.environ)

    def take(self, script: str = "") -> Warm | None:
        if len(sys.modules) == len(self._known) and (not script or script in _compiled):
            return None
        names = [name for name in list(sys.modules) if name not in self._known]
        self._known = set(sys.modules)
        specs = [getattr(sys.modules.get(name), "__spec__", None) for name in names]
        files = {spec.name: spec.origin for spec in specs if spec and spec.origin}
        sources = [
            file
            for file in (script, *files.values())
            if is_within(file, self._code.root) and file not in _compiled
        ]
        # A pack that sets a variable may do so for a library that reads it on import. And with libraries of
        # its own, the interpreter's could be loaded against other versions than the pack's.
        trusted = _LIBRARIES if self._variables == os.environ else []
        modules = [name for name, file in files.items() if within_any(file, trusted) and file not in sources]
        if self._code.libraries:
            modules = [name for name in modules if name.partition(".")[0] in sys.stdlib_module_names]
        return Warm(modules[:MAX_MODULES], sources[:MAX_SOURCES]) if modules or sources else None


def code_of(path: str) -> CodeType:
    with open(path, "rb") as file:
        source = file.read()
    known, code = _compiled.get(path, (None, None))
    return code if code and known == source else compile(source, path, "exec", dont_inherit=True)


def load(wanted: Warm) -> None:
    """Import, but never call: a library that has started threads hangs in the forked child."""
    for name in wanted.modules:
        if "__main__" in name.split("."):
            continue
        before = len(sys.modules)
        try:
            importlib.import_module(name)
        except BaseException:
            # Half a package would break the worker's own attempt.
            for added in list(sys.modules)[before:]:
                if added.partition(".")[0] not in sys.modules:
                    del sys.modules[added]
    for path in wanted.sources:
        with suppress(Exception), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            if len(source := file.read(MAX_SOURCE_BYTES)) < MAX_SOURCE_BYTES:
                _compiled[path] = source, compile(source, path, "exec", dont_inherit=True)


def forget_inherited_state() -> None:
    """In a new worker, renew what libraries worked out once, in the supervisor."""
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
