"""The catalogue's analyses in plain words."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.results import counted

from .phrases import chance, describe, joined, number
from .text_words import TEXT_TELLERS

_SIGNIFICANT = 0.05
_MOST_COLUMNS = 20
_MEASURES = {"std": "standard deviation", "min": "minimum", "max": "maximum"}
_MEASURES |= {name: name for name in ("mean", "median", "mode", "variance", "quartiles")}


def summarize(analysis: Any) -> str:
    if isinstance(analysis, str) and analysis.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError):
            analysis = msgspec.json.decode(analysis)
    # A value that only looks like one of ours is told as it stands.
    with suppress(LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        if text := _known(analysis):
            return text
    return describe(analysis)


def _known(result: Any) -> str:
    if isinstance(result, list):
        parts = [_known(item) for item in result] if len(result) <= _MOST_COLUMNS else []
        return "\n\n".join(parts) if all(parts) else ""
    if result.get("success") is True and (keys := result.keys() & {"data", "output", "result"}):
        return _known(result[keys.pop()]) if len(keys) == 1 else ""
    if result and result.keys() <= _MEASURES.keys():
        text = joined([_measure(name, value) for name, value in result.items()])
        return f"{text[0].upper()}{text[1:]}."
    text = " ".join(_TELLERS[result["analysis"]](result))
    return " ".join([text, *result["notes"]]).replace(" \n\n ", "\n\n")


def _measure(name: str, value: Any) -> str:
    if name == "quartiles":
        return f"the quartiles are {joined(list(map(number, value)))}"
    return f"the {_MEASURES[name]} is {'undefined' if value is None else number(value)}"


def _interval(bounds: list[float | None]) -> str:
    low, high = (None if bound is None else number(bound) for bound in bounds)
    return "95% confidence interval " + (
        f"{low} to {high}" if low and high else f"from {low}" if low else f"up to {high}"
    )


def _table(result: Result) -> Iterator[str]:
    columns = result.get("columns", [])
    yield f"The table has {counted(result['rows'], 'row')}."
    yield from map(_column, columns[:_MOST_COLUMNS])
    if len(columns) > _MOST_COLUMNS:
        yield f"Not described: {counted(len(columns) - _MOST_COLUMNS, 'more column')}."
    for parts in (
        [result["correlation"]] if "correlation" in result else [],
        result.get("trends"),
        result.get("anomalies"),
    ):
        if parts:
            yield "\n\n"
            yield from (_known(part | {"notes": []}) for part in parts[:_MOST_COLUMNS])
            if len(parts) > _MOST_COLUMNS:
                yield f"Not described: {counted(len(parts) - _MOST_COLUMNS, 'more column')}."
            shown = parts[:_MOST_COLUMNS]
            for note in dict.fromkeys(note for part in shown for note in part["notes"]):
                owners = [part.get("column") for part in shown if note in part["notes"]]
                yield note if len(owners) == len(shown) else f"For {joined(owners)}: {note}"


def _column(column: Result) -> str:
    if column.get("mean") is not None:
        low, high, mean, median = (number(column[key]) for key in ("min", "max", "mean", "median"))
        text = (
            f"is always {low}"
            if column["min"] == column["max"]
            else f"runs from {low} to {high}, with mean {mean} and median {median}"
        )
    elif "min" in column:
        text = f"runs from {column['min']} to {column['max']}"
    elif "top" in column:
        top = column["top"][0]
        commonest = f"none more common than {top['value']!r} ({counted(top['count'], 'row')})"
        text = f"has {counted(column['distinct'], 'distinct value')}, "
        text += commonest if top["count"] > 1 else "with no repeats"
    elif "distinct_estimate" in column:
        text = f"has about {column['distinct_estimate']:,} distinct values"
    else:
        text = "holds lists or objects" if column["type"] == "nested" else "is empty"
    asides = [
        f"{column[key]:,} {key.replace('_', ' ')}" for key in ("missing", "too_large") if column.get(key)
    ]
    return f"{column['name']} {text}{f' ({joined(asides)})' if asides else ''}."


def _correlation(result: Result) -> Iterator[str]:
    def proof(pair: Result) -> str:
        return (
            f"({result['method'].title()} {pair['r']:.3g}, {chance(pair['p_adjusted'])}, n = {pair['n']:,})"
        )

    found = [pair for pair in result["pairs"] if pair["p_adjusted"] < _SIGNIFICANT]
    for pair in found[:5]:
        rank = sum(abs(pair["r"]) >= bound for bound in (0.1, 0.3, 0.7))
        strength = ("negligible", "weak", "moderate", "strong")[rank]
        sign = "positive" if pair["r"] > 0 else "negative"
        yield f"{pair['x']} and {pair['y']} have a {strength} {sign} correlation {proof(pair)}."
    if len(found) > 5:
        yield "Weaker pairs are significant too."
    if found:
        yield "A correlation does not show that one causes the other."
    else:
        pair = result["pairs"][0]
        yield "No listed correlation is statistically significant."
        yield f"The strongest is between {pair['x']} and {pair['y']} {proof(pair)}."


def _regression(result: Result) -> Iterator[str]:
    target, overall = result["target"], result["p_value"]
    yield (
        f"The model explains {result['r_squared']:.1%} of the variation in {target} (n = {result['n']:,}"
        + (
            ")."
            if overall is None
            else f", {chance(overall)}), and typically misses by {number(result['residual_std'])}."
        )
    )
    terms = [term for term in result["coefficients"] if term["term"] != "intercept"]
    has_intercept = len(terms) < len(result["coefficients"])
    is_curved = any("^" in term["term"] for term in terms)
    clear = [term for term in terms if term["p_value"] is None or term["p_value"] < _SIGNIFICANT]
    for term in clear[:10]:
        name, estimate = term["term"], term["estimate"]
        is_bare = is_curved or ("=" in name and not has_intercept)
        bounds = sorted(-end if estimate < 0 and not is_bare else end for end in term["confidence_interval"])
        proof = "" if overall is None else f" ({_interval(bounds)}, {chance(term['p_value'])})"
        if is_bare:
            yield f"The coefficient of {name} is {number(estimate)}{proof}."
        else:
            cause = f"Where {name}" if "=" in name else f"For each unit more of {name}"
            others = ", other things equal" * (len(terms) > 1)
            change = f"{number(abs(estimate))} {'higher' if estimate > 0 else 'lower'}"
            yield f"{cause}, {target} is {change}{others}{proof}."
    if len(clear) > 10:
        yield f"Not described: {counted(len(clear) - 10, 'more term')}."
    if vague := [term["term"] for term in terms if term not in clear]:
        yield f"The data show no clear effect of {joined(vague)}."


def _verdict(result: Result, claim: str) -> Iterator[str]:
    size, proof = result["effect_size"], f"({result['test']}, {chance(result['p_value'])})"
    measure = f"{size['name']} = {size['value']:.2g}"
    if result["p_value"] < _SIGNIFICANT:
        yield f"There is statistically significant evidence that {claim} {proof}."
        yield f"The effect is {size['size']} ({measure})."
    else:
        yield f"There is no statistically significant evidence that {claim} {proof}."
        yield f"That does not rule it out; the effect in this sample is {size['size']} ({measure})."


def _comparison(result: Result) -> Iterator[str]:
    groups, centre = result["groups"], "median" if result["analysis"] == "rank_test" else "mean"
    if len(groups) > 2 or result["analysis"] == "anova":
        claim = f"the {len(groups)} groups differ"
    else:
        relation = {"two-sided": "differs from", "less": "is below", "greater": "is above"}[
            result["alternative"]
        ]
        mu = f"{result['mu']:.12g}"
        other = mu if len(groups) == 1 else groups[1]["name"] + f" plus {mu}" * bool(result["mu"])
        claim = f"{groups[0]['name']} {relation} {other}"
    yield from _verdict(result, claim)
    centres = [f"{number(group[centre])} for {group['name']} (n = {group['n']:,})" for group in groups]
    yield f"The {centre} is {joined(centres)}."
    if "difference" in result:
        interval = _interval(result["confidence_interval"])
        yield f"The difference is {number(result['difference'])} ({interval})."
    apart = [
        f"{pair['first']} is {'above' if pair['difference'] > 0 else 'below'} {pair['second']}"
        for pair in result.get("pairwise", [])
        if pair["p_adjusted"] < _SIGNIFICANT
    ]
    if apart and result["p_value"] < _SIGNIFICANT:
        yield f"Pair by pair, {joined(apart)}."


def _chi_square(result: Result) -> Iterator[str]:
    rows, columns, residuals = result["row_labels"], result["column_labels"], result["residuals"]
    names = result["variables"] or ["the rows", "the columns"]
    yield from _verdict(
        result, f"{joined(names)} are related" if rows else "the counts depart from those expected"
    )
    if result["p_value"] < _SIGNIFICANT:
        _, i, j = max((value, i, j) for i, row in enumerate(residuals) for j, value in enumerate(row))
        labels = [rows[i], columns[j]] if rows else [columns[j]]
        kinds = result["variables"] or (["row", "column"] if rows else ["category"])
        cell = joined([f"{kind} {label}" for kind, label in zip(kinds, labels, strict=True)])
        seen, due = result["observed"][i][j], result["expected"][i][j]
        yield f"The clearest excess is for {cell}: {counted(seen, 'case')}, against {number(due)} expected."


def _trend(result: Result) -> Iterator[str]:
    name, proof = result["column"], chance(result["p_value"])
    if result["direction"] == "none":
        yield f"{name} shows no clear trend over {counted(result['n'], 'value')} ({proof})."
        return
    start, end = number(result["fitted_start"]), number(result["fitted_end"])
    verb = {"increasing": "rises", "decreasing": "falls"}[result["direction"]]
    change = "" if result["percent_change"] is None else f" ({result['percent_change']:+,.1f}%)"
    yield (
        f"{name} {verb} by about {number(abs(result['slope']))} per {result['per']} ({proof}). "
        f"Its trend line goes from {start} to {end}{change}."
    )


def _when(result: Result, time: Any) -> str:
    return str(time) if result["time_column"] else f"row {time}"


def _seasonality(result: Result) -> Iterator[str]:
    if not result["seasons"]:
        yield f"{result['column']} shows no repeating cycle."
    for season in result["seasons"]:
        strength = (
            "strong" if season["strength"] > 0.6 else "moderate" if season["strength"] > 0.3 else "weak"
        )
        yield (
            f"{result['column']} has a {strength} cycle of {season['duration']}, which swings by "
            f"{number(season['peak_to_trough'])} and first peaks at {_when(result, season['first_peak'])}."
        )


def _change_points(result: Result) -> Iterator[str]:
    changes = result["change_points"]
    how_many = counted(len(changes), "change point") if changes else "no clear change point"
    yield f"{result['column']} has {how_many}."
    for change in changes[:10]:
        unit = f" per {change['per']}" if "per" in change else ""
        yield (
            f"At {_when(result, change['time'])} its {change['kind']} goes from "
            f"{number(change['before'])} to {number(change['after'])}{unit}."
        )
    if len(changes) > 10:
        yield f"Not described: {counted(len(changes) - 10, 'later one')}."


def _anomalies(result: Result) -> Iterator[str]:
    count = result["count"]
    how_many = "no anomalies" if not count else "1 anomaly" if count == 1 else f"{count:,} anomalies"
    strongest = [
        f"{number(each['value'])} at {_when(result, each['time'])} (expected about {number(each['expected'])}"
        + f", in a stretch of {each['points']:,} values" * (each["points"] > 1)
        + ")"
        for each in sorted(result["anomalies"], key=lambda each: -each["score"])[:3]
    ]
    lead = ". The strongest are " if count > 3 else ": " if count else ""
    yield f"{result['column']} has {how_many} among {counted(result['n'], 'value')}{lead}{joined(strongest)}."


_TELLERS: dict[str, Callable[[Result], Iterator[str]]] = {
    "table": _table,
    "correlation": _correlation,
    "regression": _regression,
    "t_test": _comparison,
    "anova": _comparison,
    "rank_test": _comparison,
    "chi_square": _chi_square,
    "trend": _trend,
    "seasonality": _seasonality,
    "change_points": _change_points,
    "anomalies": _anomalies,
    **TEXT_TELLERS,
}
