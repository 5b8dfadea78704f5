"""An entry of the config's `mcp_servers`, which may have been copied from Claude Code or VS Code."""

import os
import re
from collections.abc import Container, Mapping
from typing import Annotated, Any, Literal

import msgspec

from skillyard.skills.config_variables import Variable
from skillyard.skills.errors import did_you_mean

VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}")
"""`${NAME}`, Claude Code's `${NAME:-default}` and VS Code's `${env:NAME}`."""
_FOR_OTHER_CLIENTS = {"description", "gallery", "version", "dev", "timeout"}
_FOR_OTHER_CLIENTS |= {"autoApprove", "alwaysAllow", "trust"}
"""These say how another client shows or watches the server, or when it asks its user."""
_OTHER_SPELLINGS = {"httpUrl": "url", "serverUrl": "url"}
_NOT_SUPPORTED = {
    "envFile": "Name each variable under env",
    "headersHelper": "Write the headers under headers",
    "oauth": "Put a token under headers",
}


class ServerSettings(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    """Optional: `stdio`, `http`, or `sse` for the older transport."""
    command: str = ""
    """Starts a server that speaks over stdio."""
    args: list[str] = []
    """The command's arguments."""
    env: dict[str, str | int | float | Variable] = {}
    """Its variables, beside those that any script gets."""
    cwd: str | None = None
    """Where it starts. By default, in the config file's folder."""
    confined: bool = True
    """`false` gives it all the rights of your account, no undo, and only the variables in `env`. `npx` and
    `uvx` then need `PATH` and `HOME` there."""
    read_paths: list[str] = []
    """More that this server may read. A folder among its `args` is not a grant."""
    write_paths: list[str] = []
    """More that it may change."""
    url: str | Variable = ""
    """A server over Streamable HTTP, in place of a command."""
    headers: dict[str, str | Variable] = {}
    """Sent with each request to `url`."""
    disabled: bool = False
    """Leaves the server out."""
    permissions: list[str] = []
    """What a caller must hold, for all its tools."""
    requires_confirmation: bool | list[str] = False
    """`true`, or a list of its tools."""
    cacheable: list[str] = []
    """A list of its tools. The server's own hints cache nothing."""
    start_timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 10
    """Seconds in which it must list its tools. A runtime's start waits that long at most."""
    shared: bool = False
    """All users share one connection or process. Set it for a server that cannot run twice."""
    idle_timeout: Annotated[float, msgspec.Meta(gt=0, lt=1e9)] = 1800
    """Seconds until a user's own idle connection or process is closed."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either a command or a url")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError("The type stdio goes with a command, and the others with a url")
        if self.headers if self.command else self.args or self.env or self.cwd:
            raise ValueError("args, env and cwd go with a command, and headers with a url")
        if (self.read_paths or self.write_paths) and not (self.command and self.confined):
            raise ValueError("read_paths and write_paths go with a command that is confined")


def read_settings(name: str, written: Mapping[str, Any], workspace: str) -> tuple[ServerSettings, str]:
    """Also gives the reason why this one server cannot be used, if its entry needs another client.

    An unknown key is such a reason, and is never passed over, since it may be meant to guard a tool.
    """
    known = ServerSettings.__struct_fields__
    stated = {_OTHER_SPELLINGS.get(key, key): value for key, value in written.items()}
    problems = [f"Skillyard has no {key}. {fix}." for key, fix in _NOT_SUPPORTED.items() if stated.get(key)]
    for key in stated:
        if key not in (*known, *_FOR_OTHER_CLIENTS, *_NOT_SUPPORTED):
            problems.append(f"There is no key {key!r}.{did_you_mean(str(key), known) or ' Remove it.'}")
    own = {key: value for key, value in stated.items() if key in known}
    places = {"${workspaceFolder}": workspace, "${userHome}": os.path.expanduser("~")}
    try:
        settings = msgspec.convert(_with_places(own, places), ServerSettings)
    except msgspec.ValidationError as error:
        raise ValueError(" ".join([f"mcp_servers.{name}: {error}.", *problems])) from error
    if asked := re.search(r"\$\{input:[^{}]*\}", str(own)):
        problems.append(f"only VS Code can ask for {asked[0]}. Write ${{NAME}} there, and set that variable.")
    try:
        settings = _with_paths_filled_in(settings)
    except ValueError as error:
        problems.append(f"{error}.")
    return settings, " ".join(problems)


def filled_in(text: str, values: Mapping[str, str], left_alone: Container[str] = ()) -> str:
    """The text with each `${NAME}` replaced. Raises ValueError for one that is not set and has no default."""

    def value_of(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name in left_alone:
            return found[0]
        if name not in values and default is None:
            raise ValueError(f"its config names the variable {name}, which is not set. Set it")
        return values.get(name) or default or ""

    return VARIABLE.sub(value_of, text)


def _with_paths_filled_in(settings: ServerSettings) -> ServerSettings:
    """The other keys may hold secrets, so `TransportOpener` fills those in and hides them."""
    return msgspec.structs.replace(
        settings,
        command=filled_in(settings.command, os.environ),
        cwd=settings.cwd and filled_in(settings.cwd, os.environ),
        read_paths=[filled_in(path, os.environ) for path in settings.read_paths],
        write_paths=[filled_in(path, os.environ) for path in settings.write_paths],
    )


def moved_to(settings: ServerSettings, common: str, own: str) -> ServerSettings:
    """The entry for a user whose workspace is `own`. Its code, and the paths that it opens, stay the same."""
    base = os.path.realpath(settings.cwd or common)

    def fixed(path: str) -> str:
        return os.path.join(base, os.path.expanduser(path))

    def moved(word: str) -> str:
        return re.sub(rf"(?<![^=:]){re.escape(common)}(?![^/])", lambda _: own, word)

    return msgspec.structs.replace(
        settings,
        command=fixed(settings.command) if settings.cwd and os.sep in settings.command else settings.command,
        args=[fixed(word) if os.path.isfile(fixed(word)) else moved(word) for word in settings.args],
        env={key: moved(value) if isinstance(value, str) else value for key, value in settings.env.items()},
        cwd=None if base == common else base,
        read_paths=list(map(fixed, settings.read_paths)),
        write_paths=list(map(fixed, settings.write_paths)),
    )


def _with_places(value: Any, places: dict[str, str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_places(inner, places) for key, inner in value.items() if inner is not None}
    if isinstance(value, list | tuple):
        return [_with_places(inner, places) for inner in value]
    for mark, place in places.items() if isinstance(value, str) else ():
        value = value.replace(mark, place)
    return value
