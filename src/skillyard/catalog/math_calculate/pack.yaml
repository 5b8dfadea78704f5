name: math_calculate
version: 1.0.0
description: Evaluate mathematical expressions.
module: skills.py
execution: {timeout: 10, memory_limit_mb: 256, requires_network: false}
