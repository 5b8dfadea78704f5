"""The Lexigram skills API: an application that boots a runtime, and the core's own objects beside it."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from skillyard import (
    Err,
    FunctionSkill,
    Ok,
    ParallelSkills,
    Result,
    Runtime,
    SkillChain,
    SkillDefinition,
    SkillError,
    SkillExecutor,
    SkillExecutorProtocol,
    SkillPipeline,
    SkillProtocol,
    SkillRegistry,
    SkillRegistryProtocol,
    SkillResult,
    SkillRouter,
    SkillsConfig,
    skill,
    skill_param,
)
from skillyard.skills.call import Confirm
from skillyard.skills.config import Location
from skillyard.skills.errors import did_you_mean

__all__ = [
    "Application",
    "Container",
    "Err",
    "FunctionSkill",
    "Ok",
    "ParallelSkills",
    "Result",
    "SkillChain",
    "SkillDefinition",
    "SkillError",
    "SkillExecutor",
    "SkillExecutorProtocol",
    "SkillPipeline",
    "SkillProtocol",
    "SkillRegistry",
    "SkillRegistryProtocol",
    "SkillResult",
    "SkillRouter",
    "SkillsConfig",
    "SkillsModule",
    "skill",
    "skill_param",
]

T = TypeVar("T")

DEFAULT_FILE = "application.yaml"
SECTION = "ai_skills"
# Anyone can leave a file in the current folder, so one that was not named sets these keys and no others.
_KEYS_OF_AN_UNNAMED_FILE = (
    "name",
    "default_timeout_seconds",
    "max_retries",
    "max_concurrent_executions",
    "cache_enabled",
    "cache_ttl_seconds",
    "cache_backend",
    "enforce_permissions",
    "auto_discover",
    "enable_builtin",
    "builtin_skills",
)

logger = logging.getLogger("skillyard")


@dataclass(frozen=True)
class SkillsModule:
    source: SkillsConfig | Runtime | None = None
    confirm: Confirm | None = None

    @classmethod
    def configure(
        cls, config: SkillsConfig | Runtime | None = None, *, confirm: Confirm | None = None
    ) -> Self:
        """With no config, the application's file gives it. A `Runtime` is shared, and left running."""
        if not isinstance(config, SkillsConfig | Runtime | None):
            raise TypeError("SkillsModule.configure takes a SkillsConfig or a Runtime.")
        if confirm and isinstance(config, Runtime):
            raise TypeError("Give `confirm` to the Runtime, which this module only shares.")
        return cls(config, confirm)

    @classmethod
    def stub(cls, config: SkillsConfig | None = None) -> Self:
        """For tests: a real registry and executor that start empty, read no file and remember no result."""
        return cls.configure(config or SkillsConfig(cache_enabled=False))


class Container:
    def __init__(self, application_name: str) -> None:
        self._application_name = application_name
        self.runtime: Runtime | None = None

    # `type[T]` would make type checkers refuse a protocol.
    async def resolve(self, kind: Callable[..., T]) -> T:
        if (runtime := self.runtime) is None:
            raise RuntimeError(f"{self._application_name} has not booted. Use `async with app.boot():`.")
        provided: dict[Any, object] = {
            SkillRegistryProtocol: runtime.registry,
            SkillExecutorProtocol: runtime.executor,
            SkillRegistry: runtime.registry,
            SkillExecutor: runtime.executor,
            SkillsConfig: runtime.config,
            Runtime: runtime,
        }
        if kind not in provided:
            names = ", ".join(each.__name__ for each in provided)
            raise LookupError(f"{self._application_name} provides no {kind!r}. It has the types: {names}.")
        return cast(T, provided[kind])


class _Boot:
    """`Application.boot(modules=...)` makes an application, and `app.boot()` takes the one that it is on."""

    def __get__(self, app: "Application | None", kind: type["Application"]) -> Callable[..., "Application"]:
        return kind if app is None else lambda: app


class Application:
    """Runs from entering `async with`, or from `start`, until leaving it or `stop`."""

    boot = _Boot()

    def __init__(
        self, name: str = "app", modules: Iterable[SkillsModule] = (), *, config_file: Location | None = None
    ) -> None:
        self.name = name
        self.container = Container(name)
        self._config_file = config_file
        self._module: SkillsModule | None = None
        self._running = False
        for module in modules:
            self.add_module(module)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    def add_module(self, module: SkillsModule) -> None:
        if not isinstance(module, SkillsModule):
            raise TypeError(f"{module!r} is not a module. Pass SkillsModule.configure(...) or .stub().")
        if self._module:
            raise ValueError(f"{self.name} has a SkillsModule already. Put all settings in that one.")
        if module.source and self._config_file:
            raise ValueError(f"{self.name} has a config_file. Call SkillsModule.configure() with no config.")
        self._module = module

    async def start(self) -> None:
        if self._module is None:
            raise RuntimeError(f"{self.name} has no module. Add SkillsModule.configure(...) before it boots.")
        if self._running:
            raise RuntimeError(f"{self.name} has booted already.")
        source = self._module.source or _read_config(self._config_file)
        self._running = True
        try:
            if isinstance(source, SkillsConfig):
                source = await Runtime(source, confirm=self._module.confirm).__aenter__()
        except BaseException:
            self._running = False
            raise
        self.container.runtime = source

    async def stop(self) -> None:
        runtime, self.container.runtime, self._running = self.container.runtime, None, False
        if runtime and self._module and runtime is not self._module.source:
            await runtime.close()


def _read_config(named: Location | None) -> SkillsConfig:
    file = Path(named or DEFAULT_FILE).expanduser().absolute()
    if not named and not file.is_file():
        return SkillsConfig()
    from skillyard.skills.yamlfile import read_yaml

    try:
        settings = _section_of(read_yaml(file), required=bool(named))
        config = SkillsConfig.from_mapping(settings, file.parent)
        if not named and (grant := next(iter(_grants_in(settings, config)), None)):
            raise ValueError(f"{grant} counts only in a file that you name. Pass config_file={file.name!r}.")
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error
    if not (named or config.enforce_permissions):
        logger.warning("%s: %s turns enforce_permissions off for every caller.", config.name, file)
    # The application's other sections may hold its passwords.
    return replace(config, secret_paths=[*config.secret_paths, file])


def _grants_in(settings: dict[str, Any], config: SkillsConfig) -> list[str]:
    grants = [key for key in settings if key not in _KEYS_OF_AN_UNNAMED_FILE]
    if not config.enforce_permissions and "code_execute" in (config.builtin_skills or ()):
        grants.append("code_execute with enforce_permissions off")
    return grants


def _section_of(written: Any, required: bool) -> Any:
    if not isinstance(written, dict | None):
        raise ValueError(f"it must hold sections, such as `{SECTION}:`.")
    sections = list(map(str, written or ()))
    # Other sections are the application's own, unless they are ours, misspelt or not indented.
    for key in sections:
        if key != SECTION and key.lower().replace("-", "").replace("_", "") in ("aiskills", "aiskill"):
            raise ValueError(f"there is no section {key!r}.{did_you_mean(key, [SECTION])}")
    settings = (written or {}).get(SECTION)
    stray = [key for key in sections if key in _KEYS_OF_AN_UNNAMED_FILE and key != "name"]
    if settings is None and (stray if SECTION in sections else required):
        raise ValueError(f"its settings must stand indented under `{SECTION}:`.")
    return {} if settings is None else settings
