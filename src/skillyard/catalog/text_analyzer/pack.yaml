name: text-analyzer
version: 1.0.0
description: Find the sentiment, keywords, entities, language and readability of a text.
module: skills.py
extra: language
settings: {$ref: skillyard.catalog.shared.models}
category: text_processing
execution: {timeout: 60, memory_limit_mb: 1024, requires_network: false}
skills:
  # A model needs minutes for the longest text that these accept.
  analyze_sentiment:
    execution: {timeout: 900}
  extract_entities:
    execution: {timeout: 1800}
