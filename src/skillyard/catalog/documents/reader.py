"""Reads a document of any type."""

from pathlib import Path

from skillyard import SkillValidationError

from .blocks import Document, Page
from .detect import IMAGES, TYPES, detect_type

SPREADSHEETS = ("xlsx", "xlsb", "xls", "ods")
READABLE = ("pdf", "docx", "pptx", "html", "md", "txt", "xml", *SPREADSHEETS)

_FIXES = {
    **dict.fromkeys(IMAGES, "There is no OCR here: make a PDF with a text layer, for example with ocrmypdf."),
    **dict.fromkeys(("doc", "odt", "rtf"), "Save it as .docx."),
    **dict.fromkeys(("ppt", "odp"), "Save it as .pptx."),
    **dict.fromkeys(("zip", "gz"), "Unpack it, and give a file from it."),
    **dict.fromkeys(("parquet", "sqlite"), "Read it with data-processor.query."),
    **dict.fromkeys(("damaged", "empty"), "Save or download it again."),
    "encrypted": "Open it in Office, remove the password and save a copy.",
}


def refusal(path: Path, kind: str) -> SkillValidationError:
    """The error for a file of another type than was asked for."""
    fix = (
        "Read it with extract_text."
        if kind in READABLE
        else _FIXES.get(kind, "Export it as a PDF or as text.")
    )
    return SkillValidationError(f"{path.name!r} is {TYPES[kind]}. {fix}")


def read_document(path: Path, markdown: bool = False, password: str | None = None) -> Document:
    if (kind := detect_type(path)) not in READABLE:
        raise refusal(path, kind)
    document = _read(path, kind, markdown, password)
    document.metadata["format"] = kind
    return document


def _read(path: Path, kind: str, markdown: bool, password: str | None) -> Document:
    if kind == "pdf":
        from .pdf import read_pdf

        return read_pdf(path, password, form="markdown" if markdown else "text")
    if kind == "docx":
        from .docx import read_docx

        return read_docx(path, markdown)
    if kind == "pptx":
        from .pptx import read_pptx

        return read_pptx(path, markdown)
    if kind in SPREADSHEETS:
        from .workbook import read_workbook

        return read_workbook(path, markdown)
    from .plain import decode, markdown_as_text
    from .render import escape

    text = decode(path.read_bytes(), repr(path.name))
    if kind == "html":
        from .html import read_html

        return read_html(text, markdown)
    if kind == "md":
        return Document([Page(text if markdown else markdown_as_text(text))])
    return Document([Page(escape(text) if markdown else text)])
