"""Cycles: peaks that stand out from the spectrum around them, checked by folding the series on itself."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import fft, ndimage, special

from . import Result
from .series import SECONDS, Series, moving_median, persistence, resolution, robust_line, spread, thinned
from .source import Array

LEAST = 8
_FALSE_ALARMS = 0.002
_LEAST_CYCLES = 2.5
_LEAST_SHARE = 0.01
_MOST_SEASONS = 3
_SHORT = 150
_LONGEST_GRID = 1 << 20
_LONGEST_PROFILE = 60


@dataclass(frozen=True)
class Season:
    period: float
    """In steps."""
    profile: Array
    strength: float


def find_seasonality(series: Series) -> Result:
    seasons, _ = separate_seasons(series)
    result = series.about("seasonality")
    longest = (series.slots[-1] + 1) / _LEAST_CYCLES
    if not seasons:
        result["notes"].append(f"A cycle longer than {series.duration(longest)} could not show in this span.")
    found = [_describe(series, season) for season in sorted(seasons, key=lambda season: -season.strength)]
    return result | {"seasonal": bool(found), "step": series.duration(1), "seasons": found}


def _describe(series: Series, season: Season) -> Result:
    phases = _phases(series.slots, season.period, len(season.profile))
    effects = season.profile[phases]
    described = {
        "period": season.period,
        "duration": series.duration(season.period),
        "strength": season.strength,
        "peak_to_trough": float(np.ptp(effects)),
        "first_peak": series.time(int(effects.argmax())),
        "first_trough": series.time(int(effects.argmin())),
    }
    if len(season.profile) == season.period <= _LONGEST_PROFILE:
        seen = np.bincount(phases, minlength=len(season.profile)) > 0
        described["profile"] = np.where(seen, season.profile, None).tolist()  # type: ignore[call-overload]
    return described


def separate_seasons(series: Series) -> tuple[list[Season], Array]:
    """The cycles, and the values without them."""
    slots, rest = series.slots, series.values
    seasons: list[Season] = []
    calendar = [SECONDS[name] / series.step for name in ("hour", "day", "week", "month", "year")]
    natural = [_whole(period) for period in calendar if period > 1.99 and series.is_dated]
    variance = 0.0
    while len(seasons) < _MOST_SEASONS:
        slope, intercept = robust_line(slots, rest)
        level = rest - slope * slots - intercept
        if np.ptp(level) <= resolution(series.values):
            break
        period = _next_period(slots, level, natural, [season.period for season in seasons])
        if period is None:
            break
        level -= _slow_part(slots, level, period)
        if _fold(slots[:_LONGEST_GRID], _without_extremes(level[:_LONGEST_GRID]), period)[1] > _FALSE_ALARMS:
            break
        profile = _profile(slots, level, period)
        effects = profile[_phases(slots, period, len(profile))]
        variance = variance or float(effects.var())
        left = _without_extremes(thinned(level - effects))
        strength = effects.var() / (effects.var() + left.var() or 1)
        if effects.var() <= _LEAST_SHARE * variance or strength < _LEAST_SHARE:
            break
        seasons.append(Season(period, profile, float(strength)))
        rest = rest - effects
    return seasons, rest


def _without_extremes(values: Array) -> Array:
    """Pulls in the few extremes. They would drown a cycle, whose own peaks come more often."""
    few = max(len(values) // 500, min(2, len(values) // 16))
    ordered = np.partition(values, [few, len(values) - 1 - few])
    return np.asarray(np.clip(values, ordered[few], ordered[-1 - few]))


def _whole(period: float) -> float:
    return round(period) if abs(period - round(period)) < period * 1e-4 else period


def _next_period(slots: Array, level: Array, natural: list[float], known: list[float]) -> float | None:
    slots, level = _densest_stretch(slots, level)
    size, level = int(slots[-1]) + 1, _without_extremes(level)
    if np.count_nonzero(np.diff(slots)) < LEAST - 1 or not np.ptp(level):
        return None
    white, frequencies = _whiten(slots, level)
    # A cycle whose height varies leaves peaks beside those of its own.
    for period in known:
        frequencies = frequencies[np.abs(frequencies - np.rint(frequencies * period) / period) > 2.5 / size]
    natural = [
        period
        for period in natural
        if period * (2 if period <= 12 else _LEAST_CYCLES) <= size and period not in known
    ]

    def share(period: float) -> float:
        if period == int(period) or period > 12:
            return _fold(slots, white, period)[0]
        # Folded on 3.5 steps, a series would show all of a cycle of 7. So only true overtones count.
        waves = (np.exp(2j * np.pi * overtone / period * slots) for overtone in range(1, int(period / 2) + 1))
        return float(sum(2 * abs(white @ wave) ** 2 for wave in waves) / len(white) / (white @ white))

    if not len(frequencies):
        # One that the calendar suggests needs less proof than the best of all frequencies.
        suggested = next((p for p in natural if _fold(slots, white, p)[1] < _FALSE_ALARMS / 20), None)
        return suggested or (_short_period(slots, level, natural) if size < _SHORT and not known else None)
    base = _sharpen(slots, level, float(frequencies[0]), size)
    # The tallest peak of a spiky cycle may be any of its overtones.
    ratios = base / frequencies
    multiples = {*range(1, 13), *np.rint(ratios[np.abs(ratios - np.rint(ratios)) < 0.1][:40]).tolist()} - {0}
    options = {}
    for multiple in sorted(multiples):
        exact = multiple / base
        if multiple == 1 or exact * _LEAST_CYCLES <= size:
            near = [p for p in (*natural, round(exact)) if abs(multiple / p - base) < 0.5 / size and p >= 2]
            shares = {period: share(period) for period in (*near, exact)}
            best = max(shares.values())
            period = next((p for p in near if shares[p] >= best - 0.1 * abs(best)), exact)
            # So few cycles cannot tell 363 days from a year.
            period = next((p for p in natural if abs(multiple / p - base) < 0.05 / size), period)
            is_plausible = period <= max(_LONGEST_PROFILE, size / 4) or period in natural
            if multiple == 1 or (is_plausible and _fold(slots, white, period)[1] < _FALSE_ALARMS):
                options[period] = shares[period]
    best = max(options.values())
    enough = [period for period, explained in options.items() if explained >= best - 0.4 * abs(best)]
    return next((p for p in options if p in natural and options[p] > 0.2 * best), enough[0])


def _short_period(slots: Array, level: Array, natural: list[float]) -> float | None:
    """A short series has too coarse a spectrum to stand out from, so each whole period is tried in turn."""
    chances = {}
    for period in {*natural, *range(2, int((slots[-1] + 1) / _LEAST_CYCLES) + 1)}:
        phases = _phases(slots, period, _bins(period, len(slots)))
        flat = level - _drift(slots, level, period) * slots
        left = flat - (np.bincount(phases, flat) / np.maximum(np.bincount(phases), 1))[phases]
        memory = np.clip(persistence(left) + 4 / len(slots), 0, 1)
        chance = _fold(slots[1:], flat[1:] - memory * flat[:-1], period)[1]
        chances[period] = chance * (1 if period in natural else len(slots))
    best = min(chances, key=lambda period: (chances[period], period))
    return best if chances[best] < _FALSE_ALARMS else None


def _densest_stretch(slots: Array, level: Array) -> tuple[Array, Array]:
    """Keeps the grid in proportion to the data, however far a stray time lies."""
    reach = min(20 * len(slots), _LONGEST_GRID)
    starts = np.arange(0, len(slots), max(1, len(slots) // 1000))
    ends = np.searchsorted(slots, slots[starts] + reach)
    best = np.argmax(ends - starts)
    part = slice(starts[best], ends[best])
    return slots[part] - slots[part][0], level[part]


def _whiten(slots: Array, level: Array) -> tuple[Array, Array]:
    """The values with their spectrum levelled, and the frequencies that stand out, tallest first."""
    places = slots.astype(np.intp)
    counts = np.bincount(places)
    size, filled = len(counts), np.flatnonzero(counts)
    means = np.bincount(places, level)[filled] / counts[filled]
    # What each value adds to the one before. This flattens the steep spectrum of a wandering series.
    memory = max(0.0, persistence(means))
    means -= means.mean()
    grid = np.zeros(size)
    grid[filled[1:]] = means[1:] - memory * means[:-1]
    grid[filled] -= grid[filled].mean()
    spectrum = fft.rfft(grid)
    power = np.abs(spectrum) ** 2
    window = min(int(np.clip(2 * np.sqrt(len(power)), 21, 101)), len(power) - 2) | 1
    floor = max(power.max() * 1e-8, 1e-300)
    background = np.maximum(ndimage.median_filter(power[1:], window, mode="mirror"), floor)
    spectrum[1:] /= np.sqrt(background)
    # Twice as fine, so that a period between two frequencies keeps its height.
    fine = np.abs(fft.rfft(grid, 2 * size)) ** 2
    ratios = fine / background[np.clip(np.arange(len(fine)) // 2 - 1, 0, len(background) - 1)]
    ratios[-1] /= 2
    tops = np.flatnonzero((ratios > 10) & (fine == ndimage.maximum_filter1d(fine, 7)))
    tops = tops[tops >= 2 * _LEAST_CYCLES]
    # The chance that one exponential variable is so many times the median of the others.
    others = window - np.arange(window // 2 + 1)
    chances = np.exp(np.log(others / (others + ratios[tops, None])).sum(axis=1))
    tops = tops[chances * size < _FALSE_ALARMS]
    frequencies = tops / (2 * size)
    heights = fine[tops] / np.abs(1 - memory * np.exp(2j * np.pi * frequencies)) ** 2
    return fft.irfft(spectrum, size)[places], frequencies[np.argsort(-heights)]


def _sharpen(slots: Array, level: Array, frequency: float, size: int) -> float:
    """The frequency near this one at which a wave fits best."""
    tapered = (level - level.mean()) * np.sin(np.pi * (slots + 0.5) / size)
    for width in (0.3 / size, 0.05 / size):
        below, at, above = (
            abs(tapered @ np.exp(2j * np.pi * (frequency + shift) * slots)) for shift in (-width, 0, width)
        )
        if (bend := below - 2 * at + above) < 0:
            frequency += width * float(np.clip((below - above) / (2 * bend), -1, 1))
    return min(frequency, 0.5)


def _bins(period: float, count: int) -> int:
    if period > _LONGEST_PROFILE:
        return max(2, min(round(period), count // 4))
    return int(period) if period == int(period) else max(round(period), min(32, count // 6))


def _phases(slots: Array, period: float, bins: int) -> Array:
    phases: Array = (slots * (bins / period) + 0.5).astype(np.int64) % bins
    return phases


def _fold(slots: Array, white: Array, period: float) -> tuple[float, float]:
    """The share of variance that the phase explains beyond chance, and its p-value."""
    phases = _phases(slots, period, _bins(period, len(slots)))
    counts, centred = np.bincount(phases), white - white.mean()
    between, within = np.count_nonzero(counts) - 1, len(slots) - np.count_nonzero(counts)
    if between < 1 or 2 * within < between or not centred.any():
        return 0.0, 1.0
    share = min(1.0, (np.bincount(phases, centred) ** 2 / np.maximum(counts, 1)).sum() / (centred @ centred))
    chance = special.betainc(within / 2, between / 2, 1 - share)
    return float(1 - (1 - share) * (len(slots) - 1) / within), float(chance)


def _slow_part(slots: Array, level: Array, period: float) -> Array:
    """The level under the cycle: what is left of a first guess at the cycle, smoothed over a whole period."""
    slope = _drift(slots, level, period)
    level = level - slope * slots
    first = _profile(slots, level, period)
    rest = level - first[_phases(slots, period, len(first))]
    per_cycle = np.searchsorted(slots, slots[len(slots) // 2] + period) - len(slots) // 2
    return np.asarray(moving_median(rest, max(2 * int(per_cycle), 15)) + slope * slots)


def _drift(slots: Array, level: Array, period: float) -> float:
    """The slope from each value to the one a period later. Over few cycles, their shape tilts any other."""
    if len(slots) >= _SHORT:
        return 0.0
    earlier, later = np.nonzero(slots - slots[:, None] == period)
    return float(np.median(level[later] - level[earlier]) / period) if len(later) else 0.0


def _profile(slots: Array, level: Array, period: float) -> Array:
    """The usual effect of each phase, which one odd cycle does not move."""
    bins = _bins(period, len(slots))
    phases = _phases(slots, period, bins)
    counts = np.bincount(phases, minlength=bins)
    seen = np.flatnonzero(counts)
    medians = np.zeros(bins)
    grouped = pl.DataFrame({"phase": phases, "level": level}).group_by("phase").median()
    medians[grouped["phase"].to_numpy()] = grouped["level"].to_numpy()
    residuals = level - medians[phases]
    noise = spread(residuals)
    np.clip(residuals, -2.5 * noise, 2.5 * noise, out=residuals)
    means = medians[seen] + np.bincount(phases, residuals)[seen] / counts[seen]
    profile: Array = np.interp(np.arange(bins), seen, means - means.mean(), period=bins)
    if bins > _LONGEST_PROFILE:  # With so many phases, each holds much noise. Keep the waves that exceed it.
        waves = fft.rfft(profile)
        # Noise that lingers, as weather does, is loudest in the slow waves.
        memory, turns = np.clip(persistence(residuals), 0, 0.99), np.arange(len(waves)) / period
        colour = (1 - memory**2) / np.abs(1 - memory * np.exp(2j * np.pi * turns)) ** 2
        waves[np.abs(waves) ** 2 < 3 * bins * noise**2 * colour * np.mean(1 / counts[seen])] = 0
        profile = fft.irfft(waves, bins)
    return profile
