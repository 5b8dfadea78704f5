import jsonschema_rs
from openapi_spec_validator import validate
from pydantic import BaseModel

from skillyard import FunctionSkill, SkillDefinition, skill


class Node(BaseModel):
    label: str
    children: list["Node"] = []


async def prune(tree: Node) -> Node:
    """Cut a tree down to its root."""
    return Node(label=tree.label)


def with_schema(name, **schema):
    return FunctionSkill(
        lambda **_: None, SkillDefinition(name, "Take arguments.", {"type": "object", **schema})
    )


def checker(document, schema):
    return jsonschema_rs.validator_for({"components": document["components"], **schema}).is_valid


def json_schema(part):
    return part["content"]["application/json"]["schema"]


async def test_the_document_is_valid_and_holds_each_skills_real_schema(serve):
    number = {"type": "integer"}
    client = await serve(
        prune,
        skill(name="größe", requires_confirmation=True)(prune),
        with_schema(
            "own",
            properties={"next": {"$ref": "#"}, "default": {"$ref": "#/$defs/Node"}},
            **{"$defs": {"Node": number}},
        ),
        with_schema(
            "odd",
            properties={"a": {"$ref": "#/$defs/a~1b"}, "b": {"const": {"$ref": "#"}}},
            **{"$defs": {"a/b": number}},
        ),
        enable_builtin=True,
    )
    document = (await client.get("/openapi.json")).json()
    validate(document)
    cases = {
        "prune": (
            {"tree": {"label": "a", "children": [{"label": "b"}]}},
            {"tree": {"label": "a", "children": [{}]}},
        ),
        "gr%C3%B6%C3%9Fe": ({"tree": {"label": "a"}}, {"tree": {"label": "a"}, "unknown": 1}),
        "own": ({"next": {"default": 1}}, {"next": {"default": "x"}}),
        "odd": ({"a": 1, "b": {"$ref": "#"}}, {"a": "x"}),
        "math_calculate": ({"expression": "1+1"}, {}),
    }
    for name, (good, bad) in cases.items():
        operation = document["paths"][path := f"/v1/skills/{name}"]["post"]
        accepts = checker(document, json_schema(operation["requestBody"]))
        for arguments, status in [(good, "200"), (bad, "default")]:
            answer = await client.post(path, json=arguments, headers={"Skillyard-Confirm": name})
            assert accepts(arguments) == answer.is_success == (arguments is good)
            assert checker(document, json_schema(operation["responses"][status]))(answer.json())


async def test_a_schema_with_anchors_keeps_them_to_itself(serve):
    anchored = {
        "properties": {"a": {"$ref": "#item"}},
        "$defs": {"A": {"$anchor": "item", "type": "integer"}},
    }
    document = (await (await serve(with_schema("one", **anchored))).get("/openapi.json")).json()
    accepts = jsonschema_rs.validator_for(document["components"]["schemas"]["one.input"]).is_valid
    assert (accepts({"a": 1}), accepts({"a": "x"})) == (True, False)


async def test_the_document_follows_the_registry(serve, add):
    client = await serve()

    async def has_add():
        return "/v1/skills/add" in (await client.get("/openapi.json")).json()["paths"]

    assert not await has_add()
    client.runtime.registry.register(add)
    assert await has_add()
    client.runtime.registry.disable("add")
    assert not await has_add()
