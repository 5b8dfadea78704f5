"""Sorting, undoing and finding duplicates, as skills."""

from typing import Any, Literal

from skillyard import Context, InPlacePath, InputPath, skill, skill_param
from skillyard.catalog.shared.results import list_of, object_with


def _count(description: str) -> dict[str, Any]:
    return {"type": "integer", "description": description}


_TEXT = {"type": "string"}
_MOVES = list_of(object_with(**{"from": _TEXT, "to": _TEXT}), "Paths are within the directory.")
_REASON = object_with(name=_TEXT, reason=_TEXT)
_CUT: dict[str, Any] = {
    "truncated": {"type": "boolean", "description": "Whether a list was cut. The counts are whole."},
    "not_listed": {"type": "object", "additionalProperties": _count("How many more that list has.")},
}
_PHRASES = {"type": "array", "minItems": 1, "maxItems": 100, "items": {"type": "string", "maxLength": 200}}
_takes_limit = skill_param("limit", minimum=1, maximum=10_000)


@skill(
    capabilities=["file_organization", "automatic_categorization"],
    examples=[
        "Tidy up my Downloads folder",
        "Sort these files into folders by type",
        "Group my photos into a folder for each month",
        "Categorize the documents in this directory by what they are about",
    ],
    output_schema=object_with(
        summary=_TEXT,
        dry_run={"type": "boolean"},
        files=_count("How many moved, or would."),
        folders=list_of(object_with(name=_TEXT, files=_count("How many go there.")), "Where they go."),
        moves=_MOVES,
        left_alone=list_of(_REASON, "What stays, besides subfolders."),
        **_CUT,
    ),
)
@skill_param(
    "topics",
    anyOf=[{"type": "object", "maxProperties": 100, "additionalProperties": _PHRASES}, {"type": "null"}],
)
@_takes_limit
def organize(
    directory: InPlacePath,
    context: Context,
    by: Literal["type", "size", "date", "content"] = "type",
    dry_run: bool = True,
    topics: dict[str, list[str]] | None = None,
    limit: int = 100,
) -> dict[str, Any]:
    """Organize a folder: sort its loose files into subfolders by type, size, date or content.

    It only shows the plan unless dry_run is false. It never overwrites, and undo puts everything back.
    Subfolders, links, hidden files, secrets and unfinished downloads stay where they are.

    Args:
        directory: The folder to tidy.
        by: 'type' goes by the suffix, 'size' from Tiny to Huge, and 'date' by the month of the last change.
            'content' reads each file, and sorts documents by topic, such as Invoices or Contracts.
        dry_run: Pass false to move the files.
        topics: With by='content', your own folders in place of the usual English topics, each with the words
            or phrases that put a document there, as in {"Garden": ["compost", "raised bed"]}.
        limit: The most entries in each list of the result. Every file is handled regardless.
    """
    from skillyard.catalog.file_organizer.runs import organize_folder

    return organize_folder(directory, by, dry_run, topics or {}, limit, context)


@skill(
    capabilities=["file_organization"],
    examples=["Undo the last tidy-up of this folder", "Put my files back where they were before sorting"],
    output_schema=object_with(
        summary=_TEXT,
        files=_count("How many moved back."),
        runs_left=_count("How many runs the journal still holds."),
        moves=_MOVES,
        edited=list_of(_TEXT, "Files that were changed since. They moved back with their changes."),
        not_undone=list_of(_REASON, "What was moved or deleted since, or could not go back."),
        **_CUT,
    ),
)
@_takes_limit
def undo(directory: InPlacePath, context: Context, limit: int = 100) -> dict[str, Any]:
    """Undo the latest organize run in a folder, even an interrupted one, by moving its files back.

    It never overwrites. Call it again to undo the run before.

    Args:
        directory: The folder that was organized.
        limit: The most entries in each list of the result. Every file is handled regardless.
    """
    from skillyard.catalog.file_organizer.runs import undo_run

    return undo_run(directory, limit, context)


@skill(
    capabilities=["duplicate_detection"],
    examples=[
        "Find duplicate files in this folder",
        "Which photos do I have twice, and how much space do they waste?",
    ],
    output_schema=object_with(
        summary=_TEXT,
        files_compared=_count("Hard links count once."),
        duplicates=_count("The copies beyond one of each."),
        wasted_bytes=_count("What those copies take."),
        groups=list_of(
            object_with(
                bytes=_count("Of each."), count=_count("Of files."), files=list_of(_TEXT, "Up to 20.")
            ),
            "Identical files, the most wasteful first.",
        ),
        left_alone=list_of(_REASON, "What was not compared."),
        **_CUT,
    ),
    read_only=True,
    idempotent=True,
)
@skill_param("min_bytes", minimum=0)
@_takes_limit
def find_duplicates(
    directory: InputPath, context: Context, min_bytes: int = 1, limit: int = 100
) -> dict[str, Any]:
    """Find duplicate files, with identical content under any name, in a folder and its subfolders.

    It deletes nothing.

    Args:
        directory: The folder to search.
        min_bytes: Smaller files are passed over.
        limit: The most entries in each list of the result.
    """
    from skillyard.catalog.file_organizer.duplicates import duplicates_in

    return duplicates_in(directory, min_bytes, limit, context)
