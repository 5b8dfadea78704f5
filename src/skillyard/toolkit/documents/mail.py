"""Reads an email as its headers, its body and the files that came with it."""

import email
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import EmailMessage, Message
from typing import NamedTuple

from skillyard import SkillLimitError
from skillyard.toolkit.decoding import encoding_of

from .blocks import paragraph
from .html import read_html
from .render import escape, render

HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
MAX_HEADER_LENGTH = 200_000

_NEXT_IN_MAILBOX = re.compile(rb"(?:\A|\n\r?\n)From \S+ .*\d\d:\d\d.*\n(?=[\w-]+:)")
# Servers may pad lines with spaces, which Python's decoders do not expect.
_SOFT_BREAK = re.compile(r"(?<!^--) \r?\n(?![>\r\n]) ?", re.MULTILINE)
_PADDING = re.compile(rb"(?im)(^content-transfer-encoding: *\S+|=)[ \t]+(?=\r?$)")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")


class Attachment(NamedTuple):
    name: str
    content: "bytes | Mail"
    is_decoration: bool = False
    """A picture that is shown within the body, as a logo is."""


@dataclass
class Mail:
    """One message, from an EML or an MSG file. `reader` reads its attachments."""

    headers: dict[str, str]
    body: str
    """As plain text or Markdown, whichever was asked for."""
    attachments: list[Attachment] = field(default_factory=list)

    def text(self, markdown: bool) -> str:
        lines = [
            f"{name}: {' '.join(value.split())}" for name, value in self.headers.items() if value.strip()
        ]
        return "\n\n".join(filter(None, [render([paragraph("\n".join(lines))], markdown), self.body]))


def as_text(content: bytes, stated: str | None = None) -> str:
    """Mail often names a wrong encoding, and one bad byte must not cost the message."""
    with suppress(LookupError, ValueError):
        return content.decode(stated or "utf-8-sig")
    return content.decode(encoding_of(content), "replace")


def plain_body(text: str, markdown: bool) -> str:
    text = text.replace("\r\n", "\n").strip()
    return escape(text) if markdown else text


def read_eml(content: bytes, markdown: bool) -> list[Mail]:
    """One message, or all those of a mailbox."""
    if b"\0" in content[:4]:  # An editor has saved it as UTF-16.
        content = content.decode(encoding_of(content), "replace").encode()
    content = content.removeprefix(b"\xef\xbb\xbf").lstrip()
    content = _PADDING.sub(rb"\1", content if b"\n" in content else content.replace(b"\r", b"\n"))
    sources = _NEXT_IN_MAILBOX.split(content) if content.startswith(b"From ") else [content]
    try:
        messages = (email.message_from_bytes(each, policy=email.policy.default) for each in sources if each)
        return [_mail(message, markdown) for message in messages]
    except RecursionError:
        raise SkillLimitError("The message nests hundreds of parts deep. Save the inner one.") from None


def _mail(message: EmailMessage, markdown: bool) -> Mail:
    mail = Mail({name: _header(message, name) for name in HEADERS}, "")
    bodies = []
    for part in _shown_parts(message):
        kind, name = part.get_content_type(), part.get_filename() or ""
        is_attached = part.get_content_disposition() == "attachment"
        if part.is_multipart():
            inner = (_mail(each, markdown) for each in part.get_payload() if isinstance(each, EmailMessage))
            mail.attachments += [Attachment(name or "message", each) for each in inner]
        elif kind in ("text/plain", "text/html") and not (name or is_attached):
            text = _text(part)
            bodies.append(
                read_html(text, markdown).text if kind == "text/html" else plain_body(text, markdown)
            )
        elif kind not in _SIGNATURES:
            is_text = kind == "text/plain" and part.get_content_charset()
            is_decoration = kind.startswith("image/") and "Content-ID" in part and not is_attached
            content = _text(part).encode(errors="replace") if is_text else _bytes(part)
            mail.attachments.append(Attachment(name or kind, content, is_decoration))
    mail.body = "\n\n".join(filter(None, bodies))
    return mail


def _shown_parts(part: EmailMessage) -> Iterator[EmailMessage]:
    if part.get_content_maintype() != "multipart":
        yield part
        return
    if not part.is_multipart():  # Its boundary never comes, so all of it is text.
        part.set_type("text/plain")
        yield part
        return
    parts = [each for each in part.iter_parts() if isinstance(each, EmailMessage)]
    if part.get_content_subtype() == "alternative":
        # Mail programs show the last. Unlike plain text, HTML knows its tables and what is struck out.
        bodies = filter(_is_body, parts)
        shown = [each for each in bodies if each.is_multipart() or _bytes(each).strip()][-1:]
        parts = shown + [each for each in parts if not _is_body(each)]
    for each in parts:
        yield from _shown_parts(each)


def _is_body(part: EmailMessage) -> bool:
    return part.is_multipart() or part.get_content_subtype() in ("plain", "html")


def _header(message: EmailMessage, name: str) -> str:
    values = []
    for key, written in message.raw_items():
        if key.lower() == name.lower():
            if len(written) > MAX_HEADER_LENGTH:  # Decoding takes time by the square of the length.
                raise SkillLimitError(
                    f"The message's {name} has more than {MAX_HEADER_LENGTH:,} letters. Shorten it."
                )
            # As free text, since the parsers of dates and addresses drop what they do not understand.
            text = as_text(written.encode("utf-8", "surrogateescape")).replace("\n", "").replace("\r", "")
            values.append(str(email.policy.default.header_factory("Subject", text)))
    return ", ".join(values)


def _bytes(part: Message) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _text(part: Message) -> str:
    text = as_text(_bytes(part), part.get_content_charset())
    # By RFC 3676, such a line goes on in the next, even within a word. Quoted lines stay as they are.
    if [str(part.get_param(key)).lower() for key in ("format", "delsp")] == ["flowed", "yes"]:
        return _SOFT_BREAK.sub("", text)
    return text
