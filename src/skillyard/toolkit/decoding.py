"""Turns the bytes of users' files into text. Every reader of tables and documents does it here.

    text, encoding = decode(path.read_bytes(), path.name)
    with path.open(encoding=encoding_of(path)) as file: ...

Put the encoding into the result: for a file that is not Unicode it is chardet's guess.
"""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from chardet import DEFAULT_MAX_BYTES, EncodingEra, detect

from skillyard import SkillValidationError

_ERAS = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO | EncodingEra.LEGACY_MAC | EncodingEra.DOS
# Hardly any file has these, and in a short text they win by chance over the common ones that they resemble.
_UNUSED: tuple[str, ...] = (
    "iso8859-3",
    "iso8859-4",
    "iso8859-10",
    "iso8859-14",
    "iso8859-16",
    "mac-iceland",
    "mac-latin2",
)
_UNUSED += tuple(
    f"cp{number}" for number in (737, 775, 855, 856, 857, 858, 860, 861, 862, 863, 864, 865, 869)
)
_HEAD_BYTES = 4096
_BLOCK_BYTES = 1 << 18
_PIECE_BYTES = 256


class Decoded(NamedTuple):
    text: str
    encoding: str


def encoding_of(source: Path | bytes, stated: str | None = None) -> str:
    """Name the codec that reads a file. `stated` is what the caller or the file's container says it is."""
    if stated:
        try:
            "".encode(stated)
        except LookupError:
            raise SkillValidationError(
                f"{stated!r} is no encoding. Name one such as utf-8 or cp1252."
            ) from None
    # chardet takes a bare CR for proof of a Macintosh encoding, whatever the letters say.
    sample = _sample(source).replace(b"\r", b"\n")
    found = detect(
        sample, encoding_era=_ERAS, exclude_encodings=_UNUSED, prefer_superset=True, compat_names=False
    )["encoding"]
    # These three are reported only for a byte order mark, which is surer than anything stated.
    if found in ("utf-8-sig", "utf-16", "utf-32"):
        return found
    if stated:
        return codecs.lookup(stated).name
    # chardet gives ASCII the name of a superset, and None for what is no text.
    return "utf-8" if found is None or (found == "cp1252" and sample.isascii()) else found


def decode(content: bytes, name: str = "The file", stated: str | None = None, cut: bool = False) -> Decoded:
    """Give the text, with its line ends as they are. `cut` says that `content` is only a file's start."""
    encoding = encoding_of(content, stated)
    with decoding_errors(name, encoding):
        text = content.decode(encoding, "ignore" if cut else "strict")
    return Decoded(text.removeprefix("\ufeff"), encoding.removesuffix("-sig"))


@contextmanager
def decoding_errors(name: str, encoding: str) -> Iterator[None]:
    """Explain a byte that does not fit the encoding, for code that reads a file piece by piece."""
    try:
        yield
    except UnicodeError:
        raise SkillValidationError(
            f"{name} is not valid {encoding.removesuffix('-sig')}. Save it as UTF-8, or for a table set "
            "read_options.encoding."
        ) from None


def _sample(source: Path | bytes) -> bytes:
    """Give the file's start, without the ASCII that would use up the bytes that chardet looks at."""
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        head = file.read(_HEAD_BYTES)
        if head.isascii():
            for size in (_BLOCK_BYTES, _PIECE_BYTES):
                while (block := file.read(size)) and block.isascii():
                    pass
                file.seek(-len(block), io.SEEK_CUR)
        return head + file.read(DEFAULT_MAX_BYTES)


# The first call builds chardet's tables. Made at import, it is made once, and fresh workers inherit them.
encoding_of("<p>é".encode())
