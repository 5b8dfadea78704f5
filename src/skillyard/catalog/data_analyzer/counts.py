"""Chi-square tests of independence and of fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import special, stats

from skillyard import SkillLimitError, SkillValidationError
from skillyard.catalog.shared.analysis import Result, listed
from skillyard.catalog.shared.analysis.source import Array, collect, floats
from skillyard.toolkit.tables.table import Table

from .inference import effect, left_out

_MOST_CELLS = 10_000
_DRAWS = 9_999


@dataclass
class Counts:
    """One row for a test of fit, and several for a test of independence."""

    observed: Array
    rows: list[str]
    columns: list[str]
    variables: list[str]
    notes: list[str]


def given(observed: list[Any]) -> Counts:
    rows = observed if observed and isinstance(observed[0], list) else [observed]
    if len({len(row) for row in rows}) > 1:
        raise SkillValidationError("The rows of observed differ in length. Write 0 for an empty cell.")
    _bound(len(rows), len(rows[0]))
    cells = _whole(np.array(rows, dtype=float), "observed")
    down, across = ([str(place + 1) for place in range(size)] for size in cells.shape)
    return Counts(cells, down if len(rows) > 1 else [], across, [], [])


def tally(table: Table, columns: list[str] | None, count_column: str | None) -> Counts:
    weight = count_column and table.column(count_column, numeric=True)
    names = [name for name in dict.fromkeys(map(table.column, columns or table.types)) if name != weight]
    if len(names) not in (1, 2):
        raise SkillValidationError(
            f"Set columns to one or two columns of categories among {listed(table.types)}."
        )
    frame = collect(table, [*names, weight] if weight else names).drop_nulls()
    if not columns and not weight and all(column.dtype.is_numeric() for column in frame):
        raise SkillValidationError(
            "These numbers could be counts or categories. Give counts as observed, or set columns."
        )
    levels = [frame[name].unique().sort() for name in names]
    _bound(*(shape := (1, *map(len, levels))[-2:]))
    codes = [frame[name].rank("dense").cast(pl.Int64).to_numpy() - 1 for name in names]
    cells = np.zeros(shape)
    np.add.at(cells, (0, *codes)[-2:], _whole(floats(frame[weight]), f"Column {weight!r}") if weight else 1)
    down, across = ([], *([str(level) for level in each] for each in levels))[-2:]
    if len(down) == 1:
        raise SkillValidationError(f"Column {names[0]!r} has only one category, so nothing can depend on it.")
    return Counts(cells, down, across, names, left_out(table.rows - len(frame)))


def _bound(height: int, width: int) -> None:
    if height * width > _MOST_CELLS:
        raise SkillLimitError(
            f"{height:,} by {width:,} categories make over {_MOST_CELLS:,} cells. Merge some of them."
        )


def _whole(counts: Array, what: str) -> Array:
    if not ((counts >= 0) & (counts == np.rint(counts)) & (counts < 1e15)).all():
        raise SkillValidationError(
            f"{what} must hold counts: whole numbers from 0, not shares or percentages."
        )
    return counts


def chi_square(counts: Counts, shares: list[float] | dict[str, float] | None) -> Result:
    if counts.rows and shares is not None:
        raise SkillValidationError(
            "expected applies to one list or column. A table's own totals give it here."
        )
    expected = _independent(counts) if counts.rows else _fitting(counts, shares)
    observed, total = counts.observed, counts.observed.sum()
    statistic = float(((observed - expected) ** 2 / expected).sum())
    height, width = observed.shape
    freedom = max(1, height - 1) * (width - 1)
    name = "Chi-square test of " + ("independence" if counts.rows else "goodness of fit")
    p_value = float(special.chdtrc(freedom, statistic))
    if expected.min() < 1 or np.mean(expected < 5) > 0.2:  # Cochran's rule
        p_value, source = _sparse_p_value(observed, expected, statistic)
        counts.notes.append(
            f"Some expected counts are too small for the usual p-value, so it is from {source}."
        )
    smaller = max(1, min(height, width) - 1)
    small, medium, large = np.array([0.1, 0.3, 0.5]) / np.sqrt(smaller)
    size = effect(
        "Cramer's V" if counts.rows else "Cohen's w",
        np.sqrt(statistic / total / smaller),
        (small, medium, large),
    )
    if observed.shape == (2, 2) and observed.all():
        size["odds_ratio"] = float(observed[0, 0] * observed[1, 1] / observed[0, 1] / observed[1, 0])
    free = (1 - expected.sum(axis=0) / total) * (
        1 - expected.sum(axis=1, keepdims=True) / total if counts.rows else 1
    )
    return {
        "analysis": "chi_square",
        "test": name,
        "variables": counts.variables,
        "statistic": statistic,
        "df": freedom,
        "p_value": p_value,
        "n": int(total),
        "effect_size": size,
        "row_labels": counts.rows,
        "column_labels": counts.columns,
        "observed": observed.astype(int).tolist(),
        "expected": expected.tolist(),
        "residuals": ((observed - expected) / np.sqrt(expected * free)).tolist(),
        "notes": counts.notes,
    }


def _independent(counts: Counts) -> Array:
    down, across = counts.observed.any(axis=1), counts.observed.any(axis=0)
    if min(down.sum(), across.sum()) < 2:
        raise SkillValidationError("A test of independence needs cases in two rows and two columns or more.")
    if not (down.all() and across.all()):
        counts.notes.append("Categories with no cases are left out.")
        counts.observed = counts.observed[down][:, across]
        counts.rows, counts.columns = (
            np.array(counts.rows)[down].tolist(),
            np.array(counts.columns)[across].tolist(),
        )
    expected: Array = stats.contingency.expected_freq(counts.observed)
    return expected


def _fitting(counts: Counts, shares: list[float] | dict[str, float] | None) -> Array:
    if isinstance(shares, dict):
        if unknown := [name for name in counts.columns if name not in shares]:
            raise SkillValidationError(f"expected has no share for {listed(unknown)}. Add it.")
        seen = dict(zip(counts.columns, counts.observed[0], strict=True))
        counts.columns, counts.observed = list(shares), np.array([[seen.get(name, 0.0) for name in shares]])
        shares = list(shares.values())
    elif shares is not None and counts.variables:
        raise SkillValidationError(
            f"Give expected by category, as an object with the keys {listed(counts.columns)}."
        )
    weights = np.ones(len(counts.columns)) if shares is None else np.array(shares, dtype=float)
    if len(counts.columns) < 2 or not counts.observed.any():
        raise SkillValidationError("A test of fit needs two categories or more, and some cases.")
    if len(weights) != len(counts.columns) or weights.min() <= 0:
        raise SkillValidationError(
            f"expected needs {len(counts.columns)} numbers above zero, one for each count."
        )
    expected: Array = (weights / weights.sum() * counts.observed.sum())[None]
    return expected


def _sparse_p_value(observed: Array, expected: Array, statistic: float) -> tuple[float, str]:
    whole, random = observed.astype(np.int64), np.random.default_rng(0)
    if whole.shape == (2, 2):
        return float(stats.fisher_exact(whole).pvalue), "Fisher's exact test"
    if whole.shape == (1, 2):
        share = expected[0, 0] / expected.sum()
        return float(stats.binomtest(whole[0, 0], whole.sum(), share).pvalue), "the exact binomial test"
    batch, as_extreme = _DRAWS // 101, 0
    for _ in range(101):
        if len(whole) == 1:
            draws = random.multinomial(whole.sum(), expected[0] / expected.sum(), (batch, 1))
        else:
            draws = stats.random_table.rvs(
                whole.sum(axis=1), whole.sum(axis=0), size=batch, random_state=random
            )
        as_extreme += int(
            (((draws - expected) ** 2 / expected).sum(axis=(1, 2)) >= statistic * (1 - 1e-9)).sum()
        )
    return (as_extreme + 1) / (_DRAWS + 1), f"{_DRAWS:,} simulated tables"
