"""Whether a series rises or falls by more than its own wandering explains."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from . import Result
from .seasons import separate_seasons
from .series import Series, block_means, persistence, resolution, robust_line, spread
from .source import Array

LEAST = 4
_BLOCKS = 40
_SIGNIFICANT = 0.01
_STEADY = 0.85


def find_trend(series: Series) -> Result:
    seasons, values = separate_seasons(series)
    slope, intercept = robust_line(series.times, values)
    fitted = intercept + slope * series.times
    span, tiny = float(series.times[-1]), resolution(values)
    residuals = values - fitted
    limit = max(4 * spread(residuals), tiny)
    clipped = fitted + np.clip(residuals, -limit, limit)
    times, means = block_means(series.times, _BLOCKS), block_means(clipped, _BLOCKS)
    error, freedom = _slope_error(times, means - slope * times)
    if abs(slope * span) <= tiny:
        slope, p_value = 0.0, 1.0
    else:
        along_line = 2 * special.stdtr(freedom, -abs(slope) / max(error, tiny / span))
        # A steady curve, such as compound growth, strays far from any line. Its steps still share a sign.
        steps = np.diff(block_means(values, _BLOCKS // 2)) * np.sign(slope)
        by_steps = 2 * special.bdtrc(np.sum(steps > tiny) - 1, np.sum(np.abs(steps) > tiny), 0.5)
        p_value = min(1.0, 2 * float(min(along_line, by_steps, _along_curve(times, means, slope))))
    if p_value >= _SIGNIFICANT and seasons and series.values.min() > 0:
        # A season that grows with the level passes for noise, except in logarithms. Those of shares of the
        # peak are never positive, so the inner call does not come here.
        in_ratios = find_trend(replace(series, values=np.log(series.values / series.values.max())))
        if in_ratios["slope"] * slope > 0:
            p_value = min(p_value, 2 * in_ratios["p_value"])
    unit, length = series.unit
    margin = float(special.stdtrit(freedom, 0.975)) * error
    result = series.about("trend")
    if seasons:
        cycles = " and ".join(series.duration(season.period) for season in seasons)
        result["notes"].append(f"The cycle of {cycles} was removed first.")
    if len(values) < 10 and p_value >= _SIGNIFICANT:
        result["notes"].append("With fewer than 10 values, only a very steady trend can show.")
    if p_value < _SIGNIFICANT and margin > abs(slope):
        result["notes"].append(
            "The series moves steadily but not in a line, so the slope is a rough average."
        )
    return result | {
        "direction": "none" if p_value >= _SIGNIFICANT else "increasing" if slope > 0 else "decreasing",
        "slope": slope * length,
        "per": unit,
        "confidence_interval": [(slope - margin) * length, (slope + margin) * length],
        "p_value": p_value,
        "fitted_start": intercept,
        "fitted_end": intercept + slope * span,
        "percent_change": 100 * slope * span / intercept if intercept > tiny and values.min() > 0 else None,
    }


def _along_curve(times: Array, means: Array, slope: float) -> float:
    """A rise that speeds up misses a line in one long bow, which would pass for a wandering noise."""
    ranks = np.argsort(np.argsort(means, kind="stable")) * np.sign(slope)
    if len(np.unique(times)) < _BLOCKS or np.corrcoef(np.arange(_BLOCKS), ranks)[0, 1] < _STEADY:
        return 1.0
    error, freedom = _slope_error(times, means - Polynomial.fit(times, means, 2, full=True)[0](times))
    return float(2 * special.stdtr(max(2.0, freedom - 1), -abs(slope) / error)) if error else 0.0


def _slope_error(times: Array, residuals: Array) -> tuple[float, float]:
    """The standard error and degrees of freedom, for as many independent values as these are worth."""
    count = len(times)
    memory = persistence(residuals)
    memory = float(np.clip(memory + (2 + 4 * memory) / count, 0, 0.95))  # Fitting a line hides some of it.
    inflation = (1 + memory) / (1 - memory)
    variance = residuals.var() / (count - 2) / times.var()
    return float(np.sqrt(variance * inflation)), max(2.0, count / inflation - 2)
