"""The options that every command takes."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from skillyard.skills.config_checks import LIMITS
from skillyard.skills.errors import did_you_mean


def add_shared_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("options of every command").add_argument
    add(
        "--skills",
        action="append",
        default=[],
        metavar="DIR",
        help="a pack, or a folder of packs; repeatable (default: .agents/skills and .claude/skills, here, "
        "in the workspace and in your home folder)",
    )
    add("--workspace", metavar="DIR", help="the folder that skills work in (default: the current one)")
    add("--config", metavar="FILE", help="a YAML file of settings, to which these options add")
    add(
        "--builtin",
        action="append",
        default=[],
        metavar="NAME",
        help="also load a built-in that is off, such as code_execute",
    )
    add(
        "--permit",
        action="append",
        default=[],
        metavar="PERMISSION",
        help="give every caller a permission that a skill needs",
    )
    add(
        "--allow-network",
        action="append",
        default=[],
        type=_network_grant,
        metavar="PACK[:HOST]",
        help="let a pack reach one host, such as weather:api.example.com or db:localhost:5432, or with no "
        "host all public addresses",
    )
    add(
        "--secret",
        action="append",
        default=[],
        type=_secret_grant,
        metavar="PACK:NAME@HOST",
        help="let a pack use the key in your variable NAME at that host, without ever seeing it",
    )
    add(
        "--allow-host",
        action="append",
        default=[],
        type=_host,
        metavar="HOST",
        help="let the web skills reach a private or loopback host, such as localhost:8080",
    )
    add(
        "--allow-env",
        action="append",
        default=[],
        type=_variable_grant,
        metavar="PACK:NAME",
        help="give a pack the real value of an environment variable",
    )
    add(
        "--limit",
        action="append",
        default=[],
        type=_limit,
        metavar="KEY=N",
        help=f"replace a limit of every skill: {', '.join(LIMITS)}",
    )
    add("--nats", metavar="URL", help="the NATS server on which workers serve their packs")
    add("--unconfined", action="store_true", help="where the system cannot confine skills, run them anyway")
    add("--verbose", action="store_true", help="write the debug log, with tracebacks, to stderr")


def add_caller_option(parser: ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ID", help="call as this user, with that user's permissions")


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for errors too")


def _host(text: str) -> str:
    from skillyard.skills.hosts import parse_host

    return _checked_by(parse_host, text)


def _network_grant(text: str) -> str:
    from skillyard.skills.grants import parse_network_grant

    return _checked_by(parse_network_grant, text)


def _checked_by(parse: Callable[[str], object], text: str) -> str:
    """argparse shows the message of an ArgumentTypeError, but not that of a ValueError."""
    try:
        parse(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from error
    return text


def _secret_grant(text: str) -> tuple[str, dict[str, object]]:
    """An entry of the config's `secrets`."""
    from skillyard.skills.secret_settings import VARIABLE_NAME

    pack, _, rest = text.partition(":")
    name, _, host = rest.partition("@")
    if not (pack and VARIABLE_NAME.fullmatch(name) and host):
        raise ArgumentTypeError(
            "write PACK:NAME@HOST, such as weather:API_KEY@api.example.com. The value comes from your shell"
        )
    return text, {"host": host if "://" in host else _host(host), "packs": [pack], "variable": name}


def _variable_grant(text: str) -> tuple[str, str]:
    pack, _, name = text.partition(":")
    if not pack or not name or "=" in name:
        # The text is not repeated, since someone who writes NAME=VALUE has put a secret in it.
        raise ArgumentTypeError("write PACK:NAME, such as weather:API_KEY. The value comes from your shell")
    return pack, name


def _limit(text: str) -> tuple[str, float]:
    key, _, written = text.partition("=")
    if key not in LIMITS:
        raise ArgumentTypeError(
            f"there is no limit {key!r}.{did_you_mean(key, LIMITS)} The limits are: {', '.join(LIMITS)}"
        )
    try:
        if 0 < (number := float(written) if key == "timeout" else int(written)) < 1e9:
            return key, number
    except ValueError:
        pass
    kind = "a number of seconds" if key == "timeout" else "a whole number"
    raise ArgumentTypeError(f"{key} takes {kind} above zero and below a billion, such as {key}=500")
