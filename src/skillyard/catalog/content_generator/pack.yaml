name: content-generator
version: 1.0.0
description: Generate text from templates and prompts.
module: skills.py
extra: writing
category: text_processing
settings:
  allOf:
    - $ref: skillyard.toolkit.web
    - $ref: skillyard.catalog.shared.language
sealed: [render_template]
execution: {timeout: 30, memory_limit_mb: 512, requires_network: false}
skills:
  generate:
    execution: {timeout: 900, requires_network: true}
