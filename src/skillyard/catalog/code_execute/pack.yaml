name: code_execute
version: 1.0.0
description: Run Python code in a sandbox.
module: skills.py
permissions: [code_execute]
execution:
  sandbox_level: strict
  requires_network: false
  runs_programs: true
  timeout: 60
  memory_limit_mb: 4096
  process_limit: 256
  scratch_limit_mb: 2048
