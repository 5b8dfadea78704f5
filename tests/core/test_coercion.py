import json
from dataclasses import dataclass
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import skill

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@skill
async def echo(n: int = 0, x: float = 0.0, on: bool = False, text: str = "", rows: list[dict[str, int]] = ()):
    return {"n": n, "x": x, "on": on, "text": text, "rows": rows}


@settings(derandomize=True, deadline=None)
@given(
    st.fixed_dictionaries(
        {
            "n": st.integers(),
            "x": st.floats(allow_nan=False, allow_infinity=False),
            "on": st.booleans(),
            "rows": st.lists(st.dictionaries(st.text(max_size=3), st.integers(), max_size=2), max_size=2),
        }
    ),
    st.text(),
)
async def test_values_written_as_text_arrive_unchanged(values, text):
    as_text = {name: json.dumps(value) for name, value in values.items()}
    assert (await echo.execute(**as_text, text=text)).unwrap().output == {**values, "text": text}


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.sampled_from(["n", "x", "on", "text", "rows", "other"]), JSON | JSON.map(json.dumps))
)
async def test_any_arguments_are_either_accepted_or_refused_as_invalid(params):
    result = await echo.execute(**params)
    assert result.is_ok() or result.unwrap_err().code == "invalid_params"


@dataclass
class Cat:
    kind: Literal["cat"]
    lives: int


@dataclass
class Dog:
    kind: Literal["dog"]
    tricks: list[str]


@skill
def choose(pages: list[int | Literal["all"]] | None = None, pet: Cat | Dog | None = None, n: int | bool = 0):
    """Take unions."""


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"pages": [1, "some"]}, "cannot take 'some' for 'pages[1]': "),
        (
            {"pages": [1, {}]},
            """cannot take {} for 'pages[1]': the value is not of type "integer" or "string".""",
        ),
        ({"pet": {"kind": "dog"}}, "needs the parameter 'pet.tricks'."),
        ({"n": []}, """cannot take [] for 'n': the value is not of type "boolean" or "integer"."""),
    ],
)
def test_a_union_is_explained_by_the_option_that_was_meant(arguments, problem):
    [found] = choose.validate(arguments)
    assert found.startswith(problem)
    assert "anyOf" not in found


@pytest.mark.parametrize("wrong", [{}, "x", 1.5])
def test_of_very_many_wrong_values_only_the_first_is_looked_at(wrong):
    [found] = choose.validate({"pages": [1, 2] * 5000 + [wrong] * 300_000})
    assert "'pages[10000]'" in found
    assert "anyOf" not in found
    assert "False" not in found


async def test_coercion_is_bounded_for_each_argument_by_itself(monkeypatch):
    monkeypatch.setattr("skillyard.skills.coercion.MAX_COERCED_VALUES", 10)
    output = (await echo.execute(rows=[{"a": "1"}] + [{"a": 2}] * 20, n="3")).unwrap().output
    assert (output["rows"][0], output["n"]) == ({"a": 1}, 3)
    [found] = echo.validate({"rows": [{"a": 2}] * 20 + [{"a": "1"}]})
    assert "'rows[20].a'" in found
