"""Names the folder for a file by what it is and what it says."""

import csv
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import filetype

from skillyard import Context
from skillyard.toolkit import documents
from skillyard.toolkit.decoding import decode
from skillyard.toolkit.documents.detect import detect_type
from skillyard.toolkit.documents.forks import allowed_forks, in_forks, within_limits
from skillyard.toolkit.documents.reader import read_document
from skillyard.toolkit.tables.formats import detect_format

from .categories import BY_SUFFIX, OTHER
from .topics import Topics

READING_SECONDS = 400
FILE_SECONDS = 20
FILE_MEMORY_BYTES = 512 << 20
OPENING = 4000
"""Characters. A document says at its start what it is, and a long one uses all kinds of words later."""

_READERS = (
    "pypdfium2",
    "skillyard.toolkit.decoding",
    "olefile",
    f"{documents.__name__}.docx",
    f"{documents.__name__}.html",
)
_KINDS = BY_SUFFIX | {"encrypted": "Documents"}
_MEDIA = {"image": "Images", "audio": "Audio", "video": "Videos"}
_SVG = re.compile(r"\s*(?:<[?!][^>]*>\s*)*<svg[\s>]")
_MAIL_HEADER = re.compile(r"(?im)^(?:message-id|mime-version|received|return-path|delivered-to):")
_CLAUSE = re.compile(r" [^\W\d]+(?: [^\W\d]|[.!?])")
_CODE_LINE = re.compile(
    r"""(?x) (?:from\ [\w.]+\ )?import\ [\w.{*"(] | \#(?:include|define)\b
    | (?:async\ )?(?:def|fn|func|function)\ \w
    | (?:const|let|var)\ \w+\ ?[=:] | class\ \w+[:(] | return\b | (?:if|for|while|elif|else|try|with)\b.*:$
    | [\w.\[\]]+\ [-+:]?=\ \S | [\w.]+\(.*\)$ | .*(?:[{}]|\);)$ | (?:SELECT|CREATE|INSERT|FROM|WHERE)\ """
)


def sort_by_content(
    top: str, names: list[str], topics: Topics, context: Context
) -> Iterator[tuple[str, str | OSError]]:
    """Each file's folder, or why it could not be opened, for as many files as there is time to read."""
    for reader in _READERS:  # Once, rather than in each fork
        import_module(reader)
    deadline = time.monotonic() + READING_SECONDS
    look = partial(_look, top, topics, reads=True)
    outcomes = (
        in_forks(within_limits(look, FILE_SECONDS, FILE_MEMORY_BYTES), names, forks)
        if (forks := allowed_forks(context))
        else ((name, look(name)) for name in names)
    )
    for done, (name, outcome) in enumerate(outcomes, 1):
        # A file that ends its reader is still a file of some kind.
        yield name, outcome if isinstance(outcome, str | OSError) else _look(top, topics, name, reads=False)
        if done % 200 == 0:
            context.progress(done, len(names), "files read")
        if time.monotonic() > deadline:
            return


def _look(top: str, topics: Topics, name: str, reads: bool) -> str | OSError:
    folder = OTHER
    try:
        kind = detect_type(path := Path(top, name))
        folder = _KINDS.get(kind, OTHER)
        with path.open("rb") as file:
            head = file.read(8192)
        # A tar archive starts with a name, so it can pass for the text or the PDF that it holds.
        if kind == "binary" or head[257:263] in (b"ustar\0", b"ustar "):
            return _binary_folder(head)
        if reads and kind in ("txt", "md", "xml"):
            text = decode(head, cut=True).text[:OPENING]
            return _structured_folder(path, text) or topics.of(text) or folder
        if reads and kind in ("pdf", "docx", "html"):
            return topics.of(_opening(path, kind)) or folder
    except OSError as error:
        return error
    except Exception:  # It is locked, scanned or damaged, so its kind is all that is known.
        pass
    return folder


def _opening(path: Path, kind: str) -> str:
    if kind != "pdf":
        return read_document(path, ocr_seconds=0).text[:OPENING]
    from skillyard.toolkit.documents.pdf import open_pdf, read_pdf

    with open_pdf(path, None) as document:
        pages = min(len(document), 3)
    return read_pdf(path, page_range=[f"1-{pages}"]).text[:OPENING]


def _binary_folder(head: bytes) -> str:
    if not (found := filetype.guess(head)):
        return OTHER
    return BY_SUFFIX.get(found.extension.lower()) or _MEDIA.get(found.mime.partition("/")[0], OTHER)


def _structured_folder(path: Path, text: str) -> str | None:
    """The folder of a text that is not prose."""
    if _SVG.match(text):
        return "Images"
    if text.startswith(("#!", "/*", "<?php", '"""\n')):
        return "Code"
    if text.startswith(("BEGIN:VCALENDAR", "BEGIN:VCARD")) or _MAIL_HEADER.search(text.partition("\n\n")[0]):
        return "Mail"
    if detect_format(path) in ("json", "jsonl", "xml") and not text.startswith("<!--"):
        return "Data"
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if "\n```" not in text and sum(bool(_CODE_LINE.match(line[:200])) for line in lines) * 4 > len(lines) > 1:
        return "Code"
    return "Spreadsheets" if _is_table(text) else None


def _is_table(text: str) -> bool:
    """Prose has commas too, but in uneven numbers, with a space after each and sentences between them."""
    # A table in Markdown is part of a document.
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("|")]
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            rows = [row for row in csv.reader(lines, delimiter=delimiter) if row]
            if len(text) == OPENING and len(rows) > 1:
                rows.pop()
            # A title may stand above a table.
            width = len(rows[len(rows) // 2]) if rows else 0
            alike = (row for row in rows if width > 1 and abs(len(row) - width) * 10 <= width)
            even = sum(not any(map(_CLAUSE.match, row[1:])) for row in alike)
            if (even > 1 or width > 10) and even * 3 >= len(rows) * 2 > 0:
                return True
    return False
