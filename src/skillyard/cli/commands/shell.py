"""Run a command in the sandbox that an agent's shell gets, or open that shell yourself.

skillyard shell
skillyard shell -- git status
skillyard shell --skill PACK -- 'python $SKILL_DIR/scripts/build.py | tail'

One word after `--` is a line of bash, and several are a program with its arguments. The exit code is the
command's. `skillyard undo` takes its changes back.
"""

import shlex
import sys
from argparse import ArgumentParser, Namespace

from skillyard.cli import output
from skillyard.cli.options import add_caller_option
from skillyard.cli.startup import config_from, open_runtime
from skillyard.loaders.workspace.attached import AttachedShell
from skillyard.loaders.workspace.shell import DEFINITION, ShellSkill


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [--skill PACK] [OPTION ...] [-- COMMAND ...]"
    parser.add_argument(
        "--skill", metavar="PACK", help="give the shell this pack's folder, packages and hosts"
    )
    add_caller_option(parser)
    parser.set_defaults(script_arguments=[])


async def execute(args: Namespace) -> int:
    words = args.script_arguments
    params = {"command": words[0] if len(words) == 1 else shlex.join(words)}
    if args.skill:
        params["skill"] = args.skill
    async with open_runtime(config_from(args)) as runtime:
        shell = runtime.registry.resolve(DEFINITION.name).skill
        assert isinstance(shell, ShellSkill)
        runtime.registry.remove(DEFINITION.name)
        runtime.registry.register(AttachedShell(shell, runtime.pool))
        result = (await runtime.executor.execute(DEFINITION.name, params, args.user)).unwrap()
    output.warn_of_sandbox("the shell", result.metadata)
    if sys.stderr.isatty() and (change := result.metadata.get("change_id")):
        output.note(f"[`skillyard changes {change}` shows what changed, and `skillyard undo` takes it back.]")
    return int(result.output["exit_code"])
