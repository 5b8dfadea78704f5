"""What a model is shown of a file: some of its lines, or its image."""

import io
from collections.abc import Iterator
from importlib import import_module
from typing import Any, BinaryIO

from skillyard.skills.call import Call
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import (
    SkillLimitError,
    SkillUnavailableError,
    SkillValidationError,
)
from skillyard.skills.extras import how_to_add
from skillyard.toolkit.images import image_type

MAX_READ_MB = 8
"""More text than this comes in several calls."""
_HEAD_BYTES = 8192
_BYTE_ORDER_MARKS = {
    "\ufeff".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
}


def shown_part(file: BinaryIO, path: str, offset: int, limit: int | None, call: Call) -> Any:
    most = MAX_READ_MB * MEGABYTE
    head = file.read(most + 1)
    if mime_type := image_type(head):
        if len(head) > most:
            raise SkillLimitError(f"{path} is over {MAX_READ_MB} MB. Make a smaller copy with the shell.")
        return {"mime_type": mime_type, "data": head}
    encoding = encoding_of(head[: head.rfind(b"\n") + 1] if len(head) > most else head, path)
    if encoding != "utf-8":
        call.metadata["encoding"] = encoding
    file.seek(0)
    with io.TextIOWrapper(file, encoding, "replace", newline="\n") as text:
        return _some_lines(text, path, offset, limit, call)


def _some_lines(text: io.TextIOWrapper, path: str, offset: int, limit: int | None, call: Call) -> str:
    lines: list[str] = []
    size = count = 0
    for count, line in enumerate(_lines_of(text, path), 1):
        if count <= offset:
            continue
        if len(lines) == limit or (size := size + len(line)) > MAX_READ_MB * MEGABYTE:
            call.metadata["next_offset"] = count - 1
            break
        lines.append(line)
    if offset and not lines:
        call.metadata["lines"] = count
    return "".join(lines)


def _lines_of(text: io.TextIOWrapper, path: str) -> Iterator[str]:
    while line := text.readline(MAX_READ_MB * MEGABYTE + 1):
        if len(line) > MAX_READ_MB * MEGABYTE:
            raise SkillLimitError(
                f"{path} has a line of over {MAX_READ_MB} MB. Read parts with `cut` in the shell."
            )
        yield line


def encoding_of(data: bytes, path: str) -> str:
    """A byte order mark stays in the text, so that an edit writes it back."""
    if marked := _BYTE_ORDER_MARKS.get(data[:4]) or _BYTE_ORDER_MARKS.get(data[:2]):
        return marked
    if b"\0" in data[:_HEAD_BYTES] or data.startswith(b"%PDF-"):
        raise SkillValidationError(
            f"{path} is neither text nor an image. Use a skill that reads its format, or the shell."
        )
    try:
        data.decode()
    except UnicodeDecodeError:
        return _guessed_encoding(data, path)
    return "utf-8"


def _guessed_encoding(data: bytes, path: str) -> str:
    try:
        # By name, since the toolkit depends on this package and not the other way round.
        decoding = import_module("skillyard.toolkit.decoding")
    except ImportError as error:
        fix = how_to_add("documents")
        raise SkillUnavailableError(f"{path} is not UTF-8, and reading it needs chardet. {fix}") from error
    return str(decoding.encoding_of(data))
