"""Everything that an operator decides."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import msgspec

from skillyard.skills.definition import LIMIT_UNITS
from skillyard.skills.errors import did_you_mean

Location: TypeAlias = str | os.PathLike[str]

DEFAULT_BUILTINS = "default"
"""In `builtin_skills`, all that are not opt-in."""

_PATH_KEYS = ("workspace", "state_dir", "audit_dir")
_PATH_LIST_KEYS = ("skill_paths", "read_paths", "write_paths", "secret_paths")


@dataclass(frozen=True, kw_only=True)
class SkillsConfig:
    name: str = "skillyard"
    """Tells this runtime from others in the log."""
    skill_paths: Sequence[Location] = ()
    """Packs, or folders that hold packs."""
    auto_discover: bool = False
    """Also load the packs in the workspace's usual folders, and those that installed packages advertise."""
    enable_builtin: bool = False
    builtin_skills: Sequence[str] | None = None
    """Built-in skills or packs to load. None, like the name "default", loads all that are not opt-in."""
    mcp_servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    """By pack name, an MCP server's `command` or `url`, and its settings. Such a server is not confined."""
    nats: str | Mapping[str, Any] = field(default="", repr=False)
    """The NATS server on which workers serve packs: its URL, or `url` with credentials and TLS files."""

    workspace: Location | None = None
    """Where path arguments resolve. None is the current folder, unless that is `/` or the home folder."""
    read_paths: Sequence[Location] = ()
    write_paths: Sequence[Location] = ()
    secret_paths: Sequence[Location] = ()
    """Closed to every skill, beside the usual names such as `.env`."""
    allow_network: Sequence[str] = ()
    """Packs whose request for the network is granted."""
    allow_env: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By pack, the host variables that it may have if it requests them."""

    allow_hosts: Sequence[str] = ()
    """Private, loopback and link-local hosts that the built-in web skills may reach."""
    rate_limits: Mapping[str, float] = field(default_factory=dict)
    """By host or `*`, the requests that the web skills may send in a second."""
    max_response_mb: float = 20
    max_download_mb: float = 200
    trusted_certificates: str | Mapping[str, str] = ""
    """Authorities that the web skills trust beside the system's, as PEM text."""
    secrets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    """By name, credentials that the web skills send to one host."""
    backup_keys: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    """By name, an age `identity`, `recipient` or `passphrase` for backups."""
    web_search: Mapping[str, Any] = field(default_factory=dict, repr=False)
    model_endpoint: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The OpenAI-compatible API through which built-in skills write, summarise and translate."""

    enforce_permissions: bool = True
    anonymous_permissions: Sequence[str] = ()
    """What every caller holds, with or without a user id."""
    user_permissions: Mapping[str, Sequence[str]] = field(default_factory=dict)

    default_timeout_seconds: float = 30.0
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By skill, pack or `*`: a timeout or limits that replace the skill's own."""
    max_retries: int = 2
    max_concurrent_executions: int = 10
    user_limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By user or `*`: how often it may call, and how many of its calls may run or wait."""

    cache_enabled: bool = True
    cache_ttl_seconds: float = 300.0
    cache_limit_mb: int = 64
    cache_backend: str = "in_memory"
    redis_url: str | Mapping[str, str] = field(default="redis://localhost:6379/0", repr=False)

    search_model: str | None = None
    """An embedding model on the hub or in a folder. None uses the default one if it is downloaded."""
    language_models: Mapping[str, str] = field(default_factory=dict)
    """For `sentiment`, `entities` or `translation`: a model on the hub, a folder, or `none`."""

    max_listed_skills: int = 40
    """Past this many, a model gets tools that search for skills and call them, in place of the list."""
    max_result_bytes: int = 40_000
    """Past this size, a model gets a preview of an output and a handle."""
    handle_ttl_seconds: float = 3600.0
    handle_limit_mb: float = 256

    max_workers: int = 16
    worker_idle_seconds: float = 60.0
    namespaces: bool = True
    """Use Linux namespaces where the kernel gives them. Every rule also holds without."""
    unconfined: bool = False
    """Where the system cannot confine skills, run them all the same."""
    state_dir: Location | None = None
    """Skillyard's own files, which no skill can reach. None is the user's cache folder."""

    audit: bool | None = None
    """Keep an audit log. None keeps one if `audit_dir` is set."""
    audit_dir: Location | None = None
    audit_limit_mb: float = 250

    user_tokens: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By user, the bearer token that makes a request that user's."""
    server_names: Sequence[str] = ()
    """Host names by which clients may reach the server, beside `localhost` and addresses."""
    allowed_origins: Sequence[str] = ()
    """Web origins, such as `https://app.example.com`, whose pages may call the server."""
    max_request_mb: float = 16
    max_queued_requests: int = 256
    """Requests that may wait, beside the `max_concurrent_executions` that run."""
    upload_timeout_seconds: float = 60.0
    drain_seconds: float = 30.0
    """How long a server that is told to stop lets its calls go on."""

    def __post_init__(self) -> None:
        lists = (*_PATH_LIST_KEYS, "builtin_skills", "allow_network", "allow_hosts", "anonymous_permissions")
        named = {key: getattr(self, key) for key in (*lists, "server_names", "allowed_origins")}
        named |= {**self.allow_env, **self.user_permissions}
        for key, value in named.items():
            if isinstance(value, str | os.PathLike):
                raise TypeError(f"{key} takes a list: write [{os.fspath(value)!r}].")
        positive = ("default_timeout_seconds", "max_concurrent_executions", "cache_ttl_seconds")
        of_requests = ("max_request_mb", "upload_timeout_seconds")
        for key in (*positive, *of_requests, "cache_limit_mb", "max_workers", "worker_idle_seconds"):
            if not getattr(self, key) > 0:
                raise ValueError(f"{key} must be above zero.")
        for key in ("max_retries", "max_queued_requests", "drain_seconds"):
            if not getattr(self, key) >= 0:
                raise ValueError(f"{key} cannot be negative.")
        least = {"max_listed_skills": 0, "max_result_bytes": 1000}
        for key, floor in (least | {"handle_ttl_seconds": 1, "handle_limit_mb": 1}).items():
            if not getattr(self, key) >= floor:
                raise ValueError(f"{key} must be at least {floor}.")
        for key in ("max_response_mb", "max_download_mb"):
            if not getattr(self, key) > 0:
                raise ValueError(f"{key} must be above zero.")
        if not all(rate >= 1 / 3600 for rate in self.rate_limits.values()):
            raise ValueError("rate_limits are requests a second, and must allow at least one an hour.")
        for host in (*self.allow_hosts, *self.rate_limits.keys() - {"*"}):
            from skillyard.skills.hosts import parse_host

            parse_host(host)
        if self.cache_backend not in ("in_memory", "redis"):
            raise ValueError(f"There is no cache_backend {self.cache_backend!r}. Use 'in_memory' or 'redis'.")
        for kind in self.language_models.keys() - {"sentiment", "entities", "translation"}:
            raise ValueError(f"language_models has no {kind!r}. Use sentiment, entities or translation.")
        if not self.audit_limit_mb >= 0.01:
            raise ValueError("audit_limit_mb must be at least 0.01.")
        if self.user_limits:
            from skillyard.skills.user_limits import parse_user_limits

            parse_user_limits(self.user_limits)
        self.nats_secrets()
        known = ("timeout", *LIMIT_UNITS)
        for key in {key for limits in self.limits.values() for key in limits}.difference(known):
            raise ValueError(f"There is no limit {key!r}. The limits are: {', '.join(known)}.")

    @classmethod
    def from_mapping(cls, settings: object, base: Path) -> Self:
        """A config from a parsed file, whose relative paths start at `base`."""
        if not isinstance(settings, dict):
            raise ValueError("A config must be a mapping of keys to values.")
        hints: dict[str, Any] = {entry.name: entry.type for entry in fields(cls)}
        hints |= dict.fromkeys(_PATH_KEYS, str | None) | dict.fromkeys(_PATH_LIST_KEYS, list[str])
        values = {}
        for key, value in settings.items():
            if key not in hints:
                raise ValueError(f"There is no config key {key!r}.{did_you_mean(str(key), hints)}")
            try:
                values[key] = value = msgspec.convert(value, hints[key])
            except msgspec.ValidationError as error:
                raise ValueError(f"Config key {key!r}: {error}.") from error
            if key in _PATH_LIST_KEYS:
                values[key] = [base / os.path.expanduser(path) for path in value]
            elif key in _PATH_KEYS and value is not None:
                values[key] = base / os.path.expanduser(value)
        for kind, source in values.get("language_models", {}).items():
            if source.startswith("."):
                values["language_models"][kind] = os.path.abspath(base / source)
        for server in values.get("mcp_servers", {}).values():
            if "command" in server:
                server["cwd"] = str(base / os.path.expanduser(str(server.get("cwd", ""))))
        if isinstance(nats := values.get("nats"), dict):
            for key, path in nats.items():
                if str(key).endswith("_file") and path and isinstance(path, str):
                    nats[key] = str(base / os.path.expanduser(path))
        return cls(**values)

    @classmethod
    def from_file(cls, path: Location) -> Self:
        from skillyard.skills.yamlfile import read_yaml

        file = Path(path).absolute()
        try:
            config = cls.from_mapping(read_yaml(file) or {}, file.parent)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        # It holds the grants, so no skill may read or change it.
        return replace(config, secret_paths=[*config.secret_paths, file])

    def limits_for(self, *names: str | None) -> dict[str, Any]:
        """The fields of a definition that `limits` replaces, for a pack's name and then a skill's."""
        stated = {
            key: value for name in ("*", *names) for key, value in self.limits.get(name or "", {}).items()
        }
        timeout = {"timeout_seconds": stated.pop("timeout")} if "timeout" in stated else {}
        return timeout | {key: int(value) for key, value in stated.items()}

    def settings_for(self, keys: Sequence[str]) -> dict[str, Any]:
        """What a built-in pack gets as `context.settings`."""
        return {key: _with_variables(getattr(self, key)) for key in keys}

    def audit_folder(self) -> Path:
        if self.audit_dir is not None:
            return Path(self.audit_dir).expanduser().resolve()
        if self.state_dir is not None:
            return (self.state_folder() / "audit").resolve()
        from platformdirs import user_state_path

        return (user_state_path("skillyard") / "audit").resolve()

    def nats_secrets(self) -> list[str]:
        """The files that let their holder into NATS. Raises ValueError for a bad `nats`."""
        if not self.nats:
            return []
        from skillyard.skills.nats import nats_settings

        return nats_settings(self.nats).files()

    def state_folder(self) -> Path:
        if self.state_dir is not None:
            return Path(self.state_dir).expanduser().resolve()
        from platformdirs import user_cache_path

        return user_cache_path("skillyard").resolve()


def _with_variables(value: Any) -> Any:
    """Each `{env: NAME}` becomes that variable. One that is not set stays, so that a pack can name it."""
    if not isinstance(value, Mapping):
        return value
    if value.keys() == {"env"} and (found := os.environ.get(str(value["env"]), "").strip()):
        return found
    return {key: _with_variables(inner) for key, inner in value.items()}
