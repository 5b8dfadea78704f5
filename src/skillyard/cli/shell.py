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
from skillyard.cli.startup import config_from, open_runtime
from skillyard.loaders.workspace.attached import AttachedShell
from skillyard.loaders.workspace.shell import DEFINITION, ShellSkill


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [--skill PACK] [OPTION ...] [-- COMMAND ...]"
    parser.add_argument(
        "--skill", metavar="PACK", help="give the shell this pack's folder, packages and hosts"
    )
    parser.add_argument("--user", metavar="ID", help="run as this user, with that user's permissions")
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
    if result.metadata.get("confined") is False:
        output.note("warning: the shell ran unconfined. See `skillyard doctor`.")
    if refusal := result.metadata.get("network_refusal"):
        output.note(f"warning: {refusal}")
    if sys.stderr.isatty() and (change := result.metadata.get("change_id")):
        output.note(f"[`skillyard changes {change}` shows what changed, and `skillyard undo` takes it back.]")
    return int(result.output["exit_code"])
