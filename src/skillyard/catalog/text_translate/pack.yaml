name: text_translate
version: 1.0.0
description: Translate text.
module: skills.py
extra: writing
category: text_processing
settings:
  allOf:
    - $ref: skillyard.toolkit.web
    - $ref: skillyard.catalog.shared.language
    - $ref: skillyard.catalog.shared.models
execution: {timeout: 900, memory_limit_mb: 1024, requires_network: true}
