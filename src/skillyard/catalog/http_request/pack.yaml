name: http_request
version: 1.0.0
description: Send any HTTP request.
module: skills.py
extra: web
settings: [allow_hosts, rate_limits, max_response_mb, trusted_certificates, secrets]
execution: {timeout: 120, memory_limit_mb: 512, requires_network: true}
