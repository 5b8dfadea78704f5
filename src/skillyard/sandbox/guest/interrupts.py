"""Keeps a signal from failing a call that waits for the broker.

Until the broker has taken a call up, a signal ends it with EINTR, unless the handler was set with SA_RESTART.
Shells, Node and Go cope. Python neither sets that flag nor repeats calls that it does not expect to wait.
"""

import errno
import os
import signal
import sys
from collections.abc import Callable
from functools import cache, update_wrapper, wraps
from typing import Any

_BROKERED = """chmod fchmod chown fchown lchown utime truncate mkdir rmdir remove unlink rename replace link
symlink kill killpg setsid setpgid setpgrp mkfifo mknod
stat lstat readlink listdir scandir chdir execv execve"""
"""Those of the last line wait for the broker only where it stands in for the mount of /tmp."""


class _Repeated:
    """Not a function, which would become a method where a class keeps it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function).__module__ = "os"

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        while True:
            try:
                return self._function(*arguments, **options)
            except InterruptedError as error:
                if error.errno != errno.EINTR:  # A handler raised it, to stop the work.
                    raise

    def __reduce__(self) -> str:
        return self._function.__name__


def repeat_calls_once_signals_are_handled() -> None:
    """Code that sets no handler cannot be interrupted, and keeps the `os` that it knows."""
    set_handler = signal.signal

    @wraps(set_handler)
    def set_and_repeat(signalnum: int, handler: Any) -> Any:
        if callable(handler):
            _repeat_calls()
        return set_handler(signalnum, handler)

    signal.signal = set_and_repeat


@cache
def _repeat_calls() -> None:
    for name in _BROKERED.split():
        plain = getattr(os, name)
        setattr(os, name, repeated := _Repeated(plain))
        setattr(sys.modules[os.name], name, repeated)  # `import` looks for files with these.
        for supporting in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if plain in supporting:
                supporting.add(repeated)
