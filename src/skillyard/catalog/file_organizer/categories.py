"""Names the folder for a file by its suffix, size or date."""

import re
import time
from collections.abc import Callable

from .entries import Stamp

OTHER = "Other"

_SUFFIXES = {
    "Documents": "pdf doc docx docm dotx odt rtf txt text md markdown rst tex pages html htm xhtml xps ps",
    "Spreadsheets": "xls xlsx xlsm xlsb xltx ods numbers csv tsv",
    "Presentations": "ppt pptx pptm pps ppsx potx odp",
    "Books": "epub mobi azw azw3 djvu fb2 cbz cbr",
    "Mail": "eml msg mbox ics vcf",
    "Images": """jpg jpeg jfif png apng gif bmp tif tiff webp heic heif avif jxl svg ico psd xcf ai eps raw
        dng cr2 cr3 nef arw orf raf rw2""",
    "Audio": "mp3 wav flac aac m4a m4b ogg oga opus wma aif aiff amr mid midi",
    "Videos": "mp4 m4v mov mkv webm avi wmv flv mpg mpeg 3gp ogv m2ts srt vtt",
    "Archives": "zip tar gz tgz bz2 tbz2 xz txz zst lz lz4 z 7z rar cab age",
    "Programs": "exe msi msix dmg pkg deb rpm apk appimage flatpak snap iso img jar whl elf wasm",
    "Code": """py ipynb js mjs jsx ts tsx vue css scss c h cc cpp hpp cs java kt go rs rb php pl lua r swift
        zig sh bash zsh ps1 bat sql patch diff""",
    "Data": """json jsonl ndjson geojson xml yaml yml toml ini parquet arrow avro sqlite sqlite3 db duckdb
        h5 npy npz gpx kml log""",
    "Fonts": "ttf otf ttc woff woff2",
}
BY_SUFFIX = {suffix: folder for folder, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIZES = {"Tiny": 10**5, "Small": 10**6, "Medium": 10**8, "Large": 10**9}
_VOLUME = re.compile(r"(?i)\.(?:(?:7z|zip|rar|tar)\.\d{3}|[zr]\d\d)\Z")


def by_type(name: str, stamp: Stamp) -> str:
    _, dot, suffix = name.rpartition(".")
    folder = BY_SUFFIX.get(suffix.strip().lower()) if dot else None
    return folder or ("Archives" if _VOLUME.search(name) else OTHER)


def by_size(name: str, stamp: Stamp) -> str:
    return next((folder for folder, below in _SIZES.items() if stamp.size < below), "Huge")


def by_date(name: str, stamp: Stamp) -> str:
    try:
        return time.strftime("%Y-%m", time.localtime(stamp.modified_ns // 10**9))
    except (OverflowError, OSError):
        return OTHER


RULES: dict[str, Callable[[str, Stamp], str]] = {"type": by_type, "size": by_size, "date": by_date}
