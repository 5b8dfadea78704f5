"""Takes docs/images/console.png. It needs the `dev` extra and `chromium` on PATH.

python docs/screenshot.py
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

TARGET = Path(__file__).parent / "images" / "console.png"
TOKEN = "screenshot"
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
DATA = """{"quarter": ["Q1", "Q2", "Q3", "Q4"],
 "North": [120, 135, 160, 190],
 "South": [90, 118, 112, 150]}"""


def draw_a_chart(page: Page, address: str) -> None:
    page.goto(f"{address}#/skills/chart-generator.generate_chart")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    page.get_by_label("Search skills").fill("analyze data and draw a chart")
    page.get_by_label("chart_type").select_option("bar")
    page.get_by_label("data", exact=True).fill(DATA)
    page.get_by_label("title", exact=True).fill("Orders by region")
    for _ in range(2):  # The first call loads the libraries.
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Succeeded").wait_for()
    page.get_by_role("main").evaluate("main => { main.focus(); main.scrollTop = 0 }")
    page.mouse.move(0, 0)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        # An empty home and workspace, so that only the built-ins appear.
        (workspace := Path(folder, "workspace")).mkdir()
        variables = os.environ | {"SKILLYARD_TOKEN": TOKEN, "HOME": folder}
        command = [sys.executable, "-m", "skillyard", "serve", "--port", "0"]
        with subprocess.Popen(
            command, cwd=workspace, env=variables, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                address = next(line.split()[1] for line in server.stderr if line.startswith("Console: "))
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
                page = browser.new_page(viewport={"width": 1360, "height": 760})
                draw_a_chart(page, address)
                image = Image.open(io.BytesIO(page.screenshot()))
            finally:
                server.terminate()
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        TARGET, optimize=True
    )


if __name__ == "__main__":
    main()
