"""Video object segmentation on JHMDB's validation videos, with the first mask given. The test videos are never used.

    python benchmarks/segmentation.py JHMDB

Scores the first mask copied to every frame, the untrained model, and one round; writes segmentation.csv.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd

import ssal_nb as ssal
from ssal_nb.data.dataset import Label
from ssal_nb.data.masks import Masks
from ssal_nb.metrics.regions import score_objects
from ssal_nb.runs.segmentation import segment_and_score

SETTINGS = {
    "model": "seq2seq",
    "validation": 0.25,
    "frames": 4,
    "stride": 6,
    "labelled_clips": 5,
    "unlabelled_clips": 1,
}


def copied(tube: ssal.Tube, frames: int) -> ssal.Tube:
    "The tube's first mask, on every frame from its own."
    assert tube.masks is not None
    count = frames - tube.start
    masks = Masks(tube.masks.size, tube.masks.runs[:1] * count)
    return ssal.Tube(tube.label, tube.start, [tube.boxes[0]] * count, masks=masks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--run", type=Path, default=Path("runs/segmentation"))
    parser.add_argument("--budget", default="30%")
    parser.add_argument("--steps", type=int, default=600)
    args = parser.parse_args()
    run = ssal.Run.create(args.run, ssal.open_dataset(args.data).split("train"), steps=args.steps, **SETTINGS)
    if not run.labelled:
        run.reveal(run.pending or run.select(args.budget, strategy="balanced"))
    began = time.process_time()
    run.train()
    print(f"{len(run.labelled)} labels, {args.steps} steps, {time.process_time() - began:.0f} s of CPU")

    truth = run.folder.truth("validation")
    copies = {
        key: Label(tuple(copied(tube, truth.videos[key].frames) for tube in label.tubes or ()))
        for key, label in truth.labels.items()
    }
    rows = {
        "trained": run.evaluate("validation"),
        "first mask copied": score_objects(truth, replace(truth, labels=copies)),
        "untrained": segment_and_score(run.folder, run.parts.model(run.settings, len(run.classes)), truth)[1],
    }
    table = pd.DataFrame(rows).T.round(4).assign(videos=len(truth)).rename_axis("model")
    table.to_csv(Path(__file__).with_suffix(".csv"))
    print(table)
