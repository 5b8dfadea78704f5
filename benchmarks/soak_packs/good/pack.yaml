name: good
module: tools.py
skills:
  fresh: {execution: {sandbox_level: strict}}
