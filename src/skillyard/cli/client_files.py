"""Sets one entry in a client's settings file, and keeps every other character, comments included."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*(?s:.*?)\*/")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[}}\]])")
_BETWEEN = re.compile(r"[\s,:]*")
_decode_at = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str
    value: Any
    start: int
    end: int
    """Of its value in the text."""


def with_toml_entry(text: str, section: str, name: str, entry: dict[str, Any]) -> str:
    """Other keys of an entry that is already there are kept. Raises ValueError, as `with_json_entry` does."""
    import tomllib

    import tomlkit

    wanted = tomllib.loads(text)
    servers = wanted.setdefault(section, {})
    if not isinstance(servers, dict) or not isinstance(servers.get(name, {}), dict):
        raise ValueError(f"its `{section}` is not a table of servers")
    document: Any = tomlkit.parse(text)
    if name in servers:
        document[section][name].update(entry)
    elif section in document:
        document[section][name] = entry
    else:
        document[section] = {name: entry}
    servers.setdefault(name, {}).update(entry)
    # Among dotted keys tomlkit starts a table, which then takes in the settings that follow it.
    at_the_end = f"{text}\n{tomlkit.dumps({section: {name: entry}})}"
    for edited in (tomlkit.dumps(document), at_the_end):
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(edited) == wanted:
                return edited
    raise ValueError(f"its `{section}` cannot take the entry without a change to other settings")


def with_json_entry(text: str, section: str, name: str, entry: dict[str, Any]) -> str:
    """The file may have comments and trailing commas, as VS Code's and Gemini CLI's often do."""
    if not _as_plain_json(text).strip():
        text += "\n{}\n" if text.strip() else "{}\n"
    plain = _as_plain_json(text)
    if not isinstance(json.loads(plain), dict):
        raise ValueError("it does not hold a JSON object")
    top = plain.index("{")
    if not (servers := _member(plain, top, section)):
        return _inserted(text, plain, top, section, {name: entry}, depth=1)
    if not isinstance(servers.value, dict):
        raise ValueError(f"its `{section}` is not an object")
    if not (old := _member(plain, servers.start, name)):
        return _inserted(text, plain, servers.start, name, entry, depth=2)
    if not isinstance(old.value, dict):
        return text[: old.start] + _written(text, entry, 2) + text[old.end :]
    for key, value in reversed(entry.items()):
        plain = _as_plain_json(text)
        if not (member := _member(plain, old.start, key)):
            text = _inserted(text, plain, old.start, key, value, depth=3)
        elif member.value != value:
            text = text[: member.start] + _written(text, value, 3) + text[member.end :]
    return text


def _as_plain_json(text: str) -> str:
    """With spaces for comments and trailing commas, so that every position stays as it is."""
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(
            lambda found: found[0] if found[0][0] == '"' else re.sub(r"\S", " ", found[0]), text
        )
    return text


def _members(plain: str, opening: int) -> Iterator[_Member]:
    end = opening + 1
    while plain[position := _skip(plain, end)] != "}":
        key, end = _decode_at(plain, position)
        value, end = _decode_at(plain, start := _skip(plain, end))
        yield _Member(key, value, start, end)


def _member(plain: str, opening: int, key: str) -> _Member | None:
    """Of a repeated key, the last one counts."""
    return {member.key: member for member in _members(plain, opening)}.get(key)


def _skip(plain: str, position: int) -> int:
    between = _BETWEEN.match(plain, position)
    return between.end() if between else position


def _inserted(text: str, plain: str, opening: int, key: str, value: Any, depth: int) -> str:
    """As the object's first member, where no comma or comment of the user's has to move."""
    is_empty = plain[_skip(plain, opening + 1)] == "}"
    after = "," if not is_empty else _new_line(text, depth - 1) if text[opening + 1] == "}" else ""
    member = f"{_new_line(text, depth)}{json.dumps(key)}: {_written(text, value, depth)}{after}"
    return text[: opening + 1] + member + text[opening + 1 :]


def _written(text: str, value: Any, depth: int) -> str:
    return json.dumps(value, indent=_indent_of(text), ensure_ascii=False).replace(
        "\n", _new_line(text, depth)
    )


def _new_line(text: str, depth: int) -> str:
    return ("\r\n" if "\r\n" in text else "\n") + _indent_of(text) * depth


def _indent_of(text: str) -> str:
    return found[1] if (found := re.search(r'^([ \t]+)"', text, re.MULTILINE)) else "  "
