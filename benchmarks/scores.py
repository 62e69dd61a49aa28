"""How well each NoiseAug score finds the videos that a detector gets wrong, on a run's validation videos.

python benchmarks/scores.py RUN
"""

import sys

from scipy.stats import spearmanr

import ssal_nb as ssal
from ssal_nb.active.strategies import NoiseAug
from ssal_nb.metrics.hits import overlaps
from ssal_nb.ops.noise import SCORES

if __name__ == "__main__":
    run = ssal.Run.open(sys.argv[1])
    detector, truth = run.detector(), run.folder.hidden("validation")
    found = ssal.read_tubes(run.round().predictions_file("validation"))
    entries = [run.data.videos[key] for key in truth.labels]
    totals = [overlaps(entry, truth.labels[entry.id], found.labels[entry.id]).sum(0) for entry in entries]
    errors = [1 - shared / union for shared, union in totals]
    print("| Noise | Level |", " | ".join(SCORES), "|")
    for kind, level in [("uniform", 0.02), ("uniform", 0.05), ("uniform", 0.1), ("gaussian", 0.1), ("paper", 1)]:
        probs = (NoiseAug(level, kind=kind, clips=1).predict(detector, entry) for entry in entries)
        columns = zip(*([float(score(each)) for score in SCORES.values()] for each in probs), strict=True)
        print(f"| {kind} | {level} |", " | ".join(f"{spearmanr(c, errors)[0]:.2f}" for c in columns), "|", flush=True)
