"""Strict validation, for a pack's author. Loading forgives much of what is reported here."""

import asyncio
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from urllib.parse import unquote

from skillyard.compose.base import ComposedSkill
from skillyard.core.registry import SkillRegistry
from skillyard.loaders.build import PackBuilder
from skillyard.loaders.document import parse_front_matter, read_document, split, written_value
from skillyard.loaders.header import Header, legal_name, read_header
from skillyard.loaders.manifest import MANIFEST, PackError
from skillyard.loaders.needs.reader import read_needs
from skillyard.loaders.needs.status import in_words, statuses_of, unmet
from skillyard.loaders.scan import DOCUMENTS, PackFolder, find_packs
from skillyard.loaders.source_files import syntax_error
from skillyard.skills.errors import SkillError, did_you_mean

if TYPE_CHECKING:
    from skillyard.runtime import Runtime

Severity: TypeAlias = Literal["error", "warning"]
_Remarks: TypeAlias = Iterator[tuple[Severity, str]]

STANDARD_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
MAX_LENGTHS = {"name": 64, "description": 1024, "compatibility": 500}
ADVISED_LINES = 500
_CODE = re.compile(r"^[ \t]*```.*?(?:^[ \t]*```|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"\]\((?:\{baseDir\}/|\./)?((?:scripts|references?|assets)/[^\s()#?]{1,300})[)#]")


@dataclass(frozen=True)
class Finding:
    severity: Severity
    file: Path
    message: str


async def check_path(path: Path, runtime: "Runtime") -> list[Finding]:
    """All that is wrong with a pack, or with a folder of packs. Nothing is registered."""
    if path.name in (*DOCUMENTS, MANIFEST) and not path.is_dir():
        path = path.parent
    if not path.is_dir():
        return [Finding("error", path, "It is not a folder. Name a pack's folder, or a folder of packs.")]
    folders = await asyncio.to_thread(find_packs, [os.path.realpath(path)])
    if not folders:
        return [Finding("error", path, f"It holds no pack. Add a SKILL.md or a {MANIFEST}.")]
    findings: list[Finding] = []
    holders: dict[str, str] = {}
    headers = list(map(read_header, folders))
    packs = {header.name for header in headers}
    for folder, header in zip(folders, headers, strict=True):
        file = Path(folder.path, folder.document or MANIFEST)
        if folder.document:
            findings += [Finding(severity, file, message) for severity, message in _check_document(folder)]
        findings += await _check_loading(folder, header, runtime, packs)
        needs = statuses_of(read_needs(folder), folder.path, header.name, runtime.config)
        findings += [Finding("warning", file, sentence) for sentence in in_words(unmet(needs))]
        if not header.problem and holders.setdefault(header.name, folder.path) != folder.path:
            message = f"{holders[header.name]} is also named {header.name}, so one gets a number. Rename one."
            findings.append(Finding("warning", file, message))
    return findings


async def _check_loading(
    folder: PackFolder, header: Header, runtime: "Runtime", packs: set[str]
) -> list[Finding]:
    findings = [
        Finding("error", Path(folder.path, name), _sentence(problem))
        for name in folder.code
        if (problem := syntax_error(folder.path, name))
    ]
    if not folder.has_manifest or findings:
        return findings
    registry = SkillRegistry(runtime.config)
    try:
        loaded = await PackBuilder(registry, runtime.pool).build(folder, header, header.name)
        registry.add_pack(loaded.pack, loaded.skills)
        for skill in loaded.skills:
            await skill.check()
    except (PackError, SkillError, ValueError) as error:
        name, message = MANIFEST, str(error)
        if named := re.match(rf"{re.escape(folder.path)}/(\S+?)(:?) (.*)", message, re.DOTALL):
            name, message = named[1], named[3] if named[2] else f"it {named[3]}"
        return (
            [] if name == folder.document else [Finding("error", Path(folder.path, name), _sentence(message))]
        )
    manifest = Path(folder.path, MANIFEST)
    names = [entry.definition.name for entry in registry.entries()]
    if (default := loaded.pack.default_skill) and not {default, f"{header.name}.{default}"} & set(names):
        message = f"default_skill is {default!r}, but the pack's skills are: {', '.join(names)}."
        findings.append(Finding("error", manifest, message))
    for definition in registry.list_skills():
        if not definition.description:
            fix = (
                "a `description`"
                if isinstance(registry.get(definition.name), ComposedSkill)
                else "a docstring"
            )
            message = f"{definition.name} has no description, so no model will find it. Give it {fix}."
            findings.append(Finding("warning", manifest, message))
    others = packs - {header.name}
    for skill in loaded.skills:
        for step in skill.composition.skill_names if isinstance(skill, ComposedSkill) else ():
            if not (registry.get(step) or runtime.registry.get(step) or step.partition(".")[0] in others):
                short = [name.removeprefix(f"{header.name}.") for name in names]
                fix = did_you_mean(step, short) or " Mend the name, or load its pack beside this one."
                message = f"{skill.definition.name} has the step {step!r}, which is no skill here.{fix}"
                findings.append(Finding("warning", manifest, message))
    return findings


def _check_document(folder: PackFolder) -> _Remarks:
    try:
        text = read_document(folder)
        source, body = split(text)
        fields, repaired = parse_front_matter(source)
    except ValueError as error:
        yield "error", _sentence(str(error))
        return
    if folder.document != DOCUMENTS[0]:
        yield "warning", "Other clients look for exactly SKILL.md. Rename the file."
    if not text.startswith("---"):
        yield "error", "Other clients need `---` on the first line. Move what is above it into the body."
    for key in repaired:
        yield (
            "warning",
            f"The value of `{key}` is not valid YAML text, so other clients may skip the skill. Quote it.",
        )
    description = written_value(source, "description")
    if " #" in description and description[0] not in "'\"|>\n" and "description" not in repaired:
        yield "warning", "YAML takes ` #` for a comment, which cuts the description short. Quote it."
    yield from _check_fields(fields)
    if isinstance(name := fields.get("name"), str) and name.strip():
        yield from _check_name(name.strip(), os.path.basename(folder.path))
    yield from _check_body(body, folder.path)


def _check_fields(fields: dict[str, Any]) -> _Remarks:
    for key in fields:
        if key not in STANDARD_KEYS:
            fix = did_you_mean(key, STANDARD_KEYS) or " Move it under `metadata`."
            yield "error", f"The specification has no key `{key}`.{fix}"
    for key, purpose in (("name", "the folder's name"), ("description", "what it does and when to use it")):
        if not str(fields.get(key) or "").strip():
            yield "error", f"It has no {key}. Add `{key}:`, with {purpose}."
    for key, limit in MAX_LENGTHS.items():
        if not isinstance(value := fields.get(key, ""), str):
            yield "error", f"`{key}` must be text. Write it on one line, in quotes."
        elif len(value) > limit:
            yield "error", f"`{key}` has {len(value):,} characters. Shorten it to {limit:,}."
    if not isinstance(fields.get("allowed-tools", ""), str):
        yield "warning", "`allowed-tools` should be one line of text. Separate the tools with spaces."
    metadata = fields.get("metadata") or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        yield "warning", "`metadata` should map keys to text. Write each value as one quoted string."


def _check_name(name: str, folder_name: str) -> _Remarks:
    name, folder_name = (unicodedata.normalize("NFKC", each) for each in (name, folder_name))
    if name != name.lower() or not all(word.isalnum() for word in name.split("-")):
        better = "-".join(re.findall(r"[^\W_]+", name.lower())) or legal_name(folder_name)
        rule = "lower-case letters and digits, with single hyphens between them"
        yield "error", f"The name {name!r} must be {rule}. Write `name: {better}`."
    if name != folder_name:
        yield "error", f"The name {name!r} differs from the folder's, {folder_name!r}. Rename one."


def _check_body(body: str, folder: str) -> _Remarks:
    if not body:
        yield "warning", "It has no instructions. Write them below the front matter."
    if (lines := body.count("\n") + 1) > ADVISED_LINES:
        yield (
            "warning",
            f"It has {lines:,} lines, and {ADVISED_LINES} are advised. Move detail to references/.",
        )
    for link in dict.fromkeys(_LINK.findall(_CODE.sub("", body))):
        if not os.path.exists(os.path.join(folder, unquote(link))):
            yield (
                "warning",
                f"It links to {link}, which is not in the folder. Add the file, or mend the link.",
            )


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:] if text.startswith(("it", "line ", "the ", "a ")) else text
