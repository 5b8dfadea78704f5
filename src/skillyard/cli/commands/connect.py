"""Add Skillyard to an agent's MCP servers. The rest of the agent's settings file stays as it is.

The entry serves this workspace, with the options that you pass here, such as --config and grants.
"""

import os
import re
import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_config_path

from skillyard.cli import output
from skillyard.cli.client_files import with_json_entry, with_toml_entry
from skillyard.cli.startup import config_from
from skillyard.skills.disk import write_whole
from skillyard.skills.errors import SkillUnavailableError, SkillValidationError, did_you_mean

SERVER_NAME = "skillyard"
_PATH_OPTIONS = ("--config", "--skills", "--workspace")


class _Client(NamedTuple):
    title: str
    project_file: str
    user_file: Path
    section: str = "mcpServers"
    states_type: bool = False
    open_project: str = ""
    """Its variable for the open project. Without one, it starts a server in that project."""
    next_step: str = "Restart it."


def _clients() -> dict[str, _Client]:
    home, applications = Path.home(), user_config_path(roaming=True)
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home, ".claude.json")
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex", "config.toml")
    editor: dict[str, Any] = {"states_type": True, "open_project": "${workspaceFolder}"}
    trust = "Restart it. It reads a project's settings only once you trust that project."
    return {
        "claude-code": _Client("Claude Code", ".mcp.json", claude, states_type=True, next_step=trust),
        "claude-desktop": _Client("Claude Desktop", "", applications / "Claude/claude_desktop_config.json"),
        "codex": _Client("Codex", ".codex/config.toml", codex, "mcp_servers", next_step=trust),
        "cursor": _Client("Cursor", ".cursor/mcp.json", home / ".cursor/mcp.json", **editor),
        "vscode": _Client(
            "VS Code", ".vscode/mcp.json", applications / "Code/User/mcp.json", "servers", **editor
        ),
        "gemini-cli": _Client(
            "Gemini CLI", ".gemini/settings.json", home / ".gemini/settings.json", next_step=trust
        ),
    }


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s CLIENT [OPTION ...]"
    add = parser.add_argument
    add("client", metavar="CLIENT", help=", ".join(_clients()))
    add("--print", action="store_true", help="only show the entry, and write nothing")
    add("--global", dest="is_global", action="store_true", help="write your own settings, for every project")


def execute(args: Namespace) -> None:
    client, config = _find_client(args.client), config_from(args)
    workspace = Path(config.workspace or os.curdir).expanduser().resolve()
    if not workspace.is_dir():
        raise SkillValidationError(f"The workspace {workspace} is not a folder. Make it, or name another.")
    is_for_one_project = bool(config.workspace or not args.is_global or not client.project_file)
    if is_for_one_project and not config.workspace and Path.home().resolve().is_relative_to(workspace):
        raise SkillValidationError(
            f"Skills would work in all of {workspace}. Run this in a project, or pass --workspace DIR."
        )
    served = str(workspace) if is_for_one_project else client.open_project
    command, *words = _own_command()
    words += ["mcp", *(["--workspace", served] if served else []), *_passed_on(args)]
    entry = ({"type": "stdio"} if client.states_type else {}) | {"command": command, "args": words}
    file = workspace / client.project_file if client.project_file and not args.is_global else client.user_file
    if args.print:
        output.note(f"For {file}:")
        return output.print_text(_with_entry("", file, client, entry))
    _write(file, client, entry)
    return output.print_text(f"{client.title} now has Skillyard, in {file}. {client.next_step}")


def _find_client(typed: str) -> _Client:
    clients = _clients()
    by_letters = {name.replace("-", ""): client for name, client in clients.items()}
    by_letters |= {
        "claude": clients["claude-code"],
        "gemini": clients["gemini-cli"],
        "code": clients["vscode"],
    }
    if client := by_letters.get(re.sub(r"[\W_]", "", typed.lower())):
        return client
    hint = did_you_mean(typed, clients)
    raise SkillValidationError(
        f"There is no client {typed[:200]!r}.{hint} The clients are: {', '.join(clients)}."
    )


def _own_command() -> list[str]:
    """A whole path, since a desktop program does not have the shell's PATH."""
    script = shutil.which("skillyard", path=os.path.dirname(sys.executable))
    # Without -P, Python would import from the folder that the client starts it in, where skills write.
    return [script] if script else [sys.executable, "-P", "-m", "skillyard"]


def _passed_on(args: Namespace) -> list[str]:
    """The options of every command as they were typed, but with whole paths."""
    words = [
        part for word in args.typed for part in (word.split("=", 1) if word.startswith("--") else [word])
    ]
    passed: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        is_own = word in ("--print", "--global") or (word == args.client and before not in _PATH_OPTIONS)
        if not is_own and "--workspace" not in (before, word):
            passed.append(os.path.abspath(os.path.expanduser(word)) if before in _PATH_OPTIONS else word)
    return passed


def _with_entry(text: str, file: Path, client: _Client, entry: dict[str, Any]) -> str:
    edit = with_toml_entry if file.suffix == ".toml" else with_json_entry
    return edit(text, client.section, SERVER_NAME, entry)


def _write(file: Path, client: _Client, entry: dict[str, Any]) -> None:
    real = file.resolve()  # People link their settings to a repository of dotfiles.
    try:
        old = real.read_bytes().decode() if real.exists() else ""
        mark = "\ufeff" if old.startswith("\ufeff") else ""
        if (new := mark + _with_entry(old.removeprefix(mark), file, client, entry)) != old:
            real.parent.mkdir(parents=True, exist_ok=True)
            write_whole(real, new.encode())
    except (ValueError, RecursionError) as error:
        raise SkillValidationError(
            f"{file} was left as it is, since it cannot be read: {error}. Mend it, or add by hand what "
            "--print shows."
        ) from error
    except OSError as error:
        raise SkillUnavailableError(f"{file} could not be written: {error.strerror}.") from error
