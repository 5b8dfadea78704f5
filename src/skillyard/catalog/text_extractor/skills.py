"""The extractors as skills."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from skillyard import Context, InputPath, SkillValidationError, skill, skill_param

if TYPE_CHECKING:
    from skillyard.toolkit.documents import Document

_PAGES = {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"type": "string"}]}}
_takes_pages = skill_param("page_range", anyOf=[_PAGES, {"type": "null"}])


@skill(
    aliases=["pdf_text_extractor"],
    tags=["text", "pdf", "document", "extraction"],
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
@_takes_pages
def extract_text_from_pdf(
    file_path: InputPath,
    context: Context,
    page_range: list[Any] | None = None,
    preserve_layout: bool = False,
    password: str | None = None,
    ocr: bool = True,
) -> str:
    """Extract text content from PDF documents.

    Args:
        file_path: Path to the PDF file.
        page_range: Pages to extract, counted from 1, such as [1, 2, 3] or [1, "5-9"]. Leave it out for all
            pages.
        preserve_layout: Keep text where it stands on the page, so that each table row is one aligned line.
        password: The password that opens the PDF, if it has one.
        ocr: Read pages that have no text, as in a scan, by OCR. It takes a few seconds a page.
    """
    return _read(
        file_path, context, ocr, password=password, page_range=page_range, layout=preserve_layout, kind="pdf"
    )


@skill(
    aliases=["docx_text_extractor"],
    tags=["text", "docx", "word", "document", "extraction"],
    supported_formats=["docx"],
    examples=[
        "Extract the text from this Word document",
        "Read contract.docx with its tables, footnotes and comments",
        "Show the tracked changes in this draft",
        "Who wrote this Word file, and when?",
        "Get the headings, lists and bold text of a .docx",
    ],
    read_only=True,
)
def extract_text_from_docx(
    file_path: InputPath,
    context: Context,
    include_formatting: bool = False,
    extract_metadata: bool = False,
    tracked_changes: Literal["accept", "reject", "show"] = "accept",
) -> str:
    """Extract text and formatting from Microsoft Word documents.

    Tables, text boxes, headers, footers, notes and comments are included.

    Args:
        file_path: Path to the DOCX file.
        include_formatting: Give Markdown, with the headings, lists, tables, links and emphasis.
        extract_metadata: Add the author, title, dates and other properties to the result's metadata.
        tracked_changes: Give the text as it is with all changes accepted or rejected, or show both.
    """
    from skillyard.toolkit.documents import detect_type
    from skillyard.toolkit.documents.reader import refusal

    if (kind := detect_type(file_path)) not in ("docx", "doc", "odt", "rtf"):
        raise refusal(file_path, kind)
    if kind != "docx" and (extract_metadata or tracked_changes != "accept"):
        raise SkillValidationError(
            f"{file_path.name!r} is no DOCX file, which extract_metadata and tracked_changes need."
        )
    return _read(
        file_path,
        context,
        markdown=include_formatting,
        changes=tracked_changes,
        properties=extract_metadata,
        kind=kind,
    )


@skill(
    aliases=["html_content_extractor"],
    tags=["text", "html", "web", "extraction"],
    supported_formats=["html"],
    examples=[
        "Extract the text from this HTML",
        "Strip the tags and scripts from a web page",
        "Get just the article at this URL, without menus and adverts",
        "Turn this HTML email into plain text and list its links",
    ],
    read_only=True,
)
async def extract_text_from_html(
    html_content: str,
    context: Context,
    remove_scripts: bool = True,
    preserve_links: bool = False,
    main_content: bool = False,
) -> str:
    """Extract clean text content from HTML pages.

    Args:
        html_content: The HTML itself, or the page's http or https URL. For a file, use extract_text.
        remove_scripts: Leave out the text of JavaScript and CSS.
        preserve_links: Follow each link with a number such as [1], and list the addresses at the end.
        main_content: Keep only the article, without menus, adverts and readers' comments.
    """
    from skillyard.toolkit.documents.html import read_html

    if main_content and not remove_scripts:
        raise SkillValidationError("An article has no scripts. Leave out main_content or remove_scripts.")
    url, given = "", html_content.strip()
    if re.fullmatch(r"(?i)(?:https?://|www\.)[^\s<>]+", given):
        address = f"https://{given}" if given.lower().startswith("www.") else given
        page = await context.call("content-fetcher.fetch", {"url": address, "raw": True})
        url, html_content, media_type = page["url"], page["text"], page["content_type"] or "text/html"
        context.metadata["url"] = url
        if not media_type.startswith(("text/", "application/xhtml")):
            raise SkillValidationError(
                f"{url} is {media_type}, not a web page. Download it, then use extract_text."
            )
        if "html" not in media_type:
            return str(html_content)
    elif re.fullmatch(r"(?i)[a-z]+://[^\s<>]+|[^<>\n]{1,4096}\.x?html?", given):
        raise SkillValidationError(
            "html_content must be HTML, or a URL that starts with http:// or https://. "
            "To read a file, use extract_text."
        )
    document = read_html(
        html_content,
        url=url,
        keep_scripts=not remove_scripts,
        references=preserve_links,
        main_content=main_content,
    )
    return _text_of(document, context)


@skill(
    tags=["text", "document", "extraction", "markdown"],
    supported_formats=[
        *("pdf", "docx", "doc", "odt", "rtf", "pptx", "ppt", "odp", "xlsx", "xlsb", "xls", "ods", "epub"),
        *("eml", "msg", "html", "xml", "md", "txt", "png", "jpg", "tiff", "gif", "webp", "bmp"),
    ],
    examples=[
        "Read this file, whatever its type",
        "What does this attachment say?",
        "Read the text in this scan, screenshot or photo with OCR",
        "Read this Outlook message or email with its attachments",
        "Get the text and the speaker's notes of these PowerPoint slides",
        "Show the contents of this Excel workbook as text",
        "Read a saved web page or a text file in an unknown encoding",
    ],
    read_only=True,
)
@_takes_pages
def extract_text(
    file_path: InputPath,
    context: Context,
    markdown: bool = False,
    page_range: list[Any] | None = None,
    password: str | None = None,
    ocr: bool = True,
) -> str:
    """Extract the text of any document: PDF, Office, OpenDocument, email, EPUB, HTML, a scan or a picture.

    An email comes with its attachments. A last line in brackets says what was left out.

    Args:
        file_path: Path to the file. Its content decides how it is read, not its name.
        markdown: Give Markdown, with the document's headings, lists and tables.
        page_range: The pages, slides or sheets to read, counted from 1, such as [1, "5-9"]. Leave it out
            for all.
        password: The password that opens a PDF, if it has one.
        ocr: Read pages that have no text, as in a scan, by OCR. It takes a few seconds a page.
    """
    return _read(file_path, context, ocr, markdown=markdown, password=password, page_range=page_range)


def _read(path: Path, context: Context, ocr: bool = True, **choices: Any) -> str:
    from skillyard.toolkit.documents import OCR_SECONDS, read_document
    from skillyard.toolkit.documents.forks import allowed_forks

    choices |= {
        "forks": allowed_forks(context),
        "progress": context.progress,
        "ocr_seconds": OCR_SECONDS if ocr else 0,
    }
    return _text_of(read_document(path, **choices), context)


def _text_of(document: "Document", context: Context) -> str:
    context.metadata.update(document.metadata)
    return document.text_with_notes
