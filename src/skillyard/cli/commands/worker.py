"""Serve the skills to other machines through NATS, and reload packs as they change.

skillyard worker --nats nats://127.0.0.1:4222 --skills skills
skillyard run PACK.SKILL --nats nats://127.0.0.1:4222

SIGTERM or Ctrl-C lets the running calls end. A second one cuts them off.
"""

import asyncio
from argparse import ArgumentParser, Namespace
from contextlib import AsyncExitStack
from dataclasses import replace

from skillyard.cli import output
from skillyard.cli.startup import as_invalid, config_from, open_runtime
from skillyard.servers.event_loop import on_stop_signals, run
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillValidationError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--concurrency",
        type=int,
        metavar="N",
        help="how many calls run at once (default: the config's max_concurrent_executions, or 10)",
    )


def execute(args: Namespace) -> None:
    config = config_from(args)
    if not config.nats:
        raise SkillValidationError(
            "A worker needs a NATS server. Pass --nats URL, or set `nats` in the config."
        )
    if args.concurrency is not None:
        if args.concurrency < 1:
            raise SkillValidationError("--concurrency must be at least 1.")
        config = replace(config, max_concurrent_executions=args.concurrency)
    run(_serve(config))


async def _serve(config: SkillsConfig) -> None:
    from skillyard.servers.nats import Worker

    async with open_runtime(config, remote_skills=False) as runtime, AsyncExitStack() as stack:
        await runtime.watch()
        stopping = asyncio.Event()
        with as_invalid():
            worker = Worker(runtime)
            on_stop_signals(lambda: worker.cut_off() if stopping.is_set() else stopping.set())
            await stack.enter_async_context(worker)
        output.note(f"Serving on {worker.settings.public_url()}\nSkills: {len(worker.catalogue.entries)}")
        await stopping.wait()
        output.note(f"Draining. Calls that still run: {len(worker.calls)}")
