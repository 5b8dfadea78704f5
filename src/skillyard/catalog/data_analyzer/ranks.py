"""Tests on ranks. The number of samples, and whether they are paired, decide which."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import special, stats

from skillyard import SkillValidationError
from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.analysis.source import Array

from .inference import effect, holm
from .samples import MOST_COMPARED_IN_PAIRS, Samples

_LIKE_CORRELATION = (0.1, 0.3, 0.5)


def rank_test(samples: Samples, mu: float | None, alternative: str) -> Result:
    count = len(samples.names)
    if count > 2 and (mu is not None or alternative != "two-sided"):
        raise SkillValidationError(f"mu and alternative apply to one or two samples, and there are {count}.")
    if count > 2:
        samples.need_variation()
        result = _friedman(samples) if samples.paired else _kruskal(samples)
        if min(map(len, samples.values)) < 5:
            samples.notes.append("With fewer than 5 values in a sample, the p-value is rough.")
    elif count == 1 or samples.paired:
        result = _signed_ranks(samples.differences(mu), alternative, samples.notes)
    else:
        samples.need_variation()
        result = _mann_whitney(samples.values[0] - (mu or 0), samples.values[1], alternative, samples.notes)
    about = {"alternative": alternative, "mu": mu or 0, "groups": samples.describe(), "notes": samples.notes}
    return {"analysis": "rank_test", **result, **about}


def _outcome(name: str, test: Any, size: Result) -> Result:
    return {
        "test": name,
        "statistic": float(test.statistic),
        "p_value": float(test.pvalue),
        "effect_size": size,
    }


def _too_few(arrangements: float, alternative: str) -> list[str]:
    least = (2 if alternative == "two-sided" else 1) / arrangements
    return ["With so few values, this test cannot reach p < 0.05 whatever they are."] * bool(least >= 0.05)


def _mann_whitney(first: Array, second: Array, alternative: str, notes: list[str]) -> Result:
    total, method = len(first) + len(second), "asymptotic"
    arrangements = special.comb(total, len(first))
    if total < 100 and len(np.unique(np.concatenate([first, second]))) == total:
        method = "exact"
    elif arrangements <= 5000 and total < 100 and min(len(first), len(second)) > 1:
        method = stats.PermutationMethod(np.inf)
    test = stats.mannwhitneyu(first, second, alternative=alternative, method=method)
    notes += _too_few(arrangements, alternative)
    balance = 2 * test.statistic / len(first) / len(second) - 1
    return _outcome("Mann-Whitney U test", test, effect("rank-biserial r", balance, _LIKE_CORRELATION))


def _signed_ranks(differences: Array, alternative: str, notes: list[str]) -> Result:
    changed = differences[differences != 0]
    if not len(changed):
        raise SkillValidationError("Every difference is zero, so there is nothing to test.")
    if len(changed) < len(differences):
        notes.append(f"Differences of zero are left out: {len(differences) - len(changed):,}.")
    notes += _too_few(2.0 ** min(len(changed), 60), alternative)
    ranks = stats.rankdata(np.abs(changed))
    balance = ranks @ np.sign(changed) / ranks.sum()
    test = stats.wilcoxon(changed, alternative=alternative)
    return _outcome("Wilcoxon signed-rank test", test, effect("rank-biserial r", balance, _LIKE_CORRELATION))


def _kruskal(samples: Samples) -> Result:
    test, sizes = stats.kruskal(*samples.values), np.array([len(each) for each in samples.values])
    ranks = stats.rankdata(np.concatenate(samples.values))
    means = np.add.reduceat(ranks, np.cumsum(sizes) - sizes) / sizes
    size = effect("epsilon squared", test.statistic / (len(ranks) - 1), (0.01, 0.06, 0.14))
    return _outcome("Kruskal-Wallis test", test, size) | _pairwise(samples, means, ranks.var(ddof=1) / sizes)


def _friedman(samples: Samples) -> Result:
    ranks = stats.rankdata(np.column_stack(samples.values), axis=1)
    if not np.ptp(ranks):
        raise SkillValidationError("The values within each row are the same, so there is nothing to test.")
    test, (rows, count) = stats.friedmanchisquare(*samples.values), ranks.shape
    size = effect("Kendall's W", test.statistic / rows / (count - 1), _LIKE_CORRELATION)
    variances = np.full(count, ranks.var(axis=1, ddof=1).mean() / rows)
    return _outcome("Friedman test", test, size) | _pairwise(samples, ranks.mean(axis=0), variances)


def _pairwise(samples: Samples, mean_ranks: Array, variances: Array) -> Result:
    """Dunn's comparisons of mean ranks."""
    names = samples.names
    if len(names) > MOST_COMPARED_IN_PAIRS:
        samples.notes.append(f"Pairs are compared for up to {MOST_COMPARED_IN_PAIRS} groups.")
        return {"df": len(names) - 1, "pairwise": []}
    first, second = np.array(list(combinations(range(len(names)), 2))).T
    gaps = mean_ranks[first] - mean_ranks[second]
    p_values = holm(2 * special.ndtr(-np.abs(gaps) / np.sqrt(variances[first] + variances[second])))
    pairwise = [
        {"first": names[i], "second": names[j], "difference": gap, "p_adjusted": p_value}
        for i, j, gap, p_value in zip(first, second, gaps.tolist(), p_values, strict=True)
    ]
    return {"df": len(names) - 1, "pairwise": pairwise}
