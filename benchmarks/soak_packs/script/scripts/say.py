import argparse

parser = argparse.ArgumentParser()
parser.add_argument("word")
print(parser.parse_args().word, end="")
