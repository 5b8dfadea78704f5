"""Makes up for what office-oxide misses in a PPT file, such as struck text. Records are as in [MS-PPT].

The library does not say where in the file a text lay, so this changes a copy that it then reads.
For struck text, each struck letter becomes another one, and `office97` reads both and marks what differs.
"""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise

from olefile import OleFileIO

from skillyard import SkillError
from skillyard.toolkit.archives import DAMAGE, parse_xml

from .ooxml import A
from .shadows import Shadows
from .symbol_fonts import private_codes_in_font

STREAM = "PowerPoint Document"
_SHAPE, EXTRA_PROPERTIES, WIDE_TEXT, NARROW_TEXT, _TEXT_STYLE = 0xF004, 0xF122, 0x0FA0, 0x0FA8, 0x0FA1
GROUP, PLACE_IN_GROUP, _PLACE_ON_SLIDE = 0xF003, 0xF00F, 0xF010
_SLIDE, _SLIDE_ENTRY, _OUTLINE, _OUTLINE_REFERENCE, _TEXT_HEADER = 0x03EE, 0x03F3, 0x0FF0, 0x0F9E, 0x0F9F
_FONT, _DIRECTORY = 0x0FB7, 0x1772
_MOST_OUTLINE_TEXTS = 100
# For each field of a run's style, the bits that say that it is there, and its size
_PARAGRAPH_FIELDS = {0xF: 2, 0x20: 4, **dict.fromkeys((0x10, 0x40, 0x80, 0x100, 0x400, 0x800), 2)}
_PARAGRAPH_FIELDS |= dict.fromkeys((0x1000, 0x2000, 0x4000, 0x8000), 2)
_TAB_STOPS = 0x100000
_FIELDS_AFTER_TABS = dict.fromkeys((0x10000, 0xE0000, 0x200000), 2)
_FLAGS, _SYMBOL_FONT = 0xFFFF, 0x800000
_LETTER_FIELDS = dict.fromkeys((_FLAGS, 0x10000, 0x200000, 0x400000, _SYMBOL_FONT, 0x20000), 2)
_LETTER_FIELDS |= {0x40000: 4, 0x80000: 2}
_STRUCK = 0x100  # A spare flag, which LibreOffice reads so
_STRIKES = re.compile(rb'<a:rPr[^<>]* strike="(?:sng|dbl)Strike"')
_MAX_SHAPE_BYTES = 4 << 20


def with_struck_text_changed(content: bytes) -> tuple[bytes | None, bool]:
    """The copy, or None if nothing is struck out, and whether all that is struck out is changed in it."""
    is_complete = True
    # What is damaged here has been read or refused by the library already.
    with suppress(OSError, ValueError, struct.error), OleFileIO(file := io.BytesIO(content)) as container:
        stream = container.openstream(STREAM).read()
        changed = bytearray(stream)
        shape_end, modern = 0, None
        found = records(stream, _SHAPE, EXTRA_PROPERTIES, WIDE_TEXT, NARROW_TEXT, _TEXT_STYLE)
        for (kind, start, end), following in pairwise([*found, (0, 0, 0)]):
            if modern is not None and (start > shape_end or kind == _SHAPE):
                is_complete, modern = False, None
            if kind == _SHAPE:
                shape_end = end
            elif kind == EXTRA_PROPERTIES:
                modern = _modern_runs(stream[start:end])
            elif kind in (WIDE_TEXT, NARROW_TEXT):
                width = 2 if kind == WIDE_TEXT else 1
                length = (end - start) // width
                style = stream[following[1] : following[2]] if following[0] == _TEXT_STYLE else b""
                struck = [(size, bool(look[_FLAGS] & _STRUCK)) for size, look in _runs(style, length)]
                _change(changed, start, end, width, struck)
                if modern and sum(size for size, _ in modern) == length + 1:
                    _change(changed, start, end, width, modern)
                    modern = None
        is_complete &= modern is None
        if changed != stream:
            container.write_stream(STREAM, bytes(changed))
            return file.getvalue(), is_complete
    return None, is_complete


def prepared(content: bytes) -> bytes:
    """A copy of the file from which the library reads each text once, as it is shown."""
    with suppress(OSError, ValueError, struct.error), OleFileIO(file := io.BytesIO(content)) as container:
        stream = container.openstream(STREAM).read()
        _spell_symbols(stream, changed := bytearray(stream))
        _blank_shadows(stream, changed)
        _renumber_outline(stream, changed)
        if changed != stream:
            container.write_stream(STREAM, bytes(changed))
            return file.getvalue()
    return content


def _spell_symbols(stream: bytes, changed: bytearray) -> None:
    """A run has a font of its own for symbols, which the library does not name."""
    fonts = {
        struct.unpack_from("<H", stream, start - 8)[0] >> 4: text_of(
            WIDE_TEXT, stream[start : start + 64]
        ).partition("\0")[0]
        for _, start, _ in records(stream, _FONT)
    }
    for (kind, start, end), following in pairwise(records(stream, WIDE_TEXT, NARROW_TEXT, _TEXT_STYLE)):
        if kind != WIDE_TEXT or following[0] != _TEXT_STYLE or 0xF0 not in stream[start + 1 : end : 2]:
            continue
        for size, look in _runs(stream[following[1] : following[2]], (end - start) // 2):
            run = slice(start, start := min(start + 2 * size, end - (end - start) % 2))
            text = stream[run].decode("utf-16-le", "surrogatepass")
            shown = private_codes_in_font(text, fonts.get(look.get(_SYMBOL_FONT, -1)))
            changed[run] = shown.encode("utf-16-le", "surrogatepass")


def _blank_shadows(stream: bytes, changed: bytearray) -> None:
    """Put spaces for the text of each box that lies on one with the same text."""
    groups, frame = [(len(stream), Shadows())], None
    kinds = GROUP, _SHAPE, PLACE_IN_GROUP, _PLACE_ON_SLIDE, WIDE_TEXT, NARROW_TEXT
    for kind, start, end in records(stream, *kinds):
        while groups[-1][0] < start:
            groups.pop()
        if kind == GROUP:
            groups.append((end, Shadows()))
        if kind in (PLACE_IN_GROUP, _PLACE_ON_SLIDE):
            edges = struct.unpack_from("<4h" if end - start == 8 else "<4i", stream, start)
            # On a slide the top comes before the left, which a distance does not depend on.
            frame = edges[0], edges[1], edges[2] - edges[0], edges[3] - edges[1]
            continue
        is_text = kind in (WIDE_TEXT, NARROW_TEXT) and len(groups) > 1
        if is_text and frame and groups[-1][1].is_copy(stream[start:end], *frame):
            changed[start:end] = ((b" \0" if kind == WIDE_TEXT else b" ") * (end - start))[: end - start]
        frame = None


def _renumber_outline(stream: bytes, changed: bytearray) -> None:
    """A slide's shapes name their texts by number, in an outline that lies apart.

    The library skips the empty texts as it counts, and so would lose the body under an empty title.
    """
    outlines: dict[int, list[bool]] = {}  # By a slide's id, whether each of its texts has words
    ids: dict[int, int] = {}  # By where a slide starts
    texts, outline_end = list[bool](), 0
    kinds = _OUTLINE, _SLIDE_ENTRY, _TEXT_HEADER, WIDE_TEXT, NARROW_TEXT, _DIRECTORY
    for kind, start, end in records(stream, *kinds):
        if kind == _OUTLINE:
            outline_end = end
        elif kind == _DIRECTORY:
            numbers = (each for (each,) in struct.iter_unpack("<I", stream[start:end]))
            for run in numbers:  # The first id and a count, and then that many places
                ids |= {at + 8: key for key, at in enumerate(islice(numbers, run >> 20), run & 0xFFFFF)}
        elif start > outline_end:
            continue
        elif kind == _SLIDE_ENTRY:
            outlines[struct.unpack_from("<I", stream, start)[0]] = texts = []
        elif kind == _TEXT_HEADER:
            texts.append(False)
        elif texts:
            texts[-1] = bool(text_of(kind, stream[start:end]).strip())
    for kind, start, _ in records(stream, _SLIDE, _OUTLINE_REFERENCE):
        if kind == _SLIDE:
            texts = outlines.pop(ids.get(start, -1), [])[:_MOST_OUTLINE_TEXTS]
        elif (at := struct.unpack_from("<I", stream, start)[0]) < len(texts):
            struct.pack_into("<I", changed, start, sum(texts[:at]) if texts[at] else len(texts))


def text_of(kind: int, content: bytes) -> str:
    return content.decode("utf-16-le" if kind == WIDE_TEXT else "latin-1", "replace")


def records(stream: bytes, *kinds: int) -> Iterator[tuple[int, int, int]]:
    """The type of each, and where its content starts and ends. A container is followed by what it holds."""
    at = 0
    while at + 8 <= len(stream):
        version, kind, size = struct.unpack_from("<2HI", stream, at)
        end = min(at + 8 + size, len(stream))
        if kind in kinds:
            yield kind, at + 8, end
        at = at + 8 if version & 15 == 15 else end


def _runs(style: bytes, length: int) -> Iterator[tuple[int, dict[int, int]]]:
    """The length of each run of letters, and its style's fields by the bits that announce them."""

    def size_of(fields: dict[int, int], present: int) -> int:
        return sum(size for bits, size in fields.items() if present & bits)

    at = covered = 0
    with suppress(struct.error):
        while covered <= length:
            count, present = struct.unpack_from("<I2xI", style, at)
            at, covered = at + 10 + size_of(_PARAGRAPH_FIELDS, present), covered + count
            if present & _TAB_STOPS:
                at += 2 + 4 * struct.unpack_from("<H", style, at)[0]
            at += size_of(_FIELDS_AFTER_TABS, present)
        while at < len(style):
            count, present = struct.unpack_from("<2I", style, at)
            at, fields = at + 8, {}
            for bits, size in _LETTER_FIELDS.items():
                if present & bits:
                    fields[bits], at = int.from_bytes(style[at : at + size], "little"), at + size
            # Only the flags that are announced count.
            yield count, fields | {_FLAGS: fields.get(_FLAGS, 0) & present}


def _modern_runs(properties: bytes) -> list[tuple[int, bool]] | None:
    """The same from the zipped XML in which PowerPoint keeps what PPT cannot say. None if none is struck."""
    with suppress(*DAMAGE, SkillError, RuntimeError), zipfile.ZipFile(io.BytesIO(properties)) as package:
        for member in package.infolist():
            if member.filename in ("drs/shapexml.xml", "drs/e2oDoc.xml") and member.compress_type <= 8:
                with package.open(member) as file:
                    source = file.read(_MAX_SHAPE_BYTES)
                if not _STRIKES.search(source):
                    return None
                runs = []
                for paragraph in parse_xml(source).iter(f"{A}p"):
                    for run in paragraph:
                        text = "\v" if run.tag == f"{A}br" else run.findtext(f"{A}t", "")
                        strikes = (look.get("strike", "noStrike") for look in run.iter(f"{A}rPr"))
                        runs.append(
                            (len(text.encode("utf-16-le")) // 2, next(strikes, "noStrike") != "noStrike")
                        )
                    runs.append((1, False))
                return runs
    return None


def _change(stream: bytearray, start: int, end: int, width: int, runs: list[tuple[int, bool]]) -> None:
    for count, is_struck in runs:
        for at in range(start, min(start + count * width, end - width + 1), width) if is_struck else ():
            code = int.from_bytes(stream[at : at + width], "little")
            if 0xDC00 <= code < 0xE000:  # The second half of a character beyond 16 bits
                stream[at] = 1 if stream[at] != 1 else 2
            elif chr(code).isprintable() and chr(code) != " ":
                stream[at : at + width] = ord("#" if code != ord("#") else "%").to_bytes(width, "little")
        start += count * width
