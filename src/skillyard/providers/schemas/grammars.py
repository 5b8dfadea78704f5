"""Keeps a schema within what llama.cpp, and the servers built on it, can turn into a grammar.

One rule that they cannot convert fails the whole request, for every tool in it.
"""

import re
from typing import Any

from skillyard.providers.schemas.flat import noted
from skillyard.skills.hints import Schema
from skillyard.skills.jsonvalue import as_json
from skillyard.skills.subschemas import map_subschemas

_MOST_REPEATS = 1000
"""A grammar spells a count out, and may have fewer than 2,000 repeats."""
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_PLAIN_PATTERN = re.compile(
    r"""\^(?:
        [\w !#%&',\-/:;<=>@`~.|)]     # A character that stands for itself, a dot, or a part of a choice
        | \\[.\[\]()|{}*+?]           # It knows no other escape, not even \d
        | \[[^\\\[\]]+\]
        | \((?:\?:|(?!\?))            # A group, but no lookaround
        | (?<![\^(|])(?:[*+?]|\{\d{1,3}(?:,\d{0,3})?\})
    )*\$""",
    re.ASCII | re.VERBOSE,
)


def for_grammars(schema: Schema) -> Schema:
    """A copy with such rules told in words. The call is still checked against them."""
    kept = map_subschemas(schema, lambda sub, keyword: sub if keyword in ("not", "if") else for_grammars(sub))
    if "oneOf" in kept and kept["oneOf"] != schema["oneOf"]:  # Without their rules, two options may fit.
        kept["anyOf"] = kept.pop("oneOf")
    if members := kept.get("properties"):
        kept["properties"] = {name: {} if one is True else one for name, one in members.items()}
    for keyword in [key for key, rule in kept.items() if _is_beyond_a_grammar(key, rule)]:
        rule = kept.pop(keyword)
        kept = noted(kept, f"{keyword}: {as_json(rule)}.")
    return kept


def _is_beyond_a_grammar(keyword: str, rule: Any) -> bool:
    if keyword == "pattern":
        return not (rule.isascii() and _PLAIN_PATTERN.fullmatch(rule))
    if keyword in _COUNTS:
        return bool(rule > _MOST_REPEATS)
    return keyword in _BOUNDS and abs(rule) >= 2**63 - 1
