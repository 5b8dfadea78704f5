"""The names that an expression may use."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias

from .arithmetic import Number, bounded, combinations, factorial, modular_power, permutations, power, whole

Function: TypeAlias = Callable[..., Number | int]

MAX_ANGLE = 1e9


def _circular(function: Callable[[float], float]) -> Function:
    def of_angle(angle: Number) -> float:
        if not -MAX_ANGLE <= angle <= MAX_ANGLE:
            raise ValueError("an angle of over a billion radians cannot be placed on the circle precisely")
        result = function(float(angle))
        # pi is rounded, which would make sin(pi) 1.2e-16 and tan(pi/2) 1.6e16.
        steps = angle / (math.pi / 12)
        if isinstance(angle, float) and math.isclose(steps, round(steps), rel_tol=1e-15):
            if function is math.tan and round(steps) % 12 == 6:
                raise ValueError("a right angle has no tangent")
            if abs(result - (half := round(result * 2) / 2)) < 1e-5:
                return half
        return result

    return of_angle


def _logarithm(value: Number, base: Number | None = None) -> Number | int:
    if base is None:
        return _natural_logarithm(value)
    if base == 1:
        raise ValueError("a logarithm cannot have the base 1")
    result = _natural_logarithm(value) / _natural_logarithm(base)
    # The quotient alone makes log(1000, 10) 2.9999999999999996, whose floor is wrong.
    nearest = round(result)
    return nearest if abs(result - nearest) < 1e-9 and power(base, Fraction(nearest)) == value else result


def _natural_logarithm(value: Number) -> float:
    if value <= 0:
        raise ValueError("only numbers above zero have a logarithm")
    if 0.5 < value < 2:
        return math.log1p(value - 1)
    if 1e-300 < value < 1e300:
        return math.log(value)
    numerator, denominator = value.as_integer_ratio()
    return math.log(numerator) - math.log(denominator)


def _to_whole(function: Callable[[Any], int]) -> Function:
    # The last digits of a large float are noise, and must not come out looking exact.
    return lambda value: value if isinstance(value, float) and abs(value) > 2**53 else function(value)


def _round(value: Number, places: Number = Fraction(0)) -> Number:
    """Halves go away from zero, as on paper and in spreadsheets."""
    if isinstance(value, float) and abs(value) > 2**53:
        return float(_round(Fraction(value), places))
    scale = power(Fraction(10), Fraction(abs(whole(places)))) ** (1 if places > 0 else -1)
    size = math.floor(abs(Fraction(value)) * scale + Fraction(1, 2)) / scale
    return size if value >= 0 else -size


def _square_root(value: Number) -> Number:
    return power(value, Fraction(1, 2))


def _cube_root(value: Number) -> Number:
    return power(value, Fraction(1, 3)) if value >= 0 else -_cube_root(-value)


def _folding(step: Callable[[Any, Any], Any]) -> Callable[..., Number]:
    """Each step is bounded, so that a long list of large numbers is refused at its start."""
    return lambda *values: reduce(lambda left, right: bounded(step(left, right)), values)


def _median(*values: Number) -> Number:
    ordered = sorted(values)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


_sum = _folding(operator.add)

CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}
AGGREGATES: dict[str, Function] = {
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "sum": _sum,
    "prod": _folding(operator.mul),
    "mean": lambda *values: _sum(*values) / len(values),
    "median": _median,
    "gcd": _folding(lambda left, right: math.gcd(whole(left), whole(right))),
    "lcm": _folding(lambda left, right: math.lcm(whole(left), whole(right))),
}
FUNCTIONS: dict[str, Function] = {
    **AGGREGATES,
    **{name: _circular(getattr(math, name)) for name in ("sin", "cos", "tan")},
    **{name: _to_whole(getattr(math, name)) for name in ("floor", "ceil", "trunc")},
    **{name: getattr(math, name) for name in ("asin", "acos", "atan", "atan2", "degrees", "radians")},
    **{name: getattr(math, name) for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    **{name: getattr(math, name) for name in ("exp", "expm1", "log1p", "hypot", "gamma", "lgamma", "erf")},
    "abs": abs,
    "sign": lambda value: (value > 0) - (value < 0),
    "round": _round,
    "mod": operator.mod,
    "pow": modular_power,
    "sqrt": _square_root,
    "cbrt": _cube_root,
    "isqrt": lambda value: math.isqrt(whole(value)),
    "log": _logarithm,
    "ln": _natural_logarithm,
    "log2": lambda value: _logarithm(value, Fraction(2)),
    "log10": lambda value: _logarithm(value, Fraction(10)),
    "factorial": factorial,
    "comb": combinations,
    "perm": permutations,
}
_SYNONYMS = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "fabs": "abs", "int": "trunc"}
_SYNONYMS |= {"avg": "mean", "average": "mean", "power": "pow", "ncr": "comb", "npr": "perm"}
FUNCTIONS |= {synonym: FUNCTIONS[name] for synonym, name in _SYNONYMS.items()}
AGGREGATES |= {synonym: AGGREGATES[name] for synonym, name in _SYNONYMS.items() if name in AGGREGATES}
