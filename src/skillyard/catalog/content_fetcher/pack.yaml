name: content-fetcher
version: 1.0.0
description: Download and process web content, including images, documents and media.
module: skills.py
extra: web
settings: [allow_hosts, rate_limits, max_response_mb, max_download_mb, trusted_certificates]
execution: {timeout: 120, memory_limit_mb: 768, requires_network: true}
