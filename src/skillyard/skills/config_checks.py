"""Refuses a config whose values cannot work, before anything starts."""

import os
from typing import TYPE_CHECKING

from skillyard.skills.config_variables import refuse_shell_variables, variables_in
from skillyard.skills.definition import LIMIT_UNITS, OWN_VARIABLES

if TYPE_CHECKING:
    from skillyard.skills.config import SkillsConfig

PATH_LIST_KEYS = ("skill_paths", "read_paths", "write_paths", "secret_paths")
_LIST_KEYS = (
    *PATH_LIST_KEYS,
    *("builtin_skills", "allow_network", "allow_hosts", "anonymous_permissions"),
    *("server_names", "allowed_origins"),
)
_ABOVE_ZERO = (
    *("default_timeout_seconds", "max_concurrent_executions", "cache_ttl_seconds", "cache_limit_mb"),
    *("max_request_mb", "upload_timeout_seconds", "max_response_mb", "max_download_mb"),
    *("max_workers", "worker_idle_seconds"),
)
_LEAST = {
    "max_retries": 0,
    "max_queued_requests": 0,
    "drain_seconds": 0,
    "max_listed_skills": 0,
    "max_result_bytes": 1000,
    "handle_ttl_seconds": 1,
    "handle_limit_mb": 1,
    "audit_limit_mb": 0.01,
}
_TAKE_VARIABLES = (
    *("secrets", "trusted_certificates", "model_endpoint", "web_search"),
    *("nats", "redis_url", "backup_keys"),
)
_LIMITS = ("timeout", *LIMIT_UNITS)


def check_config(config: "SkillsConfig") -> None:
    lists = {key: getattr(config, key) for key in _LIST_KEYS}
    for key, value in {**lists, **config.allow_env, **config.user_permissions}.items():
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
    if not all(rate >= 1 / 3600 for rate in config.rate_limits.values()):
        raise ValueError("rate_limits are requests a second, and must allow at least one an hour.")
    if config.cache_backend not in ("in_memory", "redis"):
        raise ValueError(f"There is no cache_backend {config.cache_backend!r}. Use 'in_memory' or 'redis'.")
    for kind in config.language_models.keys() - {"sentiment", "entities", "translation"}:
        raise ValueError(f"language_models has no {kind!r}. Use sentiment, entities or translation.")
    for key in {key for limits in config.limits.values() for key in limits}.difference(_LIMITS):
        raise ValueError(f"There is no limit {key!r}. The limits are: {', '.join(_LIMITS)}.")
    _check_by_parsing(config)
    for key in _TAKE_VARIABLES:
        refuse_shell_variables(key, getattr(config, key), "Write {env: NAME} as the whole value.")
    refuse_shell_variables("user_tokens", config.user_tokens, "Write the token itself.")
    for credentials in (config.nats, config.redis_url, config.backup_keys):
        OWN_VARIABLES.update(variables_in(credentials))


def _check_by_parsing(config: "SkillsConfig") -> None:
    """Each parser is imported only by a config that needs it."""
    for host in (*config.allow_hosts, *config.rate_limits.keys() - {"*"}):
        from skillyard.skills.hosts import parse_host

        parse_host(host)
    if config.user_limits:
        from skillyard.skills.user_limits import parse_user_limits

        parse_user_limits(config.user_limits)
    if config.nats:
        from skillyard.skills.nats import nats_settings

        nats_settings(config.nats)
