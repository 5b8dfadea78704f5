"""Tells which parts of an outcome are images: `{"mime_type", "data"}` objects, and written files."""

import base64
import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from skillyard.skills.disk import open_file
from skillyard.toolkit.images import image_type

MAX_IMAGES = 4
MAX_ORIGINAL_BYTES = 32 << 20
"""The largest image that is made smaller to be shown."""
IMAGE_MARK = b'"mime_type":"image/'
SVG = "image/svg+xml"
SUFFIXES = {".png": "image/png", ".jpeg": "image/jpeg", ".jpg": "image/jpeg", ".gif": "image/gif"}
SUFFIXES |= {".webp": "image/webp", ".svg": SVG}
_SVG_START = rb"(?s).{0,2000}<svg"


class Image(NamedTuple):
    mime_type: str
    data: bytes

    @property
    def is_raster(self) -> bool:
        """Model APIs take no SVG."""
        return self.mime_type != SVG

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


def as_image(value: Any) -> Image | None:
    match value:
        case {"mime_type": str(mime_type), "data": str(data)} | {
            "mime_type": str(mime_type),
            "base64": str(data),
        }:
            with suppress(ValueError):
                return _checked(mime_type, base64.b64decode(data, validate=True))
    return None


def returned_images(value: Any, steps: tuple[str, ...] = ()) -> Iterator[tuple[Any, tuple[str, ...], Image]]:
    """Each image with the object that holds it, and the keys that lead there."""
    if image := as_image(value):
        yield value, steps, image
    elif isinstance(value, dict | list) and len(steps) < 8:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from returned_images(item, (*steps, str(key)))


def written_image(path: str, most_bytes: int = MAX_ORIGINAL_BYTES + 1) -> Image | None:
    if mime_type := SUFFIXES.get(os.path.splitext(path)[1].lower()):
        with suppress(OSError, ValueError), io.BufferedReader(open_file(path)) as file:
            return _checked(mime_type, file.read(most_bytes))
    return None


def _checked(mime_type: str, data: bytes) -> Image | None:
    is_as_stated = re.match(_SVG_START, data) if mime_type == SVG else image_type(data) == mime_type
    return Image(mime_type, data) if is_as_stated else None
