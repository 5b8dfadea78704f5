name: web_search
version: 1.0.0
description: Search the web.
module: skills.py
extra: web
settings: [allow_hosts, rate_limits, max_response_mb, trusted_certificates, web_search]
execution: {timeout: 60, memory_limit_mb: 512, requires_network: true}
