"""Mount the packs as a folder, until Ctrl-C. Reading a name that has a `?` runs a skill.

skillyard mount DIR
ls DIR
cat 'DIR/math_calculate?expression=2**64'
"""

import asyncio
import errno
import os
import shlex
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import replace

from skillyard.cli import output
from skillyard.cli.options import add_caller_option
from skillyard.cli.startup import config_from, open_runtime
from skillyard.sandbox.workspace import real_path
from skillyard.servers.fuse.mounting import mounted
from skillyard.skills.errors import SkillValidationError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="an empty folder, which is made if it is missing")
    parser.add_argument("--yes", action="store_true", help="confirm skills that ask before they run")
    add_caller_option(parser)


async def execute(args: Namespace) -> None:
    config, folder = config_from(args), real_path(args.folder)
    if folder == real_path(config.workspace or os.curdir):
        raise SkillValidationError(
            f"{folder} is the workspace, which a mount would hide. Name another folder."
        )
    _prepare(folder)
    # Closed like a secret, or a skill could reach others through it with the rights of this command.
    async with open_runtime(replace(config, secret_paths=[*config.secret_paths, folder])) as runtime:
        await runtime.watch()
        async with mounted(runtime, folder, args.user, (lambda _: True) if args.yes else None):
            output.note(f"Mounted at {folder}")
            # libfuse hears of an unmount only when the last worker's namespace has let go of it too.
            while await asyncio.to_thread(os.path.ismount, folder):
                await asyncio.sleep(1)


def _prepare(folder: str) -> None:
    try:
        with suppress(FileExistsError):
            os.makedirs(folder)
        if os.listdir(folder):
            raise SkillValidationError(
                f"{folder} has files in it, which a mount would hide. Name an empty one."
            )
    except OSError as error:
        is_stale = error.errno == errno.ENOTCONN
        fix = f"Free it with: fusermount3 -u {shlex.quote(folder)}" if is_stale else "Name an empty folder."
        raise SkillValidationError(f"{folder} cannot be used: {error.strerror}. {fix}") from error
