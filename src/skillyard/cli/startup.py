"""From the shared options to a config and a started runtime."""

import logging
import os
from argparse import Namespace
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from skillyard.loaders.scan import USUAL_FOLDERS
from skillyard.skills.config import DEFAULT_BUILTINS, WORKSPACE_PACK, SkillsConfig
from skillyard.skills.errors import SkillValidationError, did_you_mean

if TYPE_CHECKING:
    from skillyard.runtime import Runtime


_FOR_ONE_PERSON = ("run", "shell", "mcp", "list", "show", "search")
"""The commands that have the `workspace` pack unasked. The last three describe what `run` can do."""


@dataclass(frozen=True, kw_only=True)
class _CommandLineConfig(SkillsConfig):
    enable_builtin: bool = True
    audit: bool | None = True
    saved_grants: bool = True


@contextmanager
def as_invalid() -> Iterator[None]:
    """The library raises ValueError for a setting that cannot be used. Here that is the user's error."""
    try:
        yield
    except ValueError as error:
        raise SkillValidationError(str(error)) from error


def config_from(args: Namespace) -> SkillsConfig:
    """The named config file, if any, with the options added."""
    with as_invalid():
        config = _CommandLineConfig() if args.config is None else _CommandLineConfig.from_file(args.config)
        return _with_options(config, args)


def _with_options(config: SkillsConfig, args: Namespace) -> SkillsConfig:
    workspace = args.workspace or config.workspace
    skill_paths = [*args.skills, *config.skill_paths]
    if not skill_paths:
        tops = map(os.path.expanduser, (os.curdir, workspace or os.curdir, "~"))
        usual = (os.path.join(os.path.realpath(top), name) for top in tops for name in USUAL_FOLDERS)
        # Those that do not exist yet are named too, so that a server sees what `add` puts there.
        skill_paths = [*dict.fromkeys(os.path.realpath(one) if os.path.isdir(one) else one for one in usual)]
    allow_env = dict(config.allow_env)
    for pack, name in args.allow_env:
        allow_env[pack] = [*allow_env.get(pack, ()), name]
    # In every scope, or a limit that the file sets for one pack would outrank the option.
    limits = {scope: {**stated, **dict(args.limit)} for scope, stated in {"*": {}, **config.limits}.items()}
    if args.nats:
        config = replace(
            config, nats={**({} if isinstance(config.nats, str) else config.nats), "url": args.nats}
        )
    builtins, permissions = [*args.builtin], [*args.permit]
    if args.command_name in _FOR_ONE_PERSON:
        permissions.append(WORKSPACE_PACK)
        if args.command_name == "shell":  # It needs no other built-in, and starts sooner without them.
            config = replace(config, enable_builtin=True, builtin_skills=[WORKSPACE_PACK])
        elif config.enable_builtin and config.builtin_skills is None:
            builtins.append(WORKSPACE_PACK)
    if builtins:
        already = [DEFAULT_BUILTINS] if config.builtin_skills is None else config.builtin_skills
        names = [*(already if config.enable_builtin else ()), *builtins]
        config = replace(config, enable_builtin=True, builtin_skills=names)
    return replace(
        config,
        anonymous_permissions=[*config.anonymous_permissions, *permissions],
        skill_paths=skill_paths,
        workspace=workspace,
        allow_network=[*config.allow_network, *args.allow_network],
        allow_hosts=[*config.allow_hosts, *args.allow_host],
        allow_env=allow_env,
        secrets={**config.secrets, **dict(args.secret)},
        limits=limits,
        unconfined=config.unconfined or args.unconfined,
    )


@asynccontextmanager
async def open_runtime(config: SkillsConfig, **options: Any) -> AsyncIterator["Runtime"]:
    """As `async with Runtime(config)`, with a setting that cannot be used reported as the user's error."""
    from skillyard.runtime import Runtime

    if any(name.startswith("OTEL_") for name in os.environ):
        from skillyard.observe.exporting import export_by_environment

        export_by_environment()
    async with AsyncExitStack() as stack:
        with as_invalid():
            runtime = await stack.enter_async_context(Runtime(config, **options))
        _warn_of_idle_grants(runtime)
        yield runtime


def _warn_of_idle_grants(runtime: "Runtime") -> None:
    config, registry = runtime.config, runtime.registry
    named = {grant.partition(":")[0] for grant in config.allow_network}.union(config.allow_env)
    named.update(pack for secret in config.secrets.values() for pack in secret.get("packs", ()))
    for pack in sorted(named):
        if not (registry.is_taken(pack) or pack in registry.broken_packs or pack in config.mcp_servers):
            hint = did_you_mean(pack, registry.packs) or " A host is written as PACK:HOST." * ("." in pack)
            logging.getLogger("skillyard").warning("A grant names %s, which is no pack here.%s", pack, hint)
