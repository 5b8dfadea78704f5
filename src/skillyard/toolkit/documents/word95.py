"""Decodes Word 6 and 95 text in its author's code page, which office-oxide takes for the Western one."""

import codecs
import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from olefile import OleFileIO

from skillyard.toolkit.decoding import encoding_of

FIRST_WORD_97_VERSION = 0xC1

_MACINTOSH, _CODE_PAGE_PROPERTY, _UTF_8 = 256, 1, 65001
# The library reads the five bytes that cp1252 lacks as control codes.
_AS_BYTES = {ord(bytes([code]).decode("cp1252", "ignore") or chr(code)): code for code in range(0x80, 0xA0)}


def recode_if_word95(content: bytes, sections: list[Any]) -> str | None:
    """Mend the texts in the library's tree, and name their encoding. None for a later Word's file."""
    stated = None
    with OleFileIO(io.BytesIO(content)) as container:
        header = container.openstream("WordDocument").read(22).ljust(22, b"\0")
        version, character_set = struct.unpack("<2xH16xH", header)
        if version >= FIRST_WORD_97_VERSION:
            return None
        with suppress(OSError, LookupError, struct.error):
            stated = _code_page(container.openstream("\x05SummaryInformation").read())
    nodes = list(_text_nodes(sections))
    texts = [node["text"].translate(_AS_BYTES).encode("latin-1", "replace") for node in nodes]
    encoding = "mac-roman" if character_set == _MACINTOSH else encoding_of(b"\n".join(texts), stated)
    for node, text in zip(nodes, texts, strict=True):
        node["text"] = text.replace(b"\x0e", b"\n").decode(encoding, "replace")  # That one ends a column.
    return encoding


def _code_page(summary: bytes) -> str:
    """As in [MS-OLEPS]. olefile's own reader of properties runs without end on a damaged list."""
    (section,) = struct.unpack_from("<44xI", summary)
    (count,) = struct.unpack_from("<4xI", summary, section)
    places = dict(struct.iter_unpack("<2I", summary[section + 8 : section + 8 + 8 * count]))
    (number,) = struct.unpack_from("<4xH", summary, section + places[_CODE_PAGE_PROPERTY])
    # LibreOffice names UTF-8 there, though it writes the text in a code page too.
    return codecs.lookup(f"cp{number}").name if number != _UTF_8 else ""


def _text_nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and node.get("type") == "text":
        yield node
    elif isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from _text_nodes(inner)
