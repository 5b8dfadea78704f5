"""The search as a skill."""

from typing import Any

from skillyard import Context, InputPath, skill, skill_param


def _object(optional: dict[str, Any] | None = None, **properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties | (optional or {}), "required": list(properties)}


_TEXT = {"type": "string"}
_COUNT = {"type": "integer"}
_FILE = {"type": "string", "description": "The path within the folder."}
_PAGE = {"type": ["integer", "null"], "description": "The page, slide or sheet, if the file has them."}
_ORIGIN = {
    "attachment": {"type": "string", "description": "The attachment of an email that the passage is in."},
    "ocr": {"type": "boolean", "description": "The passage was read by OCR, and may have mistakes."},
}
_CUTS = {"notes": {"type": "array", "items": _TEXT, "description": "What this result leaves out."}}


@skill(
    category="text_processing",
    tags=["text", "document", "search", "retrieval"],
    capabilities=["document_search"],
    supported_formats=[
        *("pdf", "docx", "doc", "odt", "rtf", "pptx", "ppt", "odp", "xlsx", "xlsb", "xls", "ods", "epub"),
        *("eml", "msg", "html", "xml", "md", "txt", "png", "jpg", "tiff", "gif", "webp", "bmp"),
    ],
    examples=[
        "Search my documents for the notice period",
        "Which file in this folder mentions the warranty, and on what page?",
        "Find the passages about pricing in these PDFs and Word files",
        "Look up a topic in a knowledge base of local files",
    ],
    output_schema=_object(
        _CUTS,
        folder=_TEXT,
        passages={"type": "array", "items": _object(_ORIGIN, file=_FILE, page=_PAGE, text=_TEXT)},
        files_searched=_COUNT,
        files_not_searched=_COUNT,
        gaps={
            "type": "array",
            "description": "What could not be searched and why, for up to 50 files.",
            "items": _object(file=_FILE, reason=_TEXT),
        },
    ),
    read_only=True,
    idempotent=True,
    uses_cache_folder=True,
)
@skill_param("query", pattern=r"\S", maxLength=10_000)
@skill_param("limit", minimum=1, maximum=100)
def search(query: str, folder: InputPath, context: Context, limit: int = 5) -> dict[str, Any]:
    """Find the passages that best match a query in a folder of documents, each with its file and page.

    It reads PDF, Office and OpenDocument files, email with attachments, scans, EPUB, HTML and text, also in
    subfolders.

    Args:
        query: The words to look for. Matching is by word, so add synonyms that the documents might use.
        folder: The folder to search, or one document.
        limit: The most passages to return, best first.
    """
    from skillyard.catalog.document_search.ranking import search_folder

    return search_folder(query, folder, limit, context)
