"""What a pack says of itself, in SKILL.md, pack.yaml or both."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from skillyard.loaders.document import parse_front_matter, read_document, split
from skillyard.loaders.manifest import MANIFEST, PACK_NAME, Manifest, PackError, read_manifest
from skillyard.loaders.scan import PackFolder


class Header(Struct, omit_defaults=True):
    stamp: str
    name: str
    manifest: Manifest | None = None
    front_matter: dict[str, Any] = field(default_factory=dict)
    problem: str = ""
    """Why the pack cannot load."""


def read_header(folder: PackFolder) -> Header:
    header = Header(folder.stamp, legal_name(os.path.basename(folder.path)) or "skill")
    try:
        manifest = header.manifest = read_manifest(Path(folder.path)) if folder.has_manifest else None
        header.name = (manifest and manifest.name) or header.name
        if folder.document:
            header.front_matter = _front_matter(folder, manifest)
            header.name = (manifest and manifest.name) or _stated_name(header) or header.name
        elif not (manifest and manifest.name):
            raise PackError(
                f"{folder.path}/{MANIFEST} has no name. Add a line such as `name: {header.name}`."
            )
        elif not (manifest.module or manifest.wasm or manifest.compositions):
            raise PackError(f"{folder.path}/{MANIFEST} names no code. Add a line such as `module: tools.py`.")
    except PackError as error:
        header.problem = str(error)
    return header


def legal_name(name: str) -> str:
    """The name itself if it can name a pack, or else its words in lower case, joined by hyphens."""
    if PACK_NAME.fullmatch(name := unicodedata.normalize("NFC", name.strip())):
        return name
    return "-".join(re.findall(r"\w+", name.lower()))[:100]


def _stated_name(header: Header) -> str:
    name = header.front_matter.get("name")
    return legal_name(name) if isinstance(name, str) else ""


def _front_matter(folder: PackFolder, manifest: Manifest | None) -> dict[str, Any]:
    try:
        fields = parse_front_matter(split(read_document(folder))[0]).fields
        description = fields.get("description")
        if not (isinstance(description, str) and description.strip()) and not (
            manifest and manifest.description
        ):
            raise ValueError(
                "it has no description. Add `description:`, with what it does and when to use it."
            )
    except ValueError as error:
        raise PackError(f"{folder.path}{os.sep}{folder.document}: {error}") from error
    return fields
