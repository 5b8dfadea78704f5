name: text-extractor
version: 1.0.0
description: Extract the text of documents.
module: skills.py
extra: documents
category: text_processing
capabilities: [text_extraction]
# OCR stops by itself after 240 s, and its models need about 700 MB.
execution: {timeout: 300, memory_limit_mb: 2048, requires_network: false}
skills:
  extract_text_from_html:
    execution: {timeout: 60, memory_limit_mb: 1024}
