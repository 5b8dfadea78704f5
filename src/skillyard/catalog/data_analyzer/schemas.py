"""The shapes of the outputs."""

from skillyard.catalog.shared.analysis import Result, fields, output

_INTERVAL = {"type": ["number", "null"]}
_COLUMN = fields(
    name="string",
    type="string",
    missing="integer",
    mean="number?",
    std="number?",
    quartiles={"type": "number"},
    distinct="integer",
    distinct_estimate="integer",
    note="string",
    top=fields(count="integer"),
)
_PAIR = fields(
    x="string",
    y="string",
    r="number",
    n="integer",
    p_value="number",
    p_adjusted="number",
    confidence_interval=_INTERVAL,
)
_MATRIX: Result = {"type": "array", "items": {"type": ["number", "null"]}}

TABLE = output(
    rows="integer",
    columns=_COLUMN,
    correlation="object",
    trends={"type": "object"},
    anomalies={"type": "object"},
)
STATISTICS = fields(
    **dict.fromkeys(("mean", "median", "mode", "min", "max"), "number"),
    std="number?",
    variance="number?",
    quartiles={"type": "number"},
)
CORRELATION = output(method="string", columns={"type": "string"}, matrix=_MATRIX, pairs=_PAIR)
REGRESSION = output(
    target="string",
    n="integer",
    coefficients=fields(
        term="string",
        estimate="number",
        std_error="number",
        t="number?",
        p_value="number?",
        confidence_interval=_INTERVAL,
        vif="number",
    ),
    standard_errors="string",
    r_squared="number",
    adjusted_r_squared="number",
    residual_std="number",
    f="number?",
    df={"type": "integer"},
    p_value="number?",
    durbin_watson="number?",
)


def hypothesis_test(**kinds: str | Result) -> Result:
    return output(test="string", statistic="number", p_value="number", effect_size="object", **kinds)


_GROUP = fields(name="string", n="integer", mean="number", median="number", std="number?")
_PAIRWISE = fields(first="string", second="string", difference="number", p_adjusted="number?")
T_TEST = hypothesis_test(df="number", difference="number", confidence_interval=_INTERVAL, groups=_GROUP)
ANOVA = hypothesis_test(df={"type": "number"}, table="object", groups=_GROUP, pairwise=_PAIRWISE)
RANK_TEST = hypothesis_test(groups=_GROUP, pairwise=_PAIRWISE)
CHI_SQUARE = hypothesis_test(df="integer", n="integer", observed=_MATRIX, expected=_MATRIX, residuals=_MATRIX)
