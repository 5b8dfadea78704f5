name: data-processor
version: 1.0.0
description: Query and reshape tables.
module: skills.py
extra: data
execution: {timeout: 120, memory_limit_mb: 2048, requires_network: false}
skills:
  server_rows:
    execution: {requires_network: true, environment: [SKILLYARD_POSTGRES_URL]}
