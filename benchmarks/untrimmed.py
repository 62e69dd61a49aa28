"""How often the demo's detector gets staged, untrimmed videos right: python benchmarks/untrimmed.py

An action is found when a tube has its class, an overlap of 0.5, and both ends to within six frames (half a second).
A video is exact when every action is found and there is no other tube.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from ssal_nb.data.dataset import Label
from ssal_nb.data.scenes import stage
from ssal_nb.data.video import write_video
from ssal_nb.metrics.precision import tracks, tube_iou
from ssal_nb.runs.demo import demo_run
from ssal_nb.runs.outputs import predict_files

SEEDS = range(100, 112)  # none was used to choose the linker's constants


def matches(tube, true):
    overlap = tube_iou(*tracks(Label((tube, true)), np.ones(max(tube.end, true.end), bool)))
    return (
        tube.label == true.label and overlap >= 0.5 and max(abs(tube.start - true.start), abs(tube.end - true.end)) <= 6
    )


def trials(run, folder):
    detector = run.detector()
    for seed in SEEDS:
        first, second = np.random.default_rng(seed).choice(run.data.classes, 2, replace=False).tolist()
        cases = {
            "starts and ends": [[(None, 24), (first, 36), (None, 24)]],
            "two people": [[(first, 48)], [(second, 48)]],
            "changes action": [[(first, 48), (second, 48)]],
        }
        for case, scripts in cases.items():
            frames, truth = stage(scripts, np.random.default_rng(seed))
            video = write_video(folder / "staged.mp4", frames, fps=12)
            tubes = predict_files(detector, run.data.classes, video.path, folder / "out").labels["staged"].tubes
            found = all(any(matches(tube, true) for tube in tubes) for true in truth)
            yield {"case": case, "videos": 1, "all found": found, "exact": found and len(tubes) == len(truth)}


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        print(pd.DataFrame(trials(demo_run(), Path(scratch))).groupby("case", sort=False).sum())
