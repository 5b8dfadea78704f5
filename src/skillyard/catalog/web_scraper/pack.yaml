name: web-scraper
version: 1.0.0
description: Extract data from websites, with configurable crawling rules.
module: skills.py
extra: web
settings: [allow_hosts, rate_limits, max_response_mb, trusted_certificates]
execution: {timeout: 300, memory_limit_mb: 1024, requires_network: true}
