"""Check JSON, YAML, TOML and XML."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any

import yaml
from lxml import etree

from skillyard import SkillLimitError

from .faults import MAX_FAULTS, Fault, Subject, fault
from .schemas import XML_OPTIONS, Discard, JsonSchema, XmlSchema, pointer_to
from .yaml_values import read_yaml

_TOKEN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")(\s*:)?|[\[\]{}]|[^\s\[\]{},]+')
_HABITS = {
    **dict.fromkeys(("//", "/*", "#"), "JSON has no comments."),
    "```": "A Markdown fence is no part of JSON. Remove it.",
    "'": "JSON takes double quotes.",
}
_NOT_JSON = ("NaN", "Infinity", "-Infinity")


class _JsonChecker:
    """Parses at full speed, and walks the tokens for their places only where something is wrong."""

    def __init__(self, subject: Subject) -> None:
        self._schema = subject.schema if isinstance(subject.schema, JsonSchema) else None
        self._decode = json.JSONDecoder(object_pairs_hook=self._object, parse_constant=self._constant).decode
        self._suspect = False

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            self._suspect = True
        return members

    def _constant(self, _: str) -> None:
        self._suspect = True

    def faults(self, text: str, first_line: int = 1) -> Iterator[Fault]:
        self._suspect = False
        try:
            value = self._decode(text)
        except json.JSONDecodeError as error:
            yield fault(_cause(error), line=first_line + error.lineno - 1, column=error.colno)
            return
        except ValueError:
            raise SkillLimitError("The JSON has a number of thousands of digits. Write it as text.") from None
        if self._suspect:
            for pointer, line, token, repeated in _places(text, first_line):
                if repeated:
                    yield fault(
                        "This key is repeated, so one of its values is lost.", line=line, pointer=pointer
                    )
                if token in _NOT_JSON:
                    yield fault(f"JSON has no {token}. Write null.", line=line, pointer=pointer)
        elif self._schema and (faults := list(islice(self._schema.faults(value), MAX_FAULTS + 1))):
            wanted = {found["pointer"] for found in faults}
            places = ((pointer, line) for pointer, line, *_ in _places(text, first_line) if pointer in wanted)
            lines = dict(islice(places, len(wanted)))
            located = (found | {"line": lines.get(found["pointer"], first_line)} for found in faults)
            yield from sorted(located, key=lambda found: found["line"])


def _cause(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 3]
    after_comma = rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(",")
    if after_comma or "trailing comma" in error.msg:  # Python 3.13 points at the comma itself.
        return "JSON allows no comma before a closing bracket."
    habits = (message for start, message in _HABITS.items() if rest.startswith(start))
    return next(habits, error.msg.removesuffix(" at") if rest else "The JSON ends too early.")


def _places(text: str, line: int) -> Iterator[tuple[str, int, str, bool]]:
    """Each value of sound JSON: its pointer, its line, its first token, and whether its key came before."""
    parents: list[tuple[str, set[str]]] = []  # Each open container's pointer, and the steps taken from it
    key, counted = None, 0
    for found in _TOKEN.finditer(text):
        if found[2]:
            key = json.loads(found[1])
        elif found[0] in "]}":
            parents.pop()
        else:
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            pointer, repeated = "", False
            if parents:
                parent, steps = parents[-1]
                step = str(len(steps)) if key is None else key
                pointer, repeated, key = parent + pointer_to([step]), step in steps, None
                steps.add(step)
            yield pointer, line, found[0], repeated
            if found[0] in "[{":
                parents.append((pointer, set()))


def _of_text(check: Callable[[str, Subject], Iterator[Fault]]) -> Callable[[Subject], Iterator[Fault]]:
    def parse(subject: Subject) -> Iterator[Fault]:
        content = subject.path.read_bytes()
        try:
            yield from check(re.sub("\r\n?", "\n", content.decode(json.detect_encoding(content))), subject)
        except UnicodeDecodeError as error:
            message = (
                f"Byte 0x{error.object[error.start]:02X} is not valid {error.encoding}. Save it as UTF-8."
            )
            yield fault(message, line=error.object.count(b"\n", 0, error.start) + 1)
        except RecursionError:
            raise SkillLimitError(f"{subject.path.name} nests hundreds of levels deep. Flatten it.") from None

    return parse


def _json(text: str, subject: Subject) -> Iterator[Fault]:
    return _JsonChecker(subject).faults(text)


def _json_lines(text: str, subject: Subject) -> Iterator[Fault]:
    checker = _JsonChecker(subject)
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield from checker.faults(line, number)


def _yaml(text: str, subject: Subject) -> Iterator[Fault]:
    try:
        for value, paths in list(read_yaml(text.encode())) or [(None, {})]:
            if isinstance(subject.schema, JsonSchema):
                lines = {pointer_to(path): line for path, line in paths.items()}
                for found in subject.schema.faults(value):
                    yield fault(**found, line=lines.get(found["pointer"]))
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        message = ", ".join(filter(None, (error.context, error.problem)))
        yield fault(message, line=mark.line + 1, column=mark.column + 1)
    except yaml.reader.ReaderError as error:
        yield fault(error.reason, line=text.count("\n", 0, error.position) + 1)


def _toml(text: str, subject: Subject) -> Iterator[Fault]:
    try:
        value = tomllib.loads(text)
    except ValueError as error:
        place = re.findall(r"at line (\d+), column (\d+)", str(error)) or [(text.count("\n") + 1, 1)]
        yield fault(error, line=int(place[-1][0]), column=int(place[-1][1]))
        return
    if isinstance(subject.schema, JsonSchema):
        yield from subject.schema.faults(json.loads(json.dumps(value, default=lambda day: day.isoformat())))


def xml_faults(
    file: IO[bytes], schema: XmlSchema | None = None, member: str | None = None
) -> Iterator[Fault]:
    target: Any = None if schema else Discard()
    parser: Any = etree.XMLParser(target=target, **XML_OPTIONS)
    try:
        document = etree.parse(file, parser)
    except (etree.XMLSyntaxError, OSError):
        if not parser.error_log.filter_from_errors():
            raise
    # After the first fault the parser only guesses, and what it then reports mostly follows from that one.
    if errors := parser.error_log.filter_from_errors():
        if "amplification" in errors[0].message:
            raise SkillLimitError("The XML has entities that expand without bound. Remove them.")
        yield fault(errors[0].message, line=errors[0].line, column=errors[0].column, member=member)
    elif schema:
        yield from schema.faults(document, file)


def _xml(subject: Subject) -> Iterator[Fault]:
    with subject.path.open("rb") as file:
        yield from xml_faults(file, subject.schema if isinstance(subject.schema, XmlSchema) else None)


PARSERS: dict[str, Callable[[Subject], Iterator[Fault]]] = {
    "json": _of_text(_json),
    "jsonl": _of_text(_json_lines),
    "yaml": _of_text(_yaml),
    "toml": _of_text(_toml),
    "xml": _xml,
    "svg": _xml,
}
