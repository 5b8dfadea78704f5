name: script
skills:
  wreck: {execution: {timeout: 0.5}}
