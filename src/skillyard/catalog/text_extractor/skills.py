"""The extractors as skills."""

from typing import Any

from skillyard import Context, InputPath, skill, skill_param

_PAGES = {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"type": "string"}]}}


@skill(
    category="text_processing",
    aliases=["pdf_text_extractor"],
    tags=["text", "pdf", "document", "extraction"],
    capabilities=["text_extraction"],
    supported_formats=["pdf"],
    examples=[
        "Extract the text from this PDF",
        "Read pages 3 to 5 of report.pdf",
        "Convert a PDF document to plain text",
        "Get the table out of this PDF invoice with its columns lined up",
        "What does this password-protected PDF say?",
    ],
    read_only=True,
)
@skill_param("page_range", anyOf=[_PAGES, {"type": "null"}])
def extract_text_from_pdf(
    file_path: InputPath,
    context: Context,
    page_range: list[Any] | None = None,
    preserve_layout: bool = False,
    password: str | None = None,
) -> str:
    """Extract text content from PDF documents.

    Args:
        file_path: Path to the PDF file.
        page_range: Pages to extract, counted from 1, such as [1, 2, 3] or [1, "5-9"]. Leave it out for all
            pages.
        preserve_layout: Keep text where it stands on the page, so that each table row is one aligned line.
        password: The password that opens the PDF, if it has one.
    """
    from skillyard.catalog.documents.pdf import read_pdf

    document = read_pdf(
        file_path, password, page_range, "layout" if preserve_layout else "text", context.progress
    )
    context.metadata.update(document.metadata)
    return document.text
