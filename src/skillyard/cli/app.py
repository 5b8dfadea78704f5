"""From a command line to an exit code. Every failure is reported here."""

import atexit
import errno
import gc
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from skillyard.cli import output
from skillyard.cli.parsing import parse, split_at_dashes
from skillyard.skills.errors import SkillError, SkillExecutionError
from skillyard.skills.result import Err, envelope

# What a shell reports for a program that the signal ended.
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143


def main(argv: Sequence[str] | None = None) -> int:
    output.prepare_streams()
    if argv is None:
        # Searching every module for cycles, on the way out, is a tenth of a short command.
        atexit.register(gc.freeze)
    try:
        return _report_failure(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return INTERRUPTED
    except (output.OutputError, BrokenPipeError) as error:
        # Python flushes once more on its way out, and would complain of the same stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            return PIPE_CLOSED
        output.note(f"failed: The output could not be written: {error.strerror}.")
        return 1


def _report_failure(words: list[str]) -> int:
    try:
        command, args = parse(words)
        with output.logging_to_stderr(args.verbose):
            return _execute(command.execute, args)
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except SkillError as error:
        if "--json" in split_at_dashes(words)[0]:
            output.print_json(envelope(Err(error)))
        else:
            output.note(error.with_code)
        return error.exit_code


def _execute(execute: Callable[[Namespace], Any], args: Namespace) -> int:
    try:
        outcome = execute(args)
        return (_run_until_stopped(outcome) if isinstance(outcome, Coroutine) else outcome) or 0
    except (SkillError, output.OutputError, BrokenPipeError):
        raise
    except Exception as error:
        logging.getLogger("skillyard").debug("The command failed", exc_info=True)
        hint = "" if args.verbose else " Pass --verbose for the traceback."
        raise SkillExecutionError(f"{type(error).__name__}: {str(error).rstrip('.')}.{hint}") from error


def _run_until_stopped(work: Coroutine[Any, Any, int | None]) -> int | None:
    import asyncio

    async def cancellable() -> int | None:
        # Like Ctrl-C, these cancel the work, so that no half-written output is left behind.
        task = asyncio.ensure_future(work)
        with suppress(RuntimeError):  # Windows has no such handlers, and nor has a second thread.
            for name in ("SIGTERM", "SIGHUP"):
                if signal.getsignal(number := getattr(signal, name)) is not signal.SIG_IGN:
                    asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        return asyncio.run(cancellable())
    except asyncio.CancelledError:
        return TERMINATED
