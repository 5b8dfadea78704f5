"""Unions of plain types are read without pydantic, and mean what pydantic takes them to mean."""

import subprocess
import sys
from pathlib import Path
from typing import Any, Literal

import pydantic
import pytest

from skillyard import Runtime


@pytest.mark.parametrize(
    ("hint", "values"),
    [
        (list[float] | dict[str, float] | None, [[1, 2.5], {"a": 1}, None]),
        (list[list[float]] | list[float], [[[1]], [1], []]),
        (float | int, [1, 1.0, 1.5]),
        (int | str, [1, 2.0, "1"]),
        (float | str, [1, "1"]),
        (bool | list[str], [True, ["a"]]),
        (Literal[1, 2] | float, [1, 3]),
        (Path | list[Path], ["a", ["b"]]),
        (dict[str, str | list[float]], [{"a": "b", "c": [1]}]),
        (list[Any] | dict[str, Any], [[1, {}], {"a": [1.0]}]),
    ],
)
async def test_a_union_gives_the_value_that_pydantic_would(hint, values):
    async def show(value: hint) -> str:
        return repr(value)

    async with Runtime() as runtime:
        runtime.registry.register(show)
        for value in values:
            shown = (await runtime.executor.execute("show", {"value": value})).unwrap().output
            assert shown == repr(pydantic.TypeAdapter(hint).validate_python(value))


def test_a_union_of_a_list_and_an_object_is_described_and_bound_without_pydantic():
    program = """if True:
        import sys
        from skillyard import skill

        @skill
        def count(data: list[float] | dict[str, float] | None): ...

        assert len(count.definition.parameters_schema["properties"]["data"]["anyOf"]) == 3
        assert repr(count.signature.bind({"data": [1]}, None)) == "{'data': [1.0]}"
        assert "pydantic" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)
