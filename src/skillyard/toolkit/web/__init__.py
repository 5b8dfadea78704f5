"""The one guarded HTTP client, and what the web packs share.

    from skillyard.toolkit.web.client import Client

    async with Client(context) as client:
        response = await client.request("GET", url)
    return response.require_success().text

`client.Client` checks every address that it connects to, follows redirects, keeps each host's rate limit,
repeats only safe methods, and bounds what it reads. Its failures are `SkillError`s. To authenticate,
pass a `client.Credential`, and give its secret to `client.hide.add`. A `Response` and the errors then hide
it, except in `body`, `source`, `head` and `location`, which must never reach a result.

Settings. A built-in pack lists config keys in its pack.yaml, and finds their values in `context.settings`:

    settings: [allow_hosts, rate_limits, max_response_mb, trusted_certificates]

Those four are what `Client` needs. For a new setting, add a field to `SkillsConfig` (with `repr=False` if it
can hold a secret) and list it. `settings.read(value, Shape, key)` checks
a mapping against a Struct. The host replaces each `{env: NAME}` in it with that variable. Settings travel
beside a call's arguments, straight to the worker, so callers, middleware and the history never see them, and
the key does nothing in a user's pack. A pack with settings also has `context.take_turn`, for rate limits.

An endpoint that the operator configured needs no `--allow-host`: pass it as `Client(context, trusted=[url])`.
"""
