"""Schemas from signatures, and the types that functions receive, in the host and in a worker."""

import dataclasses
import datetime
import enum
import functools
import http.server
import math
import threading
from typing import Annotated, Literal

import annotated_types
import msgspec
import pydantic
import pytest

from skillyard import (
    Err,
    FunctionSkill,
    Ok,
    SkillDefinition,
    SkillError,
    SkillExecutorProtocol,
    SkillProtocol,
    SkillRegistryProtocol,
    SkillResult,
    skill,
    skill_param,
)

TYPED_PACK = '''
    from __future__ import annotations
    import dataclasses, datetime, enum, typing, pydantic
    from helpers import describe
    from .helpers import describe as relative

    class Colour(enum.Enum):
        RED = "red"

    @dataclasses.dataclass
    class Stop:
        city: str
        day: datetime.date

    class Trip(pydantic.BaseModel):
        stops: list[Stop]

    def kinds(trip: Trip, colour: Colour, ratio: float, n: typing.Annotated[int, pydantic.Field(gt=0)] = 1):
        """Name the types that arrive."""
        return [describe(value) for value in (trip, trip.stops[0], trip.stops[0].day, colour, ratio, n)]

    def _private(): ...
'''


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


class Order(pydantic.BaseModel):
    item: str
    quantity: int = 1

    @pydantic.field_validator("item")
    @classmethod
    def is_in_stock(cls, item):
        if item == "unicorn":
            raise ValueError("there are none left")
        return item


def echo_of(hint):
    def echo(value):
        return repr(value)

    echo.__annotations__ = {"value": hint}
    return echo


@pytest.mark.parametrize(
    ("hint", "given", "received"),
    [
        (int, "5", 5),
        (int, 5.0, 5),
        (float, 5, 5.0),
        (float, "1e3", 1000.0),
        (bool, "False", False),
        (str, "007", "007"),
        (int | str, "007", "007"),
        (list[int], "1, 2", [1, 2]),
        (list[float | None], "1,2.5", [1.0, 2.5]),
        (list[int], "[1,2]", [1, 2]),
        (list[int], (1, 2), [1, 2]),
        (list[str], "Smith, John", ["Smith, John"]),
        (list[Literal["a", "b"]], "a,b", ["a", "b"]),
        (dict[str, int], '{"a": "1"}', {"a": 1}),
        (tuple[int, str], [1, "a"], (1, "a")),
        (int | None, None, None),
        (Colour, "red", Colour.RED),
        (Colour, Colour.BLUE, Colour.BLUE),
        (datetime.date, "2027-01-31", datetime.date(2027, 1, 31)),
        (datetime.date, datetime.date(2027, 1, 31), datetime.date(2027, 1, 31)),
        (datetime.datetime, "2027-01-31 09:30", datetime.datetime(2027, 1, 31, 9, 30)),
        (Point, '{"x": 1, "y": null}', Point(1, 0)),
        (bytes, "aGk=", b"hi"),
        (Point, Point(1, 2), Point(1, 2)),
        (list[Order], [{"item": "tea"}], [Order(item="tea")]),
        (Annotated[int, annotated_types.Ge(0)], 0, 0),
    ],
)
async def test_a_function_receives_the_type_that_it_hints(start, hint, given, received):
    runtime = await start(echo_of(hint))
    assert (await runtime.executor.execute("echo", {"value": given})).unwrap().output == repr(received)


@pytest.mark.parametrize(
    ("hint", "given", "named"),
    [
        (int, "five", "integer"),
        (int, 1.5, "integer"),
        (int, True, "integer"),
        (float, "nan", "number"),
        (int | None, "five", "integer"),
        (Literal["a", "b"], "c", "'a', 'b'"),
        (Colour, "green", "'red', 'blue'"),
        (datetime.date, "31/01/2027", "date"),
        (datetime.datetime, "20200101", "date-time"),
        (Point, {"x": 1, "z": 2}, "'value.z'"),
        (Order, {"item": "tea", "quantty": 2}, "Did you mean 'quantity'"),
        (Order, {"item": "unicorn"}, "there are none left"),
        (Annotated[int, annotated_types.Gt(0)], 0, "minimum of 0"),
        (Annotated[str, pydantic.Field(max_length=2)], "abc", "2 characters"),
        (Annotated[list[int], msgspec.Meta(min_length=1)], [], "1 item"),
        (dict, object(), "JSON"),
        (str, b"ab", "decode it"),
    ],
)
async def test_a_value_of_the_wrong_kind_is_refused_with_the_reason(start, hint, given, named):
    runtime = await start(echo_of(hint))
    error = (await runtime.executor.execute("echo", {"value": given})).unwrap_err()
    assert error.code == "invalid_params"
    assert named in error.message


async def test_a_confined_function_receives_rich_types_and_imports_its_neighbours(start, write_pack):
    helpers = "def describe(value): return type(value).__name__"
    runtime = await start(skill_paths=[write_pack("trips", TYPED_PACK, files={"helpers.py": helpers})])
    arguments = {"trip": {"stops": [{"city": "Oslo", "day": "2027-05-17"}]}, "colour": "red", "ratio": 1}
    result = await runtime.executor.execute("trips.kinds", arguments)
    assert result.unwrap().output == ["Trip", "Stop", "date", "Colour", "float", "int"]
    assert [definition.name for definition in runtime.registry.list_skills()] == ["trips.kinds"]


def test_the_schema_comes_from_hints_and_docstring():
    @skill
    def rename(name: str, dry_run: bool = True) -> list[str]:
        """Rename a thing.

        Args:
            name: Its new
                name.
        """

    assert rename.definition.description == "Rename a thing."
    assert rename.definition.output_schema == {"type": "array", "items": {"type": "string"}}
    assert rename.definition.parameters_schema == {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "Its new name."},
            "dry_run": {"type": "boolean", "default": True},
        },
        "required": ["name"],
        "additionalProperties": False,
    }


async def test_skill_param_adds_to_the_schema_above_or_below_the_decorator(start):
    @skill_param(name="text", type="string", description="What to cut")
    @skill(name="cut", description="Cut a text")
    @skill_param(name="length", type="integer", minimum=1)
    @skill_param(name="ending", type="string", required=False)
    async def shorten(text, ending, length=3):
        return text[:length] + (ending or "")

    runtime = await start(shorten)
    assert shorten.definition.parameters_schema["required"] == ["text"]
    assert (await runtime.executor.execute("cut", {"text": "abcdef"})).unwrap().output == "abc"
    assert (await runtime.executor.execute("cut", {"text": "a", "length": 0})).is_err()
    assert await shorten("abcdef", "!") == "abc!"


async def test_every_problem_is_reported_together_and_nothing_runs(start):
    ran = []

    def rename(name: str, times: int = 1, dry_run: bool = True):
        ran.append(name)

    runtime = await start(rename)
    message = (await runtime.executor.execute("rename", {"dryrun": False, "times": "x"})).unwrap_err().message
    assert "has no parameter 'dryrun'. Did you mean 'dry_run'?" in message
    assert "needs the parameter 'name'" in message
    assert "'times'" in message
    assert not ran


async def test_null_means_the_default_and_a_default_is_never_shared(start):
    def collect(item: str = "a", into: list[str] = []):  # noqa: B006
        into.append(item)
        return into

    runtime = await start(collect)
    for _ in range(2):
        assert (await runtime.executor.execute("collect", {"item": None})).unwrap().output == ["a"]


async def test_an_explicit_schema_is_enforced_in_full(start):
    schema = {
        "type": "object",
        "properties": {"kind": {"enum": ["file", "url"]}, "place": {"$ref": "#/$defs/place"}},
        "if": {"properties": {"kind": {"const": "url"}}},
        "then": {"properties": {"place": {"pattern": "^https:"}}},
        "$defs": {"place": {"type": "string"}},
    }
    runtime = await start(FunctionSkill(lambda **given: given, SkillDefinition("get", "", schema)))
    execute = runtime.executor.execute
    assert (await execute("get", {"kind": "file", "place": "a"})).is_ok()
    assert (await execute("get", {"kind": "url", "place": "a"})).is_err()
    assert (
        "Did you mean 'place'" in (await execute("get", {"kind": "file", "plac": "a"})).unwrap_err().message
    )


async def test_a_reference_to_another_document_is_refused_and_never_fetched(start, tmp_path):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)

    (tmp_path / "schema.json").write_text("{}")
    runtime = await start()
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for address in (f"http://127.0.0.1:{server.server_port}/s.json", (tmp_path / "schema.json").as_uri()):
            definition = SkillDefinition("far", "", {"properties": {"a": {"$ref": address}}})
            with pytest.raises(ValueError, match="far: the schema is not valid"):
                runtime.registry.register(FunctionSkill(print, definition))
        server.shutdown()
    assert not requests


async def test_deeply_nested_arguments_are_refused(start):
    runtime = await start(echo_of(Point))
    nested = []
    for _ in range(100_000):
        nested = [nested]
    for value in (nested, "[" * 100_000):
        assert (
            await runtime.executor.execute("echo", {"value": value})
        ).unwrap_err().code == "invalid_params"


async def test_a_programmers_mistake_raises_at_registration(start):
    runtime = await start(echo_of(int))
    with pytest.raises(ValueError, match="already registered"):
        runtime.registry.register(echo_of(int))
    with pytest.raises(ValueError, match="schema is not valid"):
        runtime.registry.register(FunctionSkill(print, SkillDefinition("bad", "", {"type": "thing"})))
    with pytest.raises(TypeError, match="Did you mean 'cacheable'"):
        skill(cachable=True)
    with pytest.raises(TypeError, match=r"parameter 'value'.*no JSON form"):
        runtime.registry.register(skill(echo_of(threading.Thread), name="threads"))
    with pytest.raises(ValueError, match="top level of a module"):
        runtime.registry.register(skill(echo_of(int), name="local", sandbox_level="basic"))


async def test_a_method_can_be_a_skill(start):
    class Counter:
        total = 0

        @skill(name="count")
        def add(self, amount: int) -> int:
            self.total += amount
            return self.total

    runtime = await start((counter := Counter()).add)
    await runtime.executor.execute("count", {"amount": 2})
    assert counter.total == 2


async def test_any_object_that_follows_the_protocol_is_a_skill(start):
    class Halver:
        definition = SkillDefinition("halve", "", {"properties": {"n": {"type": "integer"}}})

        def validate(self, params):
            return ["n must not be negative"] if params["n"] < 0 else []

        async def execute(self, n):
            if n % 2:
                return Err(SkillError("odd"))
            return Ok(SkillResult("halve", True, n // 2, metadata={"exact": True}))

    runtime = await start(halver := Halver())
    done = (await runtime.executor.execute("halve", {"n": "4"})).unwrap()
    assert (done.output, done.metadata) == (2, {"exact": True})
    assert (await runtime.executor.execute("halve", {"n": 3})).unwrap_err().message == "odd"
    assert (await runtime.executor.execute("halve", {"n": -2})).unwrap_err().code == "invalid_params"
    assert runtime.registry.get("halve") is halver
    assert isinstance(skill(echo_of(int)), SkillProtocol)
    assert isinstance(runtime.registry, SkillRegistryProtocol)
    assert isinstance(runtime.executor, SkillExecutorProtocol)


async def test_a_decorator_above_skill_keeps_its_permissions(start):
    def logged(function):
        @functools.wraps(function)
        def wrapper(**arguments):
            return ["logged", function(**arguments)]

        return wrapper

    @logged
    @skill(permissions=["admin"])
    @skill_param(name="n", minimum=1)
    def guarded(n: int):
        return n

    runtime = await start(
        guarded, skill(name="renamed")(guarded.__wrapped__), user_permissions={"ada": ["*"]}
    )
    for name in ("guarded", "renamed"):
        assert (await runtime.executor.execute(name, {"n": 1})).unwrap_err().code == "permission_denied"
        assert (await runtime.executor.execute(name, {"n": 0}, "ada")).unwrap_err().code == "invalid_params"
    assert (await runtime.executor.execute("guarded", {"n": 1}, "ada")).unwrap().output == ["logged", 1]


async def test_a_default_arrives_as_it_was_written(start):
    def defaults(limit: float = math.inf, sep: bytes = b",", pair=(1, 2), n: int = pydantic.Field(5, ge=0)):
        return repr((limit, sep, pair, n))

    runtime = await start(defaults)
    assert (await runtime.executor.execute("defaults")).unwrap().output == "(inf, b',', (1, 2), 5)"
    assert (await runtime.executor.execute("defaults", {"n": -1})).unwrap_err().code == "invalid_params"


async def test_a_schema_whose_references_multiply_is_refused(start):
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": False}
    schema = {"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": levels}
    with pytest.raises(ValueError, match="expand too far"):
        await start(FunctionSkill(print, SkillDefinition("bomb", "", schema)))


async def test_null_means_absent_for_a_parameter_that_only_another_branch_requires(start):
    schema = {
        "properties": {"command": {"enum": ["add", "list"]}, "name": {"type": "string"}},
        "allOf": [{"if": {"properties": {"command": {"const": "add"}}}, "then": {"required": ["name"]}}],
    }
    execute = (
        await start(FunctionSkill(lambda **given: given, SkillDefinition("git", "", schema)))
    ).executor.execute
    assert (await execute("git", {"command": "list", "name": None})).unwrap().output == {"command": "list"}
    assert (
        "needs the parameter 'name'" in (await execute("git", {"command": "add", "name": None})).error.message
    )


async def test_a_pack_may_name_its_module_like_a_standard_one(start, skills_folder):
    (pack := skills_folder / "mail").mkdir()
    (pack / "pack.yaml").write_text("name: mail\nmodule: email.py\n")
    (pack / "email.py").write_text(
        "import pydantic\nfrom email.utils import parseaddr\n"
        "def address(header: str) -> str: return parseaddr(header)[1]\n"
    )
    runtime = await start(skill_paths=[skills_folder])
    result = await runtime.executor.execute("mail.address", {"header": "Ada <ada@example.com>"})
    assert result.unwrap().output == "ada@example.com"
