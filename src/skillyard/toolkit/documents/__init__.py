"""Reads documents as text or Markdown, for the built-in skills and for any pack.

    from skillyard.toolkit.documents import read_document

    document = read_document(file_path, markdown=True)
    context.metadata.update(document.metadata)
    return document.text_with_notes

The names below are public, and docs/reference/toolkit.md describes them. The modules may change. Each
library is loaded when a file first needs it.
"""

from .blocks import Document, Page
from .detect import IMAGES, TYPES, detect_type
from .ocr import OCR_SECONDS
from .reader import READABLE, read_document

__all__ = ["IMAGES", "OCR_SECONDS", "READABLE", "TYPES", "Document", "Page", "detect_type", "read_document"]
