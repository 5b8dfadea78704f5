name: code_execute
version: 1.0.0
description: Run Python code in a sandbox.
module: skills.py
permissions: [code_execute]
execution: {sandbox_level: strict, timeout: 60, memory_limit_mb: 1024, requires_network: false}
