name: http_request
version: 1.0.0
description: Send any HTTP request.
module: skills.py
extra: web
settings:
  $ref: skillyard.toolkit.web
  x-named-secrets: true
execution: {timeout: 120, memory_limit_mb: 512, requires_network: true}
