"""The validator as a skill."""

from typing import Any

from skillyard import InputPath, skill, skill_param
from skillyard.catalog.shared.results import object_with
from skillyard.toolkit.tables import takes_read_options

_TEXT, _COUNT = {"type": "string"}, {"type": "integer"}
_FAULT = {
    "type": "object",
    "properties": {
        "check": {"enum": ["type", "parse", "checksum", "schema"]},
        **dict.fromkeys(("message", "pointer", "member"), _TEXT),
        **dict.fromkeys(("line", "column", "row", "record", "page"), _COUNT),
    },
    "required": ["check", "message"],
}
_VERDICT: dict[str, dict[str, Any]] = {
    "valid": {"type": ["boolean", "null"]},
    "format": _TEXT,
    "size": _COUNT,
    "sha256": _TEXT,
    "checks": {"type": "object", "additionalProperties": {"enum": ["passed", "failed", "not checked"]}},
    "faults": {"type": "array", "items": _FAULT},
    "more_faults": {"type": "boolean"},
    "notes": {"type": "array", "items": _TEXT},
}


@skill(
    category="file_management",
    tags=["file", "validation", "integrity", "checksum", "schema"],
    capabilities=["file_validation"],
    supported_formats=[
        *("pdf", "docx", "pptx", "html", "md", "txt", "csv", "json", "jsonl", "yaml", "toml", "xml", "xlsx"),
        *("xls", "ods", "parquet", "sqlite", "png", "jpg", "gif", "tiff", "webp", "svg", "zip", "tar", "gz"),
    ],
    examples=[
        "Is this file corrupt?",
        "Check that upload.pdf really is a PDF",
        "Verify the SHA-256 checksum of this download",
        "Validate config.json against its JSON Schema",
        "Does this XML invoice conform to the XSD?",
        "Which rows of this CSV are malformed?",
    ],
    output_schema=object_with(**_VERDICT),
    read_only=True,
    idempotent=True,
)
@takes_read_options
@skill_param("schema", anyOf=[{"type": "object"}, _TEXT, {"type": "null"}])
def validate_file(
    file_path: InputPath,
    expected_format: str | None = None,
    checksum: str | None = None,
    schema: Any = None,
    schema_path: InputPath | None = None,
    referenced_schemas: list[InputPath] | None = None,
    password: str | None = None,
    read_options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Validate a file's real type, integrity, checksum, and JSON Schema or XSD, and locate each fault.

    An invalid or corrupt file is a successful call, with `valid` false. For one whose content could not be
    checked, it is null.

    Args:
        file_path: The document, data file, image or archive to check.
        expected_format: What it should be, such as "pdf". By default, what its extension says.
        checksum: The digest that it should have, in hex: MD5, SHA-1 or SHA-2, or named as in "blake2b:1f…".
        schema: A JSON Schema, for JSON, YAML, TOML or each row of a table. Or the text of an XSD, for XML.
        schema_path: A file that holds the schema instead.
        referenced_schemas: The files that the schema includes or refers to. Nothing is fetched.
        password: The password that opens a PDF.
    """
    from .schemas import load_schema
    from .verdict import validate

    rules = load_schema(schema, schema_path, referenced_schemas or [])
    return validate(file_path, expected_format, checksum, rules, password, read_options or {})
