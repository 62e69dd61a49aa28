"""The layers, the light imports and the public names."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ssal_nb as ssal

PACKAGE = Path(ssal.__file__).parent
LAYERS = [["core"], ["data", "ops", "plots"], ["formats", "metrics", "models"], ["semi", "active", "weak"], ["runs"]]
LAYERS += [["explore", "commands"], ["cli"]]
LAYER = {folder: number for number, folders in enumerate(LAYERS) for folder in folders}
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if not path.name.startswith("_")]


def imports(path):
    "What a module imports, but for its rich displays, which may use `plots`."
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == "_repr_html_":
            node.body = [line for line in node.body if not ast.unparse(line).endswith("plots import markup")]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
            yield resolve_name("." * node.level + (node.module or ""), package)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_code_imports_only_from_lower_layers_and_its_own_folder():
    assert len(MODULES) > 20
    for path in MODULES:
        home = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for name in imports(path):
            package, *inside = name.split(".")
            if package == "ssal_nb":
                allowed = inside[0] == home or LAYER[inside[0]] < LAYER[home] if inside else home == "cli"
                assert allowed, f"{path} imports {name}"


def test_every_module_comes_from_its_notebook():
    for path in MODULES:
        assert (PACKAGE.parent / "nbs" / path.relative_to(PACKAGE)).with_suffix(".ipynb").exists(), path


@pytest.mark.parametrize("package", [ssal, ssal.explore])
def test_public_names_load_and_type_checkers_see_the_same_ones(package):
    tree = ast.parse(Path(package.__file__).read_text())
    declared = {node.names[0].asname: node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    names = set(package.__all__) - {"explore"}
    assert {name: declared[name] for name in names} == {name: getattr(package, name).__module__ for name in names}
    assert set(declared) - {None} == set(package.__all__) <= set(dir(package))
    assert not names & {path.stem for path in Path(package.__file__).parent.iterdir()}


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import ssal_nb.cli; ssal_nb.cli._parser().format_help()", ["torch", "numpy", "av"]),
        ("from ssal_nb import open_dataset, read_tubes, score_tubes", ["torch"]),
        ("from ssal_nb import Run, LightDetector", ["av", "plotly", "ipywidgets"]),
    ],
)
def test_imports_are_light(code, absent):
    probe = f"{code}; import sys; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "[]"
