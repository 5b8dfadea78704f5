name: bad
module: tools.py
execution: {timeout: 20, memory_limit_mb: 64, process_limit: 8, scratch_limit_mb: 4, output_limit_mb: 1}
skills:
  spin: {execution: {timeout: 0.3}}
  hang: {execution: {timeout: 1}}
