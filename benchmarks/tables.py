"""Measures the table reader: python benchmarks/tables.py CORPUS

CORPUS holds csv/pollock, with the delimiters in csv/pollock.expected.psv, and xlsx.
"""

import asyncio
import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from timing import figure, race, readable, report

from skillyard import Runtime, SkillError, SkillsConfig
from skillyard.toolkit.tables.reader import read_table

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "vslash": "|", "nsign": "#"}
SUMMARY = "SELECT count(*) n, avg(id) a, avg(qty) b, avg(price) c, avg(score) d, max(day) e FROM data"


def fault(path, delimiter):
    """Say what is wrong, unless the delimiter is right and every record is a row, a header or reported."""
    try:
        table = read_table(path)
    except SkillError as error:
        return error.message
    if table.metadata["delimiter"] != delimiter:
        return f"delimiter {table.metadata['delimiter']!r}"
    with path.open(encoding=table.metadata["encoding"], newline="") as file:
        records = sum(any(map(str.strip, row)) for row in csv.reader(file, delimiter=delimiter))
    reported = sum(
        each["count"] for each in table.metadata.get("rows_left_out", []) if each["reason"] != "empty"
    )
    headers = records - table.frame.collect().height - reported
    return None if 0 <= headers <= 2 else f"{headers} rows unaccounted for"


def quality(corpus):
    with (corpus / "csv/pollock.expected.psv").open(newline="") as file:
        expected = {row["file_name"]: row["delimiter"] for row in csv.DictReader(file, delimiter="|")}
    faults = {name: fault(corpus / "csv/pollock" / name, DELIMITERS[word]) for name, word in expected.items()}
    print(f"Real CSV files read right: {list(faults.values()).count(None)} of {len(faults)}")
    for name in filter(faults.get, faults):
        print(f"    {name}: {faults[name][:100]}")
    for path in sorted((corpus / "xlsx").iterdir()):
        started = time.perf_counter()
        try:
            outcome = f"{read_table(path).rows} rows"
        except SkillError as error:
            outcome = error.message
        print(f"{path.name}: {outcome}, {readable(time.perf_counter() - started)}")


def write_sales(path, count):
    random, step = np.random.default_rng(0), min(count, 10**6)
    with path.open("wb") as file:
        for start in range(0, count, step):
            columns = {
                "id": np.arange(start, start + step),
                "day": pl.Series(random.integers(18_000, 20_000, step)).cast(pl.Date),
                "region": random.choice(["north", "south", "east", "west"], step),
                "qty": random.integers(1, 500, step),
                "price": random.uniform(0, 1000, step).round(2),
                "score": random.normal(size=step).round(4),
            }
            pl.DataFrame(columns).write_csv(file, include_header=not start)


async def speed(folder):
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=folder)) as runtime:

        async def ours():
            arguments = {"sql": SUMMARY, "file_path": "sales.csv"}
            return (await runtime.executor.execute("data-processor.query", arguments)).unwrap()

        async def pandas():
            pd.read_csv(folder / "sales.csv").describe()

        write_sales(folder / "sales.csv", 100)
        figure("A query of 100 rows", (await race({"ours": ours}))["ours"], "s")
        write_sales(folder / "sales.csv", 10**6)
        report("A million rows, read and averaged", await race({"Skillyard": ours, "pandas": pandas}), 2)
        write_sales(folder / "sales.csv", 10**7)
        result = await ours()
        peak = runtime.executor.history.get(result.call_id).peak_memory_mb
        figure("A query of ten million rows", result.duration_ms / 1000, "s")
        figure("Its memory, with the mapped file", peak, "MB")


if __name__ == "__main__":
    quality(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(speed(Path(folder)))
