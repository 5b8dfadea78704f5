"""Makes later workers start warm: a supervisor loads what an earlier worker had to load.

A supervisor is never confined, so it runs nothing of a pack's. It imports only libraries that the operator
installed, and only compiles the pack's own files.
"""

import gc
import importlib
import io
import os
import sys
import threading
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from itertools import takewhile
from types import CodeType
from typing import ClassVar

from skillyard.sandbox.messages import Code, Warm
from skillyard.sandbox.system import library_folders
from skillyard.skills.places import is_within, within_any

MAX_SOURCE_BYTES = 300_000

_LIBRARIES = library_folders()
_OWN_LIBRARIES = ("skillyard.catalog.", "skillyard.toolkit.")
"""Our own modules count as a library, however Skillyard was installed."""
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
        self._latest = next(reversed(sys.modules))
        self._variables = dict(os.environ)
        self._sources: set[str] = set()

    def take(self, script: str = "") -> Warm | None:
        # Reading from the end leaves the inherited names alone. To touch one is to copy its page.
        names = list(takewhile(self._latest.__ne__, reversed(sys.modules)))[::-1]
        if not names and (not script or script in _compiled):
            return None
        self._latest = names[-1] if names else self._latest
        specs = [getattr(sys.modules.get(name), "__spec__", None) for name in names]
        files = {spec.name: spec.origin for spec in specs if spec and spec.origin}
        others = [file for name, file in files.items() if not name.startswith(_OWN_LIBRARIES)]
        own = {file for file in (script, *others) if is_within(file, self._code.root)}
        sources = [file for file in own if file not in _compiled]
        modules = [name for name, file in files.items() if file not in own and self._can_share(name, file)]
        self._sources |= own
        # Libraries set variables of their own. A pack may mean its own for one to read on import.
        if modules and self._variables != os.environ and any(map(_sets_variables, self._sources)):
            modules = []
        return Warm(modules, sources) if modules or sources else None

    def _can_share(self, name: str, file: str) -> bool:
        # With libraries of its own, the interpreter's could be loaded against other versions than the pack's.
        return (
            (not self._code.libraries or name.partition(".")[0] in sys.stdlib_module_names)
            and os.path.isabs(file)
            and (name.startswith(_OWN_LIBRARIES) or within_any(os.path.realpath(file), _LIBRARIES))
        )


def _sets_variables(source: str) -> bool:
    with suppress(OSError), open(source, "rb") as file:
        text = file.read()
        return b"environ" in text or b"dotenv" in text
    return True


def code_of(path: str) -> CodeType:
    with open(path, "rb") as file:
        source = file.read()
    known, code = _compiled.get(path, (None, None))
    return code if code and known == source else compile(source, path, "exec", dont_inherit=True)


def load(wanted: Warm) -> None:
    """Import, but never call: a library that has started threads hangs in the forked child."""
    whole_path, threads = sys.path, threading.active_count()
    sys.path = [entry for entry in whole_path if within_any(os.path.realpath(entry), _LIBRARIES)]
    for name in wanted.modules:
        before = len(sys.modules)
        try:
            if _is_library(name):
                importlib.import_module(name)
        except BaseException:
            # Half a package would break the worker's own attempt.
            for added in list(sys.modules)[before:]:
                if added.partition(".")[0] not in sys.modules:
                    del sys.modules[added]
        if len(sys.modules) > before and _holds_what_a_fork_loses(threads):
            package = name.partition(".")[0]
            for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == package]:
                del sys.modules[loaded]
            break  # Each worker imports it anew, and so all that might depend on it.
    sys.path = whole_path
    for path in wanted.sources:
        with (
            suppress(Exception),
            open(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)), "rb") as file,
        ):
            if len(source := file.read(MAX_SOURCE_BYTES)) < MAX_SOURCE_BYTES:
                _compiled[path] = source, compile(source, path, "exec", dont_inherit=True)


def _holds_what_a_fork_loses(threads_before: int) -> bool:
    """A worker inherits neither threads nor open files."""
    files = [each for each in gc.get_objects() if type(each) is io.FileIO and not each.closed]
    gc.freeze()  # The next look then covers only what is new.
    # The main thread goes on measuring workers, so it may have a file in /proc open, or half opened.
    names = [str(getattr(file, "name", "/proc/")) for file in files]
    return threading.active_count() > threads_before or not all(name.startswith("/proc/") for name in names)


def _is_library(name: str) -> bool:
    top, *inner = name.split(".")
    spec = find_spec(top)
    places = [spec.origin] if spec and spec.origin else spec.submodule_search_locations if spec else None
    is_installed = bool(places) and all(
        within_any(os.path.realpath(place), _LIBRARIES) for place in places or ()
    )
    return (is_installed or name.startswith(_OWN_LIBRARIES)) and "__main__" not in inner


def forget_inherited_state() -> None:
    """In a new worker, renew what libraries worked out once, in the supervisor."""
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
