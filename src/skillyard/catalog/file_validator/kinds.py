"""Compare what a file is with what its name says."""

import re
from pathlib import Path

from skillyard import SkillValidationError
from skillyard.toolkit.documents.detect import TYPES, detect_type
from skillyard.toolkit.tables.formats import detect_format

WORDS = TYPES | {
    "csv": "delimited text",
    "json": "JSON",
    "jsonl": "JSON Lines",
    "yaml": "YAML",
    "toml": "TOML",
    "svg": "an SVG image",
    "tar": "a tar archive",
    "bz2": "a bzip2 archive",
    "xz": "an xz archive",
    "program": "an executable program",
}
_SPELLINGS = {
    "txt": "text log",
    "md": "markdown",
    "html": "htm xhtml",
    "csv": "tsv psv",
    "jsonl": "ndjson",
    "json": "geojson ipynb",
    "yaml": "yml",
    "xml": "xsd xsl xslt rss atom kml gpx",
    "docx": "docm dotx",
    "xlsx": "xlsm xltx",
    "pptx": "pptm ppsx potx",
    "jpg": "jpeg jpe jfif",
    "tiff": "tif",
    "heic": "heif avif",
    "zip": "jar whl",
    "gz": "tgz gzip",
    "bz2": "tbz2",
    "xz": "txz",
    "sqlite": "sqlite3",
}
_CLAIMS = {kind: kind for kind in WORDS.keys() - {"encrypted", "damaged", "empty", "binary", "program"}}
_CLAIMS |= {name: kind for kind, names in _SPELLINGS.items() for name in names.split()}
_SIGNATURES = re.compile(
    rb"(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<xz>\xfd7zXZ\0)|(?P<tar>.{257}ustar(?:\0|  \0))"
    rb"|(?P<program>\x7fELF|MZ.{0,60}\0\0|\xcf\xfa\xed\xfe)",
    re.DOTALL,
)
_TEXTS = ("txt", "md", "html", "xml", "svg", "csv", "json", "jsonl", "yaml", "toml")
_OFFICE = ("docx", "pptx", "xlsx", "xlsb")
_ZIPPED = (*_OFFICE, "odt", "odp", "ods", "epub")
# Besides its own name, the names that a file of each kind may rightly bear.
_ALSO_FITS = {
    **dict.fromkeys(_TEXTS, ("txt",)),
    **dict.fromkeys(_ZIPPED, ("zip",)),
    "svg": ("txt", "xml"),
    "eml": ("txt",),
    "html": ("txt", "md"),
    "encrypted": _OFFICE,
    "damaged": (*_ZIPPED, "zip", "doc", "xls", "ppt", "msg"),
    "empty": ("txt", "md", "jsonl", "yaml", "toml"),
}


def claimed_format(path: Path, expected: str | None) -> str | None:
    if not expected:
        return _CLAIMS.get(path.suffix[1:].lower())
    if claim := _CLAIMS.get(expected.strip().lower().rpartition(".")[2]):
        return claim
    raise SkillValidationError(
        f"expected_format cannot be {expected!r}. Choose among {', '.join(sorted(set(_CLAIMS.values())))}."
    )


def real_format(path: Path, claim: str | None) -> str:
    """Text has no signature, so it is taken for what it claims unless it plainly is something else."""
    kind = detect_type(path)
    with path.open("rb") as file:
        head = file.read(4096)
    if kind in ("binary", "pdf", *_TEXTS) and (signature := _SIGNATURES.match(head)):
        return str(signature.lastgroup)
    if kind not in _TEXTS:
        return kind
    if kind == "html":
        whole_page = re.search(rb"(?i)<!doctype html|<html", head)
        return claim if claim in ("xml", "svg") and not whole_page else kind
    looks = "xml" if kind == "xml" else detect_format(path) or "csv"
    if claim in ("md", "txt") or (claim == "html" and looks == "xml"):
        return claim
    if looks == "xml":
        return "svg" if re.search(rb"<(?:\w+:)?svg[\s/>]", head.replace(b"\0", b"")) else "xml"
    if claim in ("json", "jsonl", "yaml", "toml", "xml"):
        return claim
    return "txt" if looks == "csv" and claim != "csv" else looks


def fits(kind: str, claim: str) -> bool:
    return claim == kind or claim in _ALSO_FITS.get(kind, ())
