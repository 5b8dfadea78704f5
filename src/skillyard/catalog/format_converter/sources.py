"""Read any source as a draft."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from skillyard import SkillLimitError
from skillyard.toolkit.documents import blocks as flat
from skillyard.toolkit.documents.reader import SLIDES, read_document, read_text
from skillyard.toolkit.documents.render import render

from .pictures import Album
from .to_text import plain_text
from .tree import Block, Code, Draft, Grid, Inline, Text

_MAX_CELLS = 1_000_000
_TEXT_TARGETS = ("md", "txt")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(\w[\w-]*:.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_LINED_UP = re.compile(r"\t|^  |[^.!?:\s]  +\S|   \S", re.MULTILINE)
_MEDIA = "svg, video, audio, iframe, canvas, object"


def from_document(path: Path, kind: str, password: str | None, target: str, forks: int) -> Draft:
    draft, album = Draft(path.stem, {"format": kind}), Album()
    if kind == "txt" and target != "md":
        draft.blocks = _paragraphs(_text(path, draft))
        return draft
    if kind == "md":
        text = _without_front_matter(_text(path, draft), draft)
    else:
        text = _read(path, kind, password, target, draft, album, forks)
    if target in _TEXT_TARGETS and kind != "md":
        draft.text = album.as_markdown(text, draft.left_out)
        return draft
    from .from_markdown import parse_markdown

    draft.blocks = parse_markdown(text, album, draft.left_out, labelled=kind != "md")
    if target == "txt":
        draft.text = plain_text(draft.blocks, draft.left_out)
    return draft


def _text(path: Path, draft: Draft) -> str:
    text, draft.metadata["encoding"] = read_text(path)
    return text


def _read(
    path: Path, kind: str, password: str | None, target: str, draft: Draft, album: Album, forks: int
) -> str:
    markdown = target != "txt"
    if kind == "html":
        from skillyard.toolkit.documents.html import read_html
        from skillyard.toolkit.documents.html_nodes import parse_html

        source = _text(path, draft)
        page = parse_html(source)
        draft.left_out.update(media=len(page.css(_MEDIA)), pictures=0 if markdown else len(page.css("img")))
        document = read_html(album.mark_html(source) if markdown else source, markdown)
    elif kind == "docx" and target not in _TEXT_TARGETS:
        with TemporaryDirectory() as folder:
            document = read_document(album.mark_docx(path, Path(folder, path.name)), markdown, ocr_seconds=0)
    else:
        document = read_document(path, markdown, password, forks=forks)
    for key, value in document.metadata.items():
        if key.endswith("_left_out"):
            draft.left_out[key.removesuffix("_left_out")] += value
        else:
            draft.metadata[key] = value
    draft.title = document.metadata.get("title", draft.title)
    # What its author hid would show in the result.
    hidden = draft.metadata.pop("hidden_pages", [])
    draft.left_out["hidden_slides" if kind in SLIDES else "hidden_sheets"] += len(hidden)
    return "\n\n".join(page.text for page in document.pages if page.text and page.number not in hidden)


def _without_front_matter(source: str, draft: Draft) -> str:
    if found := _FRONT_MATTER.match(source):
        import yaml

        with suppress(yaml.YAMLError, RecursionError):
            if isinstance(fields := yaml.load(found[1], yaml.BaseLoader), dict):
                draft.left_out["front_matter_fields"] += len(fields)
                source = source[found.end() :]
                if isinstance(title := fields.get("title"), str):
                    draft.title = title
                    draft.left_out["front_matter_fields"] -= 1
                    if not source.lstrip().startswith("# "):
                        return f"{render([flat.paragraph(title, heading=1)], markdown=True)}\n\n{source}"
    return source


def _paragraphs(text: str) -> list[Block]:
    """Keep every line, and set in fixed width what spaces line up."""
    parts = (part.strip("\n") for part in re.split(r"\n\s*\n|\f", text) if part.strip())
    return [Code(part) if _LINED_UP.search(part) else Text([flat.Span(part)]) for part in parts]


def from_table(path: Path, options: dict[str, Any] | None, target: str) -> Draft:
    import json

    from skillyard.toolkit.tables.reader import read_table
    from skillyard.toolkit.tables.writer import to_records

    table = read_table(path, options, typed=False)
    if table.rows * len(table.types) > _MAX_CELLS and target not in _TEXT_TARGETS:
        raise SkillLimitError(
            f"The table has more than {_MAX_CELLS:,} cells, too many for a document. Choose xlsx."
        )

    def shown(value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        return json.dumps(value, ensure_ascii=False)

    rows = [list(table.types), *([*map(shown, row.values())] for row in to_records(table.frame.collect()))]
    draft = Draft(path.stem, table.metadata | {"rows": table.rows}, Counter(other_sheets(table.metadata)))
    if target in _TEXT_TARGETS:
        draft.text = render(
            [flat.Table([[[flat.Span(cell)] for cell in row] for row in rows])], target == "md"
        )
    elif table.types:
        cells: list[list[list[Inline]]] = [[[flat.Span(cell)] for cell in row] for row in rows]
        numeric = [not re.search(r"[^\d\s.,%+-]", "".join(column[1:])) for column in zip(*rows, strict=True)]
        draft.blocks = [Grid(cells, ["right" if is_numeric else "" for is_numeric in numeric])]
    return draft


def other_sheets(metadata: dict[str, Any]) -> dict[str, int]:
    return {"sheets": len(metadata.get("sheets", [])[1:])}
