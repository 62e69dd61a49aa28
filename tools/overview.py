"""Draw the front page's picture, nbs/images/overview.jpg, from the demo run."""

from pathlib import Path

import ssal_nb as ssal
from ssal_nb.plots.pictures import film
from ssal_nb.runs.demo import demo_run
from ssal_nb.runs.displays import overlay

if __name__ == "__main__":
    run, frame = demo_run(), 8
    entries = list(run.data.split("test").videos.values())[1::8]  # one video of each action
    found = [next(overlay(e, run.predict(e.file), run.data.classes, (256, 192), [frame])) for e in entries]
    masks = [ssal.explore.fft(run, entry.id).masks(entry.id) for entry in entries]
    weights = [ssal.fft_attention(teacher[frames.index(frame)], radius=8) for frames, _, _, teacher in masks]
    rows = {
        "Predictions on generated test videos, after 48 labels": found,
        "Their FFT attention, at radius 8": [weight / weight.max() for weight in weights],
    }
    film(rows, height=168).save(Path(__file__).parents[1] / "nbs/images/overview.jpg", quality=92, subsampling=0)
