name: text-extractor
version: 1.0.0
description: Extract the text of documents.
module: skills.py
extra: documents
execution: {timeout: 60, memory_limit_mb: 512, requires_network: false}
