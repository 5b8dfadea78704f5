"""What people type onto a PDF. It lies in annotations, outside the page's own text."""

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pypdfium2 import PdfPage


def filled_in_text(page: "PdfPage") -> str:
    """A line for each filled form field, text box and comment."""
    from pypdfium2 import raw

    lines = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if not raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            subtype = raw.FPDFAnnot_GetSubtype(annotation)
            if subtype == raw.FPDF_ANNOT_FREETEXT:
                lines.append(_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"))
            elif subtype == raw.FPDF_ANNOT_WIDGET and page.formenv:
                lines.append(_field_line(page.formenv, annotation))
            elif subtype == raw.FPDF_ANNOT_TEXT or raw.FPDF_ANNOT_LINE <= subtype <= raw.FPDF_ANNOT_INK:
                comment = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
                lines.append(comment and f"Comment: {comment}")
        raw.FPDFPage_CloseAnnot(annotation)
    return "\n".join(filter(None, lines))


def _field_line(*field: Any) -> str:
    from pypdfium2 import raw

    kind = raw.FPDFAnnot_GetFormFieldType(*field)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, *field)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        value = value if raw.FPDFAnnot_IsChecked(*field) else ""
    elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(*field))
        chosen = [index for index in options if raw.FPDFAnnot_IsOptionSelected(*field, index)]
        value = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, *field, index) for index in chosen) or value
    elif raw.FPDFAnnot_GetFormFieldFlags(*field) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, *field)
    return value and f"{label or _string(raw.FPDFAnnot_GetFormFieldName, *field)}: {value}"


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace").strip()
