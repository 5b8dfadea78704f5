"""Correlations between columns, each pair on the rows where both have a value."""

from itertools import combinations

import numpy as np
import polars as pl
from scipy import special

from skillyard import SkillLimitError, SkillValidationError
from skillyard.catalog.shared.analysis import Result, listed
from skillyard.catalog.shared.analysis.source import Array, batches, collect, floats
from skillyard.toolkit.tables.table import Table, col

from .inference import holm

_MOST_COLUMNS = 500
_MOST_PAIRS = 100
_CELLS_AT_ONCE = 1 << 21


def correlate(table: Table, names: list[str], method: str) -> Result:
    if len(names) < 2:
        raise SkillValidationError(
            f"A correlation needs two numeric columns, and has {listed(names) or 'none'}."
        )
    if len(names) > _MOST_COLUMNS:
        raise SkillLimitError(f"There are {len(names):,} columns. Choose up to {_MOST_COLUMNS} with columns.")
    frame = table.frame.select(map(col, names))
    if method != "pearson":
        ranks = pl.DataFrame(
            [column.rank() for batch in batches(table, names) for column in collect(table, batch)]
        )
        frame = ranks.lazy()
    counts, matrix = _pearson(frame, len(names))
    pairs: list[Result] = []
    notes, undefined = [], []
    for i, j in combinations(range(len(names)), 2):
        n, p_value = int(counts[i, j]), None
        if n < 3 or np.isnan(matrix[i, j]):
            matrix[i, j] = matrix[j, i] = np.nan
            undefined.append((i, j))
            continue
        if method == "kendall" or (method == "spearman" and n < max(counts[i, i], counts[j, j], 9)):
            matrix[i, j], p_value = _by_ranks(ranks[:, [i, j]].drop_nulls(), method)
            matrix[j, i] = matrix[i, j]
        pairs.append({"x": names[i], "y": names[j]} | _test(float(matrix[i, j]), n, method, p_value))
    flat = {i for i in range(len(names)) if np.isnan(matrix[i, i]) or counts[i, i] < 3}
    if flat:
        which = listed(names[i] for i in sorted(flat))
        notes.append(f"No correlation exists for {which}: constant, or fewer than 3 values.")
    if others := [f"{names[i]} and {names[j]}" for i, j in undefined if not flat & {i, j}]:
        notes.append(f"No correlation exists for {listed(others)}: too few shared rows, or constant in them.")
    if not pairs:
        raise SkillValidationError(" ".join(notes))
    if any(pair["n"] < table.rows for pair in pairs):
        notes.append("Each pair uses the n rows where both of its columns have a value.")
    for pair, adjusted in zip(pairs, holm([pair["p_value"] for pair in pairs]), strict=True):
        pair["p_adjusted"] = adjusted
    if len(pairs) > _MOST_PAIRS:
        notes.append(
            f"Only the {_MOST_PAIRS} strongest of {len(pairs):,} pairs are listed. The matrix has all."
        )
    return {
        "analysis": "correlation",
        "method": method,
        "columns": names,
        "matrix": [[None if np.isnan(r) else r for r in row] for row in matrix.tolist()],
        "pairs": sorted(pairs, key=lambda pair: -abs(pair["r"]))[:_MOST_PAIRS],
        "notes": notes,
    }


def _pearson(frame: pl.LazyFrame, width: int) -> tuple[Array, Array]:
    """For each pair, the number of shared rows and the correlation, which is NaN where none exists."""
    counts, sums, squares, products = np.zeros((4, width, width))
    centres, row = np.zeros(width), 1
    for part in frame.collect_batches(chunk_size=_CELLS_AT_ONCE // width):
        # Any point near a column's values keeps the sums from losing digits, so the first mean will do.
        for place in np.flatnonzero(counts.diagonal() == 0):
            seen = floats(part.to_series(int(place)), row)
            centres[place] = np.nansum(seen) / max(1, np.count_nonzero(~np.isnan(seen)))
        values = np.column_stack([floats(column, row) for column in part]) - centres
        row += len(part)
        present = (~np.isnan(values)).astype(float)
        np.nan_to_num(values, copy=False)
        counts += present.T @ present
        sums += values.T @ present
        squares += (values**2).T @ present
        products += values.T @ values
    shared = np.maximum(counts, 1)
    variation = squares - sums**2 / shared
    scale = np.sqrt(np.where(variation > squares * 1e-12, variation, np.nan))
    matrix = np.clip((products - sums * sums.T / shared) / scale / scale.T, -1, 1)
    return counts, np.where(np.abs(matrix) > 1 - 1e-15, np.sign(matrix), matrix)


def _by_ranks(pair: pl.DataFrame, method: str) -> tuple[float, float | None]:
    from scipy import stats

    x, y = (floats(column.rank()) for column in pair)
    if method == "kendall":
        tau = stats.kendalltau(x, y)
        return float(tau.statistic), float(tau.pvalue)
    if len(x) > 8:
        return float(np.corrcoef(x, y)[0, 1]), None
    # The usual approximation would call any three rising points certain.
    exact = stats.pearsonr(x, y, method=stats.PermutationMethod(np.inf))
    return float(exact.statistic), float(exact.pvalue)


def _test(r: float, n: int, method: str, p_value: float | None) -> Result:
    if p_value is None:
        p_value = float(special.betainc((n - 2) / 2, 0.5, (1 - r) * (1 + r)))
    # Fisher's transformation, with Bonett and Wright's variances for ranks.
    variance, lost = {"pearson": (1, 3), "spearman": (1 + r * r / 2, 3), "kendall": (0.437, 4)}[method]
    interval = [-1.0, 1.0]
    if n > lost:
        margin = float(np.tanh(special.ndtri(0.975) * np.sqrt(variance / (n - lost))))
        interval = [(r - margin) / (1 - r * margin), (r + margin) / (1 + r * margin)]
    return {"r": r, "n": n, "p_value": p_value, "confidence_interval": interval}
