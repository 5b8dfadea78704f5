"""Collects what is printed, at the descriptors, so that C code and child processes are heard too."""

import ctypes
import faulthandler
import os
import sys
import threading
from _thread import start_new_thread
from contextlib import suppress
from typing import Self

KEPT_BYTES = 1 << 19
"""Of each stream's start, and as much of its end."""
_PIPE_BYTES = 1 << 20
_flush_c_streams = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush


class Stream:
    """A pipe, since a file would lose its contents to a shell's `> /dev/stderr`."""

    def __init__(self, descriptor: int, log: int) -> None:
        self._log = log
        self._kept = bytearray()
        self._skipped = 0
        # A child that is still running holds the pipe open, so the end is marked, not waited for.
        self._end = os.urandom(16)
        self._reading = threading.Lock()
        self._reading.acquire()
        reader, self._writer = os.pipe()
        if sys.platform == "linux":
            import fcntl

            # C code that prints while it holds the GIL stops the reader, and needs the room.
            with suppress(OSError):
                fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        os.dup2(self._writer, descriptor)
        self.file = open(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        start_new_thread(self._read, (reader,))

    def end(self) -> None:
        os.write(self._writer, self._end)

    def text(self) -> str:
        with self._reading:
            if self._skipped:
                self._kept[KEPT_BYTES:KEPT_BYTES] = b"\n[%d bytes left out]\n" % self._skipped
            return self._kept.decode(errors="replace")

    def _read(self, reader: int) -> None:
        try:
            ended = b""
            while not ended and (read := os.read(reader, _PIPE_BYTES)):
                data, ended, _ = read.partition(self._end)
                self._kept += data
                if len(self._kept) > 2 * KEPT_BYTES:
                    # In the log it counts towards the output limit, which ends code that prints for ever.
                    self._skipped += os.write(self._log, self._kept[KEPT_BYTES:-KEPT_BYTES])
                    del self._kept[KEPT_BYTES:-KEPT_BYTES]
        finally:
            self._reading.release()


class Streams:
    """Captures stdout and stderr while the code runs."""

    def __enter__(self) -> Self:
        log = os.dup(2)
        faulthandler.enable(log, all_threads=False)  # The error for a crash quotes the log.
        self.stdout, self.stderr = Stream(1, log), Stream(2, log)
        vars(sys).update(stdout=self.stdout.file, __stdout__=self.stdout.file)
        vars(sys).update(stderr=self.stderr.file, __stderr__=self.stderr.file)
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()
        self.stdout.end()
        self.stderr.end()
        sys.stderr = self.stderr.file

    def flush(self) -> None:
        for file in (self.stdout.file, self.stderr.file, sys.stdout, sys.stderr):
            with suppress(Exception):  # The code may have closed or replaced it.
                file.flush()
        _flush_c_streams(None)
