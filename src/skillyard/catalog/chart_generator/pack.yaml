name: chart-generator
version: 1.0.0
description: Draw charts from data and table files.
module: skills.py
extra: data
execution: {timeout: 60, memory_limit_mb: 2048, requires_network: false}
