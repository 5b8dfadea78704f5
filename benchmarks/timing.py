"""Times rivals in turns, so that a noisy machine slows each of them alike, and reports the results.

Each result is printed. Under all.py it is also added, as a line of JSON, to the file that RESULTS names.
"""

import asyncio
import json
import os
import statistics
import time
from contextlib import suppress

ROUNDS = 7
_WARM_UP_SECONDS = 2
RESULTS = "SKILLYARD_BENCHMARK_RESULTS"


async def race(rivals, seconds=0.3, rounds=ROUNDS):
    """The median time of one call for each rival: a function that gives something to await."""
    for call in rivals.values():
        started = time.perf_counter()
        for _ in range(4):
            if time.perf_counter() - started < _WARM_UP_SECONDS:
                await call()
    measured = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            calls, batch, started = 0, 1, time.perf_counter()
            while (elapsed := time.perf_counter() - started) < seconds:
                for _ in range(batch):
                    await call()
                calls += batch
                batch = max(1, calls // 4)
            measured[name].append(elapsed / calls)
    return {name: statistics.median(times) for name, times in measured.items()}


async def race_with_pauses(rivals, rounds=40):
    """As an agent calls: the machine has finished with the last call before the next one comes."""
    times = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            await asyncio.sleep(0.05)
            started = time.perf_counter()
            await call()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(each) for name, each in times.items()}


def report(title, times, target):
    """Each time, and how much faster Skillyard is than the best of the others. `target` may be None."""
    peer = min((name for name in times if name != "Skillyard"), key=times.get)
    ratio = times[peer] / times["Skillyard"]
    met = None if target is None else ratio >= target
    figures = ", ".join(f"{name} {readable(seconds)}" for name, seconds in times.items())
    print(f"{title}: {figures}\n    {ratio:.2f}x{_verdict(f'{target}x', met)}", flush=True)
    _keep(
        title=title,
        value=readable(times["Skillyard"]),
        peer=peer,
        peer_value=readable(times[peer]),
        ratio=ratio,
        target=target,
        met=met,
    )


def figure(title, value, unit, *, at_most=None, at_least=None):
    """A result that has no peer. The unit `s` is shown in whichever unit reads best."""

    def shown(number):
        return readable(number) if unit == "s" else f"{round(number, 2 if number < 10 else 1):g} {unit}"

    target = met = None
    if at_most is not None:
        target, met = f"at most {shown(at_most)}", value <= at_most
    elif at_least is not None:
        target, met = f"at least {shown(at_least)}", value >= at_least
    print(f"{title}: {shown(value)}{_verdict(target, met)}", flush=True)
    _keep(title=title, value=shown(value), target=target, met=met)


def not_run(title, needs):
    print(f"{title}: not run. It needs {needs}.", flush=True)
    _keep(title=title, needs=needs)


def readable(seconds):
    if abs(seconds) < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def family_cpu():
    """The processor time of this process and its descendants, living or waited for, without this count's."""
    import psutil

    started, total = time.process_time(), sum(os.times()[2:4])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            # The clock that clock_getcpuclockid names on Linux, since /proc counts in ticks of 10 ms.
            total += time.clock_gettime(~process.pid << 3 | 2) + sum(process.cpu_times()[2:4])
    total += started - family_cpu.spent
    family_cpu.spent += time.process_time() - started
    return total


family_cpu.spent = 0.0


def _verdict(target, met):
    return "" if met is None else f" (target {target}: {'met' if met else 'MISSED'})"


def _keep(**result):
    if path := os.environ.get(RESULTS):
        with open(path, "a") as file:
            print(json.dumps(result), file=file)
