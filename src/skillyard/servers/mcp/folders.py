"""SKILL.md folders through the skills extension, mended where a strict client would refuse them."""

import asyncio
import base64
import hashlib
import mimetypes
import os
import re
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import mcp_types as types
from mcp.extensions.skills import types as extension
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from skillyard.core.entry import Entry
from skillyard.core.permissions import missing_permissions
from skillyard.loaders.bundled import Bundle
from skillyard.loaders.instructions import InstructionSkill
from skillyard.runtime import Runtime
from skillyard.servers.mcp.confirmation import Request
from skillyard.servers.mcp.tools import Wire
from skillyard.skills.disk import open_file
from skillyard.skills.errors import SkillError
from skillyard.skills.jsonvalue import as_text

PAGE_SIZE = 100
DOCUMENT = "SKILL.md"
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_MAX_METADATA_CHARACTERS = 8000
_OLDER_NOT_FOUND = -32002


class Folder(NamedTuple):
    name: str
    entry: Entry
    path: str

    @property
    def description(self) -> str:
        return self.entry.definition.description[:1024].strip()

    def uri(self, file: str = DOCUMENT) -> str:
        # Clients also build these from links, so only what a URI cannot hold is escaped.
        return f"skill://{self.name}/" + quote(file, safe="/!$&'()*+,;=:@")


class Folders:
    """Those that one user may call. Files are read for each request, so a digest is never stale."""

    def __init__(self, runtime: Runtime, user_id: str | None) -> None:
        self._runtime, self._user_id = runtime, user_id
        self._version: object = None
        self._by_name: dict[str, Folder] = {}

    def visible(self) -> dict[str, Folder]:
        registry, held = self._runtime.registry, self._runtime.executor.permissions.held_by(self._user_id)
        if self._version != (version := (registry.revision, held)):
            self._version, self._by_name = version, {}
            for name, pack in sorted(registry.packs.items()):
                if pack.folder and isinstance(registry.get(name), InstructionSkill):
                    entry = registry.lookup(name)
                    if entry.enabled and not missing_permissions(entry.definition, held):
                        legal = self._legal_name(name)
                        self._by_name[legal] = Folder(legal, entry, str(pack.folder))
        return self._by_name

    async def list_skills(self, _: object, params: types.PaginatedRequestParams | None) -> Wire:
        folders, rest = self._page(params)
        return {"skills": await asyncio.to_thread(lambda: list(map(self._entry, folders))), **rest}

    async def get_skill(self, _: object, params: extension.GetSkillRequestParams) -> Wire:
        folder, file = self._find(params.uri)
        if folder is None or file != DOCUMENT:
            raise _unknown(params.uri)
        return {"skill": await asyncio.to_thread(self._entry, folder), **UNCACHED}

    async def list_resources(self, _: object, params: types.PaginatedRequestParams | None) -> Wire:
        folders, rest = self._page(params)
        documents = [
            {"uri": one.uri(), "name": one.name, "description": one.description, "mimeType": "text/markdown"}
            for one in folders
        ]
        return {"resultType": "complete", "resources": documents, **rest}

    async def list_templates(self, *_: object) -> Wire:
        files = {"uriTemplate": "skill://{name}/{+file}", "name": "A file of a skill folder"}
        return {"resultType": "complete", "resourceTemplates": [files], **UNCACHED}

    async def read_resource(self, request: Request, params: types.ReadResourceRequestParams) -> Wire:
        folder, file = self._find(params.uri)
        if folder is None or (data := await asyncio.to_thread(self._read, folder, file)) is None:
            is_modern = request.protocol_version in MODERN_PROTOCOL_VERSIONS
            raise _unknown(params.uri, types.INVALID_PARAMS if is_modern else _OLDER_NOT_FOUND)
        kind = "text/markdown" if file.endswith(".md") else mimetypes.guess_type(file)[0]
        if b"\0" not in data and (text := data.decode(errors="replace")).encode() == data:
            content = {"text": text, "mimeType": kind or "text/plain"}
        else:
            content = {
                "blob": base64.b64encode(data).decode(),
                "mimeType": kind or "application/octet-stream",
            }
        return {"resultType": "complete", "contents": [{"uri": params.uri, **content}], **UNCACHED}

    def _legal_name(self, name: str) -> str:
        if extension.is_skill_name(name):
            return name
        slug = "-".join(re.findall("[a-z0-9]+", name.lower()))[:55].rstrip("-")
        if slug and slug not in self._runtime.registry.packs and slug not in self._by_name:
            return slug
        return f"{slug or 'skill'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"

    def _page(self, params: types.PaginatedRequestParams | None) -> tuple[list[Folder], Wire]:
        """The cursor is the last name given, so a reload between pages repeats and skips nothing."""
        folders, after = self.visible(), (params.cursor if params else None) or ""
        if after and not extension.is_skill_name(after):
            raise MCPError(types.INVALID_PARAMS, "That cursor is not from this server. List again with none.")
        names = sorted(name for name in folders if name > after)
        more = {"nextCursor": names[PAGE_SIZE - 1]} if len(names) > PAGE_SIZE else {}
        return [folders[name] for name in names[:PAGE_SIZE]], {**UNCACHED, **more}

    def _find(self, uri: str) -> tuple[Folder | None, str]:
        name, _, file = uri.removeprefix("skill://").partition("/")
        return self.visible().get(name) if uri.startswith("skill://") else None, unquote(file)

    def _entry(self, folder: Folder) -> Wire:
        front_matter, document = _document(folder)
        bundle = Bundle(folder.path, self._runtime.workspace)
        files = [_described(folder.uri(), document)]
        for name in _served(bundle, len(document)):
            with suppress(ValueError, SkillError):
                files.append(_described(folder.uri(name), _content(bundle, name)))
        return {"uri": folder.uri(), "frontmatter": front_matter, "resources": files}

    def _read(self, folder: Folder, file: str) -> bytes | None:
        if file == DOCUMENT:
            return _document(folder)[1]
        bundle = Bundle(folder.path, self._runtime.workspace)
        with suppress(ValueError, SkillError):
            if file in bundle.names():
                return _content(bundle, file)
        return None


def _content(bundle: Bundle, name: str) -> bytes:
    with open_file(bundle.locate(name)) as file:
        if (size := os.fstat(file.fileno()).st_size) > extension.MAX_TOTAL_SIZE:
            raise ValueError("it is too large to be served.")
        return file.read(size)


def _served(bundle: Bundle, used: int) -> list[str]:
    """As many files as the extension's limits allow, shallowest first."""
    names = []
    others = (name for name in bundle.names() if name.upper() != DOCUMENT.upper() and "\\" not in name)
    for name in islice(others, extension.MAX_RESOURCES_PER_SKILL - 1):
        with suppress(OSError, SkillError):
            size = os.path.getsize(bundle.locate(name))
            if size <= extension.MAX_TOTAL_SIZE - used:
                names.append(name)
                used += size
    return names


def _document(folder: Folder) -> tuple[dict[str, Any], bytes]:
    from mcp.extensions.skills.catalog import SkillCatalog, SkillDefinition

    skill = folder.entry.skill
    fields = _legal_fields(getattr(skill, "front_matter", {}))
    written = SkillCatalog(
        SkillDefinition(
            name=folder.name,
            description=folder.description or folder.name,
            instructions=skill.instructions,
            frontmatter=fields,
        )
    )
    text = written.files[f"{folder.name}/{DOCUMENT}"]
    return written.skills[folder.uri()].frontmatter, text.encode() if isinstance(text, str) else text


def _legal_fields(written: dict[str, Any]) -> dict[str, Any]:
    """The format's optional fields as text, and every other key under `metadata`."""
    rest = {key: value for key, value in written.items() if key not in ("name", "description")}
    fields: dict[str, Any] = {}
    for key, joint in (("license", ", "), ("compatibility", ", "), ("allowed-tools", " ")):
        value = rest.pop(key, "")
        if text := joint.join(map(as_text, value if isinstance(value, list) else [value])).strip():
            fields[key] = text[: 500 if key == "compatibility" else 1000]
    if isinstance(rest.get("metadata"), dict):
        nested = rest.pop("metadata")
        rest |= nested
    room = _MAX_METADATA_CHARACTERS
    for key, value in rest.items():
        if (size := len(key) + len(text := as_text(value))) <= room:
            fields.setdefault("metadata", {})[key] = text
            room -= size + 8
    return fields


def _described(uri: str, data: bytes) -> Wire:
    return {"uri": uri, "digest": f"sha256:{hashlib.sha256(data).hexdigest()}", "size": len(data)}


def _unknown(uri: str, code: int = types.INVALID_PARAMS) -> MCPError:
    message = f"There is no {uri[:200]!r}. skills/list gives the skills and their files."
    return MCPError(code, message, {"uri": uri[:2000]})
