"""What every model-facing front shares: the tools to list, and the one way to call them."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from skillyard.core.arguments import paths_in
from skillyard.providers import handles
from skillyard.providers.handle_store import ResultStore
from skillyard.providers.images import IMAGE_MARK, MAX_IMAGES, Image, written_image
from skillyard.providers.previews import allowing_cuts, preview
from skillyard.providers.results import MAX_METADATA_BYTES, Bounds, ToolResult
from skillyard.providers.scaling import ImageFitter
from skillyard.providers.schemas.tools import CALL, DESCRIBE, OWN_TOOLS, READ, Tool, finders_for, tool_for
from skillyard.sandbox.cancellation import to_its_end
from skillyard.sandbox.names import is_library
from skillyard.sandbox.workspace import real_path
from skillyard.skills import jsonvalue
from skillyard.skills.call import Confirm
from skillyard.skills.config import WORKSPACE_PACK
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillError, SkillNotFoundError, SkillValidationError, did_you_mean
from skillyard.skills.request import Progress
from skillyard.skills.result import Err, Ok, Outcome, SkillResult
from skillyard.skills.validation import validator_for

if TYPE_CHECKING:
    from skillyard.runtime import Runtime

_MAX_LISTINGS = 256
_HANDLE_MARK = handles.MARK.encode()


class Toolbox:
    """A runtime's skills as a model's tools. One serves every user."""

    def __init__(self, runtime: "Runtime") -> None:
        self._registry, self._executor, self._config = runtime.registry, runtime.executor, runtime.config
        self._size = runtime.config.max_result_bytes
        self._store = ResultStore(runtime.config)
        self._bounds = Bounds(self._store, self._size)
        self._fitter = ImageFitter(runtime.pool)
        self._listings: dict[tuple[frozenset[str], int | None], tuple[Tool, ...]] = {}
        self._revision = -1

    def tools(self, user_id: str | None = None, *, max_tools: int | None = None) -> tuple[Tool, ...]:
        """What this user may call. It is the same tuple until the skills or the user's permissions change."""
        held = frozenset(self._executor.permissions.held_by(user_id))
        if self._revision != self._registry.revision or len(self._listings) > _MAX_LISTINGS:
            self._listings, self._revision = {}, self._registry.revision
        if (listing := self._listings.get((held, max_tools))) is None:
            skills = self._registry.list_skills(permissions=list(held))
            listing = self._listings[held, max_tools] = self._listing(skills, max_tools)
        return listing

    async def call(
        self,
        name: str,
        arguments: dict[str, Any] | str | None = None,
        user_id: str | None = None,
        session_id: str | None = None,
        *,
        confirm: Confirm | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        on_log: Callable[[str], None] | None = None,
    ) -> ToolResult:
        """Run a tool, listed or not. A failure is a result with an `error`; only cancellation raises."""
        substitution = None
        try:
            if isinstance(arguments, str):
                arguments = _decoded(name, arguments)
            if name == CALL.name:
                asked = _prepared(CALL, arguments)
                name, arguments = asked["name"], asked.get("arguments")
                is_own = name in OWN_TOOLS and name != CALL.name and not self._registry.is_taken(name)
            else:
                is_own = name in OWN_TOOLS
            if is_own:
                outcome: Outcome = Ok(SkillResult(name, True, await self._run_own(name, arguments, user_id)))
            else:
                if _mentions_handle(arguments):
                    entry = self._registry.resolve(name)
                    self._executor.permissions.check_caller(entry.definition, user_id)
                    substitution = handles.Substitution(self._store, entry, user_id)
                    arguments = await to_its_end(partial(substitution.apply, arguments))
                outcome = await self._executor.execute(
                    name,
                    arguments,
                    user_id,
                    session_id,
                    confirm=confirm,
                    on_progress=on_progress,
                    on_log=on_log,
                    earlier_results=tuple(substitution.files) if substitution else (),
                )
        except SkillError as error:
            self._executor.note_refusal(name, user_id, error)
            outcome = Err(error)
        finally:
            if substitution:
                substitution.close()
        if isinstance(outcome, Err):
            return await self._failure(outcome.error, name, user_id)
        done = outcome.value
        content = handles.as_bytes(done.output)
        if len(content) <= self._size and IMAGE_MARK not in content:
            result = ToolResult(content.decode(), done.output, {})
        else:
            schema = None
            with suppress(SkillError):
                schema = self._registry.lookup(done.skill_name).definition.output_schema
            result = await asyncio.to_thread(self._bounds.output, done.output, content, schema, user_id)
        if done.metadata:
            result.metadata = await self._metadata(done.metadata, user_id)
            if paths := self._written(done, arguments, user_id):
                written = await asyncio.to_thread(_read_images, paths)
                result.images = [*result.images, *written]
        if result.images:
            await self._fitter.fit(result)
        return result

    def _listing(self, skills: list[SkillDefinition], max_tools: int | None) -> tuple[Tool, ...]:
        """The most that fit: all the skills, the user's own, those without their scripts, or none."""

        def fit(some: list[SkillDefinition], more_tools: int) -> bool:
            has_room = max_tools is None or len(some) + more_tools <= max_tools
            return (
                has_room
                and sum(each.pack != WORKSPACE_PACK for each in some) <= self._config.max_listed_skills
            )

        if fit(skills, 1):
            return (*map(_listed, skills), READ) if skills else ()
        own = list(filter(self._is_chosen, skills))
        # A folder's own tool names its scripts.
        no_scripts = [each for each in own if each.source != "folder" or each.name == each.pack]
        # Any skill's instructions may call for the shell, so it stays when all the others go.
        workspace = [each for each in own if each.pack == WORKSPACE_PACK]
        shown = next((some for some in (own, no_scripts, workspace) if fit(some, len(OWN_TOOLS))), [])
        names = {each.name for each in shown}
        return (*map(_listed, shown), *finders_for([each for each in skills if each.name not in names]))

    def _is_chosen(self, skill: SkillDefinition) -> bool:
        """Any but one of a built-in pack that `builtin_skills` does not name."""
        pack = self._registry.packs.get(skill.pack or "")
        is_named = not {skill.name, skill.pack, *skill.aliases}.isdisjoint(self._config.builtin_skills or ())
        return is_named or not (pack and pack.builtin)

    async def _run_own(self, name: str, arguments: Any, user_id: str | None) -> Any:
        asked = _prepared(OWN_TOOLS[name], arguments)
        if name == READ.name:
            return await asyncio.to_thread(handles.page, self._store, user_id, self._size, **asked)
        if name == DESCRIBE.name:
            try:
                definition = self._registry.resolve(asked["name"]).definition
            except SkillNotFoundError as error:
                raise self._not_found(error, asked["name"], user_id) from None
            self._executor.permissions.check_caller(definition, user_id)
            described = {"name": definition.name, "description": definition.description}
            schemas = {"parameters": definition.parameters_schema, "output": definition.output_schema}
            return jsonvalue.plain(described | {key: schema for key, schema in schemas.items() if schema})
        held = self._executor.permissions.held_by(user_id)
        found = self._registry.search(asked["query"], int(asked["limit"]), permissions=held)
        # A schema that comes along saves the model a turn, so the best match may bring a long one.
        return [_match(each, 1000 if rank else self._size // 4) for rank, each in enumerate(found)]

    async def _failure(self, error: SkillError, name: str, user_id: str | None) -> ToolResult:
        is_described = name == DESCRIBE.name  # Its error is about the name in its arguments.
        if isinstance(error, SkillNotFoundError) and not is_described and self._registry.get(name) is None:
            error = self._not_found(error, name, user_id)
        text = error.with_code
        if len(text.encode()) > self._size:  # The end of a script's stderr says most.
            head, tail = text.encode()[: self._size // 3], text.encode()[-self._size // 2 :]
            text = (head + b" [cut] " + tail).decode(errors="ignore")
        return ToolResult(text, None, await self._metadata(error.metadata, user_id), error)

    def _not_found(self, error: SkillError, name: str, user_id: str | None) -> SkillError:
        """The registry's advice is for a terminal, and may name a skill that this user cannot see."""
        if name in self._registry.hints:
            return error
        tools, held = self.tools(user_id), list(self._executor.permissions.held_by(user_id))
        names, advice = [tool.name for tool in tools], " Use one of the listed tools."
        parts: list[str] = []
        if CALL in tools:
            names += [each.name for each in self._registry.search(name[:200], 5, permissions=held)]
            advice = " Find one with search_skills."
            # search_skills names packs, so a model tries those.
            skills = self._registry.list_skills(permissions=held)
            parts = [each.name for each in skills if name in (each.pack, each.name.rpartition(".")[2])]
        advice = f" Use one of: {', '.join(parts[:20])}." if parts else did_you_mean(name, names) or advice
        reworded = SkillNotFoundError(f"There is no skill {name[:200]!r}.{advice}")
        reworded.call_id = error.call_id
        return reworded

    async def _metadata(self, metadata: dict[str, Any], user_id: str | None) -> dict[str, Any]:
        try:
            encoded = jsonvalue.encode_output(metadata, "The skill's metadata")
        except SkillError as error:
            return {"error": error.message}
        plain: dict[str, Any] = jsonvalue.decode(encoded)
        if len(encoded) <= MAX_METADATA_BYTES:
            return plain
        return await asyncio.to_thread(self._bounds.metadata, plain, user_id)

    def _written(self, done: SkillResult, arguments: Any, user_id: str | None) -> list[str]:
        """The files that this call made. A skill can put any path in its metadata, so that is not enough."""
        files = done.metadata.get("files")
        if not (isinstance(files, list) or "changes" in done.metadata):
            return []
        base = self._executor.workspaces.of(user_id).base
        with suppress(SkillError):
            entry = self._registry.lookup(done.skill_name)
            if entry.skill.edits_workspace:  # The host itself writes the metadata of a script or a command.
                changed = (os.path.join(base, each["path"]) for each in done.metadata.get("changes", ()))
                return [path for path in changed if not is_library(path)]
            named = paths_in(entry.validator.prepare(arguments, done.skill_name), entry.validator.schema)
            outputs = dict.fromkeys(real_path(text, base) for text, mode in named if mode == "output")
            return [path for path in outputs if isinstance(files, list) and path in files]
        return []


def _listed(skill: SkillDefinition) -> Tool:
    return replace(tool_for(skill), output_schema=skill.output_schema and allowing_cuts(skill.output_schema))


def _match(skill: SkillDefinition, schema_bytes: int) -> dict[str, Any]:
    schema = jsonvalue.encode(skill.parameters_schema)
    parameters = jsonvalue.decode(schema) if len(schema) <= schema_bytes else "See describe_skill."
    return {"name": skill.name, "description": preview(skill.description, 500), "parameters": parameters}


def _read_images(paths: list[str]) -> list[Image]:
    """Those past the first few are only counted, so their first bytes are enough."""
    rest = iter(paths)
    whole = list(islice(filter(None, map(written_image, rest)), MAX_IMAGES))
    return [*whole, *islice(filter(None, (written_image(path, 4096) for path in rest)), 3 * MAX_IMAGES)]


def _decoded(name: str, text: str) -> Any:
    try:
        return jsonvalue.decode(text) if text.strip() else None
    except (ValueError, RecursionError) as error:
        raise SkillValidationError(f"{name[:200]} takes its arguments as a JSON object: {error}.") from error


def _prepared(tool: Tool, arguments: Any) -> dict[str, Any]:
    return validator_for(tool.input_schema).prepare(arguments, tool.name)


def _mentions_handle(arguments: Any) -> bool:
    try:
        return _HANDLE_MARK in jsonvalue.encode(arguments)
    except (TypeError, ValueError, RecursionError):
        return False  # The executor says what is wrong with them.
