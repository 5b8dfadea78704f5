"""Moves a JSON Schema into an OpenAPI document, where `#` means the document and no longer the schema."""

import re
from typing import Any

from skillyard.skills import jsonvalue
from skillyard.skills.hints import Schema
from skillyard.skills.subschemas import map_subschemas

COMPONENTS = "#/components/schemas/"

_LEGAL_NAME = re.compile(r"[A-Za-z0-9._-]+")
_OWN_IDENTITY = re.compile(rb'"\$(id|anchor|dynamicAnchor|dynamicRef|recursiveRef)":"')


def embed(schema: Schema, key: str, components: dict[str, Any]) -> Schema:
    """Adds the schema, and its `$defs` beside it, to the components. Gives a reference to it."""
    if _OWN_IDENTITY.search(jsonvalue.encode(schema)):
        # With an id it stays a document of its own, in which its anchors cannot meet another's.
        components[key] = {"$id": f"urn:skillyard:{key}"} | schema
        return {"$ref": COMPONENTS + key}
    # Client generators want each model as a component.
    lifted = set(filter(_LEGAL_NAME.fullmatch, schema.get("$defs", ())))

    def moved(reference: str) -> str:
        steps = reference.split("/")[1:]
        if len(steps) > 1 and steps[0] == "$defs" and steps[1] in lifted:
            return "/".join([f"{COMPONENTS}{key}.{steps[1]}", *steps[2:]])
        return "/".join([COMPONENTS + key, *steps])

    def visit(node: Schema) -> Schema:
        copy = map_subschemas(node, lambda inner, _: visit(inner))
        if copy.get("$ref", "").startswith("#"):
            copy["$ref"] = moved(copy["$ref"])
        return copy

    own = components[key] = visit(schema)
    for name in sorted(lifted):
        components[f"{key}.{name}"] = own["$defs"].pop(name)
    if not own.get("$defs"):
        own.pop("$defs", None)
    return {"$ref": COMPONENTS + key}
