"""Numbers that stay exact while they can, and the operations that could make them too large to compute."""

import decimal
import math
from fractions import Fraction
from typing import TypeAlias

from skillyard import SkillLimitError

Number: TypeAlias = Fraction | float
"""A fraction is exact. A float has been rounded, and so has whatever is made from it."""

MAX_DIGITS = 50_000
MAX_MODULAR_DIGITS = 2_000


def require_digits(estimate: float) -> None:
    if estimate > MAX_DIGITS:
        raise SkillLimitError(
            f"needs over {MAX_DIGITS:,} digits. Use logarithms, or pow(a, b, m) for a remainder."
        )


def _digits(value: Fraction) -> float:
    return math.log10(max(abs(value.numerator), value.denominator))


def bounded(value: Number | int) -> Number:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError
        return value
    exact = Fraction(value)
    require_digits(_digits(exact))
    return exact


def whole(value: Number) -> int:
    if value % 1:
        raise ValueError("it takes whole numbers")
    if isinstance(value, float) and abs(value) > 2**53:
        raise ValueError("it takes exact whole numbers, and this one has been rounded")
    return int(value)


def power(base: Number, exponent: Number) -> Number:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    if base < 0 and exponent % 1:
        raise ValueError("a negative number has no real root, other than the cube root that cbrt() gives")
    if isinstance(base, Fraction) and isinstance(exponent, Fraction):
        root = _exact_root(base, exponent.denominator)
        if root is not None:
            # The clamp keeps a vast exponent from overflowing the estimate itself.
            size = _digits(root) * min(abs(exponent.numerator), 10 * MAX_DIGITS)
            if size <= MAX_DIGITS or (root.denominator == 1 and exponent > 0):
                require_digits(size)
                return root**exponent.numerator
    return _rounded_power(base, exponent)


def _rounded_power(base: Number, exponent: Number) -> float:
    # A float would round 1 + 1e-20 to 1 before raising it, and could not hold a base like 10**400 at all.
    context = decimal.Context(prec=30 + len(f"{float(exponent):.0f}"), traps=[])
    operands = (context.divide(*number.as_integer_ratio()) for number in (base, exponent))
    return float(context.power(*operands)) if exponent else 1.0


def _exact_root(value: Fraction, degree: int) -> Fraction | None:
    if degree == 1 or value in (0, 1):
        return value
    if degree > _digits(value) * 4:
        return None
    root = Fraction(_floor_root(value.numerator, degree), _floor_root(value.denominator, degree))
    return root if root**degree == value else None


def _floor_root(value: int, degree: int) -> int:
    """Newton's method, from a guess just above the root."""
    bits = math.log2(value) / degree
    shift = max(int(bits) - 40, 0)
    root = (int(2 ** (bits - shift) * (1 + 1e-9)) + 1) << shift
    while (better := ((degree - 1) * root + value // root ** (degree - 1)) // degree) < root:
        root = better
    return int(root)


def modular_power(base: Number, exponent: Number, modulus: Number | None = None) -> Number | int:
    if modulus is None:
        return power(base, exponent)
    if modulus == 0:
        raise ZeroDivisionError
    if max(abs(whole(exponent)), abs(whole(modulus))) >= 10**MAX_MODULAR_DIGITS:
        raise SkillLimitError(f"has an exponent or a modulus of over {MAX_MODULAR_DIGITS:,} digits.")
    return pow(whole(base), whole(exponent), whole(modulus))


def _count(value: Number) -> int:
    if value < 0:
        raise ValueError("it takes numbers from zero up")
    return whole(value)


def factorial(value: Number) -> Fraction:
    return Fraction(permutations(value))


def permutations(total: Number, chosen: Number | None = None) -> int:
    n, k = _count(total), _count(total if chosen is None else chosen)
    if 0 < k <= n:
        require_digits(min(k, MAX_DIGITS) * (math.log10(n) - math.log10(math.e)))  # A lower bound.
    return math.perm(n, k)


def combinations(total: Number, chosen: Number) -> int:
    n, k = _count(total), _count(chosen)
    if (fewer := min(k, n - k)) > 0:
        require_digits(min(fewer, 10 * MAX_DIGITS) * (math.log10(n) - math.log10(fewer)))  # A lower bound.
    return math.comb(n, k)
