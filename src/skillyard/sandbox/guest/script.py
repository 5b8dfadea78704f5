"""Runs one script in a worker, as its own interpreter would have run it."""

import atexit
import builtins
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from types import ModuleType
from typing import NoReturn

import msgspec

from skillyard.sandbox.guest import modules, shell, warming
from skillyard.sandbox.guest.channel import read_frame
from skillyard.sandbox.guest.failures import describe_failure
from skillyard.sandbox.guest.streams import flush_open_files, release_files
from skillyard.sandbox.messages import Answer, Code, Failure, RunScript, StartShell

_decode = msgspec.json.Decoder(RunScript | StartShell).decode


def run(code: Code) -> NoReturn:
    order: RunScript | StartShell = _decode(read_frame(0))
    os.chdir(order.environment.folder)
    os.environ.update(order.environment.variables)
    os.environ["PATH"] = os.pathsep.join([*order.environment.programs, os.environ["PATH"]])
    if isinstance(order, StartShell):
        if order.terminal:
            shell.run_on_terminal(order)
        shell.keep_running(order)
    if order.is_python:
        _run_python(code, order)
    for ignored_by_python in ("SIGPIPE", "SIGXFSZ"):
        if hasattr(signal, ignored_by_python):
            signal.signal(getattr(signal, ignored_by_python), signal.SIG_DFL)
    os.execv(order.command[0], order.command)


def _run_python(code: Code, order: RunScript) -> NoReturn:
    """In this process, which is already warm. Starting an interpreter would take several times as long."""
    path, pid, report = order.command[0], os.getpid(), os.dup(1)
    newcomers = warming.Newcomers(code)
    sys.argv, sys.dont_write_bytecode = order.command, True
    _renew_streams()
    modules.add_to_path(code, os.path.dirname(path), code.root)
    status, failure = _execute(path, code.root, order.skill)
    # The steps of Python's own exit that a script can depend on. The rest only frees memory, slowly.
    with suppress(BaseException):
        threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    answer = Answer(0, failure=failure, loaded=newcomers.take(path))
    status = max(_finish_files(), status)
    if os.getpid() == pid:
        with suppress(OSError), open(report, "wb") as output:
            output.write(b"%b%b\n" % (order.marker.encode(), msgspec.json.encode(answer)))
    os._exit(status)


def _renew_streams() -> None:
    """The inherited ones remember the supervisor's files, on which they could seek."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        errors = "backslashreplace" if name == "stderr" else "surrogateescape"
        buffering = 1 if name == "stderr" else -1
        stream = open(number, "w" if number else "r", buffering, "utf-8", errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _execute(path: str, root: str, skill: str) -> tuple[int, Failure | None]:
    main = sys.modules["__main__"] = ModuleType("__main__")
    # A package name lets a script that was written for `python -m` use relative imports.
    package = ".".join(os.path.relpath(path, root).split(os.sep)[:-1])
    vars(main).update(__file__=path, __package__=package, __builtins__=builtins)
    try:
        exec(warming.code_of(path), vars(main))
    except SystemExit as exit:
        if exit.code is None or isinstance(exit.code, int):
            status = (exit.code or 0) & 0xFF
        else:
            print(exit.code, file=sys.stderr)
            status = 1
        # Many scripts catch a failed import to advise pip, which would install where no worker looks.
        cause = exit.__context__
        return status, describe_failure(cause, skill) if isinstance(cause, ImportError) else None
    except BaseException as error:
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        return 1, describe_failure(error, skill)
    return 0, None


def _finish_files() -> int:
    """Close what the script left open. Gives a failing status if something could not be written."""
    flush_open_files()
    for name in ("__main__", *warming.PackLoader.loaded):
        sys.modules.pop(name, None)
    if lost := release_files():
        os.write(2, f"Unwritten data: {lost}\n".encode(errors="replace"))
    return int(bool(lost))
