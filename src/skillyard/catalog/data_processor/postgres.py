"""Run a query on the operator's PostgreSQL server, and change nothing there."""

import json
import os
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import asyncpg
import msgspec
import polars as pl

from skillyard import SkillPermissionError, SkillUnavailableError, SkillValidationError
from skillyard.toolkit.tables.table import unique_names

from . import statements

VARIABLE = "SKILLYARD_POSTGRES_URL"
_SETTINGS = {"statement_timeout": "110s", "lock_timeout": "10s"}
_TYPES: dict[str, tuple[type, Any]] = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), (int, pl.Int64)),
    **dict.fromkeys(("float4", "float8"), (float, pl.Float64)),
    "numeric": (Decimal, None),
    "bool": (bool, pl.Boolean),
    "date": (date, pl.Date),
    "time": (time, pl.Time),
    "timestamp": (datetime, pl.Datetime("us")),
    "timestamptz": (datetime, pl.Datetime("us", "UTC")),
    "interval": (timedelta, pl.Duration("us")),
    "bytea": (bytes, pl.Binary),
}
# A read-only transaction still lets functions end sessions, write files, change role or run SQL from text.
# The server marks all of them volatile.
_VOLATILE = """
    SELECT DISTINCT lower(proname) FROM pg_catalog.pg_proc
    WHERE provolatile = 'v' AND prokind = 'f' AND strpos(lower($1), lower(proname)) > 0
        AND prorettype <> 'trigger'::regtype AND NOT 'internal'::regtype = ANY (proargtypes)
        AND NOT (pronamespace = 'pg_catalog'::regnamespace AND proname ~ $2)
"""
_HARMLESS = r"^(random(_normal)?|gen_random_uuid|clock_timestamp|timeofday|pg_\w+_size)$"
_READER_ROLE = """
    SELECT set_config('role', 'pg_read_all_data', true)
    WHERE current_setting('is_superuser')::bool AND to_regrole('pg_read_all_data') IS NOT NULL
"""


async def fetch(sql: str, params: list[Any] | dict[str, Any] | None, limit: int | None) -> pl.LazyFrame:
    statements.check(sql)
    sql, values = _numbered(sql, params or [])
    connection = await _connect()
    try:
        # Closing the connection rolls the transaction back.
        await connection.execute("BEGIN READ ONLY")
        for name, value in _SETTINGS.items():
            await connection.execute("SELECT set_config($1, $2, true)", name, value)
        await _refuse_side_effects(connection, sql)
        await connection.execute(_READER_ROLE)
        statement = await connection.prepare(sql)
        kinds = [kind.name for kind in statement.get_parameters()]
        if len(kinds) != len(values):
            raise SkillValidationError(f"The query takes {len(kinds)} params, not {len(values)}.")
        cursor = await statement.cursor(*map(_argument, values, kinds))
        about = statement.get_attributes()
        names = unique_names([attribute.name for attribute in about])
        columns: list[list[Any]] = [[] for _ in about]
        count = 0
        while count != limit and (rows := await cursor.fetch(10_000 if limit is None else limit - count)):
            count += len(rows)
            for column, more in zip(columns, zip(*rows, strict=True), strict=True):
                column.extend(more)
        return pl.LazyFrame(list(map(_series, names, columns, (attribute.type.name for attribute in about))))
    except asyncpg.ReadOnlySQLTransactionError as error:
        raise SkillValidationError(f"The query is read-only: {error}.") from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise SkillPermissionError(f"PostgreSQL refused the query: {error}.") from None
    except (asyncpg.PostgresError, asyncpg.InterfaceError, msgspec.ValidationError) as error:
        raise SkillValidationError(f"PostgreSQL could not run the query: {error}") from None
    finally:
        connection.terminate()


async def _connect() -> "asyncpg.Connection[asyncpg.Record]":
    if not (url := os.environ.get(VARIABLE)):
        raise SkillUnavailableError(
            f"No PostgreSQL server is set up. Set {VARIABLE} to postgresql://USER:PASSWORD@HOST/DATABASE "
            "where Skillyard starts."
        )
    try:
        return await asyncpg.connect(url, timeout=10, statement_cache_size=0)
    except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        # The error's own words can hold parts of the URL.
        raise SkillUnavailableError(
            f"Could not connect to PostgreSQL ({type(error).__name__}). Check the server and {VARIABLE}."
        ) from None


async def _refuse_side_effects(connection: "asyncpg.Connection[asyncpg.Record]", sql: str) -> None:
    if 'u&"' in sql.lower():
        raise SkillValidationError('Write names plainly, without U&"...".')
    for (name,) in await connection.fetch(_VOLATILE, sql, _HARMLESS):
        if re.search(rf"(?<![a-z_]){re.escape(name)}(?![a-z0-9_])", sql.lower()):
            raise SkillValidationError(
                f"The query is read-only, and the function {name} may change things. If it does not, have it "
                "declared STABLE. If the word is only part of a text, pass that in params."
            )


def _numbered(sql: str, params: list[Any] | dict[str, Any]) -> tuple[str, list[Any]]:
    """Turn ? and :name into the $1 that the server takes."""
    if not params or (isinstance(params, list) and ("parameter", "$1") in statements.tokens(sql)):
        return sql, list(params)
    values: list[Any] = []

    def number(mark: str) -> str:
        if (mark == "?") != isinstance(params, list):
            return mark
        if isinstance(params, dict) and mark[1:] not in params:
            raise SkillValidationError(f"params has no value for {mark}.")
        values.append(params[mark[1:]] if isinstance(params, dict) else None)
        return f"${len(values)}"

    return statements.rewrite(sql, "parameter", number), params if isinstance(params, list) else values


def _argument(value: Any, kind: str) -> Any:
    if value is None:
        return None
    if kind.endswith("[]") and isinstance(value, list):
        return [_argument(each, kind[:-2]) for each in value]
    if kind not in _TYPES:
        return value if isinstance(value, str) else json.dumps(value)
    if kind.startswith("timestamp") and isinstance(value, str) and len(value) == 10:
        value += "T00:00:00"
    return msgspec.convert(value, _TYPES[kind][0], strict=False)


def _series(name: str, values: list[Any], kind: str) -> pl.Series:
    if kind == "numeric":
        shapes = [value.as_tuple() for value in values if value is not None]
        if all(isinstance(shape.exponent, int) for shape in shapes):
            scale = max([0, *(-int(shape.exponent) for shape in shapes)])
            if scale + max([0, *(len(shape.digits) + int(shape.exponent) for shape in shapes)]) <= 38:
                return pl.Series(name, values, pl.Decimal(38, scale))
    elif kind in _TYPES:
        return pl.Series(name, values, _TYPES[kind][1])
    return pl.Series(name, [_text(value) for value in values], pl.String)


def _text(value: Any) -> str | None:
    if isinstance(value, list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)
