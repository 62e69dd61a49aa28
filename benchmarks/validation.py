"""Compare settings on JHMDB's validation videos. The test videos are never predicted.

    python benchmarks/validation.py JHMDB [TRIAL ...]

Finished trials are rows of validation.csv and are not repeated; an interrupted one resumes.
"""

import argparse
from pathlib import Path

import pandas as pd
from filelock import FileLock

import ssal_nb as ssal
from ssal_nb.runs.rounds import run_rounds

ROWS = Path(__file__).with_suffix(".csv")
BASE = {"validation": 0.25, "steps": 500, "consistency_weight": 20}
ONE = ["10%"]
TRIALS = {
    "supervised": (ONE, {"method": "supervised", "steps": 700}),  # about the time that the others take
    "edges-5": (ONE, {"consistency_weight": 5}),
    "edges-20": (ONE, {}),
    "edges-80": (ONE, {"consistency_weight": 80}),
    "edges-320": (ONE, {"consistency_weight": 320}),
    "no-attention-4": (ONE, {"attention": "none", "consistency_weight": 4}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("trials", nargs="*", default=list(TRIALS))
    parser.add_argument("--runs", type=Path, default=Path("runs/validation"))
    args = parser.parse_args()
    data = ssal.open_dataset(args.data)
    for name in args.trials:
        if ROWS.exists() and name in set(pd.read_csv(ROWS)["trial"]):
            continue
        budgets, changes = TRIALS[name]
        rows = run_rounds(args.runs / name, data, budgets, **BASE | changes).results().round(4)
        rows.insert(0, "trial", name)
        with FileLock(args.runs / ".lock"):
            rows.to_csv(ROWS, mode="a", header=not ROWS.exists(), index=False)
