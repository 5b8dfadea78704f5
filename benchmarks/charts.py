"""Times generate_chart through the executor, with and without namespaces. It makes its own data."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import figure

from skillyard import Runtime, SkillsConfig

SMALL = {"chart_type": "bar", "data": {"North": 3, "South": 5, "East": 4}}
TO_FILE = {"output_path": "chart.png", "overwrite": True}
MILLION = {"file_path": "million.csv", "x": "x", "y": ["y"]}
CALLS = {
    "bar, returned": (SMALL, 7),
    "bar, to a file": (SMALL | TO_FILE, 7),
    "Chinese bar, to a file": ({"chart_type": "bar", "data": {"北京": 3, "上海": 5}} | TO_FILE, 3),
    "line of a million CSV rows": (MILLION | {"chart_type": "line"}, 1),
    "scatter of a million CSV rows": (MILLION | {"chart_type": "scatter"}, 1),
}


async def seconds(runtime: Runtime, call: dict) -> float:
    start = time.perf_counter()
    (await runtime.executor.execute("chart_generator", call)).unwrap()
    return time.perf_counter() - start


async def main(folder: Path) -> None:
    values = np.random.default_rng(0).normal(size=10**6).round(4)
    pl.DataFrame({"x": np.arange(10**6), "y": values}).write_csv(folder / "million.csv")
    for namespaces in (True, False):
        async with Runtime(
            SkillsConfig(enable_builtin=True, workspace=folder, namespaces=namespaces)
        ) as runtime:
            without = "" if namespaces else ", without namespaces"
            figure(f"The first chart{without}", await seconds(runtime, SMALL), "s")
            for name, (call, repeats) in CALLS.items():
                times = [await seconds(runtime, call) for _ in range(repeats)]
                figure(f"A {name}{without}", statistics.median(times), "s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
