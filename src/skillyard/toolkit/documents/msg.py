"""Reads an Outlook message. Its properties are named as in Microsoft's [MS-OXMSG] and [MS-OXPROPS]."""

import struct
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

from compressed_rtf import decompress
from olefile import OleFileIO

from skillyard import SkillError, SkillValidationError

from .html import read_html
from .mail import HEADERS, Attachment, Mail, as_text, plain_body, read_eml
from .rtf import read_rtf

_SUBJECT, _SUBMIT_TIME, _DELIVERY_TIME, _BODY, _RTF, _HTML = 0x0037, 0x0039, 0x0E06, 0x1000, 0x1009, 0x1013
_SENDER_NAME, _SENDER_ADDRESS, _SENDER_SMTP_ADDRESS = 0x0C1A, 0x0C1F, 0x5D01
_RECIPIENT_TYPE, _DISPLAY_NAME, _ADDRESS, _SMTP_ADDRESS = 0x0C15, 0x3001, 0x3003, 0x39FE
_ATTACHED_DATA, _SHORT_NAME, _LONG_NAME, _MIME_TYPE, _CONTENT_ID = 0x3701, 0x3704, 0x3707, 0x370E, 0x3712
_INTERNET_CODE_PAGE, _MESSAGE_CODE_PAGE = 0x3FDE, 0x3FFD
_RECIPIENT_TYPES = {2: "Cc", 3: "Bcc"}
_INNER_MESSAGE = "__substg1.0_3701000D/"
# The bytes before a storage's table of properties
_TOP_HEADER, _INNER_HEADER, _PART_HEADER = 32, 24, 8


def read_msg(path: Path, markdown: bool) -> Mail:
    try:
        with path.open("rb") as file, OleFileIO(file) as container:
            # Streams that share their sectors would fill the memory from a small file.
            if sum(map(container.get_size, container.listdir())) > path.stat().st_size:
                raise ValueError("its parts claim more bytes than it has")
            streams = {"/".join(name): container.openstream(name).read() for name in container.listdir()}
        return _mail(_Storage(streams, _TOP_HEADER), markdown)
    except (SkillError, MemoryError, ImportError):
        raise
    except Exception as error:  # Both libraries let all kinds of errors out of a broken file.
        raise SkillValidationError(
            f"{path.name!r} is damaged: {error}. Save it again from Outlook."
        ) from None


class _Storage:
    """The properties of a message, a recipient or an attachment."""

    def __init__(self, streams: dict[str, bytes], header_size: int, code_page: int = 0) -> None:
        self.streams = streams
        table = streams.get("__properties_version1.0", b"")[header_size:]
        entries = struct.iter_unpack("<HH4xQ", table[: len(table) // 16 * 16])
        self.numbers: dict[int, int] = {
            key: value if kind == 0x40 else value & 0xFFFFFFFF for kind, key, value in entries
        }
        self.code_page = self.numbers.get(_MESSAGE_CODE_PAGE) or code_page

    def data(self, key: int) -> bytes:
        return self.streams.get(f"__substg1.0_{key:04X}0102", b"")

    def text(self, key: int) -> str:
        if wide := self.streams.get(f"__substg1.0_{key:04X}001F"):
            return wide.decode("utf-16-le", "replace").rstrip("\0")
        content = (self.streams.get(f"__substg1.0_{key:04X}001E") or self.data(key)).rstrip(b"\0")
        code_page = self.numbers.get(_INTERNET_CODE_PAGE) if key == _HTML else self.code_page
        return as_text(content, f"cp{code_page}" if code_page else None)

    def parts(self, prefix: str, header_size: int = _PART_HEADER) -> "list[_Storage]":
        folders: dict[str, dict[str, bytes]] = defaultdict(dict)
        for name, content in self.streams.items():
            if name.startswith(prefix):
                folder, _, rest = name.partition("/")
                folders[folder][rest] = content
        return [_Storage(folders[name], header_size, self.code_page) for name in sorted(folders)]


def _mail(message: _Storage, markdown: bool) -> Mail:
    people = defaultdict(list)
    people["From"].append(_person(message, _SENDER_NAME, _SENDER_SMTP_ADDRESS, _SENDER_ADDRESS))
    for recipient in message.parts("__recip_"):
        kind = _RECIPIENT_TYPES.get(recipient.numbers.get(_RECIPIENT_TYPE, 1) & 3, "To")
        people[kind].append(_person(recipient, _DISPLAY_NAME, _SMTP_ADDRESS, _ADDRESS))
    headers = {name: ", ".join(people[name]) for name in HEADERS} | {"Subject": message.text(_SUBJECT)}
    if ticks := message.numbers.get(_SUBMIT_TIME) or message.numbers.get(_DELIVERY_TIME):
        with suppress(OverflowError):
            sent = datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=ticks // 10)
            headers["Date"] = format_datetime(sent)
    mail = Mail(headers, _body(message, markdown))
    for part in message.parts("__attach_"):
        name = part.text(_LONG_NAME) or part.text(_SHORT_NAME) or part.text(_DISPLAY_NAME) or "attachment"
        inner = part.parts(_INNER_MESSAGE, _INNER_HEADER)
        if inner and "__properties_version1.0" in inner[0].streams:
            mail.attachments.append(Attachment(name, _mail(inner[0], markdown)))
        elif (
            part.text(_MIME_TYPE) == "multipart/signed"
        ):  # The whole message lies in there, as it was signed.
            for signed in read_eml(part.data(_ATTACHED_DATA), markdown):
                mail.body = mail.body or signed.body
                mail.attachments += signed.attachments
        else:
            is_decoration = bool(part.text(_CONTENT_ID)) and name.lower().endswith((".png", ".jpg", ".gif"))
            mail.attachments.append(Attachment(name, part.data(_ATTACHED_DATA), is_decoration))
    return mail


def _person(storage: _Storage, name_key: int, *address_keys: int) -> str:
    name = storage.text(name_key)
    address = next((text for text in map(storage.text, address_keys) if "@" in text), "")
    return f"{name} <{address}>" if name and address and name != address else name or address


def _body(message: _Storage, markdown: bool) -> str:
    """From the richest form there is, since plain text does not know what is struck out."""
    if text := read_html(message.text(_HTML), markdown).text:
        return text
    if (packed := message.data(_RTF)) and (text := read_rtf(decompress(packed), markdown).text):
        return text
    return plain_body(message.text(_BODY), markdown)
