"""One schema for a framework that converts it for whichever model it is given.

LangChain closes every object and requires every parameter for OpenAI's strict mode. For Gemini it drops
`additionalProperties`, and takes only text in an `enum`. An object with free keys would then allow nothing.
"""

from contextlib import suppress
from typing import Any

from skillyard.providers.schemas.dialects import alternatives, is_open, without_additional
from skillyard.providers.schemas.flat import noted
from skillyard.skills import jsonvalue
from skillyard.skills.hints import Schema
from skillyard.skills.jsonvalue import as_json

_ANNOTATIONS = ("description", "default", "title")
_NULL = {"type": "null"}
_ANY_VALUE = [
    {"type": "string", "description": "Text, or an object or a list as JSON text."},
    *({"type": kind} for kind in ("number", "boolean", "null")),
]


def for_any_model(flat: Schema) -> Schema:
    """Objects with free keys become JSON text, and a parameter that has no default may be null."""
    needed = flat.get("required", ())
    members = {
        name: _portable(member, is_optional=name not in needed)
        for name, member in flat["properties"].items()
        if member is not False
    }
    return flat | {"properties": members}


def as_meant(value: Any, flat: Any) -> Any:
    """Arguments that a model wrote for `for_any_model(flat)`, with their JSON text decoded."""
    options = list(alternatives(flat)) if isinstance(flat, dict) else [{"type": None}]
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            decoded = jsonvalue.decode(value)
            if any(not each["type"] or (_is_free(each) and type(decoded) is dict) for each in options):
                return decoded
    for option in options:
        if isinstance(value, list) and "items" in option:
            return [as_meant(item, option["items"]) for item in value]
        if isinstance(value, dict) and (members := option.get("properties")):
            return {
                key: as_meant(item, members[key]) if key in members else item for key, item in value.items()
            }
    return value


def _portable(node: Any, is_optional: bool = False) -> Schema:
    node = node if isinstance(node, dict) else {}
    notes = {key: node[key] for key in _ANNOTATIONS if key in node}
    bare = {key: rule for key, rule in node.items() if key not in notes}
    forms = [form for option in alternatives(bare) for form in _forms_of(option)]
    if is_optional and "default" not in node:
        forms.append(_NULL)
    forms = [*{as_json(form): form for form in forms}.values()]
    if len(forms) != 1:
        return {"anyOf": forms} | notes
    words = forms[0].get("description", "")
    return noted(forms[0] | notes, words) if words and "description" in notes else forms[0] | notes


def _forms_of(option: Schema) -> list[Schema]:
    kind = option["type"]
    if kind is None:
        return _ANY_VALUE
    if kind == "null":
        return [_NULL]
    if _is_free(option):
        shape = without_additional(option)
        told = (
            "."
            if shape.keys() <= {"type", *_ANNOTATIONS} and "description" not in shape
            else f": {as_json(shape)}"
        )
        return [{"type": "string", "description": f"An object as JSON text{told}"}]
    form = {key: rule for key, rule in option.items() if key != "const"}
    if kind != "string" and "enum" in form:
        choices = form.pop("enum")
        form = noted(form, f"One of: {as_json(choices)}.")
    if kind == "array":
        form["items"] = _portable(form.get("items"))
    return [for_any_model({"properties": {}} | form) if kind == "object" else form]


def _is_free(option: Schema) -> bool:
    return option["type"] == "object" and is_open(option)
