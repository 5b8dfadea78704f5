"""Handles, `result://TOKEN[/KEY/...][?as=FILE]`: making them, paging through them, and passing them on."""

import re
from collections.abc import Iterable
from io import SEEK_END, BytesIO
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote, unquote

from skillyard.core.entry import Entry
from skillyard.providers.handle_store import ResultStore
from skillyard.providers.images import SUFFIXES, as_image
from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillLimitError, SkillPermissionError, SkillValidationError
from skillyard.skills.hints import Schema
from skillyard.skills.paths import PATH_KEYWORD
from skillyard.skills.schema import branches, member_schemas, type_name, types_of

SCHEME = "result://"
MARK = "result:"
"""What any argument with a handle holds, even as JSON text that escapes its slashes."""
MAX_PASSED_MB = 128
_HANDLE = re.compile(r"result://([0-9a-zA-Z]{1,64})((?:/[^/?\n]*)*)(?:\?as=(\w[\w.-]{0,99}))?")
_LIKE_A_HANDLE = re.compile(r"\s*result://[0-9a-zA-Z]{20}")
# A stored result begins with one of these. Text is kept as it is, so that a page of it is one read.
_TEXT, _JSON = b"t", b"j"


class Handle(NamedTuple):
    token: str
    steps: list[str]
    file_name: str | None


def parse(text: str) -> Handle:
    if not (found := _HANDLE.fullmatch(text.strip())):
        raise SkillValidationError(
            f"{text[:120]!r} is not a handle. Write one alone, as {SCHEME}TOKEN, {SCHEME}TOKEN/KEY/0 or "
            f"{SCHEME}TOKEN?as=name.csv."
        )
    return Handle(found[1], [unquote(step) for step in found[2].split("/")[1:]], found[3])


def part_of(handle: str, steps: Iterable[str]) -> str:
    return "/".join([handle, *(quote(step, safe="") for step in steps)])


def as_bytes(value: Any) -> bytes:
    """What a model reads: text as it is, and anything else as JSON."""
    return value.encode() if isinstance(value, str) else jsonvalue.encode(value)


def keep(store: ResultStore, value: Any, content: bytes, user_id: str | None) -> str:
    return SCHEME + store.put((_TEXT if isinstance(value, str) else _JSON) + content, user_id)


def page(store: ResultStore, user_id: str | None, size: int, handle: str, offset: int, find: str = "") -> str:
    """At most `size` bytes: a piece of the result, then a line that says where it lies."""
    parsed = parse(handle)
    with store.open(parsed.token, user_id) as stored:
        file = BytesIO(_TEXT + as_bytes(_follow(_load(stored), parsed)[0])) if parsed.steps else stored
        total = file.seek(0, SEEK_END) - 1
        if offset > total:
            raise SkillValidationError(f"The result has {total} bytes, so offset cannot be {offset}.")
        file.seek(1 + (offset := int(offset)))
        if find:
            if (distance := file.read().find(find.encode())) < 0:
                return f"[The text does not occur from offset {offset} on. Case matters.]"
            file.seek(1 + (offset := offset + max(0, distance - 200)))
        piece = file.read(size - 120)
    offset += len(piece) - len(piece := piece.lstrip(bytes(range(0x80, 0xC0))))
    text = piece.decode(errors="ignore")
    end = offset + len(text.encode())
    more = f"Go on with offset={end}." if end < total else "That is the end."
    return f"{text}\n[Bytes {offset} to {end} of {total}. {more}]"


class Substitution:
    """Puts what handles stand for into one call's arguments."""

    def __init__(self, store: ResultStore, entry: Entry, user_id: str | None) -> None:
        self._store, self._entry, self._user_id = store, entry, user_id
        self._root = entry.validator.schema
        self._loaded: dict[str, tuple[Any, int]] = {}
        self._cost = 0
        self.files: list[str] = []

    def apply(self, arguments: Any) -> Any:
        try:
            return self._visit(arguments, branches([self._root], self._root))
        except RecursionError:
            raise SkillValidationError("The arguments are nested too deeply.") from None

    def close(self) -> None:
        while self.files:
            self._store.remove_input(self.files.pop())

    def _visit(self, value: Any, schemas: list[Schema]) -> Any:
        root = self._root
        if isinstance(value, dict):
            return {key: self._visit(item, member_schemas(schemas, key, root)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._visit(item, member_schemas(schemas, at, root)) for at, item in enumerate(value)]
        if not isinstance(value, str) or MARK not in value:
            return value
        # A mistyped handle must not run as the content that it was to stand for.
        if _LIKE_A_HANDLE.match(value):
            return self._replace(parse(value), schemas)
        if (types := types_of(schemas)) and "string" not in types:
            try:
                decoded = jsonvalue.decode(value)  # Models often send an object as JSON text.
            except ValueError:
                return value
            return self._visit(decoded, schemas)
        return value

    def _replace(self, handle: Handle, schemas: list[Schema]) -> Any:
        if handle.token not in self._loaded:
            with self._store.open(handle.token, self._user_id) as file:
                self._loaded[handle.token] = _load(file), file.tell()
        whole, size = self._loaded[handle.token]
        value, holder = _follow(whole, handle)
        content = as_bytes(value)
        self._cost += max(len(content), size)
        self._loaded[handle.token] = whole, 0
        if self._cost > MAX_PASSED_MB * MEGABYTE:
            raise SkillLimitError(f"One call's handles may stand for {MAX_PASSED_MB} MB. Pass fewer.")
        types = types_of(schemas)
        modes = {schema.get(PATH_KEYWORD) for schema in schemas} - {None}
        fits = type_name(value) in types - {"string"} or (not modes and (not types or "string" not in types))
        if fits and not handle.file_name:
            return jsonvalue.decode(jsonvalue.encode(value))  # A copy, as a skill may change its argument.
        if not modes and not handle.file_name:
            return content.decode()
        if modes and "input" not in modes:
            raise SkillValidationError("A result cannot be written to. Name a file in the workspace.")
        suffix = ".txt" if isinstance(value, str) else ".json"
        if image := as_image(holder if handle.steps[-1:] == ["data"] else value):
            content = image.data
            suffix = next(suffix for suffix, kind in SUFFIXES.items() if kind == image.mime_type)
        return self._as_file(content, handle.file_name or f"result{suffix}")

    def _as_file(self, content: bytes, name: str) -> str:
        if len(self.files) >= 100:
            raise SkillLimitError("One call can take 100 results as files. Pass fewer.")
        try:
            path = self._store.write_input(content, name, self._entry.definition.timeout_seconds)
        except OSError as error:
            raise SkillPermissionError(
                f"The result could not become a file: {error.strerror or error}. Check state_dir."
            ) from error
        self.files.append(path)
        return path


def _load(file: BinaryIO) -> Any:
    return file.read().decode() if file.read(1) == _TEXT else jsonvalue.decode(file.read())


def _follow(value: Any, handle: Handle) -> tuple[Any, Any]:
    """The part that the handle names, and what holds it."""
    holder = None
    for step in handle.steps:
        holder = value
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and re.fullmatch("[0-9]{1,9}", step) and int(step) < len(value):
            value = value[int(step)]
        else:
            there = f"a {type_name(value)}, with no parts"
            if isinstance(value, dict):
                there = f"an object with the keys {', '.join(list(value)[:20])[:1000]}"
            elif isinstance(value, list):
                there = f"a list of {len(value)}, counted from 0"
            raise SkillValidationError(f"The result has no part {step[:80]!r}. At that place is {there}.")
    return value, holder
