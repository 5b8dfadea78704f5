name: api-client
version: 1.0.0
description: Make requests to REST APIs, with authentication and rate limits.
module: skills.py
extra: web
settings: [allow_hosts, rate_limits, max_response_mb, trusted_certificates, secrets]
execution: {timeout: 300, memory_limit_mb: 768, requires_network: true}
