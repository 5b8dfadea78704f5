"""Queries and transformations as skills."""

from typing import Any, Literal

from skillyard import Context, InputPath, OutputPath, SkillValidationError, skill, skill_param
from skillyard.toolkit.tables import READ_OPTIONS, takes_read_options

_FORMATS = ["csv", "tsv", "json", "jsonl", "xml", "xlsx", "xlsb", "xls", "ods", "parquet", "sqlite"]
_TEXT = {"type": "string"}
_TESTS = ["=", "!=", "<", "<=", ">", ">=", "in", "not_in", "contains", "starts_with", "ends_with"]
_FUNCTIONS = ["count", "count_distinct", "sum", "mean", "median", "min", "max", "std", "first", "last"]


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _optional(schema: dict[str, Any]) -> list[dict[str, Any]]:
    return [schema, {"type": "null"}]


_CONDITION = _object(
    ["column", "op"],
    column=_TEXT,
    op={"type": "string", "enum": [*_TESTS, "is_missing", "is_present"]},
    value={"description": "What to compare with: a list for in and not_in, and 2024-01-31 for a date."},
)
_AGGREGATE = _object(["function"], function={"type": "string", "enum": _FUNCTIONS}, column=_TEXT, name=_TEXT)
_RESULT = _object(
    ["columns", "rows", "row_count", "truncated"],
    columns={"type": "array", "items": _object(["name", "type"], name=_TEXT, type=_TEXT)},
    rows={"type": "array", "items": {"type": "object"}},
    row_count={"type": "integer", "description": "How many rows the file has, or without one, `rows`."},
    truncated={"type": "boolean", "description": "Whether there are more rows than `rows` shows."},
)


@skill(
    category="data_processing",
    tags=["data", "sql", "query", "table", "database"],
    capabilities=["data_analysis", "data_query"],
    supported_formats=[*_FORMATS, "postgresql"],
    examples=[
        "Run this SQL query on sales.csv",
        "What is the total revenue by region in this spreadsheet?",
        "Join orders.csv with customers.xlsx and list the ten largest customers",
        "How many rows in the SQLite database have no email?",
        "Look up last week's orders in our PostgreSQL database",
    ],
    output_schema=_RESULT,
)
@skill_param("limit", minimum=0, maximum=100_000)
@skill_param("table_options", anyOf=_optional({"type": "object", "additionalProperties": READ_OPTIONS}))
@takes_read_options
async def query(
    sql: str,
    context: Context,
    file_path: InputPath | None = None,
    tables: dict[str, InputPath] | None = None,
    database: Literal["postgres"] | None = None,
    params: list[Any] | dict[str, Any] | None = None,
    limit: int = 100,
    output_path: OutputPath | None = None,
    read_options: dict[str, Any] | None = None,
    table_options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Run a read-only SQL query on CSV, JSON, XML, spreadsheet, Parquet or SQLite files, or on PostgreSQL.

    Args:
        sql: One SELECT, in DuckDB's SQL for files. Put column names that have spaces in double quotes.
        file_path: A file to query as the table `data`. Its sheets or database tables go by their own names.
        tables: Several files, by the name to use in the query. Sheet `q1` of file `book` is `book_q1`.
        database: "postgres" queries the PostgreSQL server that the operator has set up, and no files.
        params: Values to bind: a list for ? or $1, or an object for :name.
        limit: The most rows to return.
        output_path: A file for all the rows: .csv, .tsv, .json, .jsonl, .xml, .xlsx, .parquet or .sqlite.
        table_options: The read_options of single tables, by name.
    """
    # By their full names, these count as a library, which the warm interpreter loads once for all workers.
    from skillyard.catalog.data_processor import files, results, statements

    statements.check(sql)
    results.check_destination(output_path)
    if bool(database) == bool(file_path or tables):
        raise SkillValidationError('Give either files, in file_path or tables, or database="postgres".')
    if database:
        arguments = {"sql": sql, "params": params, "limit": None if output_path else limit + 1}
        frame = results.unpack(await context.call("data-processor.server_rows", arguments))
        return results.deliver(frame, limit, output_path, context)
    sources = files.Sources(file_path, tables or {}, read_options or {}, table_options or {})
    frame = sources.run(sql, params, None if output_path else limit + 1, context)
    return results.deliver(frame, limit, output_path, context)


@skill(category="data_processing", tags=["search-hidden"], read_only=True, output_schema=_TEXT)
@skill_param("limit", anyOf=_optional({"type": "integer", "minimum": 1}))
async def server_rows(
    sql: str, params: list[Any] | dict[str, Any] | None = None, limit: int | None = None
) -> str:
    """The networked half of `data-processor.query`, which is the skill to call. Gives Parquet in base64.

    Args:
        sql: One SELECT.
        params: Values to bind.
        limit: The most rows to fetch.
    """
    from . import postgres, results

    return results.pack(await postgres.fetch(sql, params, limit))


@skill(
    category="data_processing",
    tags=["data", "table", "filter", "sort", "group", "join", "deduplicate"],
    capabilities=["data_transformation"],
    supported_formats=_FORMATS,
    examples=[
        "Keep only the rows of this CSV where the amount is over 100 and save them",
        "Remove the duplicate rows from contacts.xlsx",
        "Sort this table by date, newest first, and keep three columns",
        "Group sales by region and write the totals to a new spreadsheet",
        "Merge two CSV files on customer_id",
    ],
    output_schema=_RESULT,
)
@skill_param("filter", anyOf=_optional({"type": "array", "items": _CONDITION}))
@skill_param("aggregate", anyOf=_optional({"type": "array", "items": _AGGREGATE}))
@skill_param("join_read_options", anyOf=_optional(READ_OPTIONS))
@takes_read_options
def transform(
    file_path: InputPath,
    output_path: OutputPath,
    context: Context,
    join_path: InputPath | None = None,
    join_on: list[str] | dict[str, str] | None = None,
    join_how: Literal["left", "inner", "right", "full", "semi", "anti"] = "left",
    filter: list[Any] | None = None,
    deduplicate: bool | list[str] = False,
    group_by: list[str] | None = None,
    aggregate: list[Any] | None = None,
    sort: list[str] | None = None,
    select: list[str] | dict[str, str] | None = None,
    read_options: dict[str, Any] | None = None,
    join_read_options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Join, filter, deduplicate, group, sort and select a table's rows, in that order, into a new file.

    Args:
        file_path: A CSV, JSON, XML, spreadsheet, Parquet or SQLite file.
        output_path: The file to write: .csv, .tsv, .json, .jsonl, .xml, .xlsx, .parquet or .sqlite.
        join_path: A second table to join.
        join_on: The key columns, or an object from this table's keys to the second table's.
        join_how: Which rows the join keeps. "left" keeps every row of the first table.
        filter: Conditions that a row must all meet, such as {"column": "amount", "op": ">", "value": 100}.
        deduplicate: true keeps the first of identical rows. A list of columns compares only those.
        group_by: Columns to group by.
        aggregate: What to compute for each group, such as {"function": "sum", "column": "amount"}.
        sort: Columns to sort by. "-amount" sorts from the largest down.
        select: The columns to keep, or an object from old names to new ones.
        join_read_options: The read_options of the second table.
    """
    from skillyard.toolkit.tables.reader import read_table

    from . import results
    from .steps import Steps

    results.check_destination(output_path)
    if bool(join_path) != bool(join_on):
        raise SkillValidationError("A join needs both join_path and join_on.")
    table = read_table(file_path, read_options)
    context.metadata.update(table.metadata, rows_read=table.rows)
    steps = Steps(table)
    with results.explained(steps.doubts):
        if join_path and join_on:
            other = read_table(join_path, join_read_options)
            context.metadata["joined"] = other.metadata | {"rows_read": other.rows}
            steps.join(other, join_on, join_how)
        for condition in filter or []:
            steps.filter(**condition)
        if deduplicate:
            steps.deduplicate(None if deduplicate is True else deduplicate)
        if group_by or aggregate:
            steps.group(group_by or [], aggregate or [{"function": "count"}])
        if sort:
            steps.sort(sort)
        if select:
            steps.select(select)
        return results.deliver(steps.frame, 5, output_path, context)
