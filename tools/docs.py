"""Execute a copy of the notebooks and build the site in _docs. The site then needs no kernel and no network."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import plotly.io
from plotly.offline import get_plotlyjs

from ssal_nb.runs.demo import demo_run

ROOT = Path(__file__).resolve().parent.parent
BUILD, SITE = ROOT / "build" / "docs", ROOT / "_docs"
PLOTLY = "application/vnd.plotly.v1+json"
LONG = 50  # lines


def nbdev(*command: str) -> None:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "OMP_NUM_THREADS": "1", "PLOTLY_RENDERER": "plotly_mimetype"}
    subprocess.run(command, cwd=BUILD, env=environment, check=True)


def anchors(source: str) -> str:
    "Targets for nbdev's links to the functions, classes and methods that `source` defines."
    names = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            methods = [item for item in node.body if isinstance(item, ast.FunctionDef)]
            names += [node.name, *(f"{node.name}.{method.name}" for method in methods)]
    return "".join(f'<span id="{name.lower()}"></span>' for name in names)


def as_read(cell: dict, tutorial: bool) -> list[dict]:
    "A code cell for the site: source in place of a summary of it, with imports and long cells folded."
    source = "".join(cell["source"])
    exported, source = source.startswith("#| export\n"), source.removeprefix("#| export\n")
    body = ast.parse(source).body
    if body and isinstance(body[0], ast.Import | ast.ImportFrom) and not (tutorial or source.startswith("#|")):
        if exported:
            return []
        source = f'#| code-fold: true\n#| code-summary: "Imports"\n{source}'
    elif exported and source.count("\n") > LONG:
        names = [node.name for node in body if hasattr(node, "name") and not node.name.startswith("_")]
        source = f'#| code-fold: true\n#| code-summary: "The source of {", ".join(names) or "its helpers"}"\n{source}'
    outputs = [output for output in cell["outputs"] if output.get("name") != "stderr" and output.get("data") != {}]
    for output in outputs:
        if figure := output.get("data", {}).get(PLOTLY):
            options = {"include_plotlyjs": False, "full_html": False, "validate": False}
            output["data"] = {"text/html": [plotly.io.to_html(figure, {"displayModeBar": False}, **options)]}
    target = {"cell_type": "markdown", "id": f"{cell['id']}-a", "metadata": {}, "source": anchors(source)}
    return [target] * exported + [cell | {"source": source, "outputs": outputs}]


def prepare(notebook: Path) -> None:
    content = json.loads(notebook.read_bytes())
    tutorial = notebook.parent.name == "tutorials"
    groups = (as_read(cell, tutorial) if cell["cell_type"] == "code" else [cell] for cell in content["cells"])
    notebook.write_text(json.dumps(content | {"cells": [cell for group in groups for cell in group]}), encoding="utf-8")


def detach(page: Path) -> None:
    "Drop the scripts that Quarto takes from CDNs for live widgets, and load our own plotly.js where it is used."
    html = re.sub(r'<script[^>]* src="https://[^>]*></script>', "", page.read_text(encoding="utf-8"))
    html = re.sub(r"<script[^>]*>define\('jquery'.*?</script>", "", html)
    if "Plotly.newPlot" in html:
        source = "../" * (len(page.relative_to(SITE).parts) - 1) + "plotly.min.js"
        html = html.replace("</head>", f'<script src="{source}"></script></head>', 1)
    page.write_text(html, encoding="utf-8")


if __name__ == "__main__":
    if not shutil.which("quarto"):
        sys.exit("The site needs Quarto on the PATH: see quarto.org, or `micromamba create -n quarto quarto`.")
    demo_run()  # once, on all cores, before the notebooks share them
    for folder in (BUILD, SITE):
        shutil.rmtree(folder, ignore_errors=True)
    for name in ("nbs", "ssal_nb", "benchmarks"):
        shutil.copytree(ROOT / name, BUILD / name)
    shutil.copy(ROOT / "pyproject.toml", BUILD)
    nbdev("nbdev-test", "--save", "--n-workers", "2")
    for notebook in (BUILD / "nbs").rglob("*.ipynb"):
        prepare(notebook)
    nbdev("nbdev-docs", "--n-workers", "2")
    shutil.move(BUILD / "_docs", SITE)
    (SITE / "plotly.min.js").write_text(get_plotlyjs(), encoding="utf-8")
    for page in SITE.rglob("*.html"):
        detach(page)
    print(f"Open {SITE / 'index.html'}")
