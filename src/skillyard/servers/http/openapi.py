"""The OpenAPI document, with a route for each skill that its reader may call."""

import asyncio
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from skillyard.core.entry import Entry
from skillyard.core.permissions import missing_permissions
from skillyard.core.toolnames import tool_name
from skillyard.runtime import Runtime
from skillyard.servers.http.changes import CHANGES
from skillyard.servers.http.confirmation import CONFIRM_HEADER
from skillyard.servers.http.embedding import COMPONENTS, embed
from skillyard.servers.http.exchange import Reply, Request
from skillyard.servers.http.files import FILES
from skillyard.servers.http.jobs import JOBS
from skillyard.servers.http.overview import DETAILS, OVERVIEW
from skillyard.servers.http.pictures import PICTURE
from skillyard.servers.http.skills import CALLS, LISTING_PARAMETERS, SKILLS, STREAMS
from skillyard.skills import jsonvalue
from skillyard.skills.errors import ERROR_BY_CODE
from skillyard.skills.hints import Schema

MAX_KEPT_DOCUMENTS = 16

_TEXT, _FLAG, _OBJECT = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_NUMBER, _INTEGER = {"type": "number"}, {"type": "integer"}


def _object(optional: tuple[str, ...] = (), /, **properties: Schema) -> Schema:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def _named(name: str) -> Schema:
    return {"$ref": COMPONENTS + name}


def _envelope(output: Schema, error: Schema) -> Schema:
    return _object(
        success=_FLAG, output=output, error=error, metadata=_OBJECT, duration_ms=_NUMBER, cached=_FLAG
    )


_SHARED = {
    "Failure": _envelope({"type": "null"}, _object(code={"enum": sorted(ERROR_BY_CODE)}, message=_TEXT)),
    "PathAnswer": _object(("result", "error"), success=_FLAG, result={}, metadata=_OBJECT, error=_TEXT),
    "Skill": _object(
        name=_TEXT, description=_TEXT, pack=_or_null(_TEXT), source=_TEXT, parameters_schema=_OBJECT
    ),
    "Call": _object(
        ("logs",),
        call_id=_INTEGER,
        skill=_TEXT,
        error_code=_or_null(_TEXT),
        error_message=_or_null(_TEXT),
        ended_at=_NUMBER,
        duration_ms=_NUMBER,
        peak_memory_mb=_or_null(_NUMBER),
        change_id=_or_null(_TEXT),
        logs=_TEXT,
    ),
    "Job": _object(
        ("logs", "result"),
        id=_TEXT,
        skill=_TEXT,
        status={"enum": ["running", "succeeded", "failed", "cancelled", "interrupted"]},
        created_at=_NUMBER,
        updated_at=_NUMBER,
        progress=_or_null(_object(done=_NUMBER, total=_or_null(_NUMBER), message=_TEXT)),
        logs=_TEXT,
        result=_or_null(_envelope({}, _or_null(_object(code=_TEXT, message=_TEXT)))),
    ),
    "Paths": _array(_object(path=_TEXT, kind={"enum": ["added", "changed", "removed"]})),
    "Access": _object(
        confined=_or_null(_FLAG),
        rules=_array(_object(subject=_TEXT, text=_TEXT, names=_array(_TEXT))),
        limits={"type": "object", "additionalProperties": _NUMBER},
        refusal=_or_null(_TEXT),
    ),
}
_EVENTS = """Run a skill, and follow it as server-sent events. Closing the connection cancels the call.

- `progress`: `{done, total, message}`
- `log`: `{text}`
- `unconfirmed`: `{skill}`, which needs its name in the Skillyard-Confirm header
- `job`: `{id}`, and `question`: `{key, skill, arguments_json, schema}`, both only with a Skillyard-Job header
- `dropped`: `{events}`, how many were left out here because the client read too slowly
- `result`: always the last. It holds what the plain route answers, and its `id` is the call's"""


class OpenApi:
    def __init__(self, runtime: Runtime, auth: bool) -> None:
        self._runtime, self._auth = runtime, auth
        self._revision = -1
        self._documents: dict[tuple[str, frozenset[str]], bytes] = {}
        self._building = asyncio.Lock()

    async def get(self, request: Request) -> Reply:
        registry = self._runtime.registry
        held = frozenset(self._runtime.executor.permissions.held_by(request.user_id))
        key = (prefix := request.scope.get("root_path", ""), held)
        async with self._building:
            if self._revision != registry.revision or len(self._documents) > MAX_KEPT_DOCUMENTS:
                self._revision, self._documents = registry.revision, {}
            if key not in self._documents:
                entries = (entry for entry in registry.entries() if entry.enabled)
                open_to_caller = [
                    entry for entry in entries if not missing_permissions(entry.definition, held)
                ]
                self._documents[key] = await asyncio.to_thread(self._document, open_to_caller, prefix)
            return Reply(self._documents[key])

    def _document(self, entries: list[Entry], prefix: str) -> bytes:
        schemas = dict(_SHARED)
        calls = {SKILLS + quote(entry.definition.name): {"post": _call(entry, schemas)} for entry in entries}
        schemes = {"token": {"type": "http", "scheme": "bearer"}} if self._auth else {}
        return jsonvalue.encode(
            {
                "openapi": "3.1.0",
                "info": {"title": "Skillyard", "version": version("skillyard")},
                "servers": [{"url": quote(prefix) or "/"}],
                "security": [{name: []} for name in schemes],
                "paths": _fixed_routes() | calls,
                "components": {"schemas": schemas, "securitySchemes": schemes},
            }
        )


def _call(entry: Entry, schemas: dict[str, Any]) -> dict[str, Any]:
    definition, name = entry.definition, tool_name(entry.definition.name)
    arguments = embed({"type": "object"} | entry.validator.schema, f"{name}.input", schemas)
    output = embed(definition.output_schema, f"{name}.output", schemas) if definition.output_schema else {}
    confirm = _parameter(CONFIRM_HEADER, "header", {"type": "string", "examples": [quote(definition.name)]})
    return _operation(
        name,
        definition.description,
        _envelope(output, {"type": "null"}),
        tags=[definition.pack or definition.category],
        requestBody={"required": bool(entry.validator.schema.get("required")), **_json(arguments)},
        parameters=[confirm] if definition.requires_confirmation else [],
    )


def _fixed_routes() -> dict[str, Any]:
    # Their ids hold a dot, which that of no skill does.
    page = _object(skills=_array(_named("Skill")), next_offset=_or_null(_INTEGER))
    filters = [_parameter(name, "query", schema) for name, schema in LISTING_PARAMETERS.items()]
    name, call_id = _parameter("name", "path", _TEXT), _parameter("call_id", "path", _INTEGER)
    counts = {"type": "object", "additionalProperties": _INTEGER}
    overview = _object(
        name=_TEXT, user_id=_or_null(_TEXT), needs_token=_FLAG, categories=counts, workspace=_or_null(_TEXT)
    )
    details = _object(
        definition=_named("Skill"),
        instructions=_TEXT,
        access=_named("Access"),
        cli_options=_array(_array(_TEXT)),
    )
    reads = {
        "/health": _operation(
            "server.health", "Say that the server is up.", _object(status=_TEXT), security=[]
        ),
        SKILLS[:-1]: _operation("skills.find", "List or search the skills.", page, parameters=filters),
        SKILLS + "{name}": _operation("skills.show", "Define a skill.", _named("Skill"), parameters=[name]),
        OVERVIEW: _operation("server.overview", "Name the caller, and count its skills.", overview),
        DETAILS + "{name}": _operation(
            "skills.details", "Give a skill's instructions and what it may touch.", details, parameters=[name]
        ),
        PICTURE: _operation(
            "calls.picture",
            "Give a PNG or SVG that a recent call of the caller's wrote, in base64.",
            _object(mime_type=_TEXT, data=_TEXT),
            parameters=[_parameter("path", "query", _TEXT)],
        ),
        CALLS[:-1]: _operation(
            "calls.list",
            "List the caller's recent calls, without logs.",
            _object(calls=_array(_named("Call"))),
        ),
        CALLS + "{call_id}": _operation(
            "calls.show", "Give a recent call's log and resource use.", _named("Call"), parameters=[call_id]
        ),
    }
    confirm = _parameter(CONFIRM_HEADER, "header", _TEXT)
    stream = _operation("skills.stream", _EVENTS, {}, parameters=[name, confirm], requestBody=_json(_OBJECT))
    stream["responses"]["200"]["content"] = {"text/event-stream": {"schema": _TEXT}}
    reads["/metrics"] = _operation("server.metrics", "Give the metrics in Prometheus' text format.", {})
    reads["/metrics"]["responses"]["200"]["content"] = {"text/plain": {"schema": _TEXT}}
    routes = {path: {"get": operation} for path, operation in reads.items()}
    return (
        routes | {STREAMS + "{name}": {"post": stream}} | _path_routes() | _job_routes() | _workspace_routes()
    )


def _job_routes() -> dict[str, Any]:
    job, job_id = _named("Job"), [_parameter("name_or_id", "path", _TEXT)]
    confirm = _parameter(CONFIRM_HEADER, "header", _TEXT)
    text = "Start the named skill as a job."
    start = _operation("jobs.start", text, job, parameters=[*job_id, confirm], requestBody=_json(_OBJECT))
    start["responses"]["202"] = start["responses"].pop("200")
    return {
        JOBS[:-1]: {"get": _operation("jobs.list", "List the caller's jobs.", _object(jobs=_array(job)))},
        JOBS + "{name_or_id}": {
            "post": start,
            "get": _operation("jobs.show", "Give a job's status and result.", job, parameters=job_id),
            "delete": _operation("jobs.cancel", "Cancel a job.", job, parameters=job_id),
        },
    }


def _workspace_routes() -> dict[str, Any]:
    path, change_id = [_parameter("path", "path", _TEXT)], [_parameter("change_id", "path", _TEXT)]
    made = _object(change_id=_or_null(_TEXT), changes=_named("Paths"))
    change = _object(("diff",), id=_TEXT, skill=_TEXT, status=_TEXT, changes=_named("Paths"), diff=_TEXT)
    entry = _object(name=_TEXT, kind=_TEXT, size=_or_null(_INTEGER), modified_at=_NUMBER)
    folder = _object(path=_TEXT, entries=_array(entry), next_offset=_or_null(_INTEGER))
    raw: dict[str, Any] = {"application/octet-stream": {}}
    read = _operation("files.read", "Download a file, or list a folder.", folder, parameters=path)
    read["responses"]["200"]["content"] |= raw
    write = _operation("files.write", "Upload a file.", made, parameters=path, requestBody={"content": raw})
    write["responses"]["201"] = write["responses"]["200"]
    delete = _operation("files.delete", "Delete a file or folder.", made, parameters=path)
    listing = _operation("changes.list", "List the caller's changes.", _object(changes=_array(change)))
    show = _operation("changes.show", "Give a change, with its diff.", change, parameters=change_id)
    undo = _operation("changes.undo", "Take a change back.", made, parameters=change_id)
    return {
        FILES + "{path}": {"get": read, "put": write, "delete": delete},
        CHANGES[:-1]: {"get": listing},
        CHANGES + "{change_id}": {"get": show},
        CHANGES + "{change_id}/undo": {"post": undo},
    }


def _path_routes() -> dict[str, Any]:
    answer = _named("PathAnswer")
    mounts = _object(skills=_array(_object(name=_TEXT, version=_TEXT, mount_path=_TEXT, source=_TEXT)))
    listing = _operation("toolfs.list", "List the mounts.", mounts, answer)
    step = _object(
        ("query", "skill_data"),
        type={"const": "execute_code_skill"},
        skill_path=_TEXT,
        query=_TEXT,
        skill_data=_OBJECT,
    )
    results = _object(results=_array(_object(type=_TEXT, source=_TEXT, content=_TEXT, success=_FLAG)))
    body = {"required": True, **_json(_object(operations=_array(step)))}
    execute = _operation("toolfs.execute", "Run operations.", results, answer, requestBody=body)
    place = [_parameter("mount", "path", _TEXT), _parameter("operation", "path", _TEXT)]
    arguments = _parameter("arguments", "query", {"type": "object", "additionalProperties": _TEXT})
    read = _operation("toolfs.read", "Run a mounted skill.", answer, answer, parameters=[*place, arguments])
    return {
        "/toolfs/skills": {"get": listing},
        "/toolfs/skills/execute": {"post": execute},
        "/toolfs/{mount}/{operation}": {"get": read},
    }


def _operation(
    name: str, description: str, success: Schema, failure: Schema | None = None, **details: Any
) -> dict[str, Any]:
    failed = {"description": "The error names the cause and the fix.", **_json(failure or _named("Failure"))}
    responses = {"200": {"description": "Success.", **_json(success)}, "default": failed}
    return {"operationId": name, "description": description, **details, "responses": responses}


def _parameter(name: str, place: str, schema: Schema) -> dict[str, Any]:
    return {"name": name, "in": place, "required": place == "path", "schema": schema}


def _json(schema: Schema) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
