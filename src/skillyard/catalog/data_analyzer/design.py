"""The terms of a regression, centred and scaled so that high powers and large offsets lose no digits."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from skillyard import SkillLimitError, SkillValidationError
from skillyard.catalog.shared.analysis.source import Array, floats

MOST_TERMS = 500
_CELLS_AT_ONCE = 1 << 20


class Design:
    def __init__(self, predictors: list[pl.Series], degree: int, intercept: bool) -> None:
        self.terms = ["intercept"] * intercept
        self.notes: list[str] = []
        self._intercept, self._rows = intercept, len(predictors[0])
        self._columns: list[tuple[Array, int, bool]] = []
        """The values, the power to take or the level to mark, and which of the two."""
        self._expansions: list[tuple[int, int, float]] = [(0, 0, 1.0)] * intercept
        self._needs_every_level = not intercept
        for column in predictors:
            if column.min() == column.max() and (intercept or not column.dtype.is_numeric()):
                raise SkillValidationError(
                    f"Column {column.name!r} is the same in every usable row, so it explains nothing. "
                    "Leave it out of predictors."
                )
            if column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime):
                self._add_powers(column, degree)
            else:
                self._add_levels(column)

    def _add_powers(self, column: pl.Series, degree: int) -> None:
        if column.dtype.is_temporal():
            self.notes.append(f"{column.name} counts the days since {column.min()!s}.")
            micros = column.dt.epoch("us")
            column = (micros - micros.min()) / 86_400e6
        values = floats(column)
        centre = float(values.mean()) if self._intercept else 0.0
        # A power of two divides without rounding.
        scale = math.ldexp(1, math.frexp(np.abs(values - centre).max())[1])
        if abs(math.log10(scale)) * degree > 140:
            raise SkillValidationError(
                f"The powers of {column.name!r} overflow. Rescale it, or lower degree."
            )
        scaled, first = (values - centre) / scale, len(self.terms)
        for power in range(1, degree + 1):
            self._add(column.name + f"^{power}" * (power > 1), scaled, power, False)
            for lower in range(1 - self._intercept, power + 1):
                weight = math.comb(power, lower) * (-centre / scale) ** (power - lower) / scale**lower
                self._expansions.append((first + lower - 1 if lower else 0, first + power - 1, weight))

    def _add_levels(self, column: pl.Series) -> None:
        levels = column.to_frame().lazy().unique().collect(engine="streaming").to_series().sort()
        if len(levels) > MOST_TERMS:
            raise SkillLimitError(
                f"Column {column.name!r} has {len(levels):,} categories, over the limit of {MOST_TERMS}. "
                "Leave it out of predictors."
            )
        codes = column.cast(pl.String).cast(pl.Enum(levels.cast(pl.String))).to_physical().to_numpy()
        if not self._needs_every_level:
            self.notes.append(f"The terms of {column.name} are differences from {levels[0]!r}.")
        for code in range(not self._needs_every_level, len(levels)):
            self._expansions.append((len(self.terms), len(self.terms), 1.0))
            self._add(f"{column.name}={levels[code]}", codes, code, True)
        self._needs_every_level = False

    def _add(self, term: str, values: Array, number: int, is_level: bool) -> None:
        if len(self.terms) == MOST_TERMS:
            raise SkillLimitError(
                f"The model has over {MOST_TERMS} terms. Use fewer predictors, or lower degree."
            )
        self.terms.append(term)
        self._columns.append((values, number, is_level))

    def to_original(self) -> Array:
        """The matrix that turns coefficients of the scaled terms into those of the user's own."""
        matrix = np.zeros((len(self.terms), len(self.terms)))
        for row, column, weight in self._expansions:
            matrix[row, column] = weight
        return matrix

    def chunks(self) -> Iterator[tuple[slice, Array]]:
        height = _CELLS_AT_ONCE // len(self.terms)
        for start in range(0, self._rows, height):
            rows = slice(start, start + height)
            terms = [
                x[rows] == number if is_level else x[rows] ** number for x, number, is_level in self._columns
            ]
            yield rows, np.array([np.ones(len(terms[0]))] * self._intercept + terms, dtype=float).T
