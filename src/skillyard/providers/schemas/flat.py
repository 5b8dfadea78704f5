"""A parameter schema as one plain tree: no references, no `allOf`, and an object at its root."""

from typing import Any

from skillyard.skills import jsonvalue
from skillyard.skills.hints import Schema
from skillyard.skills.jsonvalue import as_json
from skillyard.skills.schema import branches, types_of
from skillyard.skills.subschemas import map_subschemas

# References can multiply a schema at every level.
_MAX_INLINED_BYTES = 100_000
_MAX_INLINED_DEPTH = 8
_NOT_AT_ROOT = ("anyOf", "not", "if", "then", "else", "enum", "const")


def flatten(schema: Schema) -> Schema:
    """A fresh copy that takes all that the schema takes, and may take more."""
    root = jsonvalue.decode(jsonvalue.encode(schema))
    room = _MAX_INLINED_BYTES

    def visit(node: Schema, inside: tuple[str, ...]) -> Schema:
        nonlocal room
        own = {key: value for key, value in node.items() if not _is_dropped(key)}
        own = map_subschemas(own, lambda sub, _: visit(sub, inside))
        parts = own.pop("allOf", [])
        if "oneOf" in own:
            own.setdefault("anyOf", own.pop("oneOf"))
        if reference := node.get("$ref"):
            targets = branches([{"$ref": reference}], root)[1:]
            if reference in inside or len(inside) > _MAX_INLINED_DEPTH or room < 0:
                parts.append(_outline(targets, reference))
            elif targets:
                room -= len(encoded := jsonvalue.encode(targets[0]))
                parts.append(visit(jsonvalue.decode(encoded), (*inside, reference)))
        for part in parts:
            own = _both(own, part) if isinstance(part, dict) else own
        return _with_items(own)

    flat = visit(root, ("#",))
    if options := [option for option in flat.get("anyOf", ()) if isinstance(option, dict)]:
        flat = _without_root_union(flat, options)
    return {"type": "object", "properties": {}} | {
        key: value for key, value in flat.items() if key not in (*_NOT_AT_ROOT, "type")
    }


def noted(schema: Schema, note: str) -> Schema:
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}


def _is_dropped(keyword: str) -> bool:
    # The meaning of `unevaluated...` depends on the structure that is undone here.
    return keyword.startswith(("$", "x-", "unevaluated")) or keyword in ("definitions", "discriminator")


def _outline(targets: list[Schema], reference: str) -> Schema:
    types = sorted(types_of(targets))
    name = reference.rpartition("/")[2] if "/" in reference else "whole input"
    kind = {"type": types[0] if len(types) == 1 else types} if types else {}
    return kind | {"description": f"A further {name}, in the same form."}


def _both(first: Schema, second: Schema) -> Schema:
    merged = second | first
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = theirs | ours
        for name in ours.keys() & theirs.keys():
            if isinstance(ours[name], dict) and isinstance(theirs[name], dict):
                merged["properties"][name] = _both(ours[name], theirs[name])
    if "required" in merged:
        merged["required"] = [*dict.fromkeys([*second.get("required", ()), *first.get("required", ())])]
    return merged


def _with_items(node: Schema) -> Schema:
    if "array" not in types_of([node]):
        return node
    items = node.get("items")
    if positions := node.pop("prefixItems", items if isinstance(items, list) else None):
        is_closed = items is False or node.get("maxItems", len(positions) + 1) <= len(positions)
        options = [*positions, *([] if is_closed else [items if isinstance(items, dict) else {}])]
        if (items := _either(options)) != positions[0]:
            kinds = (" or ".join(sorted(types_of(branches([each], {})))) or "any" for each in positions)
            node = noted(node, f"In order: {', '.join(kinds)}.")
    return node | {"items": items if isinstance(items, dict) else {}}


def _either(options: list[Any]) -> Schema:
    distinct = [*{as_json(option): option for option in options if option is not False}.values()]
    if not distinct or {} in distinct or True in distinct:
        return {}
    first: Schema = distinct[0]
    return first if len(distinct) == 1 else {"anyOf": distinct}


def _without_root_union(root: Schema, options: list[Schema]) -> Schema:
    options = [_without_root_union(each, each["anyOf"]) if "anyOf" in each else each for each in options]
    variants: dict[str, list[Any]] = {}
    for option in options:
        for name, member in option.get("properties", {}).items():
            variants.setdefault(name, []).append(member)
    needs = [option.get("required", []) for option in options]
    shared = [name for name in needs[0] if all(name in other for other in needs)]
    merged = {name: _either(members) for name, members in variants.items()}
    root = _both(root, {"required": shared} if shared else {})
    root["properties"] = merged | root.get("properties", {})
    if all(needs) and any(need != shared for need in needs):
        return noted(root, f"Give {', or '.join(' and '.join(need) for need in needs)}.")
    return root
