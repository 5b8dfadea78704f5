name: text_translate
version: 1.0.0
description: Translate text.
module: skills.py
extra: writing
category: text_processing
models: [translation]
settings: [allow_hosts, rate_limits, max_response_mb, trusted_certificates, model_endpoint]
execution: {timeout: 900, memory_limit_mb: 1024, requires_network: true}
