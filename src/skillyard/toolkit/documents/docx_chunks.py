"""Reads the files that a Word document holds in place of paragraphs."""

import email
import email.policy

from skillyard.toolkit.decoding import decode

from .blocks import Block, paragraph
from .html import blocks_within
from .html_nodes import parse_html


def chunk_blocks(name: str, content: bytes) -> list[Block] | None:
    """None for a type that is not read."""
    suffix = name.rpartition(".")[2].lower()
    if suffix in ("mht", "mhtml"):
        body = email.message_from_bytes(content, policy=email.policy.default).get_body(["html"])
        if not isinstance(page := body and body.get_payload(decode=True), bytes):
            return None
        content = page
    elif suffix == "txt":
        return list(map(paragraph, decode(content, name).text.splitlines()))
    elif suffix not in ("htm", "html", "xhtml", "dat") or content.startswith((b"PK", b"{\\rtf")):
        return None
    root = parse_html(decode(content, name).text).body
    return list(blocks_within(root)) if root else []
