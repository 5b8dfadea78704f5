"""Tells a file's real type from its content."""

import re
import zipfile
from pathlib import Path

from skillyard import SkillValidationError

TYPES = {
    "pdf": "a PDF",
    "docx": "a Word document",
    "pptx": "a PowerPoint presentation",
    "xlsx": "an Excel workbook",
    "xlsb": "a binary Excel workbook",
    "xls": "an Excel 97-2003 workbook",
    "doc": "a Word 97-2003 document",
    "ppt": "a PowerPoint 97-2003 presentation",
    "msg": "an Outlook message",
    "eml": "an email",
    "encrypted": "an Office file locked with a password",
    "odt": "an OpenDocument text",
    "odp": "an OpenDocument presentation",
    "ods": "an OpenDocument spreadsheet",
    "rtf": "an RTF document",
    "epub": "an EPUB book",
    "html": "an HTML page",
    "xml": "an XML document",
    "md": "a Markdown document",
    "txt": "plain text",
    "png": "a PNG image",
    "jpg": "a JPEG image",
    "gif": "a GIF image",
    "tiff": "a TIFF image",
    "webp": "a WebP image",
    "bmp": "a BMP image",
    "heic": "a HEIF image",
    "zip": "a ZIP archive",
    "gz": "a gzip archive",
    "parquet": "a Parquet table",
    "sqlite": "an SQLite database",
    "damaged": "an Office file or ZIP archive that is damaged or cut short",
    "empty": "empty (0 bytes)",
    "binary": "a binary file of an unknown type",
}
IMAGES = ("png", "jpg", "gif", "tiff", "webp", "bmp", "heic")

_SIGNATURES = re.compile(
    rb"(?P<zip>PK\x03\x04|PK\x05\x06)|(?P<ole>\xd0\xcf\x11\xe0)|(?P<png>\x89PNG)|(?P<jpg>\xff\xd8\xff)"
    rb"|(?P<gif>GIF8[79]a)|(?P<tiff>II\*\0|MM\0\*)|(?P<webp>RIFF....WEBP)|(?P<bmp>BM....\0\0\0\0)"
    rb"|(?P<heic>....ftyp(?:hei[cx]|mif1|avif))|(?P<gz>\x1f\x8b)|(?P<parquet>PAR1[\0\x15])"
    rb"|(?P<sqlite>SQLite format 3\0)|(?P<rtf>\{\\rtf)"
    # Readers allow 1,024 bytes before a PDF's header, but then it could be text that only speaks of one.
    rb"|(?P<pdf>(?:\xef\xbb\xbf)?\s*%PDF-|.{0,1024}?%PDF-\d\.\d.{0,200}?\d \d+ obj)",
    re.DOTALL,
)
_MAIN_PART = re.compile(
    r"(?P<docx>word/document\d*\.xml)|(?P<pptx>ppt/presentation\.xml)"
    r"|(?P<xlsx>xl/workbook\.xml)|(?P<xlsb>xl/workbook\.bin)",
    re.IGNORECASE,
)
_MEDIA_TYPES = {b".text": "odt", b".presentation": "odp", b".spreadsheet": "ods", b"epub+zip": "epub"}
_OLE_STREAMS = {
    "EncryptedPackage": "encrypted",
    "WordDocument": "doc",
    "PowerPoint Document": "ppt",
    "Workbook": "xls",
    "Book": "xls",
    "__properties_version1.0": "msg",
}
_PROLOGUE = r"(?:\s|<\?.*?\?>|<!--.*?-->)*+"
_HTML_PAGE = re.compile(rf"{_PROLOGUE}<(?:!doctype\s+html|html|head|body|meta)[\s>]", re.I | re.DOTALL)
_HTML_PART = re.compile(rf"{_PROLOGUE}<(?:div|p|h[1-6]|table|[ou]l|article|section|title)[\s>]", re.I | re.S)
_MAIL_START = re.compile(r"\s*(?:From \S.*\n)?[!-9;-~]+:")
_MAIL_HEADER = re.compile(r"^(?:from|to|subject|date|content-type):", re.IGNORECASE | re.MULTILINE)
# A memo starts with From and To as well, but has none of these.
_TRANSPORT_HEADER = re.compile(r"^(?:mime-version|message-id|received|return-path):", re.I | re.MULTILINE)
_ANY_TAG = re.compile(r"<[a-zA-Z!]")
_NEVER_IN_TEXT = re.compile(rb"[\0-\x06\x0e-\x19]")


def detect_type(path: Path) -> str:
    if path.is_dir():
        raise SkillValidationError(f"{path.name!r} is a folder. Give the path of one file in it.")
    with path.open("rb") as file:
        head = file.read(8192)
    if not head:
        return "empty"
    signature = _SIGNATURES.match(head)
    match signature and signature.lastgroup:
        case "zip":
            return _zip_type(path)
        case "ole":
            return _ole_type(path)
        case str(kind):
            return kind
    return _text_type(head, path.suffix.lower())


def _zip_type(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.replace("\\", "/") for name in archive.namelist()]
            if "mimetype" in names and archive.getinfo("mimetype").compress_type <= zipfile.ZIP_DEFLATED:
                with archive.open("mimetype") as member:
                    media_type = member.read(100)
                return next((kind for end, kind in _MEDIA_TYPES.items() if end in media_type), "zip")
    except (zipfile.BadZipFile, OSError, EOFError, ValueError, RuntimeError):
        return "damaged"
    found = (str(part.lastgroup) for part in map(_MAIN_PART.fullmatch, names) if part)
    return next(found, "ods" if "content.xml" in names else "zip")


def _ole_type(path: Path) -> str:
    from olefile import OleFileIO

    try:
        with path.open("rb") as file, OleFileIO(file) as container:
            return next((kind for name, kind in _OLE_STREAMS.items() if container.exists(name)), "binary")
    except Exception:  # olefile lets all kinds of errors out of a broken file.
        return "damaged"


def _text_type(head: bytes, suffix: str) -> str:
    # Markup is ASCII, which UTF-16 and UTF-32 only pad with zeros.
    is_wide = head.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")) or (
        head.count(0) * 3 > len(head) and (0 not in head[::2] or 0 not in head[1::2])
    )
    if not is_wide and len(_NEVER_IN_TEXT.findall(head)) * 100 > len(head):
        return "binary"
    start = head.replace(b"\0", b"").decode("ascii", "ignore")
    if _MAIL_START.match(start):
        headers = start.lstrip().replace("\r", "").partition("\n\n")[0]
        signs = len(_TRANSPORT_HEADER.findall(headers))
        if suffix in (".eml", ".mbox") or (signs and signs + len(_MAIL_HEADER.findall(headers)) > 2):
            return "eml"
    if _HTML_PAGE.match(start):
        return "html"
    if suffix in (".md", ".markdown"):
        return "md"
    if suffix in (".html", ".htm", ".xhtml") and _ANY_TAG.search(start):
        return "html"
    if start.lstrip().startswith("<?xml") or (suffix == ".xml" and start.lstrip().startswith("<")):
        return "xml"
    return "html" if _HTML_PART.match(start) else "txt"
