"""Opens a PDF and reads the text of its pages."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from skillyard import SkillError, SkillExecutionError, SkillValidationError

from .blocks import Document, Page
from .forks import in_forks
from .ocr import PAGE_PIXELS
from .pdf_drawings import drawings_of
from .pdf_fields import filled_in_text
from .pdf_layout import lay_out
from .pdf_page import PrintedPage, plain_page
from .pdf_rtl import LETTERS, read_in_logical_order
from .pdf_words import CONTROL, clean, indexed_text, rejoin_broken_words
from .render import escape

if TYPE_CHECKING:
    from PIL.Image import Image
    from pypdfium2 import PdfDocument, PdfTextPage

PageRange: TypeAlias = list[int | float | str]

_LONGEST_STAMP = 200
_LONGEST_SIDE = 10_000
_FINEST_SCALE = 400 / 72  # A small page, such as a ticket, holds no more than 400 pixels to the inch.
_PAGES_OPEN = 250
_PAGES_PER_FORK = 8
_PAGES_AT_ONCE = 3
_PAGE_SPAN = re.compile(r"(\d{1,9})(?:\s*([-\N{EN DASH}])\s*(\d{1,9})?)?")


class _Page(NamedTuple):
    printed: str
    filled_in: str
    right_to_left: bool
    needs_ocr: bool
    pictures: int


def open_pdf(path: Path, password: str | None) -> "PdfDocument":
    import pypdfium2

    if path.is_dir():
        raise SkillValidationError(f"{path.name!r} is a folder. Give the path of one PDF file in it.")
    try:
        document = pypdfium2.PdfDocument(path, password)
    except FileNotFoundError:
        raise SkillValidationError(f"There is no file {path.name!r}. Check file_path.") from None
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD and password:
            # A file that only restricts printing or copying opens with no password, yet not with a wrong one.
            with suppress(pypdfium2.PdfiumError):
                pypdfium2.PdfDocument(path).close()
                return open_pdf(path, None)
        raise _why_unopened(path, password, error.err_code) from None
    if document.get_formtype() == pypdfium2.raw.FORMTYPE_XFA_FULL:
        raise SkillExecutionError(
            f"{path.name!r} is a dynamic XFA form, whose pages hold only a placeholder. "
            "Print it to a new PDF from Adobe Reader, and extract that."
        )
    document.init_forms()
    return document


def _why_unopened(path: Path, password: str | None, code: int | None) -> SkillError:
    from pypdfium2 import raw

    name = repr(path.name)
    if code == raw.FPDF_ERR_PASSWORD and password:
        return SkillValidationError(f"The password for {name} is wrong. Check its spelling and capitals.")
    if code == raw.FPDF_ERR_PASSWORD:
        return SkillValidationError(f"{name} needs a password. Give it in the 'password' parameter.")
    if code == raw.FPDF_ERR_SECURITY:
        return SkillExecutionError(f"{name} is locked by a certificate or DRM. Ask for an unlocked copy.")
    with path.open("rb") as file:
        start = file.read(1029)  # Readers allow 1,024 bytes before the header.
    if not start:
        return SkillValidationError(f"{name} is empty (0 bytes). Download or export it again.")
    if b"%PDF" not in start:
        return SkillValidationError(f"{name} is not a PDF: it has no %PDF header. Export it as a PDF first.")
    return SkillExecutionError(
        f"{name} is damaged or cut short: no page can be found in it. Download or export it again."
    )


def select_pages(page_range: PageRange, count: int) -> list[int]:
    """Page numbers in the order asked for, each once."""
    parts = [part.strip() for entry in page_range for part in str(entry).removesuffix(".0").split(",")]
    if not parts or parts in (["all"], ["all pages"]):
        return list(range(1, count + 1))
    numbers: dict[int, None] = {}
    for part in dict.fromkeys(parts):
        if not (span := _PAGE_SPAN.fullmatch(part)):
            raise SkillValidationError(
                f'page_range cannot take {part[:40]!r}. Give pages 1 to {count}, as in [1, 2] or ["1-2"].'
            )
        first = int(span[1])
        last = int(span[3] or count) if span[2] else first
        for number in (first, last):
            if not 1 <= number <= count:
                raise SkillValidationError(
                    f"Page {number} is out of range: the document has {count} page{'s' * (count > 1)}, "
                    "counted from 1. Change page_range, or leave it out for all pages."
                )
        if first > last:
            raise SkillValidationError(f"page_range {part!r} runs backwards. Write '{last}-{first}'.")
        numbers.update(dict.fromkeys(range(first, last + 1)))
    return list(numbers)


def read_pdf(
    path: Path,
    password: str | None = None,
    page_range: PageRange | None = None,
    form: Literal["text", "layout", "markdown"] = "text",
    progress: Callable[[int, int, str], None] | None = None,
    forks: int = 0,
) -> Document:
    """The text that the file holds as such. `reader` has OCR read the pages that are named in `scans`."""
    with open_pdf(path, password) as document:
        count = len(document)
    numbers = select_pages(page_range or [], count)
    pages: dict[int, _Page] = {}
    for number, page in _read_pages(path, password, numbers, form == "layout", forks):
        pages[number] = page
        if progress and (len(pages) % 10 == 0 or len(pages) == len(numbers)):
            progress(len(pages), len(numbers), "pages")
    # No page holds a form feed, and words are mended by how the whole document spells them.
    printed = rejoin_broken_words("\f".join(pages[number].printed for number in numbers)).split("\f")
    marked_up: dict[int, str] = {}
    if form == "markdown" and any(printed):
        from .pdf_markdown import marked_up_pages

        marked_up = marked_up_pages(path, password, count)
    result = Document([], {"pages_processed": len(numbers), "page_count": count})
    for number, text in zip(numbers, printed, strict=True):
        page = pages[number]
        if form == "markdown":
            from .pdf_markdown import page_as_markdown

            usable = marked_up.get(number, "") if text and not page.right_to_left else ""
            parts = page_as_markdown(usable, text), escape(page.filled_in)
        else:
            parts = plain_page(text), page.filled_in
        result.pages.append(Page("\n\n".join(filter(None, parts)), number))
        if page.needs_ocr:
            result.scans[number] = []
    remarks = {
        "pictures_left_out": sum(page.pictures for page in pages.values()),
        "pages_without_layout": [
            number
            for number in numbers
            if form != "text" and pages[number].printed and pages[number].right_to_left
        ],
    }
    result.metadata |= {key: found for key, found in remarks.items() if found}
    return result


def pictures_of_page(path: Path, password: str | None, number: int) -> Iterator["Image"]:
    """The page as one picture, for OCR."""
    with open_pdf(path, password) as document, closing(document[number - 1]) as page:
        width, height = (max(side, 1) for side in page.get_size())
        scale = min(
            (PAGE_PIXELS / (width * height)) ** 0.5, _LONGEST_SIDE / max(width, height), _FINEST_SCALE
        )
        yield page.render(scale, grayscale=True).to_pil().convert("L")


def _read_pages(
    path: Path, password: str | None, numbers: list[int], preserve_layout: bool, forks: int
) -> Iterator[tuple[int, _Page]]:
    forks = min(forks, len(numbers) // _PAGES_PER_FORK)
    if forks > 1:
        import_module("numpy")  # Once, rather than in each fork
    # PDFium keeps all that it has parsed until the document closes, so a long one is opened in stages.
    for start in range(0, len(numbers), _PAGES_OPEN):
        stage = numbers[start : start + _PAGES_OPEN]
        if forks > 1:
            yield from _read_in_forks(path, password, stage, preserve_layout, forks)
            continue
        with open_pdf(path, password) as document:
            yield from ((number, _read_page(document, number, preserve_layout)) for number in stage)


def _read_in_forks(
    path: Path, password: str | None, numbers: list[int], preserve_layout: bool, forks: int
) -> Iterator[tuple[int, _Page]]:
    """Some pages take ten times as long as others, so each fork asks for a few more when it is free."""
    # Each fork opens the file for itself, once, since they would share a position in one that is open.
    opened = cache(lambda: open_pdf(path, password))

    def read(batch: list[int]) -> list[tuple[int, _Page]]:
        return [(number, _read_page(opened(), number, preserve_layout)) for number in batch]

    batches = [numbers[at : at + _PAGES_AT_ONCE] for at in range(0, len(numbers), _PAGES_AT_ONCE)]
    for _, outcome in in_forks(read, batches, forks):
        if isinstance(outcome, Exception):
            raise outcome
        yield from outcome


def _read_page(document: "PdfDocument", number: int, preserve_layout: bool) -> _Page:
    from pypdfium2 import PdfiumError

    try:
        with closing(document[number - 1]) as page:
            characters = page.get_textpage()
            text = indexed_text(characters)
            right_to_left = bool(LETTERS.search(text))
            drawings = drawings_of(page)
            # Letters may have been turned into outlines, but one or two shapes are only a frame.
            is_drawn_on = bool(text.strip() or drawings.paths[2:] or drawings.pictures)
            if not text.strip() or _is_gibberish(characters, text):
                text = ""
            elif right_to_left:
                text = read_in_logical_order(document, number, PrintedPage(characters, text, drawings))
            elif preserve_layout:
                text = lay_out(characters, text, PrintedPage(characters, text, drawings).shown)
            else:
                text = PrintedPage(characters, text, drawings).text()
            # A scanner may add a stamp or a page number as text.
            pictured = sum((right - left) * (top - bottom) for left, bottom, right, top in drawings.pictures)
            is_scan = len(text) < _LONGEST_STAMP and pictured > page.get_width() * page.get_height() / 2
            needs_ocr = is_scan or (is_drawn_on and not text)
            pictures = min(len(drawings.pictures), 1) if needs_ocr else len(drawings.pictures)
            return _Page(clean(text), clean(filled_in_text(page)), right_to_left, needs_ocr, pictures)
    except PdfiumError:
        raise SkillExecutionError(
            f"Page {number} of the PDF is damaged. Leave it out with page_range, or get a new copy."
        ) from None


def _is_gibberish(characters: "PdfTextPage", text: str) -> bool:
    """Whether the page gives glyph numbers for letters, as it does when its fonts have no Unicode map."""
    from pypdfium2 import raw

    count = characters.count_chars()
    # Old TeX fonts have no map either, yet number their glyphs as ASCII. Control codes tell the two apart.
    if (count - len(CONTROL.sub("", text))) * 20 <= count:
        return False
    return bool(sum(raw.FPDFText_HasUnicodeMapError(characters, at) == 1 for at in range(count)) * 2 > count)
