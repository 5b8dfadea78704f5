"""Run the checks that apply to a file, and sum them up."""

import hashlib
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from skillyard import SkillValidationError

from . import containers, records, structured
from .faults import MAX_FAULTS, Fault, Subject, Unreadable, fault
from .kinds import WORDS, claimed_format, fits, real_format
from .schemas import JsonSchema, Schema

_PARSERS = containers.PARSERS | records.PARSERS | structured.PARSERS
_ALGORITHMS = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}
_NAMED_ALGORITHMS = {
    name.replace("_", ""): name for name in hashlib.algorithms_guaranteed if "shake" not in name
}
# As sha256sum prints it, a digest has the file's name after it.
_CHECKSUM = re.compile(r"\s*(?:([\w-]+)\s*[:=]\s*)?([0-9a-f]+)(?:\s.*)?", re.DOTALL)


def validate(
    path: Path,
    expected_format: str | None,
    checksum: str | None,
    schema: Schema | None,
    password: str | None,
    read_options: dict[str, Any],
) -> dict[str, Any]:
    claim = claimed_format(path, expected_format)
    wanted = None if checksum is None else _wanted_digest(checksum)
    subject = Subject(path, kind := real_format(path, claim), schema, password, read_options)
    sha256 = _digest(path, "sha256")
    faults: list[Fault] = []
    done = {"type": claim is not None, "parse": True}

    if claim and not fits(kind, claim):
        faults.append(fault(f"{path.name} should be {WORDS[claim]}, but it is {WORDS[kind]}.", "type"))
    if wanted:
        algorithm, expected = wanted
        done["checksum"] = True
        if (actual := sha256 if algorithm == "sha256" else _digest(path, algorithm)) != expected:
            faults.append(fault(f"Its {algorithm} is {actual}, not {expected}.", "checksum"))
    takes_schema = kind in _formats_for(schema)
    if schema and not takes_schema:
        subject.schema = None
        faults.append(fault(f"{schema.name} cannot describe this file, which is {WORDS[kind]}.", "schema"))
    try:
        for found in islice(_parse(subject), MAX_FAULTS + 1):
            faults.append(found)
    except Unreadable as reason:
        done["parse"] = False
        subject.notes.append(f"The content was not checked: {reason}")

    failed = {found["check"] for found in faults}
    if schema:
        done["schema"] = done["parse"] and "parse" not in failed
    # A matching checksum vouches for a file that cannot be parsed, but not for its fit to a schema.
    is_known = done["parse"] or (wanted and not schema)
    return {
        "valid": False if faults else True if is_known else None,
        "format": kind,
        "size": path.stat().st_size,
        "sha256": sha256,
        "checks": {
            check: "failed" if check in failed else "passed" if ran else "not checked"
            for check, ran in done.items()
        },
        "faults": faults[:MAX_FAULTS],
        "more_faults": len(faults) > MAX_FAULTS,
        "notes": subject.notes,
    }


def _formats_for(schema: Schema | None) -> set[str]:
    markup = {"xml", "svg"}
    return {*records.PARSERS, *structured.PARSERS} - markup if isinstance(schema, JsonSchema) else markup


def _parse(subject: Subject) -> Iterator[Fault]:
    if subject.format == "damaged":
        yield fault(f"{subject.path.name} is {WORDS['damaged']}. Save or download it again.")
    elif parser := _PARSERS.get(subject.format):
        yield from parser(subject)
    else:
        raise Unreadable(f"it is {WORDS[subject.format]}.")


def _wanted_digest(checksum: str) -> tuple[str, str]:
    if found := _CHECKSUM.fullmatch(checksum.lower()):
        name, digest = found.groups()
        algorithm = _NAMED_ALGORITHMS.get(re.sub("[-_]", "", name)) if name else _ALGORITHMS.get(len(digest))
        if algorithm and hashlib.new(algorithm, usedforsecurity=False).digest_size * 2 == len(digest):
            return algorithm, digest
    raise SkillValidationError(
        f"checksum {checksum[:140]!r} is no whole digest. Give all its hex digits, such as 64 for SHA-256, "
        f"alone or as NAME:DIGITS with one of {', '.join(sorted(_NAMED_ALGORITHMS.values()))}."
    )


def _digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
