"""The event loop of a process that serves until a signal stops it."""

import asyncio
import gc
import signal
from collections.abc import Callable, Coroutine
from typing import Any

_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


def run(work: Coroutine[Any, Any, None]) -> None:
    """For a process that only serves. It runs on uvloop, where there is one."""
    # The default is fewer objects than a few requests hold, so the collector would walk each of them.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        from uvloop import run as run_loop
    except ImportError:
        asyncio.run(work)
    else:
        run_loop(work)


def on_stop_signals(react: Callable[[], object]) -> None:
    loop = asyncio.get_running_loop()
    for number in filter(None, (getattr(signal, name, None) for name in _STOP_SIGNALS)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(react))
