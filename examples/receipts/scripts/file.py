import argparse
import re
from pathlib import Path

parser = argparse.ArgumentParser(description="Move each receipt to receipts/MONTH/DATE-SHOP.txt.")
parser.add_argument("folder", help="The folder that holds the receipts.")
folder = Path(parser.parse_args().folder)
if not folder.is_dir():
    parser.error(f"{folder} is not a folder.")

for receipt in sorted(folder.glob("*.txt")):
    text = receipt.read_text(errors="replace")
    date = re.search(r"(\d{4}-\d\d)-\d\d", text)
    if date is None:
        print(f"{receipt} stays, since it has no date.")
        continue
    shop = "-".join(re.findall(r"\w+", text.strip().splitlines()[0].lower()))
    place = Path("receipts", date[1], f"{date[0]}-{shop[:50]}.txt")
    if place.exists():
        print(f"{receipt} stays, since {place} exists.")
        continue
    place.parent.mkdir(parents=True, exist_ok=True)
    receipt.rename(place)
    print(f"{receipt} -> {place}")
