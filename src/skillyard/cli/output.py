"""All that commands print. Text comes from skills and packs, so none of it may steer a terminal."""

import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import msgspec

from skillyard.skills import jsonvalue

PREVIEW_LENGTH = 500
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTROLS_THAT_JSON_ALLOWS = re.compile(r"[\x7f-\x9f]")


class OutputError(OSError):
    """Stdout takes no more, so not even the failure can be printed there."""


def prepare_streams() -> None:
    if sys.stdout is sys.__stdout__:
        # Reopened with a buffer, since under PYTHONUNBUFFERED the rest of a partial write is lost unnoticed.
        sys.stdout = open(  # noqa: SIM115
            1, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False
        )


def harmless(text: str) -> str:
    """The text with its control characters spelled out, except tabs and the ends of lines and pages."""
    text = text.replace("\r\n", "\n").replace("\f", "\n")
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def one_line(text: str) -> str:
    return harmless(" ".join(text.split()))


def preview(name: str, value: Any) -> str:
    shown = jsonvalue.as_json(value)
    if (more := len(shown) - PREVIEW_LENGTH) > 0:
        shown = f"{shown[:PREVIEW_LENGTH]} (and {more:,} more characters)"
    return f"{one_line(name)} = {shown}"


def write(stream: TextIO, text: str) -> None:
    stream.write(harmless(text) if stream.isatty() else text)
    stream.flush()


def print_text(text: str) -> None:
    try:
        write(sys.stdout, text if text.endswith("\n") or not text else f"{text}\n")
    except OSError as error:
        raise OutputError(error.errno, error.strerror) from error


def note(text: str) -> None:
    """A line for the person, on stderr. That is often piped on to a terminal, so it is always made safe."""
    write(sys.stderr, f"{harmless(text)}\n")


def print_json(value: Any) -> None:
    """Indented on a terminal, and one line in a pipe."""
    text = jsonvalue.as_json(value)
    if sys.stdout.isatty():
        text = _CONTROLS_THAT_JSON_ALLOWS.sub(lambda c: f"\\u{ord(c[0]):04x}", msgspec.json.format(text))
    print_text(text)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Columns on a terminal. In a pipe, a line for each row, with tabs between cells and no headings."""
    rows = [[one_line(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        print_text("".join("\t".join(row) + "\n" for row in rows))
    elif rows:
        from skillyard.cli.tables import draw_table

        draw_table(headings, rows)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"{record.levelname.lower()}: {self.format(record)}")


@contextmanager
def logging_to_stderr(verbose: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("skillyard"), _NoteHandler()
    earlier_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(earlier_level)


def warn_of_sandbox(subject: str, metadata: Mapping[str, Any]) -> None:
    """What a call's metadata says of its confinement, where the output alone would not show it."""
    if metadata.get("confined") is False:
        note(f"warning: {subject} ran unconfined. See `skillyard doctor`.")
    if refusal := metadata.get("network_refusal"):
        note(f"warning: {refusal}")
