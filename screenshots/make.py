"""Makes the pictures in this folder by pressing keys in the demo: python -m screenshots.make

It needs Chromium and the font DejaVu Sans Mono. They are PNG files, as an SVG on GitHub cannot bring its font,
and braille from a substitute font does not line up.
"""

import asyncio
import html
import re
import shutil
import subprocess
import sys
from base64 import b64decode, b64encode
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ondatra_tui.demo import build_demo, next_day
from ondatra_tui.presentation.report import render_report
from ondatra_tui.workspace.actions.incidents import Report
from ondatra_tui.workspace.events import null_listener
from tests.ui.driver import dashboard

HERE = Path(__file__).parent
SIZE = (136, 36)
CELL = 12.2  # pixels
BLOCK_DROP = 1.6  # the font's blocks end this far above the foot of a cell, which would show as a seam
TEXT = r'x="(?P<x>[\d.]+)" y="(?P<y>[^"]+)" textLength="[^"]+" (?P<clip>[^>]*)>(?P<content>[^<]+)<'
# A canvas has exactly the size asked for, whereas --screenshot adds the height of the window's frame.
PAGE = """<canvas id="canvas" width="{width}" height="{height}"></canvas>
<img src="data:image/svg+xml;base64,{svg}" onload="
    canvas.getContext('2d').drawImage(this, 0, 0, {width}, {height});
    document.body.textContent = canvas.toDataURL();
">"""

# The keys to press, what to wait for, and the picture to take then.
TOUR = [
    ([], ["watching · run", "↳ channel = app", "review · "], "incidents"),
    (["tab", "j", "enter", "2"], ["↑ starts in raw.orders", "▸! SE", "expected", "● breach"], "dashboard"),
    (["j", "j", "]"], ["▸status", "before"], "drift"),
    (["[", "k", "t", "tab", "up", "up"], ["as saved"], "tuning"),
    (["escape", "k", "i", "x"], ["ready · "], None),
    (["N", *"The export skipped the app. It was sent again.", "enter", "T"], ["y yes"], None),
    (["y"], ["real, mended", "watching"], "report"),
    (["i", "w"], ["ready", "latest"], "warnings"),
    (["w", "2", "g", "P"], ["+ -- @audit"], "promotion"),
    (["enter"], ["▸✓ audit"], None),
    (["n"], ["watching"], None),
    (["n"], ["rolled back, table unchanged", "watching"], None),
    (["n"], ["watching"], None),
    (["n"], ["rolled back, table unchanged", "▸✗ SE", "watching"], "rollback"),
]
REPORT_SIZE = "1040,1420"


class Demo:
    def __init__(self, folder):
        self.workspace = partial(build_demo, folder, null_listener)


def on_the_grid(text):
    """Places each character by itself, since braille is wider than the other glyphs."""
    glyphs = html.unescape(text["content"])
    xs = " ".join(f"{float(text['x']) + CELL * cell:.1f}" for cell in range(len(glyphs)))
    ys = " ".join(f"{float(text['y']) + (BLOCK_DROP if '▁' <= glyph <= '▇' else 0):.1f}" for glyph in glyphs)
    return f'x="{xs}" y="{ys}" {text["clip"]}>{text["content"]}<'


def photograph(browser, svg, scratch, target):
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code", "DejaVu Sans Mono")
    svg = re.sub(TEXT, on_the_grid, svg)
    svg = re.sub(r' clip-path="[^"]*clip-terminal\)"', "", svg)  # it cuts the tails off the last line's letters
    width, height = (round(float(each)) for each in re.search(r'viewBox="0 0 (\S+) (\S+)"', svg).groups())
    page = scratch / "page.html"
    page.write_text(PAGE.format(width=width, height=height, svg=b64encode(svg.encode()).decode()))
    options = ["--headless", "--no-sandbox", f"--user-data-dir={scratch / 'profile'}", "--dump-dom"]
    done = subprocess.run([browser, *options, page.as_uri()], check=True, capture_output=True, text=True)
    target.write_bytes(b64decode(re.search(r"data:image/png;base64,([^<]+)", done.stdout)[1]))


def photograph_page(browser, page, scratch, target):
    (scratch / "report.html").write_text(page, encoding="utf-8")
    options = ["--headless", "--no-sandbox", f"--user-data-dir={scratch / 'profile'}", "--hide-scrollbars"]
    options += [f"--window-size={REPORT_SIZE}", f"--screenshot={target}"]
    subprocess.run([browser, *options, (scratch / "report.html").as_uri()], check=True, capture_output=True)


async def tour(shop):
    pictures = {}
    async with dashboard(Demo(shop), SIZE, next_day=partial(next_day, shop), on_incidents=True) as user:
        for keys, shown, name in TOUR:
            await user.press(*keys)
            await user.pilot.pause(2.5 if keys == ["n"] else 0.3)
            await user.sees(*shown)
            await user.until(lambda: all(cache.idle for cache in user.app.controller.caches))
            await user.pilot.pause(0.3)
            if name == "report":
                workspace = user.app.controller.workspace
                pictures[name] = render_report(Report(workspace, workspace.project(), 7, workspace.clock()))
            elif name:
                pictures[name] = user.app.export_screenshot(title="ondatra-tui demo")
    return pictures


def main():
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        sys.exit("the pictures are taken with Chromium, which is not on the PATH")
    with TemporaryDirectory() as folder:
        for name, picture in asyncio.run(tour(Path(folder, "shop"))).items():
            (photograph_page if name == "report" else photograph)(browser, picture, Path(folder), HERE / f"{name}.png")
            print(f"screenshots/{name}.png")


if __name__ == "__main__":
    main()
