"""The table of commands. Only the chosen one's module, `skillyard.cli.NAME`, is imported.

A module has `add_arguments(parser)` and `execute(args)`, which may be async. It returns an exit code or None,
and fails by raising a `SkillError`. Options may stand anywhere, which argparse cannot combine with
subparsers: give a command its actions as a positional with `choices`.
"""

COMMANDS = {
    "run": "Run a skill",
}
