import json
from copy import deepcopy
from dataclasses import dataclass, field

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from providers.rules import EXPORTS, assert_accepted, functions, parameters
from providers.samples import Place, add, echoing, taking

from skillyard import SkillRegistry
from skillyard.providers import ModelTools, Toolbox
from skillyard.providers.schemas.dialects import without_placeholders
from skillyard.providers.schemas.flat import flatten

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


@dataclass
class Tree:
    label: str
    children: list["Tree"] = field(default_factory=list)


def exported(registry, format, strict=False):
    tools = registry.get_schemas(format, strict=strict)
    assert_accepted(tools, format)
    return functions(tools, format)[0]


async def test_the_default_is_openais_function_form(start):
    registry = (await start(add)).registry
    schema = registry.lookup("add").definition.parameters_schema
    function = {"name": "add", "description": "Add two integers.", "parameters": schema}
    assert registry.get_schemas() == [{"type": "function", "function": function}]


@pytest.mark.parametrize(("format", "strict"), EXPORTS)
async def test_every_built_in_is_exported(runtime, format, strict):
    from agents.strict_schema import ensure_strict_json_schema

    assert_accepted(tools := runtime.registry.get_schemas(format, strict=strict), format)
    assert len(functions(tools, format)) == len(runtime.registry)
    assert_accepted(ModelTools(runtime, format, strict=strict).schemas(), format)
    for function in filter(lambda each: each.get("strict"), functions(tools, format)):
        assert ensure_strict_json_schema(deepcopy(function["parameters"])) == function["parameters"]


async def test_a_nested_model_is_inlined_for_gemini_and_still_enforced(start):
    async def visit(place: Place, tips: dict[str, int]) -> str:
        """Visit a place."""
        return f"{place.city} {tips}"

    runtime = await start(visit)
    schema = exported(runtime.registry, "gemini")["parameters"]
    assert schema["properties"]["place"]["properties"]["city"]["type"] == "string"
    assert schema["properties"]["tips"]["type"] == "string"
    call = Toolbox(runtime).call
    assert (await call("visit", {"place": {"city": "Oslo"}, "tips": '{"a":1}'})).text == "Oslo {'a': 1}"
    refused = await call("visit", {"place": {"city": "Oslo", "zip": 1}, "tips": '{"a":"x"}'})
    assert "place.zip" in refused.text
    assert "tips.a" in refused.text


async def test_a_union_at_the_root_becomes_one_object_and_is_still_enforced(start):
    runtime = await start(echoing({"anyOf": [taking(["id"], id=NUMBER), taking(["name"], name=TEXT)]}))
    schema = exported(runtime.registry, "anthropic")["input_schema"]
    assert schema["properties"] == {"id": NUMBER, "name": TEXT}
    assert schema["description"] == "Give id, or name."
    assert exported(runtime.registry, "openai", True)["strict"] is False
    assert (await Toolbox(runtime).call("echo", {})).error.code == "invalid_params"


async def test_an_array_with_no_items_gets_them(start):
    registry = (await start(echoing(taking(values={"type": "array"})))).registry
    assert exported(registry, "openai")["parameters"]["properties"]["values"]["items"] == {}
    assert exported(registry, "openai", True)["strict"] is False
    assert "parameters_json_schema" in exported(registry, "gemini")


async def test_a_model_that_holds_itself_can_be_passed_at_any_depth_in_strict_mode(start):
    async def depth(tree: Tree) -> str:
        """Name the grandchild."""
        return tree.children[0].children[0].label

    runtime = await start(depth)
    function = exported(runtime.registry, "openai", True)
    arguments = {"tree": {"label": "a", "children": ['{"label": "b", "children": [{"label": "c"}]}']}}
    assert function["strict"]
    jsonschema_rs.validate(function["parameters"], arguments)
    assert (await runtime.executor.execute("depth", arguments)).unwrap().output == "c"


async def test_references_that_double_at_each_level_stay_small(start):
    levels = {
        f"d{n}": taking(**{side: {"$ref": f"#/$defs/d{n + 1}"} for side in "abcdef"}) for n in range(30)
    }
    schema = taking(top={"$ref": "#/$defs/d0"}) | {"$defs": levels | {"d30": TEXT}}
    assert len(json.dumps(exported((await start(echoing(schema))).registry, "openai"))) < 500_000


@pytest.mark.parametrize("member", [{"enum": list(range(1001))}, {"enum": [f"{n:060}" for n in range(251)]}])
async def test_a_schema_past_the_limits_of_strict_mode_is_not_strict(start, member):
    assert exported((await start(echoing(taking(x=member)))).registry, "openai", True)["strict"] is False


async def test_a_rule_that_strict_mode_lacks_is_told_in_words_and_enforced(start):
    runtime = await start(echoing(taking(code=TEXT | {"maxLength": 2, "default": "no", "description": "A."})))
    member = exported(runtime.registry, "openai", True)["parameters"]["properties"]["code"]
    assert member["description"] == 'A. Default: "no".'
    assert member["anyOf"] == [TEXT | {"description": "maxLength: 2."}, {"type": "null"}]
    assert (await Toolbox(runtime).call("echo", {"code": "long"})).error.code == "invalid_params"


async def test_an_odd_parameter_name_is_told_to_anthropic_in_words(start):
    registry = (await start(echoing(taking(["größe"], größe=NUMBER)))).registry
    schema = exported(registry, "anthropic")["input_schema"]
    assert "größe" in schema["description"]
    jsonschema_rs.validate(schema, {"größe": 1})


@pytest.mark.parametrize("name", ["files.rename", "x" * 70, "3d.render", "größe", "read_result"])
async def test_any_name_becomes_a_legal_one_that_resolves_back(start, name):
    runtime = await start(echoing(name=name))
    (legal,) = {exported(runtime.registry, *export)["name"] for export in EXPORTS}
    assert (await runtime.executor.execute(legal)).unwrap().skill_name == name
    assert [tool.name for tool in Toolbox(runtime).tools()] == [legal, "read_result"]
    assert (await Toolbox(runtime).call(legal, {"a": 1})).value == {"a": 1}


async def test_more_skills_than_an_api_allows_become_search_and_call_tools(start):
    runtime = await start(*(echoing(name=f"s{n}") for n in range(150)), max_listed_skills=1000)
    for tools in (runtime.registry.get_schemas("openai"), ModelTools(runtime, "openai").schemas()):
        names = [function["name"] for function in functions(tools, "openai")]
        assert names == ["search_skills", "describe_skill", "call_skill", "read_result"]
    assert len(ModelTools(runtime, "anthropic").schemas()) == 151
    assert len(runtime.registry.get_schemas()) == 150


async def test_changing_an_export_changes_nothing_else(start):
    runtime = await start(add)
    for schemas in (runtime.registry.get_schemas, ModelTools(runtime).schemas):
        schemas()[0]["function"]["parameters"]["properties"]["a"].clear()
        assert schemas()[0]["function"]["parameters"]["properties"]["a"] == NUMBER


@pytest.mark.parametrize(("format", "told"), [("claude", "anthropic"), ("gemini", "OpenAI")])
def test_a_wrong_format_is_named(format, told):
    with pytest.raises(ValueError, match=told):
        SkillRegistry().get_schemas(format, strict=True)


# Each is a schema with a value that it takes.
LEAVES = st.sampled_from(
    [
        (TEXT, "a"),
        (NUMBER | {"exclusiveMinimum": 0, "default": 2}, 3),
        ({"type": "boolean"}, False),
        ({"type": ["number", "null"]}, 1.5),
        ({"type": ["string", "integer"]}, 0),
        (TEXT | {"format": "uri", "minLength": 1}, "a:b"),
        (TEXT | {"pattern": "^(?=a)"}, "ab"),
        ({"enum": ["x", "", None]}, ""),
        ({"enum": [1, 2]}, 2),
        ({"const": "only"}, "only"),
        ({"type": "object"}, {"free": [1]}),
        ({"type": "object", "additionalProperties": NUMBER}, {"k": 1}),
        ({"type": "array"}, [1, "a"]),
        ({"$ref": "#/$defs/Node", "description": "A node."}, {"next": {"next": {}}}),
        ({}, {"any": 1}),
        (True, 1),
    ]
)
NAMES = st.sampled_from(["a", "b", "type", "properties", "default", "dry-run", "$ref", "x-y", "naïve"])


@st.composite
def objects(draw, inner):
    members = draw(st.dictionaries(NAMES, inner, min_size=1, max_size=3))
    required = [name for name in members if draw(st.booleans())]
    schema = taking(required, **{name: member[0] for name, member in members.items()})
    given = {name: member[1] for name, member in members.items() if name in required or draw(st.booleans())}
    return schema | {"additionalProperties": False}, given


def combined(inner):
    pairs = st.tuples(inner, inner)
    return st.one_of(
        objects(inner),
        inner.map(lambda one: ({"type": "array", "items": one[0]}, [one[1]])),
        inner.map(lambda one: ({"allOf": [one[0]], "description": "Wrapped."}, one[1])),
        inner.map(lambda one: ({"anyOf": [one[0], {"type": "null"}]}, one[1])),
        pairs.map(lambda two: ({"anyOf": [two[0][0], two[1][0]]}, two[1][1])),
        pairs.map(
            lambda two: (
                {"type": "array", "prefixItems": [two[0][0], two[1][0]], "maxItems": 2},
                [two[0][1], two[1][1]],
            )
        ),
    )


def writings(value, schema):
    """The ways in which a model that obeys an exported schema could write the value."""
    for option in schema.get("anyOf", [schema]):
        members = option.get("properties", {})
        if isinstance(value, dict) and option["type"] == "string":
            if "JSON text" in option.get("description", ""):
                yield json.dumps(value)
        elif isinstance(value, dict) and option["type"] == "object" and value.keys() <= members.keys():
            nulls = dict.fromkeys(members) if "additionalProperties" in option else {}
            yield nulls | {name: written(item, members[name]) for name, item in value.items()}
        elif isinstance(value, list) and option["type"] == "array":
            yield [written(item, option["items"]) for item in value]


def written(value, schema):
    return next((each for each in writings(value, schema) if jsonschema_rs.is_valid(schema, each)), value)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(objects(st.recursive(LEAVES, combined, max_leaves=5)))
def test_any_schema_is_accepted_by_every_api_and_any_valid_call_can_still_be_written(case):
    schema, arguments = case
    node = taking(next={"$ref": "#/$defs/Node"}) | {"additionalProperties": False}
    registry = SkillRegistry()
    registry.register(echoing(schema | {"$defs": {"Node": node}}))
    prepare = registry.lookup("echo").validator.prepare
    meant = prepare(arguments, "echo")
    for format, strict in EXPORTS:
        function = exported(registry, format, strict)
        is_narrow = function.get("strict") or (format == "gemini" and "parameters" in function)
        sent = written(arguments, parameters(function)) if is_narrow else arguments
        jsonschema_rs.validate(parameters(function), sent)
        if function.get("strict"):
            sent = without_placeholders(sent, flatten(registry.lookup("echo").definition.parameters_schema))
        assert prepare(sent, "echo") == meant
