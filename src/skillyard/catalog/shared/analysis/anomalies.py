"""Anomalies: values and stretches that lie beyond what the series' own noise reaches."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from . import Result
from .seasons import Season, separate_seasons
from .series import Series, moving_median, persistence, resolution, robust_line, spread, thinned
from .source import Array

LEAST = 5
_FALSE_ALARMS = {"low": 0.001, "medium": 0.02, "high": 0.5}
"""About how many a series of normal noise is allowed, whatever its length."""
_STRETCHES = (5, 21, 85)
_BLOCKS = 100
_RARE = 0.05
_HIGHEST_SCORE = 1e6
_LONGEST_PAUSE = 10
_GROWTH = 1.1
"""How far the level must move before it matters whether the seasons move with it."""
_CLEARLY_LESS = 0.9
_STRONG_SEASON = 0.5
_FEW_CYCLES = 4.5


def find_anomalies(
    series: Series, sensitivity: str = "medium", limit: int = 100, ordered: bool = True
) -> Result:
    """Values that are not `ordered` have no neighbours, trend or seasons to be judged by."""
    values = series.values
    scores, departures = (_in_time if ordered else _in_bulk)(series, _FALSE_ALARMS[sensitivity])
    flagged = np.flatnonzero(scores > 1)
    breaks = (np.diff(flagged) > 1) | (np.diff(series.times[flagged]) > _LONGEST_PAUSE * series.step)
    breaks |= not ordered
    starts = np.flatnonzero(np.r_[True, breaks][: len(flagged)])
    ends, strengths = np.r_[starts[1:], len(flagged)], np.maximum.reduceat(scores[flagged], starts)
    found = []
    for index in np.sort(np.argsort(-strengths, kind="stable")[:limit]):
        run = flagged[starts[index] : ends[index]]
        peak = run[np.abs(departures[run]).argmax()]
        found.append(
            {
                **series.place(peak),
                "value": float(values[peak]),
                "expected": float(values[peak] - departures[peak]),
                "direction": "high" if departures[peak] > 0 else "low",
                "score": float(min(strengths[index], _HIGHEST_SCORE)),
                "start": series.time(run[0]),
                "end": series.time(run[-1]),
                "points": len(run),
            }
        )
    result = series.about("anomalies")
    if not ordered:
        result["notes"][0] = "There is no time column, so each value is judged against all the others."
    if len(starts) > limit:
        result["notes"].append(f"Only the {limit:,} strongest of {len(starts):,} anomalies are listed.")
    return result | {"count": len(starts), "flagged_points": len(flagged), "anomalies": found}


def _in_bulk(series: Series, false_alarms: float) -> tuple[Array, Array]:
    departures = series.values - np.median(series.values)
    # Shuffled from sorted, so that the order of the rows has no say.
    order = np.random.default_rng(0).permutation(np.argsort(departures))
    scores = np.empty(len(order))
    scores[order] = _scores(departures[order], false_alarms, _floor(series.values))
    return scores, departures


def _in_time(series: Series, false_alarms: float) -> tuple[Array, Array]:
    """Each value is judged against the slow course, against its neighbours, and as part of a stretch."""
    values, floor = series.values, _floor(series.values)
    _, course, departures = _decomposed(series)
    if values.min() >= 0 and course.max() > _GROWTH * course.min():
        # Seasons that grow with the level are even in logarithms. The shift makes room for noughts.
        shift = 0 if values.min() else values.mean() / 20
        seasons, _, ratios = _decomposed(replace(series, values=np.log(values + shift)))
        # Under a weak season, logarithms would fit better only because they shrink the peaks.
        is_strong = any(season.strength > _STRONG_SEASON for season in seasons)
        if is_strong and _misfit((values + shift) * -np.expm1(-ratios)) < _CLEARLY_LESS * _misfit(departures):
            scores, ratios = _judged(ratios, false_alarms, floor / (np.median(values) + shift))
            return scores, (values + shift) * -np.expm1(-ratios)
    return _judged(departures, false_alarms, floor)


def _decomposed(series: Series) -> tuple[list[Season], Array, Array]:
    """Give the seasons, the slow course, and what neither explains."""
    seasons, rest = separate_seasons(series)
    bend = np.zeros(len(rest))
    if seasons and 20 <= len(rest) < _FEW_CYCLES * seasons[0].period:
        # Over few cycles, a bend in the course passes for part of the season. So look again without it.
        bend = Polynomial.fit(series.times, moving_median(rest, 3), 2)(series.times)
        seasons, rest = separate_seasons(replace(series, values=series.values - bend))
    course = _baseline(series.times, rest)
    return seasons, bend + course, rest - course


def _misfit(departures: Array) -> float:
    """The mean size, in which one odd month a year counts but the very few true anomalies do not."""
    sizes = np.abs(thinned(departures))
    return float(np.minimum(sizes, np.quantile(sizes, 0.98, method="lower")).mean())


def _judged(departures: Array, false_alarms: float, floor: float) -> tuple[Array, Array]:
    """Give the scores, and each value's departure from what it was judged against."""
    scores = _scores(departures, false_alarms, floor)
    for width in _STRETCHES:
        if len(departures) >= 40 * width:
            np.maximum(scores, _scores(moving_median(departures, width), false_alarms, floor), out=scores)
    if len(departures) >= 20:
        local = departures - moving_median(departures, 7)
        by_neighbours = _scores(local, false_alarms / 4, floor)
        np.copyto(departures, local, where=(by_neighbours > 1) & (scores <= 1))
        np.maximum(scores, by_neighbours, out=scores)
    return scores, departures


def _floor(values: Array) -> float:
    """Counts and rounded readings move in steps. A move of a step or two is no anomaly, however rare."""
    levels = np.unique(thinned(values))
    step = float(len(levels) == 2 and np.ptp(levels) == 1)
    if len(levels) > 2:
        # In a flat series, the few other levels are the anomalies themselves.
        step = min(float(np.diff(levels).min()), 1.0)
    return 2.5 * max(step, resolution(values))


def _baseline(times: Array, values: Array) -> Array:
    """The slow course of the series: a moving median, about a level, a line or a curve."""
    window = max(len(values) // 3, min(31, len(values) // 2))
    slope, _ = robust_line(times, values)
    shapes = [(1.0, Polynomial([0])), (1.1, Polynomial([0, slope]))]
    if len(values) >= 30:
        blocks = np.array_split(
            np.arange(0, len(values), max(1, len(values) // 10_000)), min(30, len(values) // 3)
        )
        centres, medians = np.array(
            [(np.median(times[block]), np.median(values[block])) for block in blocks]
        ).T
        shapes.append((1.5, Polynomial.fit(centres, medians, 5, full=True)[0]))

    def course(shape: Polynomial, every: int) -> Array:
        guess = shape(times[::every])
        smooth = _smooth(times[::every], values[::every] - guess, window // every)
        smooth += guess
        return smooth

    # On a steep slope a moving median only repeats each value. So the smoothest wins, not the closest.
    every = max(1, len(values) // 50_000)
    roughness = [handicap * np.abs(np.diff(course(shape, every), 2)).sum() for handicap, shape in shapes]
    return course(shapes[np.argmin(roughness)][1], 1)


def _smooth(times: Array, values: Array, window: int) -> Array:
    """A moving median, whose ends follow a line where that fits them clearly better."""
    course, half = moving_median(values, window), window // 2
    if half >= 10:
        for end, part in ((slice(half), slice(window)), (slice(-half, None), slice(-window, None))):
            slope, intercept = robust_line(times[part], values[part])
            line = intercept + slope * times[end]
            if spread(values[end] - line) < 0.8 * spread(values[end] - course[end]):
                course[end] = line
    return course


def _scores(view: Array, false_alarms: float, floor: float) -> Array:
    """Each value as a multiple of the limit on its side."""
    view = view - np.median(thinned(view))
    memory = max(0.0, persistence(np.sign(view[:200_000])))
    independent = len(view) * (1 - memory) / (1 + memory)
    chance = min(false_alarms / len(view) / 4, 0.01)
    normal = max(-special.stdtrit(max(4, independent), chance) * spread(view), floor)
    high, low = (_limit(side, normal, independent, false_alarms) for side in (view, -view))
    scores: Array = np.divide(view, np.where(view > 0, high, -low), out=view)
    return scores


def _limit(side: Array, normal: float, independent: float, false_alarms: float) -> float:
    """The limit for normal noise, widened where the series often comes close to it or goes past it."""
    blocks, beyond = min(_BLOCKS, len(side) // 2), side > normal
    if blocks < 10 or not beyond.any():
        return normal
    events = np.count_nonzero(beyond[1:] & ~beyond[:-1])
    near_misses = np.count_nonzero(side > 0.7 * normal) - np.count_nonzero(beyond)
    if 5 * near_misses < events < _RARE * independent and beyond.mean() < _RARE:
        return normal  # They stand apart from the noise, so they are not its tail.
    # Extend the tail of the blocks' peaks. A long incident is a peak or two, so it cannot hide itself.
    peaks = np.maximum.reduceat(side, np.linspace(0, len(side), blocks, endpoint=False).astype(int))
    usual, high = np.quantile(peaks, [0.5, 0.9], method="lower")
    return float(max(normal, high + (high - usual) * 0.3 * np.log(blocks / 10 / false_alarms)))
