"""Change points: split the series into straight pieces, then undo each split that noise could explain."""

import heapq
from itertools import pairwise

import numpy as np
from numpy.polynomial import Polynomial

from . import Result
from .seasons import separate_seasons
from .series import Series, block_means, moving_median, persistence, resolution, spread
from .source import Array

_SHORTEST = 4
LEAST = 2 * _SHORTEST
_MOST = 100
_BLOCKS = 20_000


class _Pieces:
    """Fits a level, or a line, to any stretch in constant time."""

    def __init__(self, times: Array, values: Array, sloped: bool) -> None:
        self.times, self.values = (times - times.mean()) / np.ptp(times), values - values.mean()
        t, y = self.times, self.values
        self.sums = np.pad(np.cumsum([np.ones(len(t)), t, t * t, y, t * y], axis=1), ((0, 0), (1, 0)))
        self.sloped = sloped
        self.penalty = 2.5 * np.log(len(t)) + 9

    def explained(self, start: Array | int, end: Array | int, noise: float) -> Array:
        """The fall in squared error that a fit brings. A slope must earn its place."""
        n, t, tt, y, ty = self.sums[:, np.atleast_1d(end)] - self.sums[:, np.atleast_1d(start)]
        by_slope = (ty - t * y / n) ** 2 / np.maximum(tt - t * t / n, 1e-12) * self.sloped
        total: Array = y * y / n + np.maximum(by_slope - noise * self.penalty / 3, 0)
        return total

    def best_split(self, start: int, end: int, noise: float) -> tuple[float, int]:
        cuts = np.arange(start + _SHORTEST, end - _SHORTEST + 1)
        if not len(cuts):
            return 0.0, start
        gains = self.explained(start, cuts, noise) + self.explained(cuts, end, noise)
        return float(gains.max() - self.explained(start, end, noise)[0]), int(cuts[gains.argmax()])

    def residuals(self, edges: list[int]) -> Array:
        pieces = [(self.times[a:b], self.values[a:b]) for a, b in pairwise(edges)]
        return np.concatenate([y - _line(t, y)[1] if self.sloped else y - y.mean() for t, y in pieces])

    def is_one_curve(self, residuals: Array, cuts: int, noise: float) -> bool:
        """Whether a polynomial says as much more simply. Smooth growth has no moment of change."""
        price = noise * self.penalty / 3
        for degree in range(2, min(8, len(residuals) // 4)):
            curve = Polynomial.fit(self.times, self.values, degree, full=True)[0]
            error = np.square(self.values - curve(self.times)).sum()
            if error + degree * price < residuals @ residuals + (2 * cuts + 0.5) * price:
                return True
        return False


def _line(times: Array, values: Array) -> tuple[float, Array]:
    centred = times - times.mean()
    slope = float(centred @ (values - values.mean()) / (centred @ centred)) if centred.any() else 0.0
    return slope, values.mean() + slope * centred


def _candidates(pieces: _Pieces, noise: float) -> list[int]:
    """Binary segmentation. Halves and quarters are searched too, where a short excursion would not show."""

    def best(start: int, end: int) -> tuple[float, int, int, int]:
        parts = [(start, end)]
        for count in (2, 4, 8, 16):
            marks = np.linspace(start, end, 2 * count + 1).astype(int).tolist()
            parts += zip(marks, marks[2:], strict=False) if end - start >= 16 * count else []
        gain, cut = max(pieces.best_split(*part, noise) for part in parts)
        return -gain, cut, start, end

    edges = [0, len(pieces.values)]
    queue = [best(*edges)]
    while len(edges) < 2 * _MOST and -queue[0][0] > noise * pieces.penalty * 0.7:
        _, cut, start, end = heapq.heappop(queue)
        edges.append(cut)
        heapq.heappush(queue, best(start, cut))
        heapq.heappush(queue, best(cut, end))
    return sorted(edges)


def _long_run_variance(residuals: Array, pieces: int) -> float:
    """The noise that a long mean is subject to: more than the variance, where each value follows the last."""
    estimates = []
    for width in (1, 4, 16):
        count = len(residuals) // width
        if width == 1 or count >= 20 * pieces:
            means = block_means(residuals, count)
            memory = persistence(means)
            memory = float(np.clip(memory + pieces * (1 + 5 * memory) / count, 0, 1 - 1 / count))
            variance = means.var() * count / max(1, count - 2 * pieces)
            estimates.append(width * variance * (1 + memory) / (1 - memory))
    return float(max(estimates))


def _segment(times: Array, values: Array, sloped: bool, tiny: float) -> list[int]:
    count = min(len(values), _BLOCKS)
    pieces = _Pieces(block_means(times, count), block_means(values, count), sloped)
    floor = max(tiny**2, float(pieces.values.var()) * 1e-6)
    edges = _candidates(pieces, max(spread(np.diff(pieces.values)) ** 2 / 2, floor))
    while len(edges) > 2:
        cuts, residuals = np.array(edges), pieces.residuals(edges)
        noise = max(_long_run_variance(residuals, len(edges) - 1), floor)
        apart = pieces.explained(cuts[:-1], cuts[1:], noise)
        gains = apart[:-1] + apart[1:] - pieces.explained(cuts[:-2], cuts[2:], noise)
        # A split in a loud part has more noise to beat.
        loudness = (
            np.add.reduceat(residuals**2 + floor, cuts[:-1]) / np.diff(cuts) / (residuals.var() + floor)
        )
        gains /= np.maximum(1, np.maximum(loudness[:-1], loudness[1:]))
        weakest = int(gains.argmin()) + 1
        if gains[weakest - 1] > noise * pieces.penalty:
            if sloped and pieces.is_one_curve(residuals, len(edges) - 2, noise):
                edges = [0, count]
            break
        del edges[weakest]
        for index in range(max(1, weakest - 1), min(weakest + 1, len(edges) - 1)):
            edges[index] = pieces.best_split(edges[index - 1], edges[index + 1], noise)[1]
    bounds = np.linspace(0, len(values), count + 1).astype(int)
    if count == len(values):
        return edges
    return [0, *(_pinpoint(values, bounds, edge) for edge in edges[1:-1]), len(values)]


def _pinpoint(values: Array, bounds: Array, edge: int) -> int:
    """From the edge of a block to the very value."""
    start, end = bounds[edge - 2], bounds[edge + 2]
    sums = np.cumsum(values[start:end] - values[start:end].mean())[:-1]
    before = np.arange(1, end - start)
    return int(start + 1 + np.argmax(sums**2 / (before * (end - start - before))))


def find_change_points(series: Series) -> Result:
    _, values = separate_seasons(series)
    times, tiny = series.times, resolution(series.values)
    usual = moving_median(values, 2 * _SHORTEST - 1)
    for end in (slice(_SHORTEST - 1), slice(1 - _SHORTEST, None)):
        usual[end] = values[end]  # A steep series is far from its median here.
    limit = 4 * spread(values - usual) + tiny
    clipped = values - usual
    np.clip(clipped, -limit, limit, out=clipped)
    clipped += usual
    del usual, values
    edges = _segment(times, clipped, True, tiny)
    changes = {cut: _shift(series, clipped, a, cut, b) for a, cut, b in _triples(edges)}
    # Steps from value to value are free of trend. The jumps found above are no part of the spread.
    residuals = np.diff(clipped, prepend=2 * clipped[0] - clipped[1]) / np.sqrt(2)
    del clipped
    residuals[edges[1:-1]] = 0
    residuals -= np.median(residuals)
    sizes = np.sqrt(np.abs(residuals))  # Roots bring the skewed sizes close to normal.
    for a, cut, b in _triples(_segment(times, sizes, False, np.sqrt(tiny))):
        before, after = float(residuals[a:cut].std()), float(residuals[cut:b].std())
        reach = min(cut - a, b - cut) / 10
        if max(before, after) > 1.5 * min(before, after) and all(abs(cut - edge) > reach for edge in edges):
            changes[cut] = {"kind": "spread", "before": before, "after": after}
    result = series.about("change_points")
    if len(edges) > _MOST:
        result["notes"].append(
            "The series changes so often that some changes may be missing. Take a part of it."
        )
    return result | {
        "change_points": [series.place(cut) | changes[cut] for cut in sorted(changes)],
        "segments": [
            {"start": series.time(a), "end": series.time(b - 1), "n": b - a}
            | {"mean": float(series.values[a:b].mean()), "std": float(series.values[a:b].std(ddof=1))}
            for a, b in pairwise(edges)
        ],
    }


def _triples(edges: list[int]) -> list[tuple[int, int, int]]:
    return list(zip(edges, edges[1:], edges[2:], strict=False))


def _shift(series: Series, values: Array, start: int, cut: int, end: int) -> Result:
    """A jump in level, or a turn where the two lines nearly meet."""
    times = series.times
    (early, left), (late, right) = (_line(times[a:b], values[a:b]) for a, b in ((start, cut), (cut, end)))
    reach = min(times[cut] - times[start], times[end - 1] - times[cut])
    if abs(right[0] - left[-1] - early * (times[cut] - times[cut - 1])) < abs(late - early) * reach / 3:
        unit, length = series.unit
        return {"kind": "slope", "before": early * length, "after": late * length, "per": unit}
    is_flat = max(np.ptp(left), np.ptp(right)) < abs(right.mean() - left.mean()) / 2
    before, after = (left.mean(), right.mean()) if is_flat else (left[-1], right[0])
    return {"kind": "level", "before": float(before), "after": float(after)}
