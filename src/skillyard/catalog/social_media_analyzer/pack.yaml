name: social-media-analyzer
version: 1.0.0
description: Analyze social media content and engagement metrics.
module: skills.py
extra: social
category: web
execution: {timeout: 300, memory_limit_mb: 1536, requires_network: false}
