"""The built-in packs, as a source of skills."""

from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path

from skillyard.core.permissions import Permissions
from skillyard.core.registry import SkillRegistry, as_skill
from skillyard.core.sources import Source
from skillyard.loaders.packs import PackLoader
from skillyard.sandbox.pool import Pool
from skillyard.skills.config import DEFAULT_BUILTINS, WORKSPACE_PACK
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import did_you_mean

CATALOG = Path(__file__).resolve().parents[1] / "catalog"
OPT_IN = {"code_execute", "http_request", WORKSPACE_PACK}


class Builtins(Source):
    """Loads the catalogue's folders as a user's would be, and keeps those that `builtin_skills` names."""

    def __init__(self, registry: SkillRegistry, pool: Pool, permissions: Permissions) -> None:
        self._registry, self._pool, self._permissions = registry, pool, permissions
        self._closing = AsyncExitStack()

    async def open(self) -> None:
        registry, wanted = self._registry, self._registry.config.builtin_skills
        for name in OPT_IN:
            registry.hints[name] = (
                f"It is a built-in that is off. Pass --builtin {name}, or set enable_builtin and "
                f"builtin_skills: [{DEFAULT_BUILTINS}, {name}]."
            )
        for name in ("shell", "read_file", "write_file", "edit_file", "changes", "undo"):
            registry.hints[f"{WORKSPACE_PACK}.{name}"] = registry.hints[WORKSPACE_PACK]
        if not registry.config.enable_builtin:
            return
        names_workspace = [name.partition(".")[0] == WORKSPACE_PACK for name in wanted or ()]
        loaded = [] if wanted and all(names_workspace) else [await self._load_catalogue()]
        if any(names_workspace):
            from skillyard.loaders.workspace import add_workspace_pack

            sessions = add_workspace_pack(registry, self._pool, self._permissions)
            self._closing.push_async_callback(sessions.close)
        if wanted is not None:
            packs = [pack.id for pack in registry.packs.values() if pack.builtin]
            loaded += [entry.definition for pack in packs for entry in registry.entries(pack)]
            self._keep_only(set(wanted), loaded)

    async def close(self) -> None:
        await self._closing.aclose()

    async def _load_catalogue(self) -> SkillDefinition:
        """Gives the one skill that belongs to no pack."""
        registry = self._registry
        # By name, since the catalogue depends on this package and not the other way round.
        registry.register(clock := as_skill(import_module("skillyard.catalog.clock").current_datetime))
        loader = PackLoader(registry, self._pool, [str(CATALOG)], builtin=True)
        loader.left_out = {
            str(CATALOG / name) for name in OPT_IN.difference(registry.config.builtin_skills or ())
        }
        await loader.load()
        return clock.definition

    def _keep_only(self, wanted: set[str], loaded: list[SkillDefinition]) -> None:
        names = {each.name: {each.name, each.pack or "", *each.aliases, DEFAULT_BUILTINS} for each in loaded}
        for each in loaded:
            if each.pack in OPT_IN:
                names[each.name].remove(DEFAULT_BUILTINS)
        known = OPT_IN.union([DEFAULT_BUILTINS], *names.values())
        if unknown := sorted(wanted - known):
            hint = did_you_mean(unknown[0], known)
            raise ValueError(f"builtin_skills: there is no built-in {unknown[0]!r}.{hint}")
        for name, called in names.items():
            if called.isdisjoint(wanted):
                self._registry.remove(name)
