"""Time the explorers in JupyterLab, from a key press to the painted picture, on a quiet machine.

python benchmarks/latency.py RUN_OR_VIDEO [EXPLORER ...]
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests" / "browser"))
from lab import chromium, notebook

THERE, AND_BACK = ["ArrowRight"] * 2, ["ArrowRight", "ArrowLeft"] * 6
SLIDERS = {  # explorer: {what: (control, keys)}
    "fft": {"radius": ("radius", THERE * 2 + ["ArrowLeft"] * 7), "frame": ("frame", ["ArrowLeft"] * 5)},
    "noise": {"level": ("level", THERE * 2), "more variants (model)": ("variants", THERE)},
    "uncertainty": {"budget": ("budget", AND_BACK), "new level (model)": ("level", THERE)},
    "augment": {"turn": ("turn", AND_BACK)},
    "training": {"round menu": ("round", ["ArrowUp", "ArrowDown"] * 3)},
}

if __name__ == "__main__":
    source = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as folder, chromium() as browser, notebook(browser, Path(folder)) as lab:
        opener = "ssal.Run.open" if source.is_dir() else "str"
        start = time.perf_counter()
        lab.run(f"source = {opener}({str(source)!r}); ssal.explore.fft")
        print(f"imports: {time.perf_counter() - start:.1f} s")
        for name in sys.argv[2:] or SLIDERS:
            start = time.perf_counter()
            first = lab.show(f"ssal.explore.{name}(source)")
            cells = [f"first paint {first:.1f} s", f"complete {time.perf_counter() - start:.1f} s"]
            for what, (control, keys) in SLIDERS[name].items():
                times = []
                for key in keys:
                    times.append(lab.press(control, key))
                    lab.settle()
                cells.append(f"{what} {median(times):.0f} ms")
            print(f"{name}: {', '.join(cells)}", flush=True)
