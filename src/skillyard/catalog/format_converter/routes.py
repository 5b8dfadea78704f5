"""Choose the reader and the writer for a pair of formats."""

from collections import Counter
from pathlib import Path
from typing import Any

from skillyard import SkillValidationError
from skillyard.toolkit.documents.detect import IMAGES, TYPES, detect_type
from skillyard.toolkit.documents.reader import READABLE, SPREADSHEETS, refusal

from . import sources
from .tree import Draft

DOCUMENTS = ("pdf", "docx", "html", "md", "txt")
TABLES = ("csv", "tsv", "json", "jsonl", "xml", "xlsx", "parquet", "sqlite")
_SPELLINGS = {"markdown": "md", "text": "txt", "htm": "html", "ndjson": "jsonl", "db": "sqlite"}
_TABLE_TYPES = (*SPREADSHEETS, "parquet", "sqlite", "xml")
_CHOICES = f"{', '.join(DOCUMENTS)} for a document, or {', '.join(TABLES)} for a table"


def _format(name: str) -> str:
    name = name.strip().lower().removeprefix(".")
    return _SPELLINGS.get(name, name)


def target_format(path: Path, stated: str | None) -> str:
    by_name = _format(path.suffix)
    target = _format(stated) if stated else by_name
    if target not in DOCUMENTS + TABLES:
        raise SkillValidationError(
            f"Cannot write {stated or path.name!r}. Set the extension or output_format to {_CHOICES}."
        )
    if by_name not in (target, "txt") and by_name in (*TYPES, *TABLES):
        raise SkillValidationError(
            f"output_format is {target}, but {path.name!r} says {by_name}. Make them agree."
        )
    return target


def convert_file(
    path: Path,
    output: Path,
    target: str,
    paper: str,
    password: str | None,
    options: dict[str, Any] | None,
    forks: int = 0,
) -> dict[str, Any]:
    """Write the output, and give the metadata."""
    kind = detect_type(path)
    if kind == "binary" and _format(path.suffix) in TABLES:
        kind = "txt"  # The table reader forgives the NUL padding of old exports, and refuses the rest.
    if kind not in READABLE + IMAGES + _TABLE_TYPES:
        raise refusal(path, kind)
    if target in TABLES:
        if kind not in ("txt", *_TABLE_TYPES):
            from .document_tables import write_tables

            draft = sources.from_document(path, kind, password, "html", forks)
            return write_tables(draft, path.name, output, target, options or {})
        return _to_table(path, output, target, options)
    is_table = kind in _TABLE_TYPES or (kind == "txt" and (bool(options) or _format(path.suffix) in TABLES))
    if kind == target and not is_table:
        raise SkillValidationError(
            f"{path.name!r} is {TYPES[kind]} already. Choose another format, or copy it."
        )
    if is_table and (options or kind not in SPREADSHEETS):
        draft = sources.from_table(path, options, target)
    else:
        draft = sources.from_document(path, kind, password, target, forks)
    _write(draft, output, target, paper)
    return draft.metadata | ({"left_out": dict(+draft.left_out)} if +draft.left_out else {})


def _write(draft: Draft, output: Path, target: str, paper: str) -> None:
    if target == "pdf":
        from .to_pdf import write_pdf

        write_pdf(draft, output, paper)
    elif target == "docx":
        from .to_docx import write_docx

        write_docx(draft, output, paper)
    elif target == "html":
        from .to_html import write_html

        write_html(draft, output)
    else:
        output.write_text(draft.text.rstrip("\n") + "\n", encoding="utf-8")


def _to_table(path: Path, output: Path, target: str, options: dict[str, Any] | None) -> dict[str, Any]:
    from skillyard.toolkit.tables.reader import read_table
    from skillyard.toolkit.tables.writer import write_table

    table = read_table(path, options)
    is_prose = table.metadata["format"] == "csv" and len(table.types) == 1 and not options
    if is_prose and _format(path.suffix) not in TABLES:
        raise SkillValidationError(
            f"{path.name!r} is plain text with no columns, and {target} holds only a table. "
            f"Choose among {', '.join(DOCUMENTS)}."
        )
    written = write_table(table.frame, output, target)
    metadata = table.metadata | {"rows": written["rows"], "columns": table.types}
    if notes := table.metadata.get("notes", []) + written.get("notes", []):
        metadata["notes"] = notes
    if left_out := +Counter(sources.other_sheets(table.metadata)):
        metadata["left_out"] = dict(left_out)
    return metadata
