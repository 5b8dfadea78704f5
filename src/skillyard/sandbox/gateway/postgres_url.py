"""A PostgreSQL URL, as libpq reads it."""

import getpass
import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import unquote

from skillyard.sandbox.gateway.trust import Trust
from skillyard.skills.errors import SkillUnavailableError

_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:/]*?)(?::(?P<password>[^/]*))?@)?"
    r"(?P<hosts>[^/?@]*)(?:/(?P<dbname>[^?@]*))?(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")
_CHOICES = {
    "sslmode": ("prefer", "disable", "allow", "require", "verify-ca", "verify-full"),
    "channel_binding": ("prefer", "disable", "require"),
    "gssencmode": ("prefer", "disable"),
}
"""The first of each is the default."""
_TLS_FILES = ("sslrootcert", "sslcert", "sslkey", "sslpassword")
_WITHOUT_EFFECT = re.compile(r"keepalives\w*|tcp_user_timeout|target_session_attrs|sslsni|sslnegotiation")
"""libpq's own options that change nothing for one read-only query. Any other goes to the server."""
_USUAL_SOCKETS = ("/var/run/postgresql", "/tmp")


@dataclass(frozen=True)
class ServerUrl:
    servers: list[tuple[str, int]]
    """Each a host, or the folder of a Unix socket, with its port."""
    startup: dict[str, str]
    """The user, the database and settings of the session."""
    timeout: float
    sslmode: str
    channel_binding: str
    password: str = field(repr=False)
    tls_files: dict[str, str] = field(repr=False)

    def tls_context(self, trust: Trust) -> ssl.SSLContext:
        files, root = self.tls_files, self.tls_files.get("sslrootcert", "")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.sslmode == "verify-full"
        try:
            if root and root != "system":
                context.load_verify_locations(os.path.expanduser(root))
            elif self.sslmode.startswith("verify"):
                context.load_verify_locations(cadata=trust.authorities())
            else:
                context.verify_mode = ssl.CERT_NONE
            if certificate := files.get("sslcert"):
                key = os.path.expanduser(files.get("sslkey", certificate))
                context.load_cert_chain(os.path.expanduser(certificate), key, files.get("sslpassword", ""))
        except OSError as error:
            raise SkillUnavailableError(
                f"A file in the URL's sslrootcert, sslcert or sslkey cannot be used: {error.strerror}"
            ) from None
        return context


def parse_server_url(url: str) -> ServerUrl:
    """No error repeats a part of the URL, which holds a password."""
    if not (parts := _URL.fullmatch(url)):
        raise _unusable("is no URL of the form postgresql://USER:PASSWORD@HOST/DATABASE, with / as %2F")
    stated = {name: unquote(parts[name]) for name in ("user", "password", "dbname") if parts[name]}
    for pair in filter(None, (parts["query"] or "").split("&")):
        name, _, value = pair.partition("=")
        stated[unquote(name)] = unquote(value)
    if stated.get("sslrootcert") == "system":
        stated.setdefault("sslmode", "verify-full")
    chosen = {name: stated.pop(name, choices[0]) for name, choices in _CHOICES.items()}
    for name, choices in _CHOICES.items():
        if chosen[name] not in choices:
            raise _unusable(f"has a {name} that is not one of: {', '.join(choices)}")
    try:
        timeout = max(float(stated.pop("connect_timeout", 10)), 0) or 100
        servers = _servers(
            stated.pop("host", unquote(parts["hosts"])), stated.pop("port", ""), parts["hosts"]
        )
    except ValueError:
        raise _unusable("has a port or a connect_timeout that is no number") from None
    password, user = stated.pop("password", ""), stated.pop("user", "") or getpass.getuser()
    files = {name: stated.pop(name) for name in _TLS_FILES if name in stated}
    startup = {"user": user, "database": stated.pop("dbname", user)}
    startup |= {name: value for name, value in stated.items() if not _WITHOUT_EFFECT.fullmatch(name)}
    startup["client_encoding"] = "UTF8"
    return ServerUrl(servers, startup, timeout, chosen["sslmode"], chosen["channel_binding"], password, files)


def _servers(hosts: str, port: str, before_path: str) -> list[tuple[str, int]]:
    # In postgresql://:5433/shop?host=/run/db the port stands apart from its host.
    usual_port = port or (before_path[1:] if before_path.startswith(":") else "") or 5432
    servers = []
    for found in filter(None, map(_HOST.fullmatch, hosts.split(","))):
        host = found["host"] if found["host"].startswith("/") else found["host"].lower()
        servers += [(one, int(found["port"] or usual_port)) for one in ([host] if host else _USUAL_SOCKETS)]
    return servers


def _unusable(reason: str) -> SkillUnavailableError:
    return SkillUnavailableError(f"SKILLYARD_POSTGRES_URL {reason}. Mend it where Skillyard starts.")
