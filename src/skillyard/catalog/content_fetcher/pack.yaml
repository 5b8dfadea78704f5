name: content-fetcher
version: 1.0.0
description: Download and process web content, including images, documents and media.
module: skills.py
extra: web
settings: {$ref: skillyard.toolkit.web}
execution: {timeout: 120, memory_limit_mb: 768, requires_network: true}
