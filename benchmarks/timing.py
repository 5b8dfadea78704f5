"""Times rivals in turns, so that a noisy machine slows each of them alike."""

import statistics
import time

ROUNDS = 7


async def race(rivals, seconds=0.3):
    """The median time of one call for each rival: a function that gives something to await."""
    for call in rivals.values():
        for _ in range(4):
            await call()
    rounds = {name: [] for name in rivals}
    for _ in range(ROUNDS):
        for name, call in rivals.items():
            calls, batch, started = 0, 1, time.perf_counter()
            while (elapsed := time.perf_counter() - started) < seconds:
                for _ in range(batch):
                    await call()
                calls += batch
                batch = max(1, calls // 4)
            rounds[name].append(elapsed / calls)
    return {name: statistics.median(times) for name, times in rounds.items()}


def report(title, times, target):
    """Prints each time, and how much faster Skillyard is than the best of the others."""
    best_peer = min(seconds for name, seconds in times.items() if name != "Skillyard")
    ratio = best_peer / times["Skillyard"]
    figures = ", ".join(f"{name} {readable(seconds)}" for name, seconds in times.items())
    print(
        f"{title}: {figures}\n    {ratio:.1f}x (target {target}x: {'met' if ratio >= target else 'MISSED'})"
    )


def readable(seconds):
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"
