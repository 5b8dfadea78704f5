"""Tell a table's format from its content."""

import re
import zipfile
from pathlib import Path

SPREADSHEETS = ("xlsx", "xlsb", "xls", "ods")


def detect_format(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(1 << 16)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith(b"SQLite format 3\0"):
        return "sqlite"
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return "xls"
    if head.startswith(b"PK\3\4"):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        marks = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb", "content.xml": "ods"}
        return next((kind for mark, kind in marks.items() if mark in names), None)
    text = head.decode("utf-8-sig", "replace").lstrip()
    if text.startswith("<"):
        return "xml"
    if text.startswith(("{", "[")):
        return "jsonl" if re.match(r"\{.*\}\s*\n\{", text) else "json"
    return None if "\0" in text else "csv"
