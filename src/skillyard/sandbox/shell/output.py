"""What a command has printed, within a bound."""

import codecs
from collections import deque

KEPT_BYTES = 512 * 1024
"""Of each stream, this much of the start and of the end."""


class Output:
    """One stream of one command. The start and the end say most, so it is the middle that is left out."""

    def __init__(self, kept_bytes: int = KEPT_BYTES) -> None:
        self._kept = kept_bytes
        self.size = 0
        self._start = bytearray()
        self._end: deque[bytes] = deque()
        self._end_size = 0
        self._decoder: codecs.IncrementalDecoder | None = None

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self._kept - len(self._start)
        self._start += data[:room]
        if rest := data[room:]:
            self._end.append(rest)
            self._end_size += len(rest)
            while self._end_size - len(self._end[0]) >= self._kept:
                self._end_size -= len(self._end.popleft())

    def as_it_comes(self, data: bytes) -> str:
        """The next piece as text, without splitting a character."""
        self._decoder = self._decoder or codecs.getincrementaldecoder("utf-8")(errors="replace")
        return self._decoder.decode(data)

    def text(self) -> str:
        end = b"".join(self._end)[-self._kept :]
        left_out = self.size - len(self._start) - len(end)
        note = f"\n[{left_out:,} bytes left out. Redirect the output to a file to keep it all.]\n"
        return (self._start + (note.encode() if left_out else b"") + end).decode(errors="replace")
