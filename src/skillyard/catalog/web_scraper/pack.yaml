name: web-scraper
version: 1.0.0
description: Extract data from websites, with configurable crawling rules.
module: skills.py
extra: web
settings: {$ref: skillyard.toolkit.web}
execution: {timeout: 300, memory_limit_mb: 1024, requires_network: true}
