"""Serve the skills to an MCP client over stdio, and reload packs as they change.

In the client's settings, with the path that `which skillyard` prints:
{"command": "/path/to/skillyard", "args": ["mcp", "--workspace", "/path/to/project"]}

For MCP over HTTP, use `skillyard serve`, which answers at /mcp.
"""

import asyncio
import gc
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from skillyard.cli.startup import config_from, open_runtime
from skillyard.servers.event_loop import on_stop_signals, run
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillValidationError, did_you_mean


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ID", help="call as this user of the config's user_permissions")


def execute(args: Namespace) -> None:
    config = config_from(args)
    if args.user is not None and args.user not in (users := {*config.user_permissions, *config.user_tokens}):
        fix = did_you_mean(args.user, users) or " Add it to user_permissions, and pass --config."
        raise SkillValidationError(f"The config has no user {args.user!r}.{fix}")
    run(_serve(config, args.user))


async def _serve(config: SkillsConfig, user_id: str | None) -> None:
    # The SDK builds hundreds of models that live for good, and collecting among them only delays the start.
    gc.disable()
    from skillyard.servers.mcp.stdio import claim_streams, serve_stdio

    gc.freeze()
    gc.enable()
    claim_streams()

    async def serve() -> None:
        async with open_runtime(config) as runtime:
            await runtime.watch()
            await serve_stdio(runtime, user_id)

    serving = asyncio.create_task(serve())
    on_stop_signals(lambda: serving.cancelling() or serving.cancel())
    with suppress(asyncio.CancelledError):
        await serving
