name: text-transformer
version: 1.0.0
description: Summarize, translate and format text.
module: skills.py
extra: writing
category: text_processing
settings:
  allOf:
    - $ref: skillyard.toolkit.web
    - $ref: skillyard.catalog.shared.language
    - $ref: skillyard.catalog.shared.models
execution: {timeout: 900, memory_limit_mb: 1024, requires_network: false}
skills:
  summarize_with_model:
    execution: {requires_network: true}
  translate:
    execution: {requires_network: true}
  format_text:
    execution: {timeout: 60}
