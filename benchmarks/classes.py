"""Compare ways to fit the classes and to pick labels, on JHMDB's training videos alone.

    ssal loop JHMDB --out RUN --budgets 10% --validation 0.25
    python benchmarks/classes.py JHMDB RUN

The run's detector describes and scores every training video once. Each of 16 draws then sets a quarter of the sources
aside, labels some of the rest, and fits the class layer. Masks are not trained again. The rows go to classes.csv.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

import ssal_nb as ssal
from ssal_nb.active.diverse import representatives
from ssal_nb.active.doubt import doubtful
from ssal_nb.active.strategies import NoiseAug
from ssal_nb.data.budgets import balanced_order, hold_out
from ssal_nb.data.cache import FrameCache
from ssal_nb.metrics.precision import precision_area
from ssal_nb.models.descriptions import describe_windows, feature_scales, windows_of
from ssal_nb.semi.probe import fit_linear

DRAWS, BUDGET = 16, 66
SHORTLISTS = {"doubt": 3, "doubt, shortlist 2": 2, "doubt, shortlist 1": 1}
KINDS = {"the actor's patches": [0], "motion": [1], "the frame's summary": [2], "trends": [3, 4]}


def logits(labelled, pool, pool_weight=0.5, without=()):
    "Every video's, from a layer fitted on the `labelled` rows and the `pool`."
    rows = labelled + pool * bool(pool_weight)
    kinds = [(length, weight * (i not in without)) for i, (length, weight) in enumerate(detector.feature_kinds)]
    scaled = found.features * feature_scales(found.features[rows], kinds)
    targets = torch.eye(len(data.classes))[classes[labelled]]
    weight, bias = fit_linear(scaled[rows], targets, pool_weight * found.presence[rows[len(labelled) :]])
    return scaled @ weight.T + bias


def measured(logits, held):
    probs, truth = logits[held].softmax(1).numpy(), classes[held]
    ranked = {k: truth[np.argsort(-probs[:, k])] == k for k in set(truth)}
    areas = [precision_area(np.flatnonzero(hits), hits.sum()) for hits in ranked.values()]
    return {"accuracy": np.mean(probs.argmax(1) == truth), "class mAP": np.mean(areas)}


def picks(strategy, labelled, pool, rng):
    "Positions in `pool`."
    hardest = np.argsort(-noise[pool])
    if shortlist := SHORTLISTS.get(strategy):
        empty = found.presence[pool].numpy() < 0.5
        return doubtful(points[pool + labelled], logits(labelled, pool)[pool].numpy(), BUDGET, rng, empty, shortlist)
    if strategy.startswith("diverse"):
        rows = hardest if strategy == "diverse" else hardest[: 3 * BUDGET]
        return rows[representatives(points[pool][rows], points[labelled], BUDGET, rng)]
    return (hardest if strategy == "noise_aug" else rng.permutation(len(pool)))[:BUDGET]


def trials(draw):
    divided = hold_out(data, 0.25, draw)
    order = [ids.index(key) for key in balanced_order(divided.split("train"), draw)]
    held, first, rest = [ids.index(key) for key in divided.split("validation").videos], order[:BUDGET], order[BUDGET:]
    yield "default", BUDGET, measured(logits(first, rest), held)
    yield "without the pool", BUDGET, measured(logits(first, rest, pool_weight=0), held)
    for name, kinds in KINDS.items():
        yield f"without {name}", BUDGET, measured(logits(first, rest, without=kinds), held)
    rare = np.random.default_rng(draw)
    chances = 0.7 ** rare.permutation(len(data.classes))
    lopsided = [row for row in rest if rare.random() < chances[classes[row]]]
    yield "with a lopsided pool", BUDGET, measured(logits(first, lopsided), held)
    for strategy in ("random", "noise_aug", "diverse", "diverse_noise_aug", *SHORTLISTS):
        labelled, pool, rng = first, rest, np.random.default_rng(draw)
        for _ in range(2):
            labelled = labelled + [pool[position] for position in picks(strategy, labelled, pool, rng)]
            pool = [row for row in pool if row not in labelled]
            yield strategy, len(labelled), measured(logits(labelled, pool), held)
    yield "every label", "all", measured(logits(order, []), held)


if __name__ == "__main__":
    data, detector = ssal.open_dataset(sys.argv[1]).split("train"), ssal.Run.open(sys.argv[2]).detector()
    ids, entries = list(data.videos), list(data.videos.values())
    classes = np.array([data.classes.index(data.labels[key].classes[0]) for key in ids])
    found = describe_windows(detector, [windows_of(detector, entry, 1)[0] for entry in entries], FrameCache())
    centred = found.features - found.features.mean(0)
    points = F.normalize(centred * feature_scales(centred, detector.feature_kinds)).numpy()
    scores = NoiseAug(clips=1)(detector, data, entries, 0, np.random.default_rng(0))
    noise = np.array([scores[key] for key in ids])

    rows = [{"trial": name, "labelled": count, **row} for draw in range(DRAWS) for name, count, row in trials(draw)]
    table = pd.DataFrame(rows).groupby(["trial", "labelled"], sort=False).mean().round(4)
    table.to_csv(Path(__file__).with_suffix(".csv"))
    print(table)
