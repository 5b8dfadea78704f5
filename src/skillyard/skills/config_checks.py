"""Refuses a config whose values cannot work, before anything starts."""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args, get_origin

import msgspec

from skillyard.skills.config_variables import refuse_shell_variables
from skillyard.skills.definition import LIMIT_UNITS

if TYPE_CHECKING:
    from skillyard.skills.config import SkillsConfig

PATH_LIST_KEYS = ("skill_paths", "read_paths", "write_paths", "secret_paths")
_LIST_KEYS = (
    *PATH_LIST_KEYS,
    *("builtin_skills", "allow_network", "allow_hosts", "anonymous_permissions"),
    *("server_names", "allowed_origins", "no_proxy"),
)
_ABOVE_ZERO = (
    *("default_timeout_seconds", "max_concurrent_executions", "cache_ttl_seconds", "cache_limit_mb"),
    *("max_request_mb", "upload_timeout_seconds"),
    *("max_workers", "worker_idle_seconds", "undo_limit_mb", "undo_days"),
)
_LEAST = {
    "max_retries": 0,
    "max_queued_requests": 0,
    "drain_seconds": 0,
    "max_listed_skills": 0,
    "workspace_quota_mb": 0,
    "home_limit_mb": 0,
    "job_limit_mb": 0,
    "job_ttl_seconds": 0,
    "shell_idle_seconds": 0,
    "max_shell_sessions": 1,
    "max_result_bytes": 1000,
    "handle_ttl_seconds": 1,
    "handle_limit_mb": 1,
    "audit_limit_mb": 0.01,
}
_TAKE_VARIABLES = ("secrets", "trusted_certificates", "proxy", "nats", "redis_url", "pack_settings")
LIMITS = ("timeout", *LIMIT_UNITS)


def check_config(config: "SkillsConfig") -> None:
    lists = {key: getattr(config, key) for key in _LIST_KEYS}
    for key in ("allow_env", "user_permissions"):
        lists |= {f"{key}.{name}": value for name, value in getattr(config, key).items()}
    for key, value in lists.items():
        if isinstance(value, str | os.PathLike):
            raise TypeError(f"{key} takes a list: write [{os.fspath(value)!r}].")
    for key in _ABOVE_ZERO:
        if not getattr(config, key) > 0:
            raise ValueError(f"{key} must be above zero.")
    for key, least in _LEAST.items():
        if not getattr(config, key) >= least:
            raise ValueError(f"{key} must be at least {least}." if least else f"{key} cannot be negative.")
    if (config.secret_depth or 0) < 0:
        raise ValueError("secret_depth cannot be negative.")
    if config.cache_backend not in ("in_memory", "redis"):
        raise ValueError(f"There is no cache_backend {config.cache_backend!r}. Use 'in_memory' or 'redis'.")
    if unknown := {key for limits in config.limits.values() for key in limits}.difference(LIMITS):
        raise ValueError(f"There is no limit {min(unknown)!r}. The limits are: {', '.join(LIMITS)}.")
    for pack, stated in config.pack_settings.items():
        if not isinstance(stated, Mapping):
            raise TypeError(f"pack_settings.{pack} takes a mapping of the pack's settings to their values.")
    for key, value in (config.stated_settings(_TAKE_VARIABLES) | dict(config.builtin_settings)).items():
        refuse_shell_variables(key, value, "Write {env: NAME} as the whole value.")
    refuse_shell_variables("user_tokens", config.user_tokens, "Write the token itself.")
    _check_by_parsing(config)


def converted(key: str, value: object, hint: Any) -> Any:
    """A value from a file as its key's type. An error names the key in full, as in `limits.web.timeout`."""
    # msgspec does not say which entry of a mapping is at fault.
    if get_origin(hint) is Mapping and isinstance(value, dict):
        for name, inner in value.items():
            converted(f"{key}.{name}", inner, get_args(hint)[1])
    try:
        return msgspec.convert(value, hint)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at ")
        if place.startswith("`key`"):
            reason = "Its names must be text. Put one that looks like a number in quotes"
        index = "".join(re.findall(r"\[\d+\]", place))
        raise ValueError(f"Config key {key + index!r}: {reason}.") from error


def _check_by_parsing(config: "SkillsConfig") -> None:
    """Each parser is imported only by a config that needs it."""
    for host in config.allow_hosts:
        from skillyard.skills.hosts import parse_host

        parse_host(host)
    for grant in config.allow_network:
        from skillyard.skills.grants import parse_network_grant

        parse_network_grant(grant)
    if config.secrets:
        from skillyard.skills.secret_settings import check_secrets

        check_secrets(config.secrets, config.own_variables())
    if config.builtin_settings:
        from skillyard.skills.builtin_settings import check_builtin_settings

        check_builtin_settings(config.builtin_settings)
    if config.user_limits:
        from skillyard.skills.user_limits import parse_user_limits

        parse_user_limits(config.user_limits)
    if config.nats:
        from skillyard.skills.nats import nats_settings

        nats_settings(config.nats)
