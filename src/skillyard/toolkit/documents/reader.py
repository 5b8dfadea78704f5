"""Reads a document of any type."""

from pathlib import Path

from skillyard import SkillValidationError

from .blocks import Document, Page
from .detect import IMAGES, TYPES, detect_type
from .pdf import PageRange, read_pdf, select_pages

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


def read_document(
    path: Path,
    markdown: bool = False,
    password: str | None = None,
    page_range: PageRange | None = None,
    forks: int = 0,
) -> Document:
    """A long PDF is shared between as many as `forks` processes."""
    if (kind := detect_type(path)) not in READABLE:
        raise refusal(path, kind)
    if kind == "pdf":
        document = read_pdf(path, password, page_range, "markdown" if markdown else "text", forks=forks)
    else:
        document = _read(path, kind, markdown)
        if page_range not in (None, [], ["all"], ["all pages"]) and kind not in ("pptx", *SPREADSHEETS):
            raise SkillValidationError(
                f"{path.name!r} is {TYPES[kind]}, which has no fixed pages. Leave out page_range."
            )
        document.pages = [
            document.pages[at - 1] for at in select_pages(page_range or [], len(document.pages))
        ]
    document.metadata["format"] = kind
    return document


def _read(path: Path, kind: str, markdown: bool) -> Document:
    if kind == "docx":
        from .docx import read_docx

        return read_docx(path, markdown)
    if kind == "pptx":
        from .pptx import read_pptx

        return read_pptx(path, markdown)
    if kind in SPREADSHEETS:
        from .workbook import read_workbook

        return read_workbook(path, markdown)
    from .plain import decode
    from .render import escape

    text = decode(path.read_bytes(), repr(path.name))
    if kind == "html":
        from .html import read_html

        return read_html(text, markdown)
    if kind == "md":
        from .markdown import markdown_as_text

        return Document([Page(text if markdown else markdown_as_text(text))])
    return Document([Page(escape(text) if markdown else text)])
