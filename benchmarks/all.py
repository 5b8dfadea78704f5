"""Runs every comparison beside its peer, prints one table, and draws the README's chart.

    python benchmarks/all.py [PART ...] [--corpus DIR] [--skills DIR] [--summaries DIR] [--tree DIR]

A part that lacks its folder is named as not run, and one that fails does not stop the rest. Each part's
results replace its earlier ones in the results file, so parts can be run apart. `--show` runs nothing.
It exits with 1 if a part failed. A missed target is a result, and no failure.

It leaves out the measurements of quality, and sweep.py, soak.py, conversion.py and model_endpoint.py.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed_chart import draw
from timing import RESULTS

HERE = Path(__file__).resolve().parent
# By script: its group, and its arguments. {NAME} is the value of the option --NAME.
PARTS = {
    "calls": ("Calls", ""),
    "code_mode": ("Calls", ""),
    "wasm": ("Calls", ""),
    "shell": ("Calls", ""),
    "workspaces": ("Calls", ""),
    "undo": ("Calls", ""),
    "gateway": ("Calls", ""),
    "remote": ("Calls", ""),
    "serving": ("Fronts", ""),
    "mcp_calls": ("Fronts", "--rounds 7"),
    "compose": ("Fronts", ""),
    "loading": ("Loading and search", "{skills}"),
    "search": ("Loading and search", "{corpus}/toole --speed-only"),
    "documents": ("Built-in skills", "{corpus} pdf docx"),
    "analysis": ("Built-in skills", "{corpus} speed"),
    "tables": ("Built-in skills", ""),
    "crawling": ("Built-in skills", ""),
    "backup": ("Built-in skills", "{tree}"),
    "organizing": ("Built-in skills", "--sizes 10000 --peer {organize}"),
    "writing": ("Built-in skills", "{summaries} --speed-only"),
    "sizing": ("Memory", ""),
    "charts": ("Built-in skills", ""),
    "language": ("Built-in skills", "{corpus} speed"),
    "social": ("Built-in skills", ""),
}


def run(part, options):
    given = {name: path.absolute() for name, path in vars(options).items() if isinstance(path, Path)}
    try:
        words = [word.format(**given) for word in PARTS[part][1].split()]
    except KeyError as error:
        return {"results": [{"title": f"{part}.py", "needs": f"--{error.args[0]}"}]}
    print(f"\n== {part}", flush=True)
    started = time.monotonic()
    with tempfile.NamedTemporaryFile("r") as file:
        failure = execute([sys.executable, HERE / f"{part}.py", *words], file.name, options.timeout)
        results = [json.loads(line) for line in file]
    if failure or not results:
        results.append({"title": f"{part}.py", "failure": failure or "it reported nothing"})
    return {"results": results, "ended": time.strftime("%F %H:%M"), "seconds": time.monotonic() - started}


def execute(command, results, timeout):
    """Says what went wrong, if anything."""
    with subprocess.Popen(command, env=os.environ | {RESULTS: results}, process_group=0) as process:
        try:
            return process.wait(timeout) and f"exit status {process.returncode}"
        except subprocess.TimeoutExpired:
            return f"it took over {timeout:g} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def cells(result):
    if "needs" in result:
        return "", "", "", "", f"not run: needs {result['needs']}"
    if "failure" in result:
        return "", "", "", "", f"FAILED: {result['failure']}"
    verdict = {True: "met", False: "MISSED", None: ""}[result["met"]]
    if "ratio" not in result:
        return result["value"], "", "", result["target"] or "", verdict
    target = f"{result['target']}x" if result["target"] else ""
    return (
        result["value"],
        f"{result['peer']} {result['peer_value']}",
        f"{result['ratio']:,.2f}x",
        target,
        verdict,
    )


def print_table(saved):
    rows = [("Part", "Work", "Skillyard", "Peer", "Ratio", "Target", "")]
    rows += [(part, each["title"], *cells(each)) for part in saved for each in saved[part]["results"]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), sep="\n")
    verdicts = [row[-1].partition(":")[0] for row in rows]
    print(
        "\n"
        + ", ".join(
            f"{verdicts.count(word)} {word.lower()}" for word in ("met", "MISSED", "not run", "FAILED")
        )
    )
    ran = {part: run for part, run in saved.items() if "ended" in run}
    if ran:
        ends = sorted(run["ended"] for run in ran.values())
        took = ", ".join(f"{part} {run['seconds']:.0f}" for part, run in ran.items())
        print(f"Measured from {ends[0]} to {ends[-1]}. Seconds: {took}")


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"by default all of: {', '.join(PARTS)}")
    add("--corpus", type=Path, help="the public files that docs/performance.md lists")
    add("--skills", type=Path, help="published SKILL.md folders, to load")
    add("--tree", type=Path, help="about 1 GB to back up, such as a copy of site-packages")
    add("--summaries", type=Path, help="texts to summarise; see writing.py")
    add("--organize", type=Path, default=shutil.which("organize"), help="organize-tool's command")
    add("--results", type=Path, default=HERE / "results.json", help="default: benchmarks/results.json")
    add("--chart", type=Path, default=HERE.parent / "docs/images/speed.svg", help="an .svg or .png file")
    add("--timeout", type=float, default=240, help="seconds for one part (default: 240)")
    add("--show", action="store_true", help="only print and draw the saved results")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}. The parts are: {', '.join(PARTS)}")
    for name in ("corpus", "skills", "summaries", "tree", "organize"):
        if (path := getattr(options, name)) and not path.exists():
            parser.error(f"--{name}: {path} does not exist.")
    return options


def main():
    options, failed = parse(), False
    saved = json.loads(options.results.read_text()) if options.results.exists() else {}
    for part in () if options.show else options.parts or PARTS:
        outcome = run(part, options)
        failed |= any("failure" in result for result in outcome["results"])
        if "ended" in outcome or part not in saved:
            saved[part] = outcome
        else:
            print(f"\n== {part} needs {outcome['results'][0]['needs']}, so its earlier results stay.")
        options.results.write_text(json.dumps(saved, indent=1) + "\n")
    saved = {part: saved[part] for part in PARTS if part in saved}
    print_table(saved)
    groups = {}
    for part, outcome in saved.items():
        for result in outcome["results"]:
            if "ratio" in result and result["target"]:
                groups.setdefault(PARTS[part][0], []).append(result)
    if groups:
        draw(groups, options.chart)
        print(f"The chart is in {options.chart}")
    return failed


if __name__ == "__main__":
    sys.exit(main())
