name: document-search
version: 1.0.0
description: Find passages in a folder of documents.
module: skills.py
extra: documents
execution: {timeout: 420, memory_limit_mb: 4096, requires_network: false}
