"""The converter as a skill."""

from typing import Any, Literal

from skillyard import Context, InputPath, OutputPath, skill
from skillyard.toolkit.tables import takes_read_options

_RESULT = {
    **{name: {"type": "string"} for name in ("output_path", "source_format", "output_format")},
    "size": {"type": "integer"},
}


@skill(
    category="file_management",
    tags=["file", "conversion", "document", "text", "data"],
    capabilities=["format_conversion"],
    supported_formats=[
        *("pdf", "docx", "pptx", "html", "md", "txt"),
        *("csv", "tsv", "json", "jsonl", "xml", "xlsx", "xls", "ods", "parquet", "sqlite"),
    ],
    examples=[
        "Convert this Word document to PDF",
        "Turn notes.md into a DOCX file",
        "Save this PDF as Markdown with its tables",
        "Export the Excel sheet as CSV",
        "Convert a JSON file to Parquet",
        "Make a PDF of this HTML page",
    ],
    output_schema={"type": "object", "properties": _RESULT, "required": list(_RESULT)},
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
    become a document. The metadata's `left_out` names what could not be kept.

    Args:
        file_path: The file to convert. Its format is told from its content.
        output_path: The file to write. Its extension chooses the format, as in report.pdf.
        output_format: The format, where the extension does not say it: pdf, docx, html, md, txt, csv, tsv,
            json, jsonl, xml, xlsx, parquet or sqlite.
        page_size: The paper of a PDF or DOCX file.
        password: The password that opens a PDF.
    """
    from .routes import convert_file, target_format

    target = target_format(output_path, output_format)
    metadata = convert_file(file_path, output_path, target, page_size, password, read_options)
    source = metadata.pop("format")
    context.metadata.update(metadata)
    return {
        "output_path": str(output_path),
        "source_format": source,
        "output_format": target,
        "size": output_path.stat().st_size,
    }
