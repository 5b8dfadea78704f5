"""Run a query on the operator's PostgreSQL server, and change nothing there."""

import json
import os
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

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
# With row_security off, a policy raises an error where it would silently leave out rows.
_READER_ROLE = """
    SELECT set_config('role', 'pg_read_all_data', true), set_config('row_security', 'off', true)
    WHERE current_setting('is_superuser')::bool AND to_regrole('pg_read_all_data') IS NOT NULL
"""
_REFUSALS = {
    "28P01": "it refused the user or the password",
    "28000": "it does not admit this user from here, or not with this sslmode",
    "3D000": "it has no such database",
}
_YEARS_AND_MONTHS = re.compile(r"P(?:(-?\d+)Y)?(?:(-?\d+)M)?(.*)")
_Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"


@dataclass(frozen=True)
class _Interval:
    """As PostgreSQL keeps one. A month has no fixed length, so it is no number of days."""

    months: int
    days: int
    microseconds: int

    def __str__(self) -> str:
        """In ISO 8601, such as P1Y2M3DT4H."""
        years = int(self.months / 12)
        sign, rest = "-" * (self.microseconds < 0), abs(self.microseconds)
        hours, minutes, seconds = (
            rest // 3_600_000_000,
            rest // 60_000_000 % 60,
            Decimal(rest % 60_000_000) / 10**6,
        )
        date = zip((years, self.months - 12 * years, self.days), "YMD", strict=True)
        clock = zip((hours, minutes, seconds), "HMS", strict=True)
        text = "P" + "".join(f"{number}{unit}" for number, unit in date if number)
        text += ("T" + "".join(f"{sign}{number}{unit}" for number, unit in clock if number)).rstrip("T")
        return text if text != "P" else "PT0S"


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
        await connection.execute("SAVEPOINT own_role")
        is_reader = await connection.fetchval(_READER_ROLE)
        try:
            return await _rows(connection, sql, values, limit)
        except asyncpg.InsufficientPrivilegeError as error:
            if not (is_reader and error.as_dict().get("server_source_function") == "check_enable_rls"):
                raise
        # Row-level security would hide rows from the reader's role that the superuser has a right to.
        await connection.execute("ROLLBACK TO own_role")
        return await _rows(connection, sql, values, limit)
    except asyncpg.ReadOnlySQLTransactionError as error:
        raise SkillValidationError(f"The query is read-only: {error}.") from None
    except asyncpg.InsufficientPrivilegeError as error:
        raise SkillPermissionError(f"PostgreSQL refused the query: {error}.") from None
    except (asyncpg.PostgresError, asyncpg.InterfaceError, msgspec.ValidationError) as error:
        raise SkillValidationError(f"PostgreSQL could not run the query: {error}") from None
    finally:
        connection.terminate()


async def _rows(connection: _Connection, sql: str, values: list[Any], limit: int | None) -> pl.LazyFrame:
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


async def _connect() -> _Connection:
    """The URL here leads to the gateway, which holds the operator's own and signs in with it."""
    if not (url := os.environ.get(VARIABLE)):
        raise SkillUnavailableError(
            f"No PostgreSQL server is set up. Set {VARIABLE} to postgresql://USER:PASSWORD@HOST/DATABASE "
            "where Skillyard starts."
        )
    try:
        connection = await asyncpg.connect(url, timeout=110, statement_cache_size=0)
    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        # The server's own words name the user and the database, which are parts of the URL.
        cause = _REFUSALS.get(getattr(error, "sqlstate", "")) or str(error).rstrip(".") or "it broke off"
        raise SkillUnavailableError(
            f"Could not connect to PostgreSQL: {cause}. Check the server and {VARIABLE}."
        ) from None
    # asyncpg's own codec would count a month as 30 days.
    await connection.set_type_codec(
        "interval",
        schema="pg_catalog",
        format="tuple",
        encoder=tuple,
        decoder=lambda parts: _Interval(*parts),
    )
    return connection


async def _refuse_side_effects(connection: _Connection, sql: str) -> None:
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
    if kind == "interval":
        months, found = 0, _YEARS_AND_MONTHS.fullmatch(str(value))
        if found and (found[1] or found[2]):
            months, value = 12 * int(found[1] or 0) + int(found[2] or 0), f"P{found[3] or '0D'}"
        span = msgspec.convert(value, timedelta, strict=False)
        return months, span.days, span.seconds * 1_000_000 + span.microseconds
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
    elif kind == "interval" and not any(value and value.months for value in values):
        spans = [value and timedelta(value.days, microseconds=value.microseconds) for value in values]
        return pl.Series(name, spans, pl.Duration("us"))
    elif kind == "char":  # The one-letter type of the system's tables, which asyncpg gives as bytes.
        values = [value and value.decode("latin-1") for value in values]
    elif kind == "float4":
        # Through its digits, since widening it would turn 0.1 into 0.10000000149.
        return pl.Series(name, values, pl.Float32).cast(pl.String).cast(pl.Float64)
    elif kind in _TYPES:
        return pl.Series(name, values, _TYPES[kind][1])
    return pl.Series(name, [_text(value) for value in values], pl.String)


def _text(value: Any) -> str | None:
    """Arrays and rows become JSON. The rest is spelt as PostgreSQL does, where `str` would give a repr."""
    match value:
        case list() | tuple() | asyncpg.Record():
            members = dict(value) if isinstance(value, asyncpg.Record) else value
            return json.dumps(members, ensure_ascii=False, default=_text)
        case asyncpg.Range(isempty=True):
            return "empty"
        case asyncpg.Range():
            bounds = ",".join(_text(bound) or "" for bound in (value.lower, value.upper))
            return ("[" if value.lower_inc else "(") + bounds + ("]" if value.upper_inc else ")")
        case asyncpg.BitString():
            return value.as_string().replace(" ", "")
        case bytes():
            return f"\\x{value.hex()}"
    return None if value is None else str(value)
