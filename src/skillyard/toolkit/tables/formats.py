"""Tell a table's format from its content."""

import re
import zipfile
from pathlib import Path

from skillyard import SkillValidationError
from skillyard.toolkit.decoding import encoding_of

SPREADSHEETS = ("xlsx", "xlsb", "xls", "ods")

_OTHER_FILES = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"{\\rtf")
# A header such as `[id],[name]` or `<5,5-10` starts as JSON and XML do.
_JSON = re.compile(
    r"""\{\s*(["'}/]|\w+\s*:)|\[\s*([\[{"\]/]|(-?\d[\d.eE+-]*|true|false|null)\s*(,|\]\s*$)|$)"""
)
_CONTROL = re.compile("[\1-\10\16-\32]")
_LEAD = re.compile(r"(//|```).*\s+")
_XML = re.compile(r"<[?!]|<[^\W\d][\w.:-]*(\s[^<>]*)?/?>(?![,;\t])")


def detect_format(path: Path) -> str | None:
    if path.is_dir():
        raise SkillValidationError(f"{path.name} is a folder. Name a file in it.")
    with path.open("rb") as file:
        head = file.read(1 << 16)
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith(b"SQLite format 3\0"):
        return "sqlite"
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return "xls"
    if head.startswith(b"PK\3\4"):
        return _zipped_format(path, head)
    text = head.decode(encoding_of(head[:4096]), "replace").lstrip()
    if head.startswith(_OTHER_FILES) or len(_CONTROL.findall(text)) > 1 + len(text) / 100:
        return None
    # JSON below a comment or a code fence is faulty JSON, and no table of one column.
    if lead := _LEAD.match(text):
        text = text[lead.end() :]
    if _XML.match(text):
        return "xml"
    if _JSON.match(text):
        return "jsonl" if re.match(r"[{\[].*[}\]][^\S\n]*\n\s*[{\[]", text) else "json"
    return "csv"


def _zipped_format(path: Path, head: bytes) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            # Some programs on Windows write backslashes.
            names = [name.replace("\\", "/") for name in archive.namelist()]
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise SkillValidationError(f"{path.name} is a damaged or cut-off archive. Save it again.") from None
    if "content.xml" in names:
        return None if re.search(rb"opendocument\.(text|presentation|graphics)", head[:200]) else "ods"
    return "xlsx" if "xl/workbook.xml" in names else "xlsb" if "xl/workbook.bin" in names else None
