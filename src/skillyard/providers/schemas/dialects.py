"""The subsets of JSON Schema that OpenAI's strict mode, Anthropic and Gemini take. Inputs are flat."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from skillyard.providers.schemas.flat import noted
from skillyard.skills.hints import Schema
from skillyard.skills.jsonvalue import as_json
from skillyard.skills.schema import type_name
from skillyard.skills.subschemas import map_subschemas

_NULL = {"type": "null"}
_RULES = {
    "string": ("minLength", "maxLength", "pattern", "format"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "array": ("minItems", "maxItems", "uniqueItems"),
}
_RULES["integer"] = _RULES["number"]
_STRICT_RULES = {*_RULES["number"], "minItems", "maxItems", "pattern", "format", "enum"}
_STRICT_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_GEMINI_RULES = {"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern"}
_GEMINI_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_ANTHROPIC_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class Inexpressible(Exception):
    """Some valid call could not be written under the narrower schema."""


def for_strict_mode(flat: Schema, also_for_containers: Schema | None = None) -> Schema:
    """Every member is required, and null stands for one that is left out."""

    def convert(node: Any, depth: int, is_optional: bool = False, in_union: bool = False) -> Schema:
        options, takes_null = _options(node, in_union)
        forms = [typed(option, depth, in_union or len(options) > 1) for option in options]
        kinds = {form["type"] for form in forms}
        if also_for_containers and depth and kinds & {"array", "object"} and "string" not in kinds:
            forms.append(dict(also_for_containers))
        if takes_null or is_optional:
            forms.append(dict(_NULL))
        converted = forms[0] if len(forms) == 1 else {"anyOf": forms}
        return _described(converted, node)

    def typed(node: Schema, depth: int, in_union: bool) -> Schema:
        form = _with_rules(node, _is_strict_rule)
        if node["type"] == "array":
            form["items"] = convert(node.get("items"), depth + 1, False, in_union)
        elif node["type"] == "object":
            needed = node.get("required", ())
            members = {
                name: convert(member, depth + 1, name not in needed, in_union)
                for name, member in _members(node).items()
            }
            form |= {"properties": members, "required": list(members), "additionalProperties": False}
        return form

    if is_open(flat) and (flat["properties"] or flat.get("additionalProperties")):
        raise Inexpressible
    strict = _described(typed(flat, 0, False), flat)
    _check_strict_limits(strict)
    return strict


def without_placeholders(value: Any, flat: Any) -> Any:
    """A strict model's arguments, less the nulls that it wrote for what it would have left out."""
    if not isinstance(value, dict | list) or not isinstance(flat, dict):
        return value
    for option in alternatives(flat):
        if isinstance(value, list) and "items" in option:
            return [without_placeholders(item, option["items"]) for item in value]
        members = option.get("properties", {})
        if isinstance(value, dict) and value.keys() == members.keys():
            return {
                name: without_placeholders(item, members[name])
                for name, item in value.items()
                if item is not None or name in option.get("required", ())
            }
    return value


def for_gemini(flat: Schema) -> Schema:
    """OpenAPI's subset, which the `parameters` field takes."""

    def convert(node: Any) -> Schema:
        options, takes_null = _options(node, False)
        if len(options) != 1:
            raise Inexpressible
        return _described(typed(options[0]), node) | ({"nullable": True} if takes_null else {})

    def typed(node: Schema) -> Schema:
        form = _with_rules(node, _is_gemini_rule)
        if node["type"] == "array":
            form["items"] = convert(node.get("items"))
        elif node["type"] == "object":
            members = _members(node)
            if not members or not all(map(_GEMINI_NAME.fullmatch, members)):
                raise Inexpressible
            form["properties"] = {name: convert(member) for name, member in members.items()}
            if node.get("required"):
                form["required"] = node["required"]
        return form

    if is_open(flat):
        raise Inexpressible
    return _described(typed(flat), flat)


def without_additional(node: Schema) -> Schema:
    kept = map_subschemas(node, lambda sub, _: without_additional(sub))
    if isinstance(values := kept.pop("additionalProperties", None), dict) and values:
        return noted(kept, f"Values of any other keys: {as_json(values)}")
    return kept


def for_anthropic(flat: Schema) -> Schema:
    """One odd parameter name would fail the whole request, so such a parameter is told of in words."""
    odd = {name: member for name, member in flat["properties"].items() if not _ANTHROPIC_NAME.fullmatch(name)}
    if not odd:
        return flat
    needed = flat.get("required", [])
    note = f"Also takes: {as_json(odd)}. Of these it needs: {as_json([n for n in needed if n in odd])}."
    return noted(flat, note) | {
        "properties": {name: member for name, member in flat["properties"].items() if name not in odd},
        "required": [name for name in needed if name not in odd],
        "additionalProperties": True,
    }


def alternatives(node: Schema) -> Iterator[Schema]:
    """The node as schemas of one type each, or of none where it names none."""
    if "anyOf" in node:
        shared = {key: value for key, value in node.items() if key not in ("anyOf", "description")}
        for option in filter(lambda each: each is not False, node["anyOf"]):
            yield from alternatives(shared | ({} if option is True else option))
        return
    choices = [node["const"]] if "const" in node else node.get("enum")
    types = node.get("type", "object" if "properties" in node else None)
    if choices:
        for kind in dict.fromkeys(map(type_name, choices)):
            yield node | {"type": kind, "enum": [each for each in choices if type_name(each) == kind]}
    else:
        yield from (node | {"type": kind} for kind in (types if isinstance(types, list) else [types]))


def _options(node: Any, in_union: bool) -> tuple[list[Schema], bool]:
    """The forms that a value can take beside null, and whether it can be null."""
    if not isinstance(node, dict):
        raise Inexpressible
    every = list(alternatives(node | {"description": ""}))
    options = [option for option in every if option["type"] != "null"]
    kinds = [option["type"] for option in options]
    if None in kinds or not every or kinds.count("array") > 1:
        raise Inexpressible
    if any(option["type"] == "object" and is_open(option) for option in options):
        # The executor decodes JSON text for an object, unless the text could be meant as text.
        if in_union or len(options) > 1:
            raise Inexpressible
        shape = {key: value for key, value in options[0].items() if key not in ("description", "default")}
        note = f"An object as JSON text: {as_json(without_additional(shape))}"
        options = [noted({"type": "string", "description": options[0].get("description", "")}, note)]
    return options, len(options) < len(every)


def is_open(node: Schema) -> bool:
    """Whether an object takes keys that it does not list."""
    members = node.get("properties")
    others = node.get("additionalProperties", not members) is not False or "patternProperties" in node
    return others or not set(node.get("required", ())) <= set(members or ())


def _members(node: Schema) -> dict[str, Any]:
    return {name: member for name, member in node.get("properties", {}).items() if member is not False}


def _with_rules(node: Schema, is_taken: Callable[[str, Any], bool]) -> Schema:
    """The type and its rules. The model is told in words of those that the API does not take."""
    rules = {key: node[key] for key in (*_RULES.get(node["type"], ()), "enum") if key in node}
    form = {"type": node["type"]} | {key: rule for key, rule in rules.items() if is_taken(key, rule)}
    told = [f"{key}: {as_json(rule)}." for key, rule in rules.items() if key not in form]
    words = " ".join(filter(None, [node.get("description"), *told]))
    return form | {"description": words} if words else form


def _described(form: Schema, node: Schema) -> Schema:
    own = form.get("description", "")
    outer = "" if own.startswith(node.get("description", "")) else node["description"]
    default = "" if node.get("default") is None else f"Default: {as_json(node['default'])}."
    words = " ".join(filter(None, [outer, own, default]))
    return form | {"description": words} if words else form


def _is_strict_rule(keyword: str, rule: Any) -> bool:
    if keyword == "pattern":  # No lookaround and no backreference.
        return not re.search(r"\(\?(?!:)|\\[1-9]", rule)
    if keyword == "enum":
        return not any(isinstance(each, list | dict) or re.search(r'["\n]', str(each)) for each in rule)
    return rule in _STRICT_FORMATS if keyword == "format" else keyword in _STRICT_RULES


def _is_gemini_rule(keyword: str, rule: Any) -> bool:
    if keyword == "enum":
        return all(isinstance(choice, str) and choice for choice in rule)
    return rule == "date-time" if keyword == "format" else keyword in _GEMINI_RULES


def _check_strict_limits(strict: Schema) -> None:
    names: list[str] = []
    choices: list[str] = []

    def count(node: Schema, depth: int) -> Schema:
        depth += node.get("type") in ("object", "array")
        listed = list(map(str, node.get("enum", ())))
        if depth > 10 or (len(listed) > 250 and sum(map(len, listed)) > 15_000):
            raise Inexpressible
        names.extend(node.get("properties", ()))
        choices.extend(listed)
        return map_subschemas(node, lambda sub, _: count(sub, depth))

    count(strict, 0)
    if len(names) > 5000 or len(choices) > 1000 or sum(map(len, names + choices)) > 120_000:
        raise Inexpressible
