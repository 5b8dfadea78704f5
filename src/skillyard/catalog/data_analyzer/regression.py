"""Least squares by QR decomposition, a chunk of rows at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import linalg, special

from skillyard import SkillValidationError
from skillyard.catalog.shared.analysis import Result, listed
from skillyard.catalog.shared.analysis.source import Array, collect, floats, numeric_columns
from skillyard.catalog.shared.results import counted
from skillyard.toolkit.tables.table import Table

from .design import Design
from .inference import left_out


def fit(
    table: Table, target: str, predictors: list[str] | None, degree: int, intercept: bool, robust: bool
) -> Result:
    design, y = _prepare(table, target := table.column(target, numeric=True), predictors, degree, intercept)
    n, size = len(y), len(design.terms)
    offset = float(y.mean()) if intercept else 0.0
    noise_floor, y = 1e-30 * float(y @ y), y - offset
    triangle = _triangle(np.column_stack([terms, y[rows]]) for rows, terms in design.chunks())
    _refuse_collinear(design.terms, triangle[:size, :size])
    inverse = linalg.solve_triangular(triangle[:size, :size], np.eye(size))
    scaled = linalg.solve_triangular(triangle[:size, :size], triangle[:size, size])
    residuals, leverage = np.empty((2, n))
    for rows, terms in design.chunks():
        residuals[rows], leverage[rows] = y[rows] - terms @ scaled, np.square(terms @ inverse).sum(axis=1)
    freedom, unexplained, total = n - size, float(residuals @ residuals), float(y @ y)
    is_exact = unexplained <= noise_floor + 1e-27 * total
    variance = 0.0 if is_exact else unexplained / freedom
    # Covariance of the coefficients on the orthogonal basis, as a square root.
    root = np.eye(size) * np.sqrt(variance)
    if robust and not is_exact:
        root = _sandwich(design, inverse, residuals, leverage)
    to_original = design.to_original()
    estimates = to_original @ scaled
    estimates[0] += offset
    weights = to_original @ inverse
    errors = np.linalg.norm(weights @ root, axis=1)
    margin = special.stdtrit(freedom, 0.975)
    coefficients: list[Result] = [
        {"term": term, "estimate": estimate, "std_error": error, "t": estimate / error if error else None}
        | {"p_value": float(2 * special.stdtr(freedom, -abs(estimate / error))) if error else None}
        | {"confidence_interval": [float(estimate - margin * error), float(estimate + margin * error)]}
        for term, estimate, error in zip(design.terms, estimates.tolist(), errors.tolist(), strict=True)
    ]
    notes = left_out(table.rows - n) + design.notes
    if intercept and degree == 1 and size > 2:
        inflation = np.square(inverse[1:]).sum(axis=1) * np.square(triangle[1:size, 1:size]).sum(axis=0)
        for coefficient, vif in zip(coefficients[1:], inflation.tolist(), strict=True):
            coefficient["vif"] = vif
        if tangled := [each["term"] for each in coefficients[1:] if each["vif"] > 10]:
            notes.append(
                f"Other predictors nearly determine {listed(tangled)}, so each one's own effect is vague."
            )
    if not intercept:
        notes.append("Without an intercept, r_squared measures variation about zero, not about the mean.")
    f = p_value = durbin_watson = None
    if is_exact:
        notes.append("The fit is exact, so there is no error to test against.")
    else:
        effects, tested = triangle[intercept:size, size], root[intercept:]
        f = float(effects @ np.linalg.lstsq(tested @ tested.T, effects)[0] / len(effects))
        p_value = float(special.fdtrc(len(effects), freedom, f))
        durbin_watson = float(np.square(np.diff(residuals)).sum() / unexplained)
        notes += _doubts(design, inverse, residuals, leverage, durbin_watson, robust)
    explained = float(np.square(triangle[intercept:size, size]).sum())
    r_squared = explained / (explained + variance * freedom)
    return {
        "analysis": "regression",
        "target": target,
        "n": n,
        "coefficients": coefficients,
        "standard_errors": "HC3" if robust else "classic",
        "r_squared": r_squared,
        "adjusted_r_squared": 1 - (1 - r_squared) * (n - intercept) / freedom,
        "residual_std": variance**0.5,
        "f": f,
        "df": [size - intercept, freedom],
        "p_value": p_value,
        "durbin_watson": durbin_watson,
        "notes": notes,
    }


def _prepare(
    table: Table, target: str, predictors: list[str] | None, degree: int, intercept: bool
) -> tuple[Design, Array]:
    names = list(dict.fromkeys(map(table.column, predictors or [])))
    if target in names:
        raise SkillValidationError(f"{target!r} is the target. Leave it out of predictors.")
    # Numbers or dates that stayed text would be taken for hundreds of categories, or not be taken at all.
    table.refuse_doubts(names, "number", "date")
    table.refuse_doubts(() if names else table.types, "number")
    names = names or [name for name in numeric_columns(table) if name != target]
    if not names:
        raise SkillValidationError(
            f"No other column is numeric. Name predictors among {listed(table.types)}."
        )
    frame = collect(table, [target, *names]).drop_nulls()
    if len(frame) < 2:
        raise SkillValidationError(
            f"{counted(len(frame), 'row')} of {table.rows:,} have all the values needed."
        )
    for name in names:
        if table.types[name] == "nested":
            table.column(name, numeric=True)
    design, y = Design([frame[name] for name in names], degree, intercept), floats(frame[target])
    if len(y) <= len(design.terms):
        raise SkillValidationError(
            f"The model has {counted(len(design.terms), 'term')} and only {len(y):,} complete rows. It needs "
            "more rows than terms: add rows, drop predictors or lower degree."
        )
    if not (np.ptp(y) if intercept else y.any()):
        raise SkillValidationError(
            f"{target!r} is the same in every usable row, so there is nothing to explain."
        )
    return design, y


def _triangle(chunks: Iterable[Array]) -> Array:
    """R of the QR decomposition of all the chunks, one below the other."""
    triangle: Any = None
    for chunk in chunks:
        triangle = np.linalg.qr(chunk if triangle is None else np.vstack([triangle, chunk]), mode="r")
    return np.asarray(triangle)


def _refuse_collinear(terms: list[str], triangle: Array) -> None:
    lengths = np.linalg.norm(triangle, axis=0)
    for index in np.flatnonzero(np.abs(triangle.diagonal()) <= 1e-9 * lengths)[:1]:
        shares = np.abs(np.linalg.solve(triangle[:index, :index], triangle[:index, index])) * lengths[:index]
        sources = listed(terms[place] for place in np.flatnonzero(shares > 1e-6 * lengths[index]))
        raise SkillValidationError(
            f"{terms[index]!r} follows exactly from {sources or 'zero'}, so it has no effect of its own. "
            "Leave one out of predictors, or lower degree."
        )


def _sandwich(design: Design, inverse: Array, residuals: Array, leverage: Array) -> Array:
    if leverage.max() > 1 - 1e-9:
        raise SkillValidationError(
            "One row alone decides a term, as a category with a single row does, so robust errors do not "
            "exist. Remove that row, or leave robust off."
        )
    weights = (residuals / (1 - leverage))[:, None]
    return _triangle(terms @ inverse * weights[rows] for rows, terms in design.chunks()).T


def _doubts(
    design: Design, inverse: Array, residuals: Array, leverage: Array, durbin_watson: float, robust: bool
) -> list[str]:
    """The assumptions that the residuals speak against."""
    n, size, notes = len(residuals), len(inverse), []
    squares = residuals**2
    variance = squares.sum() / (n - size)
    # Cook's distance can pass 1 only in these rows.
    suspects = np.flatnonzero((leverage > 0.5) | (squares > size * variance / 2))
    pull = leverage[suspects]
    influence = squares[suspects] * pull / np.maximum(1 - pull, 1e-9) ** 2 / (size * variance)
    squares -= squares.mean()
    along = np.sum([squares[rows] @ terms for rows, terms in design.chunks()], axis=0) @ inverse
    # Koenker's form of the Breusch-Pagan test.
    if not robust and n * (along @ along) > special.chdtri(max(1, size - 1), 0.01) * (squares @ squares):
        notes.append(
            "The scatter is uneven, so these standard errors and p-values mislead. Set robust to true."
        )
    if durbin_watson < min(1.5, 2 - 5 / np.sqrt(n)):
        notes.append(
            "Neighbouring rows miss alike, as in a time series or with a missed curve, so the "
            "p-values are too small."
        )
    if influence.max(initial=0) > 1:
        notes.append(f"Complete row {suspects[influence.argmax()] + 1:,} pulls the fit strongly. Check it.")
    return notes
