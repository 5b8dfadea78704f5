"""Carry pictures past the readers, which give only text: each is swapped for a mark, and back."""

import io
import re
import secrets
import warnings
import zipfile
from base64 import b64decode
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

from skillyard.toolkit.documents.blocks import Span
from skillyard.toolkit.documents.docx_styles import W
from skillyard.toolkit.documents.ooxml import A, R, open_package, whole_number
from skillyard.toolkit.documents.render import escape, is_linkable

from .tree import Inline, Picture

EMUS_PER_POINT = 12_700
_SHOWN_IMAGES = "img:not(pre *, code *, [hidden], [style*='display:none'], [style*='display: none'])"
_MAX_PIXELS = 100_000_000


class Bitmap(NamedTuple):
    content: bytes
    format: str
    width: float
    height: float


class Album:
    def __init__(self) -> None:
        self._pictures: list[Picture] = []
        # Random, so that no document can spell it.
        self._mark = f"p{secrets.token_hex(8)}p"
        self._marks = re.compile(rf"{self._mark}(\d+)p")

    def _add(self, picture: Picture) -> str:
        self._pictures.append(picture)
        return f"{self._mark}{len(self._pictures) - 1}p"

    def picture(self, description: str, address: str, width: float = 0) -> Picture:
        description = " ".join(description.split())
        if data := re.match(r"\s*data:image/[^,]*;base64,", address):
            with suppress(ValueError):
                return Picture(description, "", b64decode(address[data.end() :]), width)
        return Picture(description, address if is_linkable(address) else "", b"", width)

    def unmark(self, span: Span) -> list[Inline]:
        if self._mark not in span.text:
            return [span]
        parts = enumerate(self._marks.split(span.text))
        return [
            self._pictures[int(part)] if at % 2 else span._replace(text=part) for at, part in parts if part
        ]

    def mark_html(self, source: str) -> str:
        from skillyard.toolkit.documents.html_nodes import parse_html

        page = parse_html(source)
        for image in (images := page.css(_SHOWN_IMAGES)):
            width = whole_number(image.attrs.sget("width")) * 0.75
            image.insert_after(
                self._add(self.picture(image.attrs.sget("alt"), image.attrs.sget("src"), width))
            )
            image.decompose()
        return page.html or "" if images else source

    def mark_docx(self, path: Path, copy: Path) -> Path:
        """Give a file in which the body's pictures are marks."""
        with open_package(path) as package:
            names = package.names()
            main = next((name for name in names if re.fullmatch(r"word/document\d*\.xml", name)), None)
            if not (main and any("media/" in name for name in names)):
                return path
            body, read = package.part(main), cache(package.read)
            for holder in list(body.root.iter(f"{W}drawing")):
                blips = list(holder.iter(f"{A}blip"))
                if len(blips) != 1 or holder.find(f".//{W}txbxContent") is not None:
                    continue
                if (member := body.address(blips[0].get(f"{R}embed"))) in package:
                    extent, about = holder.find("*/{*}extent"), holder.find("*/{*}docPr")
                    width = 0 if extent is None else whole_number(extent.get("cx")) / EMUS_PER_POINT
                    description = "" if about is None else " ".join(about.get("descr", "").split())
                    holder.clear()
                    holder.tag, holder.text = (
                        f"{W}t",
                        self._add(Picture(description, "", read(member), width)),
                    )
            with zipfile.ZipFile(copy, "w") as marked:
                marked.writestr(main, ElementTree.tostring(body.root))
                for name in set(names) - {main}:
                    marked.writestr(name, b"" if "media/" in name else package.read(name))
        return copy

    def as_markdown(self, markdown: str, left_out: Counter[str]) -> str:
        """Markdown points to the pictures that have an address, and has no place for the others."""

        def written(mark: re.Match[str]) -> str:
            picture = self._pictures[int(mark[1])]
            left_out["pictures"] += not picture.address
            description = escape(picture.description)
            return (
                f"![{description}]({quote(picture.address, ':/?#@!$&+,;=%')})"
                if picture.address
                else description
            )

        return self._marks.sub(written, markdown)


def stand_in(picture: Picture, left_out: Counter[str]) -> Span:
    """What shows where a picture cannot."""
    left_out["pictures"] += 1
    description = picture.description or ("picture" if picture.content else "")
    return Span(description and f"[{description}]", frozenset(["i"]), picture.address)


def bitmap(picture: Picture, room: tuple[float, float]) -> Bitmap | None:
    """The picture as a sound PNG or JPEG, with a size in points that fits the room."""
    if not (picture.content and (decoded := _decoded(picture.content))):
        return None
    width = picture.width or decoded.width * 0.75
    width = min(width, room[0], room[1] * decoded.width / decoded.height)
    return decoded._replace(width=width, height=width * decoded.height / decoded.width)


@cache
def _decoded(content: bytes) -> Bitmap | None:
    from PIL import Image

    # Each of Pillow's decoders has errors of its own.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        image = Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP"])
        if image.width * image.height > _MAX_PIXELS:
            return None
        image.load()
        # A phone's JPEG that carries a second view counts as MPO.
        if format := {"PNG": "png", "JPEG": "jpeg", "MPO": "jpeg"}.get(image.format or ""):
            return Bitmap(content, format, *image.size)
        image.convert("RGBA").save(png := io.BytesIO(), "PNG")
        return Bitmap(png.getvalue(), "png", *image.size)
    return None
