name: text-extractor
version: 1.0.0
description: Extract the text of documents.
module: skills.py
extra: documents
category: text_processing
capabilities: [text_extraction]
execution: {timeout: 60, memory_limit_mb: 1024, requires_network: false}
skills:
  extract_text_from_pdf:
    execution: {memory_limit_mb: 512}
