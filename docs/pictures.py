"""Redraw each guide's picture by running the guide's first sample.

Usage: python docs/pictures.py [GUIDE ...]

A guide takes part if it shows samples/GUIDE.png. Its first Python sample must stand alone, and save one PNG or page.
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


def screenshot(page: Path) -> Path:
    """A PNG of the top of a saved page, cut between two blocks where it can be."""
    with sync_playwright() as playwright:
        chromium = os.environ.get("UNMASK_BROWSER") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": WIDTH, "height": MAX_HEIGHT})
        tab.goto(page.as_uri())
        bottoms = tab.eval_on_selector_all(".blocks > *", "all => all.map(one => one.getBoundingClientRect().bottom)")
        height = min(MAX_HEIGHT, 16 + min((bottom for bottom in bottoms if bottom > MIN_HEIGHT), default=max(bottoms)))
        tab.screenshot(path=page.with_suffix(".png"), clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    return page.with_suffix(".png")


def redraw(guide: Path) -> None:
    sample = re.findall(r"^```python\n(.*?)^```$", guide.read_text(encoding="utf-8"), re.M | re.S)[0]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", sample], cwd=folder, check=True)
        (saved,) = [path for path in Path(folder).iterdir() if path.suffix in (".html", ".png")]
        picture = Image.open(screenshot(saved) if saved.suffix == ".html" else saved).convert("RGB")
    picture.quantize(dither=Image.Dither.NONE).save(DOCS / "samples" / f"{guide.stem}.png", optimize=True)


if __name__ == "__main__":
    for guide in [DOCS / f"{name}.md" for name in sys.argv[1:]] or sorted(DOCS.glob("*.md")):
        if f"(samples/{guide.stem}.png)" in guide.read_text(encoding="utf-8"):
            redraw(guide)
