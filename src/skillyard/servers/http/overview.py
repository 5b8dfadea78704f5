"""The routes from which the console draws: the caller, a skill in full, and recent calls."""

import asyncio
import os
from collections import Counter
from collections.abc import Sequence

from skillyard.core.access import access_of
from skillyard.loaders.builtins import OPT_IN
from skillyard.loaders.needs import unmet_needs_of
from skillyard.runtime import Runtime
from skillyard.servers.http.exchange import Reply, Request
from skillyard.skills import jsonvalue
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.grants import grants_of
from skillyard.skills.secret_settings import Plain

OVERVIEW, DETAILS = "/v1/overview", "/v1/details/"


class OverviewRoutes:
    def __init__(
        self, runtime: Runtime, auth: bool, cli_options: Sequence[tuple[str, str]], has_files: bool
    ) -> None:
        self._has_files = has_files
        self._instance = os.urandom(8).hex()
        self._runtime, self._auth, self._given_options = runtime, auth, cli_options

    async def summary(self, request: Request) -> Reply:
        runtime, registry = self._runtime, self._runtime.registry
        held = list(runtime.executor.permissions.held_by(request.user_id))
        counts = Counter(definition.category for definition in registry.list_skills(permissions=held))
        categories = dict(sorted(counts.items()))
        workspace = runtime.executor.workspaces.of(request.user_id).root if self._has_files else None
        facts = {"name": runtime.config.name, "user_id": request.user_id, "needs_token": self._auth}
        # An open console asks now and then, and draws its lists again when the revision has changed.
        state = {"revision": f"{self._instance}-{registry.revision}", "broken_packs": registry.broken_packs}
        return Reply(jsonvalue.encode(facts | state | {"categories": categories, "workspace": workspace}))

    async def details(self, request: Request) -> Reply:
        entry = self._runtime.registry.resolve(request.path[len(DETAILS) :])
        self._runtime.executor.permissions.check_caller(entry.definition, request.user_id)
        pack = self._runtime.registry.packs.get(entry.definition.pack or "")
        instructions = await asyncio.to_thread(getattr, entry.skill, "instructions")
        members = self._runtime.registry.entries(pack.id) if pack and instructions else ()
        details = {
            "definition": entry.definition,
            "instructions": instructions,
            "instructions_tree": await asyncio.to_thread(_markdown_tree, instructions),
            "scripts": {
                each.skill.bundled_file: each.definition.name for each in members if each.skill.bundled_file
            },
            # In a thread, since it searches folders.
            "access": await asyncio.to_thread(access_of, self._runtime.executor, entry, request.user_id),
            "unmet_needs": await asyncio.to_thread(unmet_needs_of, pack, self._runtime.config),
            "cli_options": self._cli_options(entry.definition, request.user_id),
        }
        return Reply(jsonvalue.encode(details))

    async def calls(self, request: Request) -> Reply:
        history = self._runtime.executor.history
        own = [call for call in (*history.recent(), *history.refusals()) if call.user_id == request.user_id]
        own.sort(key=lambda call: call.ended_at, reverse=True)
        # A thousand logs could take 16 MB, so each is fetched by its call's id.
        calls = [{key: value for key, value in call.as_dict().items() if key != "logs"} for call in own]
        return Reply(jsonvalue.encode({"calls": calls}))

    def _cli_options(self, definition: SkillDefinition, user_id: str | None) -> list[tuple[str, str]]:
        """What `skillyard run` needs to find the skill and to grant it what this server does."""
        runtime, pack_id = self._runtime, definition.owner
        config, pack = runtime.config, runtime.registry.packs.get(pack_id)
        is_on_disk = pack and pack.folder and not pack.builtin
        variables = set(definition.environment).intersection(config.allow_env.get(pack_id, ()))
        values = {
            "--user": filter(None, [user_id]),
            "--workspace": filter(None, [runtime.workspace.root]),
            "--skills": filter(os.path.isdir, runtime.loader.roots) if is_on_disk else [],
            "--builtin": [pack_id] if pack and pack.builtin and pack_id in OPT_IN else [],
            "--permit": definition.permissions,
            "--allow-network": [
                grant for grant in config.allow_network if grant.partition(":")[0] == pack_id
            ],
            "--secret": [
                f"{pack_id}:{secret.variable}@{secret.host}"
                for secret in grants_of(config, pack_id).secrets.values()
                if isinstance(secret, Plain) and not secret.value
            ],
            "--allow-host": config.allow_hosts if definition.requires_network else [],
            "--allow-env": [f"{pack_id}:{name}" for name in sorted(variables)],
        }
        derived = [(option, value) for option, listed in values.items() for value in listed]
        return [*self._given_options, *derived]


def _markdown_tree(text: str) -> object:
    from skillyard.servers.http.markdown import markdown_tree  # Only the console needs its parser.

    return markdown_tree(text)
