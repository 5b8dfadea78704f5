"""Serve the skills and the console over HTTP, and reload packs as they change.

skillyard serve
curl -H "Authorization: Bearer $SKILLYARD_TOKEN" http://127.0.0.1:8000/v1/skills

The token is SKILLYARD_TOKEN, or one of the config's user_tokens. With neither, one is made and shown.
"""

import os
import secrets
import socket
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from skillyard.cli import output
from skillyard.cli.startup import as_invalid, config_from, open_runtime
from skillyard.servers.event_loop import on_stop_signals, run
from skillyard.servers.http import HttpApp
from skillyard.servers.http.console_files import CONSOLE
from skillyard.servers.http.gate import is_loopback
from skillyard.servers.http.server import Server, listen
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import TOKEN_VARIABLE
from skillyard.skills.errors import SkillValidationError
from skillyard.skills.hosts import with_port


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="the port; 0 takes a free one (default: 8000)")
    add("--no-auth", action="store_true", help="ask for no token; on a loopback address alone")
    add("--server-name", action="append", default=[], metavar="NAME", help="a host name that clients use")
    add("--allow-origin", action="append", default=[], metavar="ORIGIN", help="a web origin that may call")


def execute(args: Namespace) -> None:
    if not 0 <= args.port < 1 << 16:
        raise SkillValidationError("--port takes a number from 0 to 65535.")
    if args.no_auth and not is_loopback(args.host):
        raise SkillValidationError(
            f"--no-auth would open every skill to whoever reaches {args.host!r}. Drop it, or drop --host."
        )
    config = config_from(args)
    # Taken out of the environment, so that no pack can be granted it and no child inherits it.
    token = os.environ.pop(TOKEN_VARIABLE, "").strip()
    is_generated = not (token or config.user_tokens or args.no_auth)
    if is_generated:
        token = secrets.token_urlsafe(32)
    log_file = os.path.realpath("/dev/stderr")
    config = replace(
        config,
        server_names=[*config.server_names, *args.server_name, *([] if ":" in args.host else [args.host])],
        allowed_origins=[*config.allowed_origins, *args.allow_origin],
        # `skillyard serve 2> serve.log` puts the token where scripts could read it.
        secret_paths=[*config.secret_paths, *([log_file] if os.path.isfile(log_file) else [])],
    )
    with listen(args.host, args.port) as listener:
        run(_serve(config, listener, token, is_generated, args))


async def _serve(
    config: SkillsConfig, listener: socket.socket, token: str, is_generated: bool, args: Namespace
) -> None:
    async with open_runtime(config) as runtime:
        with as_invalid():
            app = HttpApp(runtime, token=token, auth=not args.no_auth, cli_options=_options(args), files=True)
            server = Server(app)
        on_stop_signals(server.stop)
        await runtime.watch()
        if is_generated:
            output.note(f"Token: {token}\nIt lasts until the server stops. Set {TOKEN_VARIABLE} to keep one.")
        host, port = listener.getsockname()[:2]
        output.note(f"Serving on http://{with_port(host, port)}")
        # Browsers do not open the address that stands for every interface.
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        output.note(f"Console: http://{with_port(reachable, port)}{CONSOLE}")
        await server.serve([listener])


def _options(args: Namespace) -> list[tuple[str, str]]:
    """Those that a config does not show. Every user of the console sees them."""
    options = [("--config", os.path.abspath(args.config))] if args.config else []
    options += [("--limit", f"{key}={value:.12g}") for key, value in args.limit]
    if args.nats:
        from skillyard.skills.nats import nats_settings

        options.append(("--nats", nats_settings(args.nats).public_url()))
    return options
