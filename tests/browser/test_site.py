"""Every page of the built site, opened from disk with no network."""

import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from lab import LAPTOP

ROOT = Path(__file__).parents[2]
SITE = ROOT / "_docs"
NOTEBOOKS = [path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts]
PAGES = sorted(str(path.relative_to(ROOT / "nbs").with_suffix(".html")) for path in NOTEBOOKS)

BLANKS = """() => [
  ...[...document.querySelectorAll('main img')].filter(image => !image.naturalWidth),
  ...[...document.querySelectorAll('main video')].filter(video => !video.videoWidth),
  ...[...document.querySelectorAll('.plotly-graph-div')].filter(plot => !plot.querySelector('.trace, .hm')),
  ...[...document.querySelectorAll('.ssal-twin')].filter(twin => !twin.children[1].children.length),
].length"""
PROSE = """() => {
  const main = document.querySelector('main').cloneNode(true);
  main.querySelectorAll('pre, code, math, script, style').forEach(node => node.remove());
  return main.textContent;
}"""


@pytest.fixture
def page(browser):
    assert SITE.exists(), "Build the site first: make docs"
    with browser.new_page(viewport=LAPTOP, offline=True) as page:
        yield page


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(page, name):
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    page.goto((SITE / name).as_uri())
    page.wait_for_function(f"() => ({BLANKS})() === 0", timeout=20_000)
    assert not faults
    assert not re.search(r"\$|\\[a-z]{3,}", page.evaluate(PROSE)), "a formula is not rendered"
    assert page.evaluate("document.documentElement.scrollWidth") <= LAPTOP["width"]

    links = [urlparse(link) for link in page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)")]
    for link in {link for link in links if link.scheme == "file"}:
        target = Path(unquote(link.path))
        target = target / "index.html" if target.is_dir() else target
        assert target.exists() and target.is_relative_to(SITE), link.geturl()
        assert not link.fragment or f'id="{unquote(link.fragment)}"' in target.read_text(), link.geturl()
    sidebar = page.eval_on_selector_all("#quarto-sidebar a[href]", "links => links.map(a => a.href)")
    assert name == "index.html" or (SITE / name).as_uri() in sidebar


@pytest.mark.parametrize("name", ["attention", "noises", "pool", "augmentation", "history", "hints"])
def test_a_twin_works_without_a_kernel(page, name):
    page.goto((SITE / "explore" / f"{name}.html").as_uri())
    twin = page.locator(".ssal-twin").first
    pictures = set()
    for key in ("Home", "End"):
        twin.locator("input[type=range]").press(key)
        page.wait_for_function(f"() => ({BLANKS})() === 0", timeout=20_000)
        pictures.add(tuple(twin.locator("img").evaluate_all("images => images.map(image => image.src)")))
    assert len(pictures) == 2
