"""Reads a document of any type. The extractors, the converter and the search all come through here."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from skillyard import SkillError, SkillExecutionError, SkillLimitError, SkillValidationError

from .blocks import Document, Page, paragraph
from .detect import IMAGES, TYPES, detect_type
from .notes import OCR_REACH
from .ocr import OCR_SECONDS, Ocr, as_shown, open_picture
from .pdf import PageRange, pictures_of_page, read_pdf, select_pages
from .render import escape, render

if TYPE_CHECKING:
    from PIL.Image import Image

    from skillyard.toolkit.decoding import Decoded

    from .docx import Changes
    from .mail import Attachment, Mail

SPREADSHEETS = ("xlsx", "xlsb", "xls", "ods")
SLIDES = ("pptx", "ppt", "odp")
READABLE = (
    *("pdf", "docx", "doc", "odt", "rtf", "epub", "eml", "msg", "html", "md", "txt", "xml"),
    *SLIDES,
    *SPREADSHEETS,
)
"""The types that hold text. Those in `IMAGES` are read too, by OCR."""
MAX_ATTACHMENT_DEPTH = 20

_WITH_PAGES = ("pdf", "epub", *SLIDES, *SPREADSHEETS, *IMAGES)
_FIXES = {
    **dict.fromkeys(("zip", "gz"), "Unpack it, and give a file from it."),
    **dict.fromkeys(("parquet", "sqlite"), "Read it with data-processor.query."),
    **dict.fromkeys(("damaged", "empty"), "Save or download it again."),
    "encrypted": "Open it in Office, remove the password and save a copy.",
}


def refusal(path: Path, kind: str) -> SkillValidationError:
    """The error for a file of another type than was asked for."""
    is_readable = kind in READABLE or kind in IMAGES
    fix = "Read it with extract_text." if is_readable else _FIXES.get(kind, "Export it as a PDF or as text.")
    return SkillValidationError(f"{path.name!r} is {TYPES[kind]}. {fix}")


def read_text(path: Path) -> "Decoded":
    """A text file with Unix line ends, and its encoding."""
    from skillyard.toolkit.decoding import decode

    decoded = decode(path.read_bytes(), repr(path.name))
    return decoded._replace(text=decoded.text.replace("\r\n", "\n").replace("\r", "\n"))


def read_document(
    path: Path,
    markdown: bool = False,
    password: str | None = None,
    page_range: PageRange | None = None,
    forks: int = 0,
    *,
    ocr_seconds: float = OCR_SECONDS,
    layout: bool = False,
    changes: "Changes" = "accept",
    properties: bool = False,
    progress: Callable[[int, int, str], None] | None = None,
    kind: str | None = None,
) -> Document:
    """Read a file, whose content tells its type.

    Args:
        path: The file.
        markdown: Give Markdown rather than plain text.
        password: What opens a PDF.
        page_range: The pages, slides, sheets or chapters to read, counted from 1, as in [1, "5-9"].
        forks: How many processes may share a long PDF, and how many threads may share OCR.
        ocr_seconds: How long OCR may go on. 0 turns it off.
        layout: Keep a PDF's words where they stand on the page.
        changes: What to do with a DOCX file's tracked changes: "accept", "reject" or "show".
        properties: Add a DOCX file's author, dates and the like to the metadata.
        progress: Called with the pages done, their total and a word for them.
        kind: The type to read it as, where the caller knows better than `detect_type`.
    """
    form: Literal["text", "layout", "markdown"] = "markdown" if markdown else "layout" if layout else "text"
    ocr = Ocr(ocr_seconds, forks, progress)
    return _Reader(form, password, forks, ocr, changes, properties, progress).read(
        path, page_range or [], kind
    )


@dataclass(frozen=True)
class _Reader:
    """The choices of one call, which hold for a file and for all that is attached to it."""

    form: Literal["text", "layout", "markdown"]
    password: str | None
    forks: int
    ocr: Ocr
    changes: "Changes"
    properties: bool
    progress: Callable[[int, int, str], None] | None
    depth: int = 0

    @property
    def markdown(self) -> bool:
        return self.form == "markdown"

    def read(self, path: Path, page_range: PageRange, kind: str | None = None) -> Document:
        if (kind := kind or detect_type(path)) not in (*READABLE, *IMAGES):
            raise refusal(path, kind)
        if kind not in _WITH_PAGES and page_range not in ([], ["all"], ["all pages"]):
            raise SkillValidationError(
                f"{path.name!r} is {TYPES[kind]}, which has no fixed pages. Leave out page_range."
            )
        if kind == "pdf":
            document = read_pdf(path, self.password, page_range, self.form, self.progress, self.forks)
        else:
            document = self._whole(path, kind)
            document.pages = [document.pages[at - 1] for at in select_pages(page_range, len(document.pages))]
        self.ocr.fill(document, self.markdown, lambda page: self._pictures(path, kind, document, page))
        if kind == "pdf" or kind in IMAGES or kind in SLIDES:
            self._name_empty_pages(path, kind, document)
        document.metadata["format"] = kind
        return document

    def _name_empty_pages(self, path: Path, kind: str, document: Document) -> None:
        unread = document.metadata.get("pages_not_read", [])
        if empty := [page.number for page in document.pages if not page.text and page.number not in unread]:
            document.metadata["pages_without_text"] = empty
        if len(empty) == len(document.pages) and kind not in SLIDES:
            is_whole = len(empty) == document.metadata["page_count"]
            cause = "OCR found none that it can read either" if self.ocr.is_on else "OCR is turned off"
            raise SkillExecutionError(
                f"There is no text in {repr(path.name) if is_whole else 'the chosen pages'}, and {cause}. "
                + OCR_REACH
            )

    def _pictures(self, path: Path, kind: str, document: Document, page: Page) -> Iterator["Image"]:
        if kind == "pdf":
            yield from pictures_of_page(path, self.password, page.number or 1)
        elif kind in IMAGES:
            with open_picture(path, repr(path.name)) as picture:
                yield as_shown(picture, repr(path.name), (page.number or 1) - 1)
        for content in document.scans[page.number]:
            # A drawing in another form, such as WMF, stays counted as left out.
            with suppress(SkillError), open_picture(content, "") as picture:
                yield as_shown(picture, "")

    def _whole(self, path: Path, kind: str) -> Document:
        """Each library is loaded when a file first needs it."""
        match kind:
            case "docx":
                from .docx import read_docx

                return read_docx(path, self.markdown, self.changes, self.properties)
            case "pptx":
                from .pptx import read_pptx

                return read_pptx(path, self.markdown)
            case "doc" | "ppt":
                from .office97 import read_office97

                return read_office97(path, kind, self.markdown)
            case "odt" | "odp":
                from .odf import read_odf

                return read_odf(path, kind, self.markdown)
            case "rtf":
                from .rtf import read_rtf

                return read_rtf(path.read_bytes(), self.markdown)
            case "epub":
                from .epub import read_epub

                return read_epub(path, self.markdown)
            case "eml":
                from .mail import read_eml

                return self._with_attachments(read_eml(path.read_bytes(), self.markdown))
            case "msg":
                from .msg import read_msg

                return self._with_attachments([read_msg(path, self.markdown)])
        if kind in SPREADSHEETS:
            from .workbook import read_workbook

            return read_workbook(path, self.markdown)
        return _frames(path, kind) if kind in IMAGES else self._text(path, kind)

    def _text(self, path: Path, kind: str) -> Document:
        text, encoding = read_text(path)
        if kind == "html":
            from .html import read_html

            document = read_html(text, self.markdown)
        elif kind == "md":
            from .markdown import markdown_as_text

            document = Document([Page(text if self.markdown else markdown_as_text(text))])
        else:
            document = Document([Page(escape(text) if self.markdown else text)])
        document.metadata["encoding"] = encoding
        return document

    def _with_attachments(self, mails: "list[Mail]") -> Document:
        """A page for each message, and one with a name for each page of an attachment."""
        document = Document([], {"notes": [], "attachments": [], "pictures_left_out": 0})
        for mail in mails:
            document.pages.append(Page(mail.text(self.markdown)))
            for attachment in mail.attachments:
                if attachment.is_decoration and mail.body:
                    document.metadata["pictures_left_out"] += 1
                else:
                    self._attach(attachment, document)
        document.metadata = {key: value for key, value in document.metadata.items() if value}
        return document

    def _attach(self, attachment: "Attachment", document: Document) -> None:
        name = " ".join(attachment.name.split())[:200]
        document.metadata["attachments"].append(name)
        try:
            inner = replace(self, depth=self.depth + 1, progress=None)._attachment(attachment)
        except SkillError as error:
            reason = error.message.replace("'attachment'", "It")
            document.metadata["notes"].append(f"The attachment {name!r} was not read. {reason}")
            return
        hidden = inner.metadata.get("hidden_pages", [])
        document.metadata["notes"] += [f"In {name!r}: {note}" for note in inner.notes]
        if hidden:
            document.metadata["notes"].append(f"In {name!r}: {len(hidden)} hidden pages are left out.")
        title = render([paragraph(f"Attachment: {name}", heading=1)], self.markdown)
        for at, page in enumerate(page for page in inner.pages if page.text and page.number not in hidden):
            inner_name = f"{name}/{page.name}" if page.name and "attachments" in inner.metadata else name
            document.pages.append(
                Page(page.text if at else f"{title}\n\n{page.text}", page.number, inner_name)
            )
            if page in inner.recognised:
                document.recognised.add(document.pages[-1])

    def _attachment(self, attachment: "Attachment") -> Document:
        if self.depth > MAX_ATTACHMENT_DEPTH:
            raise SkillLimitError(f"It lies within more than {MAX_ATTACHMENT_DEPTH} messages.")
        if not isinstance(attachment.content, bytes):
            return self._with_attachments([attachment.content])
        with TemporaryDirectory() as folder:
            # The sender chose the name, so it is never used as a path.
            (path := Path(folder, "attachment")).write_bytes(attachment.content)
            return self.read(path, [])


def _frames(path: Path, kind: str) -> Document:
    """The pages of a picture, all still to be read. Only in a TIFF are further frames pages."""
    with open_picture(path, repr(path.name)) as picture:
        frames = 1
        with suppress(EOFError, OSError, ValueError, TypeError, SyntaxError):
            for frames in count(1) if kind == "tiff" else ():
                picture.seek(frames)
    numbers = range(1, frames + 1)
    return Document([Page("", at) for at in numbers], {"page_count": frames}, {at: [] for at in numbers})
