"""The analysis packs against NIST's certified values, NAB's labelled anomalies, and pandas' speed.

    pip install ".[data,bench]" && python benchmarks/analysis.py CORPUS [nist] [nab] [speed] [scale]

CORPUS holds NIST's StRD files under stats/{regression,anova,univariate}, and NAB's series under timeseries/,
in NAB's own folders and with its combined_windows.json. Every call goes through the executor, confined.
"""

import asyncio
import json
import math
import re
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from timing import figure, race, report

from skillyard import Runtime, SkillsConfig


async def call(runtime, name, **arguments):
    pack = "pattern-detector" if name.startswith("detect") else "data-analyzer"
    return (await runtime.executor.execute(f"{pack}.{name}", arguments)).unwrap()


def digits(found, certified):
    error = abs(found - float(certified)) / (abs(float(certified)) or 1)
    return min(15, -math.log10(error)) if error else 15


def rows_of(text):
    lines = re.split(r"^Data:.*$", text, flags=re.MULTILINE)[-1].splitlines()
    return [list(map(float, line.split())) for line in lines if re.fullmatch(r"[-+.\dE\s]*\d\.?\s*", line)]


async def nist(runtime, corpus):
    for file in sorted(corpus.glob("stats/regression/*.dat")):
        text = file.read_text()
        certified = re.findall(r"^\s*B(\d+)\s+(\S+)\s+(\S+)\s*$", text, re.MULTILINE)
        y, *xs = map(list, zip(*rows_of(text), strict=True))
        data = {"y": y} | {f"x{place}": x for place, x in enumerate(xs)}
        model = {"degree": int(certified[-1][0]) if len(xs) == 1 else 1, "intercept": certified[0][0] == "0"}
        fit = (await call(runtime, "fit_regression", data=data, target="y", **model)).output
        pairs = list(zip(fit["coefficients"], certified, strict=True))
        estimates = min(digits(term["estimate"], known[1]) for term, known in pairs)
        errors = min(digits(term["std_error"], known[2]) for term, known in pairs)
        r_squared = digits(fit["r_squared"], re.search(r"R-Squared\s+(\S+)", text)[1])
        print(f"{file.stem}: digits in estimates {estimates:.1f}, errors {errors:.1f}, R2 {r_squared:.1f}")
    for file in sorted(corpus.glob("stats/anova/*.dat")):
        text = file.read_text()
        rows = rows_of(text)
        if len(rows[0]) == 2 and rows[0][0] == rows[1][0]:
            sample = {"data": [{"group": group, "y": y} for group, y in rows], "group": "group"}
        else:
            sample = {"data": [dict(zip(map(str, rows[0]), row, strict=True)) for row in rows[1:]]}
        found = (await call(runtime, "anova", **sample)).output["table"]["f"]
        certified = re.search(r"^Between.*\s(\S+)\s*$", text, re.MULTILINE)[1]
        print(f"{file.stem}: digits in F {digits(found, certified):.1f}")
    for file in sorted(corpus.glob("stats/univariate/*.dat")):
        text = file.read_text()
        found = (await call(runtime, "calculate_statistics", data=[row[0] for row in rows_of(text)])).output
        mean, std = (
            re.search(rf"^Sample {name}.*:\s+(\S+)", text, re.MULTILINE)[1] for name in ("Mean", "St")
        )
        right = digits(found["mean"], mean), digits(found["std"], std)
        print(f"{file.stem}: digits in mean {right[0]:.1f}, std {right[1]:.1f}")


async def nab(runtime, corpus):
    labels = json.loads((corpus / "timeseries/combined_windows.json").read_text())
    totals = np.zeros(4, int)
    for file in sorted(corpus.glob("timeseries/*/*.csv")):
        windows = [
            list(map(datetime.fromisoformat, ends)) for ends in labels[f"{file.parent.name}/{file.name}"]
        ]
        found = (await call(runtime, "detect_anomalies", file_path=str(file), limit=10_000)).output[
            "anomalies"
        ]
        times = pl.read_csv(file, columns=["timestamp"], try_parse_dates=True).to_series().to_list()
        spans = [[datetime.fromisoformat(each[end]) for end in ("start", "end")] for each in found]
        peaks = [times[each["row"] - 1] for each in found]
        flagged = [moment for moment in times if is_within(moment, spans)]
        hits = sum(any(is_within(peak, [window]) for peak in peaks) for window in windows)
        false = [sum(not is_within(moment, windows) for moment in moments) for moments in (peaks, flagged)]
        totals += (counts := [hits, len(windows), *false])
        print("{}: {} of {} windows; outside them {} anomalies, {} points".format(file.stem, *counts))
    print("All: {} of {} windows; outside them {} anomalies, {} points".format(*totals))


def is_within(moment, spans):
    return any(start <= moment <= end for start, end in spans)


def write_orders(path, rows):
    random = np.random.default_rng(0)
    columns = {
        "id": np.arange(rows),
        "time": (1_600_000_000_000 + 10_000 * np.arange(rows)).astype("datetime64[ms]"),
        "region": pl.Series(["north", "south", "east", "west"]).gather(random.integers(0, 4, rows)),
        "units": random.poisson(20, rows),
        "price": random.lognormal(3, 0.5, rows).round(2),
        "score": random.normal(size=rows).round(4),
    }
    pl.DataFrame(columns).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


async def speed(runtime, _):
    import pandas

    for rows in (100, 1_000_000):
        write_orders(path := runtime.config.workspace / "orders.csv", rows)

        async def theirs(path=path):
            return pandas.read_csv(path).describe()

        async def ours(path=path):
            return (await call(runtime, "analyze_csv_data", file_path=str(path))).output

        assert math.isclose((await ours())["columns"][4]["mean"], (await theirs())["price"]["mean"])
        report(f"Summary of {rows:,} rows", await race({"Skillyard": ours, "pandas": theirs}), 2)
    small = {"data": list(range(100))}
    rivals = {
        "calculate_statistics": lambda: call(runtime, "calculate_statistics", **small),
        "t_test": lambda: call(runtime, "t_test", mu=1, **small),
        "detect_anomalies": lambda: call(runtime, "detect_anomalies", **small),
    }
    for name, seconds in (await race(rivals, 0.1)).items():
        figure(f"{name} of 100 numbers", seconds, "s")


async def scale(runtime, _):
    jobs = [("analyze_csv_data", {"analysis_type": kind}) for kind in ("summary", "correlation", "complete")]
    jobs += [("fit_regression", {"target": "price", "predictors": ["units", "score", "region"]})]
    jobs += [("anova", {"columns": ["price"], "group": "region"})]
    jobs += [(f"detect_{name}", {"column": "score"}) for name in ("trend", "change_points", "anomalies")]
    for rows in (1_000_000, 10_000_000):
        write_orders(path := runtime.config.workspace / "orders.csv", rows)
        for name, arguments in jobs:
            started = time.perf_counter()
            try:
                result = await call(runtime, name, file_path=str(path), **arguments)
                outcome = f"{runtime.executor.history.get(result.call_id).peak_memory_mb:.0f} MB"
            except Exception as error:
                outcome = error
            print(f"{name} {arguments} on {rows:,} rows: {time.perf_counter() - started:.1f} s, {outcome}")


async def main(corpus, *names):
    parts = {part.__name__: part for part in (nist, nab, speed, scale)}
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(corpus).resolve()
        config = SkillsConfig(enable_builtin=True, workspace=Path(folder), read_paths=[corpus])
        async with Runtime(config) as runtime:
            for name in names or parts:
                await parts[name](runtime, corpus)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
