"""The speed of a summary and a query on files of several shapes: python benchmarks/tables.py [SHAPE ...]

The peer is pandas in this process, which is warm. Each of Skillyard's calls runs in a fresh confined process.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from timing import figure, race, report

from skillyard import Runtime, SkillsConfig

REGIONS = ["north", "south", "east", "west"]


def shapes(count=10**6):
    """Each has `region` and `price`, which the query uses."""
    random = np.random.default_rng(0)

    def base(rows):
        return {"region": random.choice(REGIONS, rows), "price": random.uniform(0, 1000, rows).round(2)}

    def words(rows, length):
        vocabulary = pl.Series(["".join(random.choice(list("aeiourstlmn"), 6)) for _ in range(3000)])
        parts = pl.DataFrame(
            {str(place): vocabulary.gather(random.integers(0, 3000, rows)) for place in range(length)}
        )
        return parts.select(pl.concat_str(pl.all(), separator=" ")).to_series()

    def days(rows):
        return pl.Series(random.integers(18_000, 20_000, rows)).cast(pl.Date)

    return {
        "narrow": lambda: {"id": np.arange(count), **base(count), "qty": random.integers(1, 500, count)},
        "dated": lambda: {"day": days(count), **base(count), "qty": random.integers(1, 500, count)},
        "numbers": lambda: (
            base(count) | {f"x{place}": random.normal(size=count).round(4) for place in range(6)}
        ),
        "wide": lambda: (
            base(count // 20) | {f"x{place}": random.integers(0, 9999, count // 20) for place in range(120)}
        ),
        "text": lambda: (
            base(count // 2) | {"name": words(count // 2, 1), "remark": words(count // 2, 6) + ", ok"}
        ),
    }


async def compare(runtime, path, shape):
    async def summary():
        return (
            await runtime.executor.execute("data-analyzer.analyze_csv_data", {"file_path": path.name})
        ).unwrap()

    async def query():
        arguments = {"sql": "SELECT region, avg(price) FROM data GROUP BY region", "file_path": path.name}
        return (await runtime.executor.execute("data-processor.query", arguments)).unwrap()

    async def pandas_summary():
        pd.read_csv(path).describe(include="all")

    async def pandas_query():
        pd.read_csv(path).groupby("region")["price"].mean()

    report(f"Summary, {shape}", await race({"Skillyard": summary, "pandas": pandas_summary}, 0.01), 2)
    report(f"Query, {shape}", await race({"Skillyard": query, "pandas": pandas_query}, 0.01), 2)


async def main(folder, wanted):
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=folder)) as runtime:

        async def query():
            arguments = {"sql": "SELECT max(day), avg(price), sum(qty) FROM data", "file_path": path.name}
            return (await runtime.executor.execute("data-processor.query", arguments)).unwrap()

        path = folder / "table.csv"
        for shape, columns in shapes().items():
            if shape in wanted or not wanted:
                pl.DataFrame(columns()).write_csv(path)
                await compare(runtime, path, shape)
        if wanted:
            return
        pl.DataFrame(shapes(100)["dated"]()).write_csv(path)
        figure("A query of 100 rows", (await race({"ours": query}))["ours"], "s")
        pl.DataFrame(shapes(10**7)["dated"]()).write_csv(path)
        result = await query()
        figure("A query of ten million rows", result.duration_ms / 1000, "s")
        figure(
            "Its memory, with the mapped file",
            runtime.executor.history.get(result.call_id).peak_memory_mb,
            "MB",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder), sys.argv[1:]))
