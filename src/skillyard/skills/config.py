"""Everything that an operator decides."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from skillyard.skills.config_checks import PATH_LIST_KEYS, check_config, converted
from skillyard.skills.config_variables import variables_in
from skillyard.skills.definition import TOKEN_VARIABLE, UNSTATED_TIMEOUT
from skillyard.skills.errors import did_you_mean

Location: TypeAlias = str | os.PathLike[str]

DEFAULT_BUILTINS = "default"
"""In `builtin_skills`, all that are not opt-in."""
WORKSPACE_PACK = "workspace"
"""The built-in pack with the shell, and the permission that its callers need."""

_PATH_KEYS = ("workspace", "state_dir", "audit_dir")


def own_config_folder() -> Path:
    """Where `skillyard setup` keeps the user's grants."""
    from platformdirs import user_config_path

    return user_config_path("skillyard").resolve()


class _GathersBuiltinSettings(type):
    """Lets a setting of the built-in packs be a keyword of its own, in subclasses and `replace` too."""

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        config_class: Any = cls
        known = [entry.name for entry in fields(config_class)]
        if others := {key: keywords.pop(key) for key in list(keywords) if key not in known}:
            from skillyard.skills.builtin_settings import builtin_properties

            if unknown := next((key for key in others if key not in builtin_properties()), None):
                hint = did_you_mean(unknown, [*known, *builtin_properties()])
                raise TypeError(f"There is no config key {unknown!r}.{hint}")
            keywords["builtin_settings"] = {**keywords.get("builtin_settings", {}), **others}
        return super().__call__(*args, **keywords)


@dataclass(frozen=True, kw_only=True)
class SkillsConfig(metaclass=_GathersBuiltinSettings):
    """docs/reference/configuration.md is generated from these keys, their docstrings and their headings."""

    # Skills
    name: str = "skillyard"
    """Tells this runtime from others in the log, and in a shared cache."""
    skill_paths: Sequence[Location] = ()
    """Packs, or folders that hold packs."""
    auto_discover: bool = False
    """Also loads the packs [found in the workspace and in installed packages](other-apis.md#discovery)."""
    enable_builtin: bool = False
    """Loads the [built-in skills](../built-in-skills.md). On the command line it is on."""
    builtin_skills: Sequence[str] | None = None
    """The built-in skills or packs to load. Unset is `[default]`, which stands for all but
    [`code_execute`, `http_request` and `workspace`](../built-in-skills.md#packs-that-you-turn-on)."""
    mcp_servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    """By pack name, an [MCP server](tools.md#an-mcp-server-as-a-pack) whose tools become skills."""
    nats: str | Mapping[str, Any] = field(default="", repr=False)
    """The NATS server on which [workers](deployment.md#workers-on-other-machines) serve packs: a URL, or
    [`url` with credentials and TLS files](deployment.md#credentials-and-tls)."""
    search_model: str | None = None
    """The [embedding model](#local-models), or `none`. Unset is the default one, once it is downloaded."""
    pack_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    """By pack, the [settings](packs.md#settings) that its pack.yaml declares."""
    builtin_settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """[Settings](#settings-of-the-built-in-packs) for every built-in pack that takes them. Each may also be
    written as a key of the config itself."""
    state_dir: Location | None = None
    """One folder for all of Skillyard's own files. Unset uses your [state and cache
    folders](../start.md#where-things-lie)."""

    # Grants
    workspace: Location | None = None
    """Where path arguments resolve and scripts work. Unset is the current folder, unless that is `/`, the
    home folder or one above it."""
    read_paths: Sequence[Location] = ()
    """More files and folders that path arguments and scripts may read."""
    write_paths: Sequence[Location] = ()
    """More files and folders that they may write. Naming a protected path opens it."""
    secret_paths: Sequence[Location] = ()
    """Paths that are closed to every skill, beside the [usual names](sandbox.md#the-workspace). A config file
    adds itself."""
    secret_depth: int | None = None
    """How many folders down from the top of a grant those names are closed. Unset is all the way. A number
    starts calls sooner in a very large tree, and leaves deeper secrets readable."""
    saved_grants: bool = False
    """Also gives packs the hosts and keys that you [granted in `setup`](skill-folders.md#hosts-and-keys). On
    the command line it is on."""
    allow_env: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By pack, the host variables whose real values it gets. They are hidden in its results and logs."""

    # Network
    allow_network: Sequence[str] = ()
    """Each is `PACK:HOST[:PORT]` for [that host](network.md), or `PACK` for all public addresses."""
    secrets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    """By name, [keys](network.md#keys) that are bound to a host, and that skills use but never see."""
    allow_hosts: Sequence[str] = ()
    """Private, loopback and link-local hosts that the built-in web skills may reach. `--allow-host` adds to
    it."""
    trusted_certificates: str | Mapping[str, str] = ""
    """More certificate authorities, as PEM text, for the gateway and for skills."""
    proxy: str | Mapping[str, str] = field(default="", repr=False)
    """A [company's proxy](network.md#company-proxies): a URL, `{env: NAME}` or `none`. Unset follows
    `HTTPS_PROXY` and its like."""
    no_proxy: Sequence[str] = ()
    """Hosts, domains and ranges that are reached directly, beside those in `NO_PROXY`."""

    # Callers
    enforce_permissions: bool = True
    """A skill's `permissions` must be held by its caller."""
    anonymous_permissions: Sequence[str] = ()
    """The permissions that every caller holds, with or without a user id."""
    user_permissions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By user id, the permissions that the user holds. `*` holds all. `executor.permissions.grant` and
    `revoke` change them while running."""

    # Calls
    default_timeout_seconds: float = UNSTATED_TIMEOUT
    """The timeout of skills that state none. Until it is set, scripts get 300, so that a build can finish."""
    limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By skill, pack or `*`: a `timeout` or [limits](packs.md#options-of-a-skill) that replace the skill's
    own. The most specific wins."""
    max_retries: int = 2
    """How often a call is tried again after an error that is marked retryable."""
    max_concurrent_executions: int = 10
    """How many calls run at once. Further ones wait their turn, before their deadline starts."""
    cache_enabled: bool = True
    """Remembers the results of `cacheable` skills."""
    cache_ttl_seconds: float = 300.0
    """How long a cached result is used."""
    cache_backend: str = "in_memory"
    """`redis` also [shares results](deployment.md#a-shared-cache) with other processes."""
    redis_url: str | Mapping[str, str] = field(default="redis://localhost:6379/0", repr=False)
    """That Redis: also `rediss://` and `unix://`, or `{env: NAME}`."""
    cache_limit_mb: int = 64
    """Memory for cached results. Past it, the least recently used ones go."""

    # Models
    max_listed_skills: int = 40
    """Past this many, a model finds skills [by search](tools.md#many-skills), the built-ins first."""
    max_result_bytes: int = 40_000
    """An output past this size becomes a preview and a handle. It is also the size of a page, and at least
    1,000."""
    handle_ttl_seconds: float = 3600.0
    """How long a handle can be used."""
    handle_limit_mb: float = 256
    """Disk for all handles, under `state_dir`. Past it, whoever holds most loses the oldest."""

    # Undo
    undo_limit_mb: float = 5000
    """Disk for what [undoes changes](sandbox.md#the-record-of-changes). Past it, whoever holds most loses the
    oldest. A call whose changes alone need more is refused."""
    undo_days: float = 30
    """How long a change can be undone."""

    # Audit and users
    audit: bool | None = None
    """Keeps the [audit log](deployment.md#the-audit-log). Unset is on for every command, and in a program if
    `audit_dir` is set."""
    audit_dir: Location | None = None
    """A folder for the log alone, which no skill can reach. Unset is `audit` under `state_dir` if that is
    set, and else under the user's state folder."""
    audit_limit_mb: float = 250
    """Disk for the log. Past it, the oldest file goes."""
    user_limits: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By user or `*`, [how often it may call and how many calls it may have
    open](deployment.md#limits-for-each-user)."""

    # Serving
    user_tokens: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By user, the bearer token that makes an [HTTP request](http.md) that user's."""
    shared_workspace: bool = False
    """Lets all the users of `user_tokens` work in one workspace. Otherwise each has [their
    own](../team.md#each-users-workspace)."""
    server_names: Sequence[str] = ()
    """Host names by which clients may reach the server, beside `localhost` and addresses. `*` is any."""
    allowed_origins: Sequence[str] = ()
    """Web origins whose pages may call the server."""
    max_request_mb: float = 16
    """The largest body of a request. All bodies in progress may take 16 times as much."""
    upload_timeout_seconds: float = 60.0
    """The time for a body to arrive. A connection that sends no whole request head is closed after one to two
    times this."""
    max_queued_requests: int = 256
    """How many requests may be in progress beyond `max_concurrent_executions`."""
    workspace_quota_mb: float = 10_240
    """An [upload](http.md#files) is refused if it would take its workspace past this size."""
    job_ttl_seconds: float = 604_800
    """How long the result of a [job](http.md#jobs) is kept. The default is a week."""
    job_limit_mb: float = 1024
    """Disk for the results of all jobs. Past it, whoever holds most loses the oldest."""
    drain_seconds: float = 30.0
    """How long calls may go on after SIGTERM, SIGHUP or Ctrl-C. A second signal ends them at once."""

    # The shell
    max_shell_sessions: int = 16
    """How many [sessions](sandbox.md#sessions) all users together may have open. They do not count as
    workers."""
    shell_idle_seconds: float = 1800.0
    """How long a session is kept after its last command."""
    home_limit_mb: float = 4096
    """Disk for the [lasting HOME](sandbox.md#home) of one pack, user and workspace."""

    # Workers
    max_workers: int = 16
    """How many confined processes are kept. Past it, an idle one ends, or the call waits within its deadline.
    Nested calls may reach four times as many, since their callers hold workers."""
    worker_idle_seconds: float = 60.0
    """How long an idle worker is kept. Its pack's warm interpreter is kept twice as long."""
    namespaces: bool = True
    """Uses Linux namespaces where the kernel gives them."""
    unconfined: bool = False
    """Where the system cannot confine skills, runs them anyway."""

    def __post_init__(self) -> None:
        check_config(self)

    @classmethod
    def from_mapping(cls, settings: object, base: Path) -> Self:
        """A config from a parsed file, whose relative paths start at `base`."""
        if not isinstance(settings, dict):
            raise ValueError("A config must be a mapping of keys to values.")
        hints: dict[str, Any] = {entry.name: entry.type for entry in fields(cls)}
        hints |= dict.fromkeys(_PATH_KEYS, str | None) | dict.fromkeys(PATH_LIST_KEYS, list[str])
        values: dict[str, Any] = {}
        others = {str(key): value for key, value in settings.items() if key not in hints}
        if others:
            from skillyard.skills.builtin_settings import builtin_properties

            if unknown := [key for key in others if key not in builtin_properties()]:
                hint = did_you_mean(unknown[0], [*hints, *builtin_properties()])
                raise ValueError(f"There is no config key {unknown[0]!r}.{hint}")
        for key in filter(hints.__contains__, settings):
            values[key] = value = converted(key, settings[key], hints[key])
            if key in PATH_LIST_KEYS:
                values[key] = [base / os.path.expanduser(path) for path in value]
            elif key in _PATH_KEYS and value is not None:
                values[key] = base / os.path.expanduser(value)
        if others or values.keys() & {"builtin_settings", "pack_settings"}:
            from skillyard.skills.builtin_settings import anchored

            values["builtin_settings"] = anchored(values.get("builtin_settings", {}) | others, base)
            by_pack = values.get("pack_settings", {})
            values["pack_settings"] = {pack: anchored(stated, base) for pack, stated in by_pack.items()}
        for server in values.get("mcp_servers", {}).values():
            folder = str(server.get("cwd") or "")
            if "command" in server and not folder.startswith("${"):  # A variable there gives a whole path.
                server["cwd"] = str(base / os.path.expanduser(folder))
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

    def stated_settings(self, keys: Iterable[str]) -> dict[str, Any]:
        """Those of these keys that the config has, as its own or among `builtin_settings`."""
        stated = {**self.builtin_settings, **vars(self)}
        return {key: stated[key] for key in keys if key in stated}

    def own_variables(self) -> set[str]:
        """The host variables that hold Skillyard's own credentials, which no pack is granted."""
        credentials = [self.nats, self.redis_url, self.proxy]
        if self.builtin_settings or self.pack_settings:
            from skillyard.skills.builtin_settings import private_settings

            credentials += private_settings(self.builtin_settings, *self.pack_settings.values())
        return {TOKEN_VARIABLE, *variables_in(credentials)}

    def audit_folder(self) -> Path:
        if self.audit_dir is not None:
            return Path(self.audit_dir).expanduser().resolve()
        return (self.lasting_folder() / "audit").resolve()

    def lasting_folder(self) -> Path:
        """For what cannot be made again: `state_dir`, or the user's state folder."""
        if self.state_dir is not None:
            return self.cache_home()
        from platformdirs import user_state_path

        return user_state_path("skillyard").resolve()

    def closed_paths(self) -> list[Location]:
        """Those that no skill may reach, beside `cache_home`."""
        # Whatever this config says, other processes may keep their logs and records in the usual place.
        usual = SkillsConfig()
        closed = [*self.secret_paths, *{self.audit_folder(), usual.audit_folder(), usual.lasting_folder()}]
        closed.append(own_config_folder())
        if self.nats:
            from skillyard.skills.nats import nats_settings

            closed += nats_settings(self.nats).files()
        return closed

    def cache_home(self) -> Path:
        """For what can be made again: `state_dir`, or the user's cache folder."""
        if self.state_dir is not None:
            return Path(self.state_dir).expanduser().resolve()
        from platformdirs import user_cache_path

        return user_cache_path("skillyard").resolve()
