"""Choose the encoding of a text file."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TypeVar

from skillyard import SkillValidationError

from .formats import marked_encoding
from .table import Options, Report

_Result = TypeVar("_Result")
_LEGACY = ("cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949", "big5", "utf-16-le", "utf-16-be")
_SURE = 0.1


def decoded(path: Path, options: Options, report: Report, read: Callable[[str], _Result]) -> _Result:
    """Call `read` with the file's encoding."""
    with path.open("rb") as file:
        head = file.read(64)
    stated = marked_encoding(head) or options.encoding
    encoding = stated or ("utf-8" if head.count(0) < 8 else _detect(path))
    try:
        "".encode(encoding)
    except LookupError:
        raise SkillValidationError(
            f"{encoding!r} is no encoding. Name one such as utf-8 or cp1252."
        ) from None
    report.metadata["encoding"] = encoding.removesuffix("-sig")
    try:
        return read(encoding)
    except UnicodeError:
        if stated or encoding != "utf-8":
            raise SkillValidationError(
                f"{path.name} is not valid {encoding}. Save it as UTF-8, or set read_options.encoding."
            ) from None
    return decoded(path, Options(encoding=_detect(path)), report, read)


def _detect(path: Path) -> str:
    import chardet

    with path.open("rb") as file:
        telling = list(islice((line for line in file if not line.isascii() or 0 in line), 500))
    sample = b"".join(telling)[:100_000]
    guess = chardet.detect(sample, include_encodings=_LEGACY, compat_names=False)
    encoding = guess["encoding"] or "cp1252"
    readings = {name: sample.decode(name, "replace") for name in (encoding, "cp1252", "utf-8")}
    damaged = readings["utf-8"].count("\ufffd")
    mostly_utf8 = sum(character > "\x7f" for character in readings["utf-8"]) > 2 * damaged + 2
    if readings[encoding] == readings["cp1252"] and not mostly_utf8:
        return "cp1252"
    if guess["confidence"] >= _SURE and not mostly_utf8:
        return encoding
    line = next((line for line in telling if "\ufffd" in line.decode(errors="replace")), sample)
    line = line[max(0, line.decode(errors="replace").find("\ufffd") - 30) :][:80].strip()
    ways = ", or ".join(f"{line.decode(name, 'replace')!r} in {name}" for name in readings)
    raise SkillValidationError(
        f"The encoding of {path.name} is unclear or mixed: it has {ways}. Set read_options.encoding."
    )
