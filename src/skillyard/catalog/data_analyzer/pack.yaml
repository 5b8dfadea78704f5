name: data-analyzer
version: 1.0.0
description: Summarise tables, fit regressions and test hypotheses.
module: skills.py
extra: data
category: data_analysis
execution: {timeout: 300, memory_limit_mb: 1024, requires_network: false}
