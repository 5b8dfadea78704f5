"""Finds what a PDF's page draws besides text: the rules of tables, lines through words, and pictures."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import repeat
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from pypdfium2 import PdfMatrix, PdfPage

Box: TypeAlias = tuple[float, float, float, float]
"""Left, bottom, right and top, in points."""

ADDRESS = ctypes.c_void_p
_MAX_FORM_DEPTH = 8


@dataclass
class Drawings:
    paths: list[Box] = field(default_factory=list)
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
    type_of = with_addresses("FPDFPageObj_GetType", ctypes.c_int, ADDRESS)
    places = range(raw.FPDFPage_CountObjects(page.raw))
    types = map(type_of, map(object_at, repeat(ctypes.cast(page.raw, ADDRESS).value), places))
    drawn = (at for at, kind in enumerate(types) if kind != raw.FPDF_PAGEOBJ_TEXT)
    _collect((raw.FPDFPage_GetObject(page.raw, at) for at in drawn), [], found)
    return found


def _collect(objects: Iterator[Any], placings: "list[PdfMatrix]", found: Drawings) -> None:
    from pypdfium2 import PdfMatrix, raw

    edges = [ctypes.c_float() for _ in range(4)]
    left, bottom, right, top = edges
    for each in objects:
        if (kind := raw.FPDFPageObj_GetType(each)) == raw.FPDF_PAGEOBJ_TEXT:
            continue
        if kind == raw.FPDF_PAGEOBJ_FORM and len(placings) < _MAX_FORM_DEPTH:
            raw.FPDFPageObj_GetMatrix(each, matrix := raw.FS_MATRIX())
            inner = (raw.FPDFFormObj_GetObject(each, at) for at in range(raw.FPDFFormObj_CountObjects(each)))
            _collect(inner, [PdfMatrix.from_raw(matrix), *placings], found)
        elif kind in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE) and raw.FPDFPageObj_GetBounds(
            each, *edges
        ):
            box = left.value, bottom.value, right.value, top.value
            for placing in placings:
                box = placing.on_rect(*box)
            (found.paths if kind == raw.FPDF_PAGEOBJ_PATH else found.pictures).append(box)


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
