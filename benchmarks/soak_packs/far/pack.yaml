name: far
module: tools.py
