"""The table of commands. Each is a module of this package, and only the chosen one is imported.

A module has `add_arguments(parser)` and `execute(args)`, which may be async. It returns an exit code or None,
and fails by raising a `SkillError`. Options may stand anywhere, which argparse cannot combine with
subparsers: give a command its actions as a positional with `choices`.
"""

COMMANDS = {
    "run": "Run a skill",
    "shell": "Open a confined shell, or run one command in it",
    "list": "List the skills",
    "show": "Show a skill's parameters and limits, or a pack's skills",
    "search": "Find skills by plain words",
    "add": "Install skills from a git repository or a folder",
    "sync": "Install what skillyard.lock pins",
    "update": "Bring installed skills up to date",
    "remove": "Remove installed skills",
    "needs": "Show the packages, programs, hosts and keys that a pack needs",
    "setup": "Install a pack's packages, and grant its hosts and keys",
    "connect": "Add Skillyard to an agent, such as Claude Code or Cursor",
    "new": "Write a small pack to start from",
    "build": "Build a pack's Python functions into a WASM component",
    "check": "Validate packs, and explain each finding",
    "doctor": "Show what confinement holds on this machine",
    "deps": "Add, remove and upgrade a pack's Python packages by hand",
    "changes": "Show what calls have changed in the workspace",
    "undo": "Take back a call's changes",
    "log": "Show the audit log",
    "serve": "Serve the skills over HTTP",
    "mcp": "Serve the skills to an MCP client over stdio",
    "worker": "Serve the skills to other machines through NATS",
    "mount": "Mount the packs as a folder",
}
