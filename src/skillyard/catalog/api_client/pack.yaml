name: api-client
version: 1.0.0
description: Make requests to REST APIs, with authentication and rate limits.
module: skills.py
extra: web
settings:
  $ref: skillyard.toolkit.web
  x-named-secrets: true
execution: {timeout: 300, memory_limit_mb: 768, requires_network: true}
