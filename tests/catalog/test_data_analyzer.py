import json
import math
import statistics
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats

from skillyard import SkillError
from skillyard.catalog.data_analyzer import skills

SEEDED = settings(derandomize=True, deadline=None, max_examples=25)
RANDOM = np.random.default_rng(7)
A, B, C = (RANDOM.normal(mean, 1, size).round(3).tolist() for mean, size in ((0, 14), (1, 17), (0.3, 12)))
# Student (1908), as in R's data set `sleep`.
SLEEP = {
    "a": [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
    "b": [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
}
SALES = "day;shop;units;price\n" + "".join(
    f"2024-01-{day:02};{'ab'[day % 2]};{900 if day == 20 else 100 + 3 * day + day * day % 5};"
    f"{'' if day == 3 else f'{day % 4},5'}\n"
    for day in range(1, 31)
)


class Call:
    def __init__(self):
        self.metadata = {}


def run(skill, **arguments):
    """The skill's own function, which spares each test a sandbox. Its output must be strict JSON."""
    return json.loads(json.dumps(getattr(skills, skill)(context=Call(), **arguments), allow_nan=False))


def words(analysis):
    return skills.generate_summary(analysis)


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_table_is_analysed_confined_again_and_again_and_put_into_words(start, workspace, namespaces):
    runtime = await start(enable_builtin=True, namespaces=namespaces)
    (workspace / "sales.csv").write_text(SALES)
    for kind in ("summary", "complete", "complete"):
        arguments = {"file_path": "sales.csv", "analysis_type": kind, "columns": "all columns"}
        result = (await runtime.executor.execute("csv_data_analyzer", arguments)).unwrap()
        assert (result.output["rows"], result.metadata["delimiter"]) == (30, ";")
    assert [(column["name"], column["type"], column["missing"]) for column in result.output["columns"]] == [
        ("day", "date", 0),
        ("shop", "text", 0),
        ("units", "integer", 0),
        ("price", "number", 1),
    ]
    told = await runtime.executor.execute("data-analyzer.generate_summary", {"analysis": result.output})
    assert "units has 1 anomaly among 30 values: 900 at 2024-01-20" in told.unwrap().output
    assert "units rises by about 3 per day" in told.unwrap().output
    assert "price shows no clear trend" in told.unwrap().output


async def test_every_test_runs_confined_and_fits_its_output_schema(runtime):
    import jsonschema_rs

    calls = {
        "calculate_statistics": {"data": [1, "2", None]},
        "calculate_correlation": {"data": SLEEP},
        "fit_regression": {"data": SLEEP, "target": "b"},
        "t_test": {"data": SLEEP, "alternative": "less"},
        "anova": {"data": SLEEP},
        "rank_test": {"data": SLEEP},
        "chi_square_test": {"observed": [[3, 1], [1, 3]]},
    }
    for name, arguments in calls.items():
        output = (await runtime.executor.execute(f"data-analyzer.{name}", arguments)).unwrap().output
        jsonschema_rs.validate(getattr(skills, name).definition.output_schema, output)
        assert "Analysis:" not in words(output)


def test_all_eight_statistics_are_keyed_by_name():
    names = ["mean", "median", "mode", "std", "variance", "min", "max", "quartiles"]
    values = run("calculate_statistics", data=[1, 2, None, 2, 7], statistics=names)
    assert values == dict(
        zip(names, [3, 2, 2, math.sqrt(22 / 3), 22 / 3, 1, 7, [1.75, 2, 3.25]], strict=True)
    )
    assert run("calculate_statistics", data=[5]) == {"mean": 5, "median": 5, "std": None}


@SEEDED
@given(st.lists(st.integers(-1000, 1000), min_size=2), st.sampled_from([0, 0.1, 1e9, 2**60]))
def test_statistics_agree_with_exact_arithmetic_at_any_offset(values, offset):
    data = [value + offset for value in values]
    exact = [statistics.mean(data), statistics.median(data), statistics.stdev(data)]
    assert list(run("calculate_statistics", data=data).values()) == approx(exact, rel=1e-12)


def test_plain_statistics_and_words_load_no_numerical_library():
    program = (
        "import sys, types; from skillyard.catalog.data_analyzer import skills as s;"
        "s.generate_summary(s.calculate_statistics([1, 2], types.SimpleNamespace(metadata={})));"
        "print({'numpy', 'polars', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@SEEDED
@given(values=st.lists(st.integers(-50, 50), min_size=2, max_size=30))
def test_a_summary_agrees_with_numpy(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "values.csv"
    path.write_text("*,note\n" + "".join(f"{value},x\n" for value in values))
    column, note = run("analyze_csv_data", file_path=path)["columns"]
    assert column["quartiles"] == approx(np.quantile(values, [0.25, 0.5, 0.75]))
    assert [column[key] for key in ("mean", "std", "min", "max")] == approx(
        [np.mean(values), np.std(values, ddof=1), min(values), max(values)]
    )
    assert note["top"] == [{"value": "x", "count": len(values)}]


def test_a_complete_analysis_says_which_parts_a_table_cannot_give(tmp_path):
    (path := tmp_path / "names.csv").write_text("name,age\nAda,36\nAlan,41\n")
    result = run("analyze_csv_data", file_path=path, analysis_type="complete")
    assert result["columns"][1]["mean"] == 38.5
    assert [note.split(":")[0] for note in result["notes"]] == ["No correlation", "No trends", "No anomalies"]
    with pytest.raises(SkillError, match="'name' is text"):
        run("analyze_csv_data", file_path=path, analysis_type="trends", columns=["name"])


def test_without_a_time_column_outliers_do_not_depend_on_the_order_of_rows(tmp_path):
    for values in ([*A, 40, *B], sorted([*A, 40, *B])):
        (path := tmp_path / "sizes.csv").write_text("size\n" + "\n".join(map(str, values)))
        [found] = run("analyze_csv_data", file_path=path, analysis_type="anomalies")["anomalies"]
        assert [(each["value"], each["row"]) for each in found["anomalies"]] == [(40, values.index(40) + 1)]


@pytest.mark.parametrize(
    ("method", "peer"),
    [("pearson", stats.pearsonr), ("spearman", stats.spearmanr), ("kendall", stats.kendalltau)],
)
def test_correlations_use_shared_rows_and_leave_constant_columns_undefined(method, peer):
    result = run(
        "calculate_correlation", data={"a": A, "b": [None, *B[1:]], "flat": [0.1] * 17}, method=method
    )
    [pair], known = result["pairs"], peer(A[1:], B[1:14])
    assert (pair["r"], pair["p_value"], pair["n"]) == approx((known.statistic, known.pvalue, 13))
    assert result["matrix"][2] == [None] * 3
    assert "'flat'" in result["notes"][0]
    if method == "pearson":
        assert pair["confidence_interval"] == approx(known.confidence_interval())


def test_three_rising_points_are_no_proof_of_a_rank_correlation():
    [pair] = run("calculate_correlation", data={"x": [1, 2, 3], "y": [2, 5, 6]}, method="spearman")["pairs"]
    assert (pair["r"], pair["p_value"]) == approx((1, 1 / 3))


def test_a_straight_line_agrees_with_scipy():
    fit, known = run("fit_regression", data=SLEEP, target="b"), stats.linregress(SLEEP["a"], SLEEP["b"])
    assert [term[key] for term in fit["coefficients"] for key in ("estimate", "std_error")] == approx(
        [known.intercept, known.intercept_stderr, known.slope, known.stderr]
    )
    assert (fit["r_squared"], fit["p_value"]) == approx((known.rvalue**2, known.pvalue))
    assert "For each unit more of a, b is 0.8899 higher" in words(fit)


def test_a_high_polynomial_far_from_zero_agrees_with_exact_arithmetic():
    x, y = list(range(100, 117)), B
    rows = [
        [sum(Fraction(v) ** (i + j) for v in x) for j in range(9)]
        + [sum(Fraction(w) * v**i for v, w in zip(x, y, strict=True))]
        for i in range(9)
    ]
    for i in range(9):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    fit = run("fit_regression", data={"x": x, "y": y}, target="y", degree=8)
    assert [term["estimate"] for term in fit["coefficients"]] == approx(
        [float(row[-1]) for row in rows], rel=1e-9
    )


def test_categories_missing_rows_and_robust_errors_follow_the_textbook_formulas():
    data = {"y": B, "x": A, "kind": list("abc" * 6)[:17]}
    fit = run("fit_regression", data=data, target="y", predictors=["x", "kind"], robust=True)
    x = np.array([[1, a, kind == "b", kind == "c"] for a, kind in zip(A, data["kind"], strict=False)])
    solver = np.linalg.pinv(x)
    weights = (B[:14] - x @ solver @ B[:14]) / (1 - np.diag(x @ solver))
    assert [term["term"] for term in fit["coefficients"]] == ["intercept", "x", "kind=b", "kind=c"]
    assert [term["estimate"] for term in fit["coefficients"]] == approx(solver @ B[:14])
    assert [term["std_error"] for term in fit["coefficients"]] == approx(
        np.linalg.norm(solver * weights, axis=1)
    )
    assert "Left out 3 rows" in fit["notes"][0]


def test_an_exact_fit_and_unmet_assumptions_are_named():
    exact = run("fit_regression", data={"x": [1, 2, 3, 4], "y": [0.3, 0.5, 0.7, 0.9]}, target="y")
    assert (exact["r_squared"], exact["p_value"], exact["coefficients"][1]["t"]) == (1, None, None)
    assert "exact" in words(exact)
    x = np.arange(1.0, 300)
    fan = {"x": x.tolist(), "y": (x * np.random.default_rng(0).normal(size=299)).tolist()}
    assert "robust" in words(run("fit_regression", data=fan, target="y"))
    assert "missed curve" in words(run("fit_regression", data=fan | {"y": (x**2).tolist()}, target="y"))
    assert "rank_test" in words(run("t_test", data=[1, 1, 2, 1, 2, 1, 90], mu=0))


def test_the_paired_t_test_gives_students_own_result():
    result = run("t_test", data=SLEEP, paired=True)
    assert [result["statistic"], result["p_value"], *result["confidence_interval"]] == approx(
        [-4.0621, 0.002833, -2.4598858, -0.7001142], rel=1e-4
    )


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("equal", [True, False])
def test_t_tests_agree_with_scipy(alternative, equal):
    rows = [{"arm": arm, "y": y} for arm, values in (("b", B), ("a", A)) for y in values]
    result = run("t_test", data=rows, group="arm", alternative=alternative, equal_variances=equal)
    known = stats.ttest_ind(A, B, equal_var=equal, alternative=alternative)
    assert (result["statistic"], result["df"], result["p_value"]) == approx(
        (known.statistic, known.df, known.pvalue)
    )
    assert result["confidence_interval"] == [
        None if np.isinf(end) else approx(end) for end in known.confidence_interval()
    ]
    size, d = result["effect_size"], stats.ttest_ind(A, B).statistic * math.sqrt(1 / 14 + 1 / 17)
    assert (size["value"], size["hedges_g"]) == approx((d, d * (1 - 3 / (4 * 29 - 1))), rel=1e-4)
    one = run("t_test", data=A, mu=0.5, alternative=alternative)
    assert one["p_value"] == approx(stats.ttest_1samp(A, 0.5, alternative=alternative).pvalue)


@pytest.mark.parametrize(("scale", "name"), [(1, "One-way ANOVA"), (9, "Welch's ANOVA")])
def test_anova_turns_to_welch_where_the_spreads_differ(scale, name):
    data = {"a": A, "b": B, "c": [value * scale for value in C]}
    result, known = run("anova", data=data), stats.f_oneway(*data.values(), equal_var=scale == 1)
    assert (result["test"], result["statistic"], result["p_value"]) == (
        name,
        approx(known[0]),
        approx(known[1]),
    )
    f = stats.f_oneway(*data.values()).statistic
    assert result["effect_size"]["value"] == approx(2 * f / (2 * f + 40))
    if scale > 1:
        assert result["pairwise"][0]["p_adjusted"] == approx(
            3 * stats.ttest_ind(A, B, equal_var=False).pvalue
        )


@pytest.mark.parametrize(
    ("arguments", "known"),
    [
        ({"data": {"a": A, "b": B}}, stats.mannwhitneyu(A, B, method="exact")),
        ({"data": A, "mu": 0.5}, stats.wilcoxon(np.array(A) - 0.5)),
        ({"data": {"a": A, "b": B}, "paired": True}, stats.wilcoxon(A, B[:14])),
        ({"data": {"a": A, "b": B, "c": C}}, stats.kruskal(A, B, C)),
        ({"data": {"a": A, "b": B, "c": C}, "paired": True}, stats.friedmanchisquare(A[:12], B[:12], C)),
    ],
)
def test_the_rank_test_fits_the_design(arguments, known):
    result = run("rank_test", **arguments)
    assert (result["statistic"], result["p_value"]) == approx(tuple(known))
    assert result["test"] in words(result)


def test_samples_that_do_not_overlap_have_the_full_effect_but_three_each_prove_nothing():
    result = run("rank_test", data={"a": [1, 2, 2], "b": [4, 5, 6]})
    assert (result["effect_size"]["value"], result["p_value"]) == approx((-1, 0.1))
    assert "cannot reach" in words(result)


def test_chi_square_gives_one_answer_from_counts_cases_and_tallies():
    table = [[30, 10, 12], [20, 40, 9]]
    tallies = [{"plan": "ab"[i], "end": "xyz"[j], "n": table[i][j]} for i in range(2) for j in range(3)]
    cases = [{"plan": row["plan"], "end": row["end"]} for row in tallies for _ in range(row["n"])]
    known = stats.chi2_contingency(table)
    for arguments in ({"observed": table}, {"data": tallies, "count_column": "n"}, {"data": cases}):
        result = run("chi_square_test", **arguments)
        assert (result["statistic"], result["p_value"]) == approx((known.statistic, known.pvalue))
        assert result["effect_size"]["value"] == approx(stats.contingency.association(table))
    assert "plan b and end y: 40 cases, against 28.51 expected" in words(result)


def test_mendels_peas_fit_his_ratios():
    result = run("chi_square_test", observed=[315, 108, 101, 32], expected=[9, 3, 3, 1])
    assert (result["statistic"], result["df"], result["p_value"]) == approx((0.47, 3, 0.9254), abs=1e-4)
    assert "no statistically significant evidence" in words(result)


def test_small_counts_get_an_exact_or_simulated_p_value():
    assert run("chi_square_test", observed=[[3, 1], [1, 3]])["p_value"] == approx(34 / 70)
    assert run("chi_square_test", observed=[3, 0, 0])["p_value"] == approx(1 / 9, abs=0.01)
    assert run("chi_square_test", observed=[[2, 0, 0], [0, 2, 0], [0, 0, 2]])["p_value"] == approx(
        1 / 15, abs=0.01
    )
    assert run("chi_square_test", data=["a"] * 4, expected={"a": 1, "b": 1})["p_value"] == approx(1 / 8)


@pytest.mark.parametrize(
    ("skill", "arguments", "message"),
    [
        ("calculate_statistics", {"data": [None]}, "no numbers"),
        ("calculate_correlation", {}, "exactly one of data and file_path"),
        ("calculate_correlation", {"data": {"x": [1, 2], "y": [2, 1]}}, "fewer than 3"),
        ("calculate_correlation", {"data": [[1, 2], [3, 4]]}, "named columns"),
        ("fit_regression", {"data": SLEEP, "target": "c"}, "no column 'c'"),
        (
            "fit_regression",
            {"data": SLEEP | {"c": [2 * a + 1 for a in SLEEP["a"]]}, "target": "b"},
            "'c' follows exactly",
        ),
        ("fit_regression", {"data": SLEEP | {"c": [1] * 10}, "target": "b"}, "'c' is the same"),
        ("fit_regression", {"data": SLEEP, "target": "b", "degree": 9}, "more rows than terms"),
        ("t_test", {"data": A}, "Give mu"),
        ("t_test", {"data": [1, 2, 1e300], "mu": 0}, "row 3, which is too large"),
        ("t_test", {"data": {"a": [1], "b": B}}, "'a' has 1 value"),
        ("t_test", {"data": {"a": [0.3, 0.2, 0.8], "b": [0.2, 0.1, 0.7]}, "paired": True}, "all the same"),
        ("t_test", {"data": {"a": A, "b": B, "c": C}}, "use anova"),
        ("anova", {"data": {"a": [1, 1], "b": [2, 2]}}, "no variation"),
        ("rank_test", {"data": {"a": [1, 1], "b": [1, 1]}}, "nothing to test"),
        ("chi_square_test", {"observed": [0.4, 0.6]}, "whole numbers"),
        ("chi_square_test", {"observed": [[1, 2], [0, 0]]}, "two rows and two columns"),
        ("chi_square_test", {"data": [10, 20, 30]}, "counts or categories"),
    ],
)
def test_data_that_cannot_be_analysed_is_refused_with_the_reason(skill, arguments, message):
    with pytest.raises(SkillError, match=message):
        run(skill, **arguments)


@pytest.mark.parametrize(
    ("skill", "arguments"),
    [
        *(("calculate_correlation", {"method": method}) for method in ("pearson", "spearman", "kendall")),
        *(("fit_regression", {"target": "a", key: key == "robust"}) for key in ("robust", "intercept")),
        *((skill, {"paired": paired}) for skill in ("t_test", "rank_test") for paired in (True, False)),
        ("anova", {}),
        ("anova", {"group": "b", "columns": ["a"]}),
        ("chi_square_test", {"columns": ["a", "b"]}),
    ],
)
@settings(SEEDED, max_examples=15)
@given(
    columns=st.lists(
        st.lists(st.sampled_from([0, 1, 2.5, 0.1, None]), min_size=1, max_size=5), min_size=2, max_size=3
    )
)
def test_tiny_and_tied_samples_give_numbers_or_a_reason(skill, arguments, columns):
    try:
        result = run(skill, data=dict(zip("abc", columns, strict=False)), **arguments)
    except SkillError as error:
        assert error.code == "invalid_params"  # noqa: PT017
    else:
        assert 0 <= (result.get("pairs", [result])[0]["p_value"] or 0) <= 1
        assert "Analysis:" not in words(result)


@pytest.mark.parametrize(
    ("analysis", "text"),
    [
        ({"mean": 2.5, "std": None}, "The mean is 2.5 and the standard deviation is undefined."),
        ({"success": True, "data": {"max": 12000}}, "The maximum is 12,000."),
        ('{"min": 1}', "The minimum is 1."),
        ({"order_id": 20240117, "paid": False}, "Order id: 20240117. Paid: false."),
        ({"analysis": "trend", "note": "mine"}, 'Analysis: "trend". Note: "mine".'),
        ({"mean": "grumpy"}, 'Mean: "grumpy".'),
        (list(range(101)), "The result is 101 numbers from 0 to 100, with a mean of 50."),
        (None, "The result is empty."),
    ],
)
def test_any_value_is_told_as_it_stands(analysis, text):
    assert words(analysis) == text


@SEEDED
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["", "analysis", "mean", "x"]), inner)
        ),
    )
)
def test_words_for_any_json_are_short_sentences(value):
    assert words(value).endswith(".")
    assert len(words(value)) < 10_000


def test_a_summary_points_out_two_spellings_of_one_value(tmp_path):
    (path := tmp_path / "sales.csv").write_text("region,kind\nNord,a\nNORD,b\nWest,a\n")
    region, kind = run("analyze_csv_data", file_path=path)["columns"]
    assert "'NORD', 'Nord'" in region["note"]
    assert "note" not in kind


def test_a_column_with_a_stray_word_never_drops_out_unseen(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        'a,b,c,d\n1,2,3,"1,200"\n2,5,1,900\n3,4,?,"1,500"\n5,9,2,800\n4,4,7,700\n'
    )
    for skill, arguments in [
        ("anova", {}),
        ("t_test", {}),
        ("fit_regression", {"target": "a"}),
        ("fit_regression", {"target": "a", "predictors": ["d"]}),
    ]:
        with pytest.raises(SkillError, match="stays text"):
            run(skill, file_path=path, **arguments)
    assert "'?' in row 4" in run("calculate_correlation", file_path=path)["notes"][0]
    assert "'?' in row 4" in run("analyze_csv_data", file_path=path, analysis_type="trends")["notes"][0]
