"""Write the package and the README from the notebooks; with --check, only fail if they are stale."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent


def readme(notebook: Path) -> str:
    "The front page as Markdown, with its links leading into `nbs/`."
    parts = []
    for cell in json.loads(notebook.read_bytes())["cells"]:
        lines = cell["source"]
        if cell["cell_type"] == "markdown":
            parts.append("".join(lines).replace("](./", "](nbs/"))
        elif "#| hide\n" not in lines:
            parts.append("```python\n" + "".join(line for line in lines if not line.startswith("#|")) + "\n```")
    return "\n\n".join(["<!-- Written from nbs/index.ipynb by `make export`. -->", *parts]) + "\n"


def export(root: Path) -> None:
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=root, check=True)
    (root / "README.md").write_text(readme(root / "nbs" / "index.ipynb"), encoding="utf-8")


def generated(root: Path) -> dict[Path, bytes]:
    return {path.relative_to(root): path.read_bytes() for path in [root / "README.md", *root.glob("ssal_nb/**/*.py")]}


def stale() -> list[str]:
    "The files that an export would change."
    with TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for name in ("nbs", "ssal_nb"):
            shutil.copytree(ROOT / name, copy / name)
        shutil.copy(ROOT / "pyproject.toml", copy)
        export(copy)
        return sorted({str(path) for path, _ in generated(ROOT).items() ^ generated(copy).items()})


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        export(ROOT)
    elif paths := stale():
        sys.exit(f"Stale, so run `make export`: {', '.join(paths)}")
