name: weather
module: tools.py
execution: {requires_network: true, memory_limit_mb: 99}
