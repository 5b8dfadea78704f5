"""Tests of means: Student, Welch and the analysis of variance."""

from itertools import combinations

import numpy as np
from scipy import special, stats

from skillyard import SkillValidationError
from skillyard.catalog.shared.analysis import Result, listed
from skillyard.catalog.shared.analysis.source import Array

from .inference import effect, holm
from .samples import MOST_COMPARED_IN_PAIRS, Samples


def _moments(values: list[Array]) -> tuple[Array, Array, Array]:
    """Sizes, means and variances. The means are from a common origin, which keeps their last digits."""
    shifted = [each - values[0][0] for each in values]
    variances = [each.var(ddof=1) if np.ptp(each) else 0.0 for each in shifted]
    return (
        np.array([len(each) for each in values]),
        np.array([each.mean() for each in shifted]),
        np.array(variances),
    )


def _welch(sizes: Array, variances: Array) -> tuple[float, float]:
    """The standard error of a difference, and its degrees of freedom."""
    parts = variances / sizes
    return float(np.sqrt(parts.sum())), float(1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum())


def t_test(samples: Samples, mu: float | None, alternative: str, equal_variances: bool) -> Result:
    if len(samples.names) > 2:
        raise SkillValidationError(
            f"A t-test compares two samples, and there are {listed(samples.names)}. Choose two, or use anova."
        )
    samples.need(2)
    is_single = samples.paired or len(samples.names) == 1
    if is_single and equal_variances:
        raise SkillValidationError("equal_variances applies to two separate samples. Leave it out.")
    tested = [samples.differences(mu)] if is_single else samples.values
    sizes, means, variances = _moments(tested)
    if not variances.any():
        what = "differences" if samples.paired else "values of each sample"
        raise SkillValidationError(f"The {what} are all the same, so there is no variation to test against.")
    freedom = pooled_freedom = float((sizes - 1).sum())
    pooled = float(np.sqrt((sizes - 1) @ variances / freedom))
    error = pooled * float(np.sqrt((1 / sizes).sum()))
    if is_single:
        name, excess = "Paired" if samples.paired else "One-sample", float(tested[0].mean())
    else:
        name, excess = "Student's" if equal_variances else "Welch's", float(means[0] - means[1] - (mu or 0))
        if not equal_variances:
            error, freedom = _welch(sizes, variances)
    t, difference = excess / error, excess + (0 if len(samples.names) == 1 else mu or 0)
    tail = {"two-sided": -abs(t), "less": t, "greater": -t}[alternative]
    sides = 2 if alternative == "two-sided" else 1
    margin = float(special.stdtrit(freedom, 1 - 0.05 / sides)) * error
    size = effect("Cohen's d", excess / pooled, (0.2, 0.5, 0.8))
    if pooled_freedom > 1:
        size["hedges_g"] = float(
            excess / pooled * special.poch((pooled_freedom - 1) / 2, 0.5) / np.sqrt(pooled_freedom / 2)
        )
    return {
        "analysis": "t_test",
        "test": f"{name} t-test",
        "alternative": alternative,
        "mu": mu or 0,
        "statistic": t,
        "df": freedom,
        "p_value": float(sides * special.stdtr(freedom, tail)),
        "difference": difference,
        "confidence_interval": [
            None if alternative == "less" else difference - margin,
            None if alternative == "greater" else difference + margin,
        ],
        "effect_size": size,
        "groups": samples.describe(),
        "notes": samples.notes + _doubts(["differences"] if samples.paired else samples.names, tested),
    }


def _doubts(names: list[str], samples: list[Array]) -> list[str]:
    """A small sample's mean is normal only if its values are. A large one's is, unless they are skewed."""
    odd = [
        name
        for name, values in zip(names, samples, strict=True)
        if len(values) > 2 and np.ptp(values) and _misleads((values - values.mean()) / values.std())
    ]
    return [f"Too far from normal for the p-value to be trusted: {listed(odd)}. Use rank_test."] * bool(odd)


def _misleads(standard: Array) -> bool:
    if len(standard) < 30:
        return bool(stats.shapiro(standard).pvalue < 0.01)
    return bool(len(standard) < 25 * np.mean(standard**3) ** 2)


def anova(samples: Samples, equal_variances: bool | None) -> Result:
    if len(samples.names) < 2:
        raise SkillValidationError("There is only one sample. Give a group, or a column for each sample.")
    sizes, means, variances = _moments(samples.values)
    if not variances.any():
        raise SkillValidationError(
            "No group's values vary within it, so there is no variation to test against."
        )
    count, notes = len(sizes), samples.notes + _doubts(samples.names, samples.values)
    between, within, freedom = _sums_of_squares(sizes, means, variances)
    classic = between / (count - 1) / (within / freedom)
    if equal_variances is None:
        equal_variances = not _spreads_differ(samples.values, sizes, variances)
        if not equal_variances and not variances.all():
            equal_variances = True
            notes.append(
                "The spreads differ, but a group does not vary, which rules out Welch's test. Use rank_test."
            )
        elif not equal_variances:
            notes.append(
                "The groups' spreads may differ, so this is Welch's test. table has the classic one."
            )
    f, df = (classic, float(freedom)) if equal_variances else _welch_anova(samples, sizes, means, variances)
    size = effect("eta squared", between / (between + within), (0.01, 0.06, 0.14))
    size["omega_squared"] = max(
        0.0, (between - (count - 1) * within / freedom) / (between + within + within / freedom)
    )
    pairs = list(combinations(range(count), 2)) if count <= MOST_COMPARED_IN_PAIRS else []
    if not pairs:
        notes.append(f"Pairs are compared for up to {MOST_COMPARED_IN_PAIRS} groups.")
    p_values = []
    for pair in map(list, pairs):
        pooled = np.sqrt(within / freedom * (1 / sizes[pair]).sum()), freedom
        error, pair_freedom = pooled if equal_variances else _welch(sizes[pair], variances[pair])
        p_values.append(2 * special.stdtr(pair_freedom, -np.ptp(means[pair]) / error))
    return {
        "analysis": "anova",
        "test": "One-way ANOVA" if equal_variances else "Welch's ANOVA",
        "statistic": f,
        "df": [count - 1, df],
        "p_value": float(special.fdtrc(count - 1, df, f)),
        "effect_size": size,
        "table": {
            "between": {"sum_of_squares": between, "df": count - 1},
            "within": {"sum_of_squares": within, "df": freedom},
            "f": classic,
            "p_value": float(special.fdtrc(count - 1, freedom, classic)),
        },
        "groups": samples.describe(),
        "pairwise": [
            {"first": samples.names[i], "second": samples.names[j]}
            | {"difference": float(means[i] - means[j]), "p_adjusted": p_value}
            for (i, j), p_value in zip(pairs, holm(p_values), strict=True)
        ],
        "notes": notes,
    }


def _sums_of_squares(sizes: Array, means: Array, variances: Array) -> tuple[float, float, int]:
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2
    return float(between), float((sizes - 1) @ variances), int((sizes - 1).sum())


def _spreads_differ(values: list[Array], sizes: Array, variances: Array) -> bool:
    """By Brown and Forsythe's test. It is weak, which matters most where the sizes differ."""
    known = variances[sizes > 1]
    if sizes.max() > 1.5 * sizes.min() and known.max() > 2 * known.min():
        return True
    with np.errstate(
        divide="ignore", invalid="ignore"
    ):  # All of a group may lie equally far from its median.
        return bool(sizes.min() > 2 and stats.levene(*values).pvalue < 0.05)


def _welch_anova(samples: Samples, sizes: Array, means: Array, variances: Array) -> tuple[float, float]:
    if not variances.all():
        raise SkillValidationError(
            f"{samples.names[variances.argmin()]!r} does not vary, so Welch's test fails. Use rank_test."
        )
    count, weights = len(sizes), sizes / variances
    shares = weights / weights.sum()
    imbalance = ((1 - shares) ** 2 / (sizes - 1)).sum() / (count**2 - 1)
    f = weights @ (means - shares @ means) ** 2 / (count - 1) / (1 + 2 * (count - 2) * imbalance)
    return float(f), float(1 / (3 * imbalance))
