"""Real JupyterLab on loopback, in headless Chromium. The latency benchmark uses this too."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

LAPTOP = {"width": 1366, "height": 900}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

# Time from a key press to the first frame on which the picture differs.
STOPWATCH = """(root, trigger) => { window.painted = new Promise(done => {
  const canvas = root.querySelector('.ssal-canvas');
  root.addEventListener(trigger, event => {
    const watcher = new MutationObserver(() => {
      watcher.disconnect();
      requestAnimationFrame(() => setTimeout(() => done(performance.now() - event.timeStamp)));
    });
    watcher.observe(canvas, {childList: true, subtree: true});
  }, {once: true, capture: true});
  setTimeout(() => done(null), 30000);
}) }"""

# Outputs come from the cell's model, since the page draws them some time after the run has ended.
RUN_CELL = """async ([code, wait]) => {
  await window.running;
  const cell = jupyterapp.shell.currentWidget.content.activeCell.model;
  cell.setMetadata('tags', ['raises-exception']);  // or the kernel drops a request that closely follows an error
  cell.sharedModel.setSource(code);
  cell.outputs.clear();
  window.running = jupyterapp.commands.execute('notebook:run-cell');
  if (wait) await window.running;
  return cell.outputs.toJSON();
}"""


@contextmanager
def chromium():
    name = os.environ.get("SSAL_CHROMIUM", "chromium")
    if not shutil.which(name):
        raise RuntimeError(f"{name} is not on the PATH; install Chromium, or name a browser in SSAL_CHROMIUM.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(name), args=QUIET)


@contextmanager
def notebook(browser, folder: Path):
    "An empty notebook in a new JupyterLab that keeps all of its state in `folder`."
    settings = {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }
    for name, values in settings.items():
        path = folder / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel), folder / "test.ipynb"
    )
    places = {"JUPYTER_CONFIG_DIR": "config", "JUPYTER_RUNTIME_DIR": "runtime", "IPYTHONDIR": "ipython"}
    environment = os.environ | {name: str(folder / place) for name, place in places.items()}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser", "--log-level=ERROR"]
    command = [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"]
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=log) as server,
        browser.new_page(viewport=LAPTOP) as page,
    ):
        try:
            while not list(folder.glob("runtime/jpserver-*-open.html")):
                assert server.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.1)
            address = json.loads(next(folder.glob("runtime/jpserver-*.json")).read_text())
            page.set_default_timeout(240_000)
            page.goto(f"{address['url']}lab/tree/test.ipynb?token={address['token']}")
            yield Notebook(page)
        finally:
            server.terminate()


class Notebook:
    "One cell, which is rewritten and run."

    def __init__(self, page):
        self.page, self.explorer = page, page.locator(".ssal-explorer")
        page.wait_for_function("() => window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel")
        page.evaluate("() => jupyterapp.shell.collapseLeft()")
        self.run("import ssal_nb as ssal")

    def run(self, code, wait=True):
        "Run `code` once the last run has ended. Returns its printed text, if it waits."
        outputs = self.page.evaluate(RUN_CELL, [code, wait])
        assert not [each for each in outputs if each["output_type"] == "error"], outputs
        return "".join("".join(each["text"]) for each in outputs if each.get("name") == "stdout")

    def show(self, code):
        "Run a cell that ends in an explorer. Returns the seconds to its first picture."
        start = time.perf_counter()
        self.run(code)
        self.explorer.locator("img, .main-svg").first.wait_for()
        seconds = time.perf_counter() - start
        self.settle()
        return seconds

    def settle(self):
        self.page.wait_for_timeout(150)
        self.explorer.locator(".ssal-working").wait_for(state="detached")

    def picture(self):
        return self.explorer.locator(".ssal-canvas").inner_html()

    def press(self, control, key):
        "Press a key on a control. Returns the milliseconds until the picture changed."
        box = self.explorer.locator(f".ssal-{control}").locator(".noUi-handle, select, input").first
        if key in ("ArrowUp", "ArrowDown"):  # JupyterLab takes these keys for itself, so use the menu
            self.explorer.evaluate(STOPWATCH, "change")
            box.select_option(index=box.evaluate("menu => menu.selectedIndex") + (1 if key == "ArrowDown" else -1))
        else:
            self.explorer.evaluate(STOPWATCH, "keydown")
            box.press(key)
        milliseconds = self.page.evaluate("() => window.painted")
        assert milliseconds is not None, f"{control} changed nothing"
        return milliseconds
