"""Finds what a PDF's page draws besides text: the rules of tables, lines through words, and pictures."""

import ctypes
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, Any, cast

from .pieces import Box

if TYPE_CHECKING:
    from pypdfium2 import PdfMatrix, PdfPage

ADDRESS = ctypes.c_void_p
_MAX_FORM_DEPTH = 8
_TEXT = 1  # FPDF_PAGEOBJ_TEXT
_MOVE = 2  # FPDF_SEGMENT_MOVETO
_EDGES = struct.Struct("4f")


@dataclass
class Drawings:
    paths: list[Box] = field(default_factory=list)
    path_addresses: list[int] = field(default_factory=list)
    """Of each of `paths`, for `is_slanted`, while the page is open."""
    pictures: list[Box] = field(default_factory=list)
    struck_areas: list[Box] = field(default_factory=list)
    """What a reviewer has struck out with an annotation."""


@cache
def with_addresses(name: str, result: Any, *arguments: Any) -> Callable[..., int]:
    """A function of PDFium that takes and gives plain addresses, for calls by the hundred thousand."""
    from pypdfium2 import raw

    return ctypes.PYFUNCTYPE(result, *arguments)(ctypes.cast(getattr(raw, name), ADDRESS).value or 0)


def drawings_of(page: "PdfPage") -> Drawings:
    from pypdfium2 import raw

    found = Drawings(struck_areas=list(_struck_areas(page)))
    object_at = with_addresses("FPDFPage_GetObject", ADDRESS, ADDRESS, ctypes.c_int)
    places = range(raw.FPDFPage_CountObjects(page.raw))
    _collect(list(map(object_at, repeat(ctypes.cast(page.raw, ADDRESS).value), places)), [], found)
    return found


def _collect(objects: list[int], placings: "list[PdfMatrix]", found: Drawings) -> None:
    """`objects` are addresses, and `placings` those of the forms that hold them, from the innermost."""
    from pypdfium2 import PdfMatrix, raw

    bounds_of = with_addresses("FPDFPageObj_GetBounds", ctypes.c_int, *[ADDRESS] * 5)
    edges = (ctypes.c_float * 4)()
    left, bottom, right, top = range(ctypes.addressof(edges), ctypes.addressof(edges) + 16, 4)
    boxes = {raw.FPDF_PAGEOBJ_PATH: found.paths, raw.FPDF_PAGEOBJ_IMAGE: found.pictures}
    kinds = map(with_addresses("FPDFPageObj_GetType", ctypes.c_int, ADDRESS), objects)
    # In some files each word is an object of its own.
    drawn = [pair for pair in zip(objects, kinds, strict=True) if pair[1] != _TEXT]
    for each, kind in drawn:
        if kind in boxes and bounds_of(each, left, bottom, right, top):
            box: Box = _EDGES.unpack(edges)
            is_path = kind == raw.FPDF_PAGEOBJ_PATH
            for part in (is_path and box[3] - box[1] > 8 and _level_lines(each)) or [box]:
                boxes[kind].append(reduce(_placed, placings, part) if placings else part)
                if is_path:
                    found.path_addresses.append(each)
        elif kind == raw.FPDF_PAGEOBJ_FORM and len(placings) < _MAX_FORM_DEPTH:
            form = ctypes.cast(each, raw.FPDF_PAGEOBJECT)
            raw.FPDFPageObj_GetMatrix(form, matrix := raw.FS_MATRIX())
            object_at = with_addresses("FPDFFormObj_GetObject", ADDRESS, ADDRESS, ctypes.c_ulong)
            inner = list(map(object_at, repeat(each), range(raw.FPDFFormObj_CountObjects(form))))
            _collect(inner, [PdfMatrix.from_raw(matrix), *placings], found)


def _placed(box: Box, matrix: "PdfMatrix") -> Box:
    if matrix.b or matrix.c or matrix.a < 0 or matrix.d < 0:
        return cast(Box, matrix.on_rect(*box))
    # Nearly every form is only moved and scaled, which takes a fifth of the time.
    across, up, x, y = matrix.a, matrix.d, matrix.e, matrix.f
    return box[0] * across + x, box[1] * up + y, box[2] * across + x, box[3] * up + y


def _points(address: int) -> Iterator[tuple[float, float, bool]]:
    """Each point of a path, before the path is placed, and whether a new stroke starts there."""
    from pypdfium2 import raw

    path, x, y = ctypes.cast(address, raw.FPDF_PAGEOBJECT), ctypes.c_float(), ctypes.c_float()
    for at in range(raw.FPDFPath_CountSegments(path)):
        raw.FPDFPathSegment_GetPoint(segment := raw.FPDFPath_GetPathSegment(path, at), x, y)
        yield x.value, y.value, raw.FPDFPathSegment_GetType(segment) == _MOVE


def _level_lines(address: int) -> list[Box]:
    """The lines of a path that draws several level ones at once. Nothing for any other path."""
    segment_at = with_addresses("FPDFPath_GetPathSegment", ADDRESS, ADDRESS, ctypes.c_int)
    type_of = with_addresses("FPDFPathSegment_GetType", ctypes.c_int, ADDRESS)
    # The second starts after the two points of a stroke or the five of a bar. Most paths are told by that.
    if _MOVE not in (type_of(segment_at(address, 2)), type_of(segment_at(address, 5))):
        return []
    from pypdfium2 import PdfMatrix, raw

    raw.FPDFPageObj_GetMatrix(ctypes.cast(address, raw.FPDF_PAGEOBJECT), matrix := raw.FS_MATRIX())
    placing, lines = PdfMatrix.from_raw(matrix), list[Box]()
    for own_x, own_y, is_start in _points(address):
        x, y = placing.on_point(own_x, own_y)
        left, bottom, right, top = (x, y, x, y) if is_start or not lines else lines.pop()
        lines.append((min(left, x), min(bottom, y), max(right, x), max(top, y)))
        if lines[-1][3] - lines[-1][1] > 2:
            return []
    return lines


def is_slanted(address: int) -> bool:
    """Whether a path has a slope or a curve that is larger than a rounded corner."""
    return any(
        not is_start and min(abs(x - last_x), abs(y - last_y)) > 5
        for (last_x, last_y, _), (x, y, is_start) in pairwise(_points(address))
    )


def _struck_areas(page: "PdfPage") -> Iterator[Box]:
    from pypdfium2 import raw

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
            for at in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                raw.FPDFAnnot_GetAttachmentPoints(annotation, at, quad := raw.FS_QUADPOINTSF())
                xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
                yield min(xs), min(ys), max(xs), max(ys)
        raw.FPDFPage_CloseAnnot(annotation)
