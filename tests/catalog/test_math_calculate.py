import json
import math
import re
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

TIMES, MINUS = "\N{MULTIPLICATION SIGN}", "\N{MINUS SIGN}"
SEEDED = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def calculate(runtime):
    return lambda expression: runtime.executor.execute("math_calculate", {"expression": expression})


async def assert_answers(calculate, answers):
    for expression, expected in answers.items():
        output = (await calculate(expression)).unwrap().output
        assert (output, type(output)) == (expected, type(expected)), expression


async def assert_refused(calculate, code, reason, *expressions):
    for expression in expressions:
        error = (await calculate(expression)).unwrap_err()
        assert (error.code, reason in error.message) == (code, True), f"{expression[:40]}: {error}"


async def test_integers_and_decimals_are_exact(calculate):
    answers = {"2**64 + 1": 2**64 + 1, "10**30 / 10": 10**29, "1e20 + 1": 10**20 + 1, "0.1 + 0.2": 0.3}
    answers |= {"1/3 * 3": 1, "7 // 2": 3, "1000^(1/3)": 10, "10000! / 9999!": 10000, "0^0": 1}
    await assert_answers(calculate, answers)


async def test_powers_bind_as_in_mathematics(calculate):
    await assert_answers(calculate, {"-2^2": -4, "2^3^2": 512, "2^-1": 0.5, "2^3*2": 16, "3!^2": 36})


async def test_it_reads_what_people_and_models_type(calculate):
    answers = {f"3 {TIMES} 4 ÷ 2 {MINUS} 1": 5, "3 x 4": 12, "math.sqrt(16)": 4, "Math.PI": math.pi}
    answers |= {"√16 + 9": 13, "2² + 10⁻¹": 4.1, "2(3 + 4)": 14, "2π": math.tau, "2 + 2 =": 4, "0xff": 255}
    answers |= {"15% of 80": 12, "1000 * (1 + 5%)^2": 1102.5, "10 % 3": 1, "10%3": 1, "7 mod 4": 3}
    answers |= {"1,234,567 + 1": 1234568, "1,234.5 * 2": 2469, "sum([1, 2, 3])": 6, "max(1,234)": 234}
    await assert_answers(calculate, answers)


async def test_functions_give_textbook_answers(calculate):
    answers = {"sin(pi)": 0.0, "sin(30°)": 0.5, "tan(45 degrees)": 1.0, "sin(1e-20)": 1e-20, "log(e)": 1.0}
    answers |= {"floor(log(1000, 10))": 3, "log10(10^400)": 400, "sqrt(2)": math.sqrt(2), "cbrt(-27)": -3}
    answers |= {"round(2.5)": 3, "round(-2.675, 2)": -2.68, "round(1250, -2)": 1300, "median(9, 1, 4, 2)": 3}
    answers |= {"comb(52, 5)": 2598960, "perm(5, 2)": 20, "lcm(4, 6, 10)": 60, "pow(2, 10^100, 7)": 2}
    await assert_answers(
        calculate, answers | {"(1 + 1e-20)^1e20": math.e, "floor(pi * 1e20)": math.pi * 1e20}
    )


async def test_a_large_integer_also_comes_as_digits_for_clients_that_would_round_it(calculate):
    assert (await calculate("2^53 + 1")).unwrap().metadata["digits"] == "9007199254740993"


async def test_an_integer_too_long_for_json_readers_comes_as_text(calculate):
    output = (await calculate("10^5000 + 7")).unwrap().output
    assert json.loads(json.dumps(output)) == "1" + "0" * 4999 + "7"


async def test_what_has_two_readings_is_refused(calculate):
    doubtful = ["6/2(1+2)", "1/2pi", "e^2pi", "√2pi", "80 + 15%", "10%-3", "1,234", "1,5 + 2", "log(2,500)"]
    await assert_refused(calculate, "invalid_params", "ambiguous", *doubtful, "sum(1,200, 3,400)")
    await assert_refused(calculate, "invalid_params", "starts with a zero", "2024-01-05", "max(1,000)")


async def test_what_is_not_arithmetic_is_refused(calculate):
    broken = ["", "2 +", "(2", "2 3", "1 1/2", "1½", "5!!", "$5", "1 < 2", "2 == 2", "'a' * 3", "(1).real"]
    await assert_refused(calculate, "invalid_params", "Only arithmetic works", *broken)
    await assert_refused(calculate, "invalid_params", "no function or constant", "2x + 3", "__import__('os')")
    await assert_refused(calculate, "invalid_params", "Did you mean 'sqrt'?", "sqr(4)")
    await assert_refused(calculate, "invalid_params", "wrong number of arguments", "sqrt(1,234)")


async def test_an_undefined_step_is_named(calculate):
    await assert_refused(calculate, "invalid_params", "'5/(2-2)' divides by zero", "1 + 5/(2-2) + 3")
    await assert_refused(calculate, "invalid_params", "divides by zero", "0^-1", "5 mod 0", "1 // 0")
    undefined = ["sqrt(-1)", "log(0)", "asin(2)", "tan(pi/2)", "2.5!", "(-1)!", "(-8)^(1/3)", "sin(10^30)"]
    await assert_refused(calculate, "invalid_params", "is undefined", *undefined)
    await assert_refused(calculate, "invalid_params", "too close to zero", "10^-400")


async def test_work_beyond_a_limit_is_refused_before_it_starts(calculate):
    vast = ["9**9**9", "9^9^9^9", "(10^9)!", "comb(10^9, 10^8)", "perm(10^9, 10^8)", "1e999999999"]
    vast += ["round(1, 10^9)", "pow(3, 10^9000, 10^9000 + 1)", "*".join(["9999!"] * 999)]
    await assert_refused(calculate, "limit_exceeded", "digits", *vast)
    await assert_refused(calculate, "limit_exceeded", "overflows", "exp(1000)", "pi * 1e308", "10^400 / 3")
    await assert_refused(calculate, "limit_exceeded", "in parts", "(" * 500 + "1" + ")" * 500, "1+" * 60_000)


async def test_the_manuals_examples_are_true(calculate):
    manual = (Path(__file__).parents[2] / "src/skillyard/catalog/math_calculate/README.md").read_text("utf-8")
    examples = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|$", manual, re.MULTILINE)
    assert examples
    for expression, expected in examples:
        result = await calculate(expression)
        assert (str(result.unwrap().output) if result.is_ok() else result.unwrap_err().code) == expected


@SEEDED
@given(st.lists(st.tuples(st.sampled_from("+-*/"), st.integers(1, 10**12)), max_size=8))
async def test_arithmetic_agrees_with_pythons_fractions(calculate, steps):
    exact = eval("Fraction(7)" + "".join(f"{sign}Fraction({n})" for sign, n in steps), {"Fraction": Fraction})
    output = (await calculate("7" + "".join(f"{sign}{n}" for sign, n in steps))).unwrap().output
    assert output == (exact if exact.denominator == 1 else float(exact))


@SEEDED
@given(st.integers(2, 10**40), st.integers(2, 40))
async def test_the_root_of_a_perfect_power_is_exact(calculate, base, degree):
    assert (await calculate(f"({base}^{degree})^(1/{degree})")).unwrap().output == base


@settings(SEEDED, max_examples=300)
@given(st.lists(st.sampled_from([*"0129.,+-*/^%!()[]√²°x e", "pi", "log(", "round(", "comb(", "1e308"])))
async def test_any_text_gives_a_number_or_a_clear_refusal(calculate, pieces):
    result = await calculate("".join(pieces))
    assert result.is_ok() or result.unwrap_err().code in ("invalid_params", "limit_exceeded")
