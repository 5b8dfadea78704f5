name: file-organizer
version: 1.0.0
description: Sort a folder's files by type, size, date or content, undo that, and find duplicates.
module: skills.py
extra: documents,files
category: file_management
tags: [file, organization, duplicates]
execution: {timeout: 600, memory_limit_mb: 2048, requires_network: false, environment: [TZ]}
