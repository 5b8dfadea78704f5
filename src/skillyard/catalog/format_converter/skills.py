"""The converter as a skill."""

from typing import Any, Literal

from skillyard import Context, InputPath, OutputPath, skill
from skillyard.toolkit.tables import takes_read_options

_RESULT = {
    **{name: {"type": "string"} for name in ("output_path", "source_format", "output_format")},
    "size": {"type": "integer"},
}
_NOTES = {"type": "array", "items": {"type": "string"}, "description": "What was left out or may be wrong."}


@skill(
    category="file_management",
    tags=["file", "conversion", "document", "text", "data"],
    capabilities=["format_conversion"],
    supported_formats=[
        *(
            "pdf",
            "docx",
            "doc",
            "odt",
            "rtf",
            "pptx",
            "ppt",
            "odp",
            "epub",
            "eml",
            "msg",
            "html",
            "md",
            "txt",
        ),
        *("png", "jpg", "tiff"),
        *("csv", "tsv", "json", "jsonl", "xml", "xlsx", "xls", "ods", "parquet", "sqlite"),
    ],
    examples=[
        "Convert this Word document to PDF",
        "Turn notes.md into a DOCX file",
        "Save this PDF as Markdown with its tables",
        "Get the tables of this PDF into an Excel workbook",
        "Export the Excel sheet as CSV",
        "Convert a JSON file to Parquet",
        "Make a PDF of this HTML page",
    ],
    output_schema={"type": "object", "properties": _RESULT | {"notes": _NOTES}, "required": list(_RESULT)},
    idempotent=True,
)
@takes_read_options
def convert(
    file_path: InputPath,
    output_path: OutputPath,
    context: Context,
    output_format: str | None = None,
    page_size: Literal["a4", "letter"] = "a4",
    password: str | None = None,
    read_options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Convert a file to another format: PDF, DOCX, HTML, Markdown, text; or CSV, JSON, XML, XLSX, Parquet.

    Documents keep their headings, lists, tables, links and notes, in a clean new layout. A table can also
    become a document, and a document's tables can become CSV or XLSX. Scans are read by OCR. `notes` says
    what could not be kept.

    Args:
        file_path: The file to convert. Its format is told from its content.
        output_path: The file to write. Its extension chooses the format, as in report.pdf.
        output_format: The format, where the extension does not say it: pdf, docx, html, md, txt, csv, tsv,
            json, jsonl, xml, xlsx, parquet or sqlite.
        page_size: The paper of a PDF or DOCX file.
        password: The password that opens a PDF.
    """
    from skillyard.toolkit.documents.forks import allowed_forks
    from skillyard.toolkit.documents.notes import notes_of

    from .routes import convert_file, target_format

    target = target_format(output_path, output_format)
    metadata = convert_file(
        file_path, output_path, target, page_size, password, read_options, allowed_forks(context)
    )
    source = metadata.pop("format")
    context.metadata.update(metadata)
    left_out = {f"{name}_left_out": count for name, count in metadata.get("left_out", {}).items()}
    notes = list(notes_of(metadata | left_out))
    return {
        "output_path": str(output_path),
        "source_format": source,
        "output_format": target,
        "size": output_path.stat().st_size,
    } | ({"notes": notes} if notes else {})
