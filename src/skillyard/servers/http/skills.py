"""The routes under /v1."""

import asyncio
from operator import attrgetter
from typing import Any

from starlette.datastructures import QueryParams

from skillyard.runtime import Runtime
from skillyard.servers.http.confirmation import confirmer
from skillyard.servers.http.exchange import CALL_ID_HEADER, Reply, Request
from skillyard.servers.http.intake import retry_after
from skillyard.skills import jsonvalue
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillNotFoundError, SkillValidationError
from skillyard.skills.result import Ok, Outcome, envelope
from skillyard.skills.validation import validator_for
from skillyard.toolfs import ToolFS

SKILLS, STREAMS, CALLS = "/v1/skills/", "/v1/streams/", "/v1/calls/"

LISTING_PARAMETERS: dict[str, Any] = {
    "q": {"type": "string", "maxLength": 10_000, "description": "Plain words. The best match comes first."},
    "tag": {"type": "string"},
    "capability": {"type": "string"},
    "category": {"type": "string"},
    "requires_network": {"type": "boolean"},
    "max_timeout": {"type": "number", "description": "Only skills whose timeout, in seconds, is no longer."},
    "limit": {"type": "integer", "minimum": 1, "maximum": 1000, "default": 100},
    "offset": {"type": "integer", "minimum": 0, "maximum": 10_000_000, "default": 0},
}


class SkillRoutes:
    def __init__(self, runtime: Runtime, toolfs: ToolFS) -> None:
        self._registry, self._executor, self._toolfs = runtime.registry, runtime.executor, toolfs
        # One search at a time, so that a burst of them leaves the threads to skills.
        self._searching = asyncio.Lock()

    async def call(self, request: Request) -> Reply:
        outcome = await self._executor.execute(
            name := request.path[len(SKILLS) :],
            arguments_of(request),
            request.user_id,
            confirm=confirmer(self._executor, request),
        )
        return reply_with(outcome, name)

    async def show(self, request: Request) -> Reply:
        if request.path == SKILLS:
            return await self.find(request)
        definition = self._registry.resolve(request.path[len(SKILLS) :]).definition
        self._executor.permissions.check_caller(definition, request.user_id)
        return Reply(jsonvalue.encode(definition))

    async def find(self, request: Request) -> Reply:
        query = QueryParams(request.scope["query_string"])
        if len(query.multi_items()) > len(query):
            raise SkillValidationError("A key of the query is repeated. Give each one once.")
        validator = validator_for({"type": "object", "properties": LISTING_PARAMETERS})
        filters = validator.prepare(dict(query), "GET /v1/skills")
        words, start = filters.pop("q", "").strip(), int(filters.pop("offset"))
        end = start + int(filters.pop("limit"))
        found = await self._matching(words, end + 1, request.user_id, filters)
        page = {"skills": found[start:end], "next_offset": end if len(found) > end else None}
        return Reply(jsonvalue.encode(page))

    async def record(self, request: Request) -> Reply:
        written = request.path[len(CALLS) :][:30]
        if not written.isdecimal():
            raise SkillNotFoundError(f"There is no call {written!r}. Use the Skillyard-Call-Id of an answer.")
        return Reply(jsonvalue.encode(self._toolfs.call(int(written), request.user_id)))

    async def _matching(
        self, words: str, wanted: int, user_id: str | None, filters: dict[str, Any]
    ) -> list[SkillDefinition]:
        registry, held = self._registry, list(self._executor.permissions.held_by(user_id))
        if words or filters:
            # Counting makes the registry finish its deferred work here, on the loop that owns it.
            everything = len(registry)
            async with self._searching:
                found = await asyncio.to_thread(
                    registry.search, words, wanted if words else everything, permissions=held, **filters
                )
        else:
            found = registry.list_skills(permissions=held)
        return found if words else sorted(found, key=attrgetter("name"))


def arguments_of(request: Request) -> Any:
    if request.scope["query_string"]:
        # Or `?dry_run=true` would be dropped, and the skill would run with its default.
        raise SkillValidationError("This route takes no query. Send the arguments as a JSON body.")
    return request.json() if request.body else {}


def reply_with(outcome: Outcome, name: str) -> Reply:
    if isinstance(outcome, Ok):
        status, call_id = 200, outcome.value.call_id
    else:
        status, call_id = outcome.error.http_status, outcome.error.call_id
    # The metadata of a skill in this process can hold anything.
    body = jsonvalue.encode_output(envelope(outcome), name)
    headers = [(CALL_ID_HEADER, b"%d" % call_id)] if call_id else []
    return Reply(body, status, [*headers, *retry_after(outcome.unwrap_err())] if status == 429 else headers)
