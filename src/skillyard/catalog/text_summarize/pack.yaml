name: text_summarize
version: 1.0.0
description: Summarize text.
module: skills.py
extra: writing
category: text_processing
execution: {timeout: 900, memory_limit_mb: 1024, requires_network: false}
