"""Reads an EPUB book."""

import posixpath
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote
from zipfile import BadZipFile

from skillyard import SkillValidationError
from skillyard.toolkit.decoding import decode

from .blocks import Document, Page
from .html import read_html
from .ooxml import open_package

# XHTML may close any tag at once, but to an HTML parser <title/> would hold all the rest.
_CLOSED_AT_ONCE = re.compile(r"<(?!br\b)([\w:]+)(\s[^<>]*)?/>")


def read_epub(path: Path, markdown: bool) -> Document:
    """A page for each file of the book's reading order, which is mostly a chapter."""
    with open_package(path) as package:
        if (listing := package.part("META-INF/container.xml").root.find(".//{*}rootfile")) is None:
            raise BadZipFile("it does not list its chapters")
        book = package.part(name := listing.get("full-path", "")).root
        files = {
            item.get("id"): posixpath.normpath(
                posixpath.join(posixpath.dirname(name), unquote(item.get("href", "")))
            )
            for item in book.iterfind(".//{*}item")
        }
        chapters = dict.fromkeys(files.get(each.get("idref"), "") for each in book.iterfind(".//{*}itemref"))
        if "META-INF/encryption.xml" in package:  # It may also list fonts alone.
            locked = package.part("META-INF/encryption.xml").root.iterfind(".//{*}CipherReference")
            if any(unquote(each.get("URI", "")) in chapters for each in locked):
                raise SkillValidationError(f"{path.name!r} is locked by DRM. Ask for an unlocked copy.")
        sheets = (file for file in set(files.values()) if file.endswith(".css") and file in package)
        styles = "\n".join(decode(package.read(file), file, cut=True).text for file in sheets)
        pages: list[Page] = []
        left_out: Counter[str] = Counter()
        for number, file in enumerate(chapters, 1):
            is_there = file in package
            source = (
                _CLOSED_AT_ONCE.sub(r"<\1\2></\1>", decode(package.read(file), file).text) if is_there else ""
            )
            pages.append(Page(read_html(source, markdown, style_sheet=styles).text, number))
            left_out.update(pictures_left_out=source.count("<img"), missing_chapters_left_out=not is_there)
    about = {"title": title} if (title := book.findtext(".//{*}title", "").strip()) else {}
    return Document(pages, {"page_count": len(pages), **about, **+left_out})
