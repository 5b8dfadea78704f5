"""Runs source as the main module, and gives the value of its last expression."""

import ast
import atexit
import builtins
import gc
import io
import linecache
import os
import stat
import sys
import threading
from contextlib import suppress
from types import CodeType, CoroutineType, ModuleType
from typing import Any

FILENAME = "<code>"
_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
_VALUE = "<value>"


class Program:
    """The caller's code, with the names that it is given. One process runs one program."""

    def __init__(self, source: str, **given: object) -> None:
        self._source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self._main = ModuleType("__main__")
        vars(self._main).update(given, __builtins__=builtins)

    def run(self) -> Any:
        lines = [f"{line}\n" for line in self._source.split("\n")]
        linecache.cache[FILENAME] = (len(self._source), None, lines, FILENAME)
        compiled, names = self._compile(), vars(self._main)
        # pickle, multiprocessing and dataclasses look the code's classes up there.
        sys.modules["__main__"] = self._main
        sys.path[:] = [os.getcwd(), *(entry for entry in sys.path if entry != os.path.dirname(__file__))]
        sys.argv, sys.dont_write_bytecode = [FILENAME], True
        started = eval(compiled, names)
        # Only code that awaits gets a loop, so that other code can call asyncio.run itself.
        _complete(started)
        return _complete(names.pop(_VALUE, None))

    def finish(self, made_files: bool) -> None:
        """The steps of Python's own exit that code depends on: threads end, and open files are closed."""
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        if made_files:
            # The newest go first, so that an archive is closed before the file that it writes to.
            names = vars(self._main)
            for name in reversed([name for name in names if name != "__builtins__"]):
                names[name] = None
            _close_files()

    def _compile(self) -> CodeType:
        tree = ast.parse(self._source, FILENAME)
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            target = ast.copy_location(ast.Name(_VALUE, ast.Store()), last)
            tree.body[-1] = ast.copy_location(ast.Assign([target], last.value), last)
        compiled: CodeType = compile(tree, FILENAME, "exec", _FLAGS, dont_inherit=True)
        return compiled


def _complete(value: Any) -> Any:
    if not isinstance(value, CoroutineType):
        return value
    import asyncio

    return asyncio.run(value)


def _close_files() -> None:
    """From the outermost layer in. The collector would close them in any order, and lose their buffers."""
    # The warm interpreter's objects are frozen, so this finds only the code's.
    files = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    layers: dict[type, int] = {io.TextIOWrapper: 0, io.BufferedWriter: 2, io.BufferedRandom: 2, io.FileIO: 3}
    for file in sorted(files, key=lambda file: layers.get(type(file), 1)):
        with suppress(ValueError, AttributeError):  # It is closed, or never finished opening.
            if file.writable() and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                file.close()
