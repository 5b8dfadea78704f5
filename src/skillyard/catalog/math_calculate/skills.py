"""The calculator as a skill."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

from skillyard import Context, SkillLimitError, SkillValidationError, skill

from .parser import evaluate

_LARGEST_SAFE_IN_JAVASCRIPT = 2**53 - 1
_LONGEST_JSON_INTEGER = 4000  # Python's own JSON readers refuse integers of over 4,300 digits.


@skill(
    category="math",
    tags=["math", "calculator", "arithmetic"],
    capabilities=["calculation"],
    examples=[
        "What is 17.5% of 2,480?",
        "Calculate the square root of 7921",
        "Multiply these two large numbers exactly",
        "Work out the compound interest on 5000 at 4% over 10 years",
        "How many ways are there to choose 5 cards from 52?",
    ],
    output_schema={"type": ["number", "string"]},
    read_only=True,
)
def math_calculate(expression: str, context: Context) -> Any:
    """Evaluate a mathematical expression, with exact integers and decimals.

    Args:
        expression: Arithmetic such as `2^64 - 1`, `15% of 80` or `sqrt(2) * sin(30°)`. It takes
            + - * / // % ^ !, pi, e and the usual functions. Angles are in radians unless marked with °.
            `log` is the natural logarithm: for another base write `log10(x)` or `log(x, base)`.
    """
    value = evaluate(expression)
    if isinstance(value, Fraction) and value.denominator == 1:
        if abs(value) <= _LARGEST_SAFE_IN_JAVASCRIPT:
            return value.numerator
        context.metadata["digits"] = digits = str(Decimal(value.numerator))
        return value.numerator if len(digits) <= _LONGEST_JSON_INTEGER else digits
    try:
        nearest = float(value)
    except OverflowError:
        raise SkillLimitError(
            "The result is not whole and overflows at 1.8e308. Use // or round() to get a whole number."
        ) from None
    if value and not nearest:
        raise SkillValidationError("The result is too close to zero to write. Ask for its log10() instead.")
    return nearest or 0.0
