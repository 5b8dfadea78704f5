"""Every built-in skill and runner, the shell, undo, the gateway, files and jobs, on small and large inputs.

    python benchmarks/sweep.py [--only TEXT ...] [--fronts Python CLI HTTP MCP] [--save FILE]
    python benchmarks/sweep.py --show FILE ...

It needs the extras `all` and `bench`, nats-server and PostgreSQL. It makes its own inputs and servers, keeps
the default limits and checks every answer. The large input is ten times the usual one, which one front also
runs. No local model is installed; language.py times those.

Time is processor time, of this process and all that it started, so it counts the client and the servers.
The CLI is a whole command, and the other fronts are warm. It fails if a skill has no case or a case fails.
"""

import argparse
import itertools
import json
import signal
import statistics
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from sweeping import working  # noqa: F401  It adds its cases.
from sweeping.cases import CASES
from sweeping.fronts import FRONTS, CallError, python
from sweeping.stage import stage
from timing import family_cpu, readable

WARM_UP, SECONDS, MOST_CALLS, SHOWN = 2, 0.2, 500, 12
LONG_SECONDS = 0.5
"""A call that takes longer is timed once."""
SMALL, USUAL, LARGE = "small", "usual", "large"
MOST_GROWTH = 1.3
"""Of the time, against the input's. Sorting, at n log n, grows a little faster than its input."""
NUMBERS = itertools.count()


def measure(call, case, size, site, is_warm):
    arguments, check = case.job(size)
    earlier = case.each_time(size) if case.each_time else ()
    if "url" in arguments:  # The site makes each page once, which is no part of the call.
        build_opener(ProxyHandler({})).open(arguments["url"].format(site=site)).close()

    def job():
        for step in earlier:
            call(*step)
        places = {key: arguments[key] for key in arguments.keys() & {"url", "destination"}}
        filled = {key: place.format(site=site, new=next(NUMBERS)) for key, place in places.items()}
        return case.calls(call, arguments) if case.calls else call(case.skill, arguments | filled)

    def run(seconds):
        answers, times, before = [], [], family_cpu()
        while not times or (sum(times) < seconds and len(times) < MOST_CALLS):
            started = time.perf_counter()
            answers[1:] = [job()]  # The first and the last. To keep more would time the allocator.
            times.append(time.perf_counter() - started)
        cpu = (family_cpu() - before) / len(times)
        for answer in answers:
            if not check(output := answer() if callable(answer) else answer):
                raise CallError(f"a wrong answer: {output!r}")
        return {"cpu": cpu, "wall": statistics.median(times), "mb": getattr(call, "peak_mb", None)}

    if is_warm and size == case.small:
        for _ in range(WARM_UP):
            run(0)
        return run(SECONDS)
    once = run(0)
    return run(SECONDS) if is_warm and once["cpu"] < LONG_SECONDS else once


def prepare(config, cases, factor):
    with python(config) as call:
        skills = {entry.definition.name for entry in call.runtime.registry.entries()}
        builtin = {name for name in skills if not name.startswith(("script", "remote", "granted", "keyed"))}
        if missing := builtin - {case.skill for case in CASES}:
            sys.exit(f"Add a case to sweeping/cases.py for: {', '.join(sorted(missing))}")
        for case in cases:
            for size in sizes_of(case, factor).values() if case.once else ():
                for step in case.once(size):
                    call(*step)


def sizes_of(case, factor):
    grows = case.usual > case.small
    return {SMALL: case.small} | ({USUAL: case.usual, LARGE: case.usual * factor} if grows else {})


def sweep(cases, fronts, factor):
    with tempfile.TemporaryDirectory() as top, stage(Path(top)) as (config, site):
        (workspace := Path(top, "workspace")).mkdir()
        with chdir(workspace):
            prepare(config, cases, factor)
            for front in fronts:
                with FRONTS[front](config) as call:
                    for case in cases:
                        if case.only_front in ("", front):
                            yield from run_case(call, front, case, site, factor)


def run_case(call, front, case, site, factor):
    for label, size in sizes_of(case, factor).items():
        if label == USUAL and front != (case.only_front or "Python"):
            continue
        row = {
            "case": case.title,
            "front": front,
            "size": label,
            "count": size,
            "input": f"{size:,} {case.unit}",
        }
        try:
            row |= measure(call, case, size, site, is_warm=front != "CLI")
        except Exception as error:
            row["error"] = f"{type(error).__name__}: {error}"[:400]
        outcome = row.get("error") or readable(row["cpu"])
        print(f"{front}, {case.title}, {row['input']}: {outcome}", file=sys.stderr, flush=True)
        yield row


def ranking(title, lines):
    if lines:
        print(f"\n{title}")
    for _, line in sorted(lines, reverse=True)[:SHOWN]:
        print(f"    {line}")


def show(rows):
    done = {(row["case"], row["front"], row["size"]): row for row in rows if "error" not in row}
    growth, memory, slowest, added = [], [], [], {front: [] for front in FRONTS}
    for (case, front, size), row in done.items():
        name = f"{case}, {row['input']}"
        if front != "Python" and (base := done.get((case, "Python", size))):
            more = row["cpu"] - base["cpu"]
            added[front].append((more, f"{more * 1e3:+8.1f} ms over {readable(base['cpu']):>10}  {name}"))
        elif size == LARGE and (usual := done.get((case, front, USUAL))):
            times = row["cpu"] / usual["cpu"]
            fault = "  FASTER THAN ITS JOB" * (times > MOST_GROWTH * row["count"] / usual["count"])
            growth.append((times, f"{times:5.1f}x to {readable(row['cpu']):>10}  {name}{fault}"))
            slowest.append((row["cpu"], f"{readable(row['cpu']):>10}  {name}"))
            if row["mb"] and usual["mb"]:
                times = row["mb"] / usual["mb"]
                memory.append((times, f"{times:5.1f}x to {row['mb']:5.0f} MB  {name}"))
    ranking("Time on the large input, against the usual one", growth)
    ranking("The worker's peak memory, likewise", memory)
    ranking("The slowest on the large input", slowest)
    for front, lines in added.items():
        median = statistics.median([more for more, _ in lines] or [0])
        ranking(f"What {front} adds to Python (median {median * 1e3:.1f} ms)", lines)
    print(f"\n{len(done)} of {len(rows)} measurements gave the right answer.")
    for row in rows:
        if "error" in row:
            print(f"FAILED {row['front']}, {row['case']}, {row['input']}: {row['error']}")
    return len(done) == len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="a part of a case's title")
    parser.add_argument("--fronts", nargs="+", default=list(FRONTS), choices=FRONTS)
    parser.add_argument("--factor", type=int, default=10, help="of the large input to the usual one")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write the measurements as JSON")
    parser.add_argument("--show", type=Path, nargs="+", metavar="FILE", help="rank saved measurements")
    options = parser.parse_args()
    if options.show:
        saved = [row for file in options.show for row in json.loads(file.read_text())]
        return show([*{(row["case"], row["front"], row["size"]): row for row in saved}.values()])
    if not (cases := [case for case in CASES if any(text in case.title for text in options.only)]):
        parser.error("--only matches no case.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers end too.
    rows, file = [], options.save and options.save.absolute()
    for row in sweep(cases, options.fronts, options.factor):
        rows.append(row)
        if file:
            file.write_text(json.dumps(rows, indent=1))
    return show(rows)


if __name__ == "__main__":
    sys.exit(not main())
