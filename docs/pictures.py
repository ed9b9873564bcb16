"""Redraw each guide's picture by running the guide's first sample.

Usage: python docs/pictures.py [GUIDE ...]

A guide takes part if it shows samples/GUIDE.png. Its first Python sample must stand alone, and save one PNG or page.
The name README redraws the README's report and gallery from the demo.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parent
WIDTH, MIN_HEIGHT, MAX_HEIGHT = 900, 750, 1300
GALLERY, COLUMNS, TILE, GAP = ("text", "image", "code", "counterfactuals", "audit", "sources"), 3, (540, 600), 10


def screenshot(page: Path, height: float | None = None) -> Path:
    """A PNG of the top of a saved page. Without a `height`, it is cut between two blocks where it can be."""
    with sync_playwright() as playwright:
        chromium = os.environ.get("UNMASK_BROWSER") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": WIDTH, "height": MAX_HEIGHT})
        tab.goto(page.as_uri())
        bottoms = tab.eval_on_selector_all(".blocks > *", "all => all.map(one => one.getBoundingClientRect().bottom)")
        cut = 16 + min((bottom for bottom in bottoms if bottom > MIN_HEIGHT), default=max(bottoms))
        height = height or min(MAX_HEIGHT, cut)
        tab.screenshot(path=page.with_suffix(".png"), clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    return page.with_suffix(".png")


def redraw(guide: Path) -> None:
    sample = re.findall(r"^```python\n(.*?)^```$", guide.read_text(encoding="utf-8"), re.M | re.S)[0]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", sample], cwd=folder, check=True)
        (saved,) = [path for path in Path(folder).iterdir() if path.suffix in (".html", ".png")]
        save(Image.open(screenshot(saved) if saved.suffix == ".html" else saved), DOCS / f"samples/{guide.stem}.png")


def redraw_readme() -> None:
    width, height = (side + GAP for side in TILE)
    sheet = Image.new("RGB", (GAP + COLUMNS * width, GAP + len(GALLERY) // COLUMNS * height), "#dfe2e8")
    with tempfile.TemporaryDirectory() as folder:
        for options in (["-o", "report.html"], ["--gallery", "gallery"]):
            subprocess.run([sys.executable, "-m", "unmask", "demo", *options], cwd=folder, check=True)
        save(Image.open(screenshot(Path(folder, "report.html"))), DOCS / "images/report.png")
        for position, name in enumerate(GALLERY):
            page = Image.open(screenshot(Path(folder, "gallery", f"{name}.html"), WIDTH * TILE[1] / TILE[0]))
            row, column = divmod(position, COLUMNS)
            sheet.paste(page.resize(TILE, Image.Resampling.LANCZOS), (GAP + column * width, GAP + row * height))
    # The default method would spend its palette on the scaled text's greys, and dull the colours.
    sheet.quantize(method=Image.Quantize.FASTOCTREE).save(DOCS / "images/gallery.png", optimize=True)


def save(picture: Image.Image, path: Path) -> None:
    picture.convert("RGB").quantize(dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    for guide in [DOCS / f"{name}.md" for name in sys.argv[1:]] or sorted(DOCS.glob("*.md")):
        if guide.stem != "README" and f"(samples/{guide.stem}.png)" in guide.read_text(encoding="utf-8"):
            redraw(guide)
    if "README" in (sys.argv[1:] or ["README"]):
        redraw_readme()
