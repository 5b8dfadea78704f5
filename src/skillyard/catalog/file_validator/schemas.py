"""Load a JSON Schema or an XSD. It can refer only to the files that the caller names."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

import jsonschema_rs
from lxml import etree

from skillyard import SkillValidationError

from .faults import MAX_FAULTS, Fault, fault
from .yaml_values import read_yaml

# Without `huge_tree`, a text of 10 MB is a fault. The limit on what entities expand to holds with it too.
XML_OPTIONS: dict[str, Any] = {"resolve_entities": "internal", "no_network": True, "huge_tree": True}


class Discard:
    """A parser's target that builds no tree, so that a file of any size can be checked."""

    def close(self) -> None:
        return None


def pointer_to(steps: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


class JsonSchema:
    name = "A JSON Schema"

    def __init__(self, source: Any, others: list[Path]) -> None:
        if not isinstance(source, dict | bool):
            raise SkillValidationError(
                "The schema is neither a JSON Schema object nor an XSD. Give one of them."
            )
        self.source: dict[str, Any] = source if isinstance(source, dict) else {}
        documents = {path.name: _json_value(path.read_bytes(), path.name) for path in others}
        by_id = {each["$id"]: each for each in documents.values() if isinstance(each, dict) and "$id" in each}
        missing: list[str] = []

        def retrieve(address: str) -> Any:
            if (found := by_id.get(address, documents.get(_file_name(address)))) is None:
                missing.append(address.removeprefix("json-schema:///"))
                raise LookupError(address)
            return found

        try:
            self._validator = jsonschema_rs.validator_for(
                source, validate_formats=True, retriever=retrieve, base_uri="json-schema:///"
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            place = pointer_to(getattr(error, "instance_path", ()))
            raise _unusable(f"{place} {getattr(error, 'message', error)}".strip(), missing) from None

    def faults(self, value: Any, **place: int | str | None) -> Iterator[Fault]:
        try:
            for error in self._validator.iter_errors(value):
                yield fault(error.message, "schema", pointer=pointer_to(error.instance_path), **place)
        except ValueError as error:
            yield fault(f"It holds what JSON cannot: {error}.", "schema", pointer="", **place)


class _Included(etree.Resolver):
    def __init__(self, paths: list[Path]) -> None:
        self._paths = {path.name: path for path in paths}
        self.missing: list[str] = []

    def resolve(self, address: str, _: str, context: object) -> Any:  # type: ignore[override]
        if not (path := self._paths.get(_file_name(address))):
            self.missing.append(address)
        # Any answer but a document would make libxml2 open the address itself.
        content = path.read_bytes() if path else b"<missing/>"
        return self.resolve_string(content, context, base_url=_file_name(address))


class XmlSchema:
    name = "An XSD"

    def __init__(self, source: bytes, others: list[Path], encoding: str | None = None) -> None:
        parser = etree.XMLParser(encoding=encoding, **XML_OPTIONS)
        parser.resolvers.add(included := _Included(others))
        try:
            self._validator = etree.XMLSchema(etree.fromstring(source, parser))
        except etree.LxmlError as error:
            raise _unusable(str(error), included.missing) from None

    def faults(self, document: Any, file: IO[bytes]) -> Iterator[Fault]:
        if not document.docinfo.internalDTD and (start := self._faulty_start(file)):
            document = etree.fromstring(start, etree.XMLParser(recover=True, **XML_OPTIONS))
        self._validator.validate(document)
        for entry in self._validator.error_log:  # type: ignore[attr-defined]
            yield fault(entry.message, "schema", line=entry.line, pointer=entry.path)

    def _faulty_start(self, file: IO[bytes]) -> bytes:
        """Each fault's path takes a walk past its siblings, so a file full of faults is cut after enough."""
        target: Any = Discard()
        parser: Any = etree.XMLParser(schema=self._validator, target=target, **XML_OPTIONS)
        file.seek(0)
        while block := file.read(1 << 15):
            parser.feed(block)
            if len(parser.feed_error_log) > 2 * MAX_FAULTS:
                size = file.tell()
                file.seek(0)
                return file.read(size)
        return b""


Schema: TypeAlias = JsonSchema | XmlSchema


def load_schema(inline: Any, path: Path | None, others: list[Path]) -> Schema | None:
    if inline is not None and path:
        raise SkillValidationError("Give either schema or schema_path, not both.")
    if folder := next((each for each in (path, *others) if each and each.is_dir()), None):
        raise SkillValidationError(f"{folder.name} is a folder. Name each schema file in it.")
    if path:
        content = path.read_bytes()
        if re.match(rb"[\0\s\xef\xbb\xbf\xfe\xff]*<", content):
            return XmlSchema(content, others)
        return JsonSchema(_json_value(content, path.name), others)
    if isinstance(inline, str):
        if (text := inline.strip()).startswith("<"):
            return XmlSchema(text.encode(), others, "utf-8")
        if not text.startswith("{"):
            raise SkillValidationError("schema holds no JSON Schema or XSD. Name a file in schema_path.")
        inline = _json_value(text.encode(), "schema")
    if inline is None and others:
        raise SkillValidationError("referenced_schemas needs the main schema too. Name it in schema_path.")
    return None if inline is None else JsonSchema(inline, others)


def _json_value(content: bytes, name: str) -> Any:
    import yaml

    try:
        if name.lower().endswith((".yaml", ".yml")):
            return next((value for value, _ in read_yaml(content)), None)
        return json.loads(content)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise _unusable(f"{name} does not parse: {error}", []) from None


def _file_name(address: str) -> str:
    return re.split(r"[/\\]", unquote(address))[-1]


def _unusable(reason: str, missing: list[str]) -> SkillValidationError:
    if missing:
        return SkillValidationError(
            f"The schema refers to {missing[0][:200]!r}, and nothing is fetched or looked up. "
            "Name a copy of that file in referenced_schemas."
        )
    return SkillValidationError(f"The schema itself is faulty: {reason[:400].rstrip('.')}. Mend it first.")
