name: pattern-detector
version: 1.0.0
description: Find trends, seasons, change points and anomalies in a series.
module: skills.py
extra: data
category: data_analysis
execution: {timeout: 300, memory_limit_mb: 1024, requires_network: false}
