"""Tells an image by its first bytes. A model's API refuses one that is not what its type says."""

import re

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def image_type(data: bytes) -> str | None:
    """The MIME type of a PNG, JPEG, GIF or WebP, which are the images that models take."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, data)), None)
