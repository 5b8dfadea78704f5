"""The analyses as skills."""

from typing import Any, Literal

from skillyard import Context, InputPath, SkillValidationError, skill_param
from skillyard.catalog.shared.analysis import Data, ReadOptions, Result, analysis_skill, takes_table
from skillyard.toolkit.tables import takes_read_options

from . import schemas

Alternative = Literal["two-sided", "less", "greater"]
Statistic = Literal["mean", "median", "mode", "std", "variance", "min", "max", "quartiles"]

_COLUMNS = skill_param(
    "columns",
    description="With group, the one numeric column to compare. Without, one column for each sample. "
    "By default all numeric columns.",
)
_GROUP = skill_param("group", description="The column that says which group each row belongs to.")
_PAIRED = skill_param(
    "paired", description="Each row holds measurements of one subject, as before and after."
)
_ALTERNATIVE = skill_param(
    "alternative",
    description="less or greater tests one direction only: the first sample against the second.",
)
_MU = skill_param("mu", description="The value, or the difference of two samples, to test against.")


@analysis_skill(
    ["csv", "table", "summary"],
    schemas.TABLE,
    [
        "Summarise this CSV file",
        "What columns does this dataset have, and how many values are missing?",
        "Give me a complete exploratory analysis of sales.csv",
        "Profile this spreadsheet: types, ranges and most common values",
        "Look for trends and outliers in every column of this table",
    ],
    aliases=["csv_data_analyzer"],
)
@takes_read_options
def analyze_csv_data(
    file_path: InputPath,
    context: Context,
    analysis_type: Literal["summary", "correlation", "trends", "anomalies", "complete"] = "summary",
    columns: list[str] | None = None,
    time_column: str | None = None,
    read_options: ReadOptions = None,
) -> Result:
    """Perform comprehensive analysis on CSV datasets: column summaries, correlations, trends and anomalies.

    Args:
        file_path: Path to the CSV file. Spreadsheets, JSON, XML, Parquet and SQLite are read too.
        analysis_type: Type of analysis to perform. complete does all four.
        columns: Specific columns to analyze. Leave it out for all columns.
        time_column: The column that orders the rows, for trends and anomalies. By default the only column of
            dates, or one named like year or time.
    """
    from skillyard.catalog.data_analyzer.overview import analyze
    from skillyard.catalog.shared.analysis.source import load

    return analyze(load(None, file_path, read_options, context), analysis_type, columns or [], time_column)


@analysis_skill(
    ["mean", "median", "descriptive"],
    schemas.STATISTICS,
    [
        "What are the mean and standard deviation of these numbers?",
        "What is the average of this list of numbers?",
        "Calculate the median and quartiles of these test scores",
        "Find the variance, minimum and maximum of this list",
        "Which value occurs most often?",
    ],
    aliases=["statistical_calculator"],
    supported_formats=[],
)
@skill_param("data", type="array", items={"type": ["number", "null"]})
def calculate_statistics(
    data: list[Any],
    context: Context,
    statistics: list[Statistic] = ["mean", "median", "std"],  # noqa: B006 - The schema shows this default.
) -> Result:
    """Calculate statistical measures for numerical data.

    Args:
        data: Numerical data array. null is a missing value, and is left out.
        statistics: Statistical measures to calculate. std and variance are those of a sample (n - 1).
    """
    from .measures import measure

    return measure(data, statistics, context.metadata)


@analysis_skill(
    ["correlation"],
    schemas.CORRELATION,
    [
        "Is price correlated with demand?",
        "Make a correlation matrix of these variables",
        "Compute Spearman's rank correlation between the two ratings",
        "Which columns move together most strongly?",
    ],
)
@takes_table
def calculate_correlation(
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    columns: list[str] | None = None,
    method: Literal["pearson", "spearman", "kendall"] = "pearson",
    read_options: ReadOptions = None,
) -> Result:
    """Measure how strongly numeric columns move together, with p-values and confidence intervals.

    Args:
        columns: Two or more numeric columns. Leave it out for all of them.
        method: pearson measures a straight-line relation. spearman and kendall use ranks, so they resist
            outliers and see any steady relation.
    """
    from skillyard.catalog.shared.analysis.source import load, numeric_columns, passed_over

    from .correlation import correlate

    table = load(data, file_path, read_options, context)
    if len(names := numeric_columns(table, columns)) < 2 and not columns:
        table.refuse_doubts(table.types, "number")
    result = correlate(table, names, method)
    result["notes"] += passed_over(table, () if columns else table.types)
    return result


@analysis_skill(
    ["regression", "model"],
    schemas.REGRESSION,
    [
        "Fit a linear regression of price on size and district",
        "How much does each extra advertising dollar add to revenue?",
        "Fit a quadratic curve to these points",
        "Which factors predict salary, and what is the R squared?",
    ],
)
@takes_table
@skill_param("degree", minimum=1, maximum=12)
def fit_regression(
    target: str,
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    predictors: list[str] | None = None,
    degree: int = 1,
    intercept: bool = True,
    robust: bool = False,
    read_options: ReadOptions = None,
) -> Result:
    """Fit a linear or polynomial regression by least squares, with coefficients, p-values and R squared.

    Args:
        target: The numeric column to explain.
        predictors: The columns that explain it. Text and boolean ones are categories, and dates count days.
            By default all other numeric columns.
        degree: The highest power of each numeric predictor.
        intercept: false forces the fit through the origin.
        robust: Use standard errors (HC3) that stay right where the scatter is uneven.
    """
    from skillyard.catalog.shared.analysis.source import load

    from .regression import fit

    return fit(load(data, file_path, read_options, context), target, predictors, degree, intercept, robust)


@analysis_skill(
    ["hypothesis test", "t-test"],
    schemas.T_TEST,
    [
        "Run a t-test between the control and treatment groups",
        "Is the difference between these two averages statistically significant?",
        "Did scores improve from before to after the training?",
        "Does the mean weight differ from 500 grams?",
    ],
)
@takes_table
@_COLUMNS
@_GROUP
@_PAIRED
@_MU
@_ALTERNATIVE
def t_test(
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    columns: list[str] | None = None,
    group: str | None = None,
    paired: bool = False,
    mu: float | None = None,
    alternative: Alternative = "two-sided",
    equal_variances: bool = False,
    read_options: ReadOptions = None,
) -> Result:
    """Test whether two means differ, or one differs from a value, with a confidence interval and Cohen's d.

    Args:
        equal_variances: Use Student's test in place of Welch's, which is safe either way.
    """
    from skillyard.catalog.shared.analysis.source import load

    from . import means, samples

    drawn = samples.draw(load(data, file_path, read_options, context), columns, group, paired)
    return means.t_test(drawn, mu, alternative, equal_variances)


@analysis_skill(
    ["hypothesis test", "anova"],
    schemas.ANOVA,
    [
        "Run a one-way ANOVA of yield by fertiliser",
        "Do average sales differ among the four regions?",
        "Compare the means of several groups, and say which pairs differ",
    ],
)
@takes_table
@_COLUMNS
@_GROUP
def anova(
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    columns: list[str] | None = None,
    group: str | None = None,
    equal_variances: bool | None = None,
    read_options: ReadOptions = None,
) -> Result:
    """Test whether the means of several groups differ (one-way ANOVA), with effect sizes and each pair.

    Args:
        equal_variances: true for the classic test, false for Welch's. By default Welch's is used where the
            groups' spreads differ.
    """
    from skillyard.catalog.shared.analysis.source import load

    from . import means, samples

    table = load(data, file_path, read_options, context)
    return means.anova(samples.draw(table, columns, group, False), equal_variances)


@analysis_skill(
    ["hypothesis test", "nonparametric"],
    schemas.RANK_TEST,
    [
        "Run a Mann-Whitney U test on these two samples",
        "Compare skewed response times between groups without assuming normality",
        "Do a Wilcoxon signed-rank test on the paired ratings",
        "Kruskal-Wallis test of satisfaction by store",
    ],
)
@takes_table
@_COLUMNS
@_GROUP
@_PAIRED
@_MU
@_ALTERNATIVE
def rank_test(
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    columns: list[str] | None = None,
    group: str | None = None,
    paired: bool = False,
    mu: float | None = None,
    alternative: Alternative = "two-sided",
    read_options: ReadOptions = None,
) -> Result:
    """Compare skewed or ordinal samples by ranks: Mann-Whitney, Wilcoxon, Kruskal-Wallis or Friedman."""
    from skillyard.catalog.shared.analysis.source import load

    from . import ranks, samples

    drawn = samples.draw(load(data, file_path, read_options, context), columns, group, paired)
    return ranks.rank_test(drawn, mu, alternative)


@analysis_skill(
    ["hypothesis test", "chi-square", "categories"],
    schemas.CHI_SQUARE,
    [
        "Is churn independent of the subscription plan?",
        "Run a chi-square test on this contingency table",
        "Did variant B of the A/B test convert at a different rate?",
        "Are these dice rolls consistent with a fair die?",
    ],
)
@takes_table
def chi_square_test(
    context: Context,
    observed: list[list[float]] | list[float] | None = None,
    data: Data = None,
    file_path: InputPath | None = None,
    columns: list[str] | None = None,
    count_column: str | None = None,
    expected: list[float] | dict[str, float] | None = None,
    read_options: ReadOptions = None,
) -> Result:
    """Test whether two categories are related, or whether counts fit expected shares, with Cramer's V.

    Args:
        observed: Counts that are already made, in place of data or file_path: a table [[30, 10], [20, 40]],
            or one list [18, 22, 20].
        columns: Two columns of categories to cross, or one to compare with expected.
        count_column: The column that says how many cases each row stands for. By default, one.
        expected: For one list or column, the expected counts or shares: in the order of observed, or by
            category as {"a": 0.7, "b": 0.3}. By default all are equal.
    """
    from skillyard.catalog.shared.analysis.source import load

    from . import counts

    if observed is None:
        table = load(data, file_path, read_options, context)
        return counts.chi_square(counts.tally(table, columns, count_column), expected)
    if data or file_path or columns or count_column or read_options:
        raise SkillValidationError("observed holds the counts already. Give it no data, file or columns.")
    return counts.chi_square(counts.given(observed), expected)


@analysis_skill(
    ["summary", "report"],
    {"type": "string"},
    [
        "Explain these analysis results in plain English",
        "Write a short summary of the statistical findings",
        "What does this regression output mean?",
        "Turn the sentiment results into a few sentences",
    ],
    supported_formats=[],
)
def generate_summary(analysis: Any) -> str:
    """Put the result of an analysis into plain words.

    Args:
        analysis: The output of any skill, or any other JSON value.
    """
    from .words import summarize

    return summarize(analysis)
