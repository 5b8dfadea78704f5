name: lab
module: tools.py
