"""Seeded property tests of geometry, formats and metrics."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ssal_nb as ssal
from ssal_nb.data.budgets import balanced_order
from ssal_nb.data.dataset import Entry, Label
from ssal_nb.data.masks import Masks, box_mask, mask_box
from ssal_nb.data.tubes import box_iou
from ssal_nb.formats.tubefile import tubes_json
from ssal_nb.ops.views import Views

SIZE, FRAMES, CLASSES = (12, 9), 8, ("dive", "=ride, <b>é</b>")
seeds = st.integers(0, 2**32 - 1)


def random_box(rng):
    x, y = rng.integers(0, 3, 2)
    return np.array([x, y, x + rng.integers(4, 10), y + rng.integers(4, 7)])


def random_tube(rng, **extras):
    start = int(rng.integers(0, 4))
    boxes = [random_box(rng) for _ in range(rng.integers(2, FRAMES - start + 1))]
    return ssal.Tube(CLASSES[rng.integers(2)], start, boxes, **extras)


def random_set(rng, scored=False):
    labels = {
        f"v{i}": Label(tuple(random_tube(rng, score=rng.random() if scored else None) for _ in range(count)))
        for i, count in enumerate(rng.integers(1, 5, 4))
    }
    return ssal.Dataset(CLASSES, {key: Entry(key, FRAMES, SIZE) for key in labels}, labels)


@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_masks_survive_run_length_coding(mask):
    assert np.array_equal(Masks.encode([mask], mask.shape[::-1])[0], mask)


@given(seeds)
def test_box_iou_counts_pixels(seed):
    rng = np.random.default_rng(seed)
    a, b = random_box(rng), random_box(rng)
    first, second = box_mask(a, SIZE), box_mask(b, SIZE)
    assert mask_box(first) == tuple(a)
    assert box_iou(a, b) == pytest.approx((first & second).sum() / (first | second).sum())


@given(seed=seeds, key=st.text(min_size=1))
def test_tube_files_round_trip(tmp_path_factory, seed, key):
    rng = np.random.default_rng(seed)
    masks = rng.random((FRAMES, *SIZE[::-1])) < 0.3
    masks[3] = False
    extras = {"points": rng.random((7, 2)), "scores": rng.random(7), "class_scores": {CLASSES[1]: rng.random()}}
    rich = ssal.Tube.from_masks("dive", masks, origin="human", score=rng.random(), **extras)
    data = random_set(rng)
    data.videos[key] = Entry(key, FRAMES, SIZE, split="test", group="g")
    data.labels[key] = Label((rich,), tags=(CLASSES[1],), annotated=((0, 5),))

    path = tmp_path_factory.getbasetemp() / "tubes.json"
    ssal.write_tubes(path, data)
    read = ssal.read_tubes(path)
    assert read.videos == data.videos
    assert tubes_json(read) == tubes_json(data)
    (tube,) = read.labels[key].tubes
    assert np.array_equal([tube.masks[row] for row in range(7)], masks[tube.frames])
    assert np.array_equal(tube.points, extras["points"]) and tube.class_scores == extras["class_scores"]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("junk", [None, True, -1, 0.5, 1e30, 10**30, float("nan"), "x", [], [[]], {}, {"a": 1}])
def test_any_damage_to_a_tube_file_is_an_input_error(tmp_path, junk):
    masks = np.ones((3, 2, 2), bool) & np.array([1, 0, 1], bool)[:, None, None]
    tube = ssal.Tube.from_masks("dive", masks, score=1, scores=[1, 1], class_scores={"dive": 1}, origin="human")
    entry = Entry("v", 3, (2, 2), split="test", group="g")
    clean = json.dumps(tubes_json(ssal.Dataset(("dive",), {"v": entry}, {"v": Label((tube,), ("dive",), ((0, 3),))})))
    refused = 0
    for number in range(len(list(places(json.loads(clean))))):
        parent, key = list(places(content := json.loads(clean)))[number]
        parent[key] = junk
        (tmp_path / "tubes.json").write_text(json.dumps(content))
        try:
            data = ssal.read_tubes(tmp_path / "tubes.json")
            assert all(0 <= value <= 1 for value in ssal.score_tubes(data, data).values())
        except ssal.InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 10


def plain_ap(detections, truths, overlap, threshold):
    "MOC's procedure, one detection at a time."
    left, curve, hits = list(truths), [(0, 1)], 0
    for rank, (_, found) in enumerate(sorted(detections, key=lambda detection: -detection[0]), 1):
        overlaps = [overlap(found, true) for true in left]
        if overlaps and max(overlaps) >= threshold:
            left.pop(int(np.argmax(overlaps)))
            hits += 1
        curve.append((hits / len(truths), hits / rank))
    return np.trapezoid(*np.array(curve).T[::-1])


def plain_tube_iou(a, b):
    (video_a, a), (video_b, b) = a, b
    shared = range(max(a.start, b.start), min(a.end, b.end))
    total = sum(box_iou(a.boxes[frame - a.start], b.boxes[frame - b.start]) for frame in shared)
    return (video_a == video_b) * total / (max(a.end, b.end) - min(a.start, b.start))


@given(seeds)
def test_map_equals_the_plain_procedure(seed):
    rng = np.random.default_rng(seed)
    truth, predictions = random_set(rng), random_set(rng, scored=True)
    frame_aps, video_aps = [], []
    for name in CLASSES:
        true, found = (
            [(key, tube) for key, label in data.labels.items() for tube in label.tubes if tube.label == name]
            for data in (truth, predictions)
        )
        if not true:
            continue
        kept = []
        for item in sorted(found, key=lambda item: -item[1].score):
            kept += [item] * all(plain_tube_iou(item, other) <= 0.3 for other in kept)
        video_aps.append(plain_ap([(item[1].score, item) for item in kept], true, plain_tube_iou, 0.2))
        true_boxes, found_boxes = (
            [(t.score, ((key, f), box)) for key, t in tubes for f, box in zip(t.frames, t.boxes, strict=True)]
            for tubes in (true, found)
        )
        items = [item for _, item in true_boxes]
        frame_aps.append(plain_ap(found_boxes, items, lambda a, b: (a[0] == b[0]) * box_iou(a[1], b[1]), 0.5))
    metrics = ssal.score_tubes(truth, predictions)
    assert metrics["frame_map@0.5"] == pytest.approx(np.mean(frame_aps))
    assert metrics["video_map@0.2"] == pytest.approx(np.mean(video_aps))


@given(seeds, st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_every_budget_is_balanced(seed, sizes):
    labels = {f"{name}/{i}": Label(tags=(str(name),)) for name, size in enumerate(sizes) for i in range(size)}
    data = ssal.Dataset((), {key: Entry(key, FRAMES, SIZE) for key in labels}, labels)
    order = balanced_order(data, seed)
    assert sorted(order) == sorted(labels)
    assert order == balanced_order(data.subset(reversed(labels)), seed)
    for budget in range(1, len(order)):
        taken = Counter(int(key.split("/")[0]) for key in order[:budget])
        assert all(taken[name] >= min(size, max(taken.values()) - 1) for name, size in enumerate(sizes))


@given(seeds, st.integers(1, 40), st.integers(1, 40), st.sampled_from(["edges", "released"]), st.floats(0.1, 50))
def test_attention_takes_any_size_and_follows_a_mirror(seed, height, width, kind, radius):
    probs = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    weights = ssal.fft_attention(probs, radius, kind)
    assert weights.shape == probs.shape and weights.min() >= 0 and weights.max() <= 1
    torch.testing.assert_close(ssal.fft_attention(probs.flip(-1), radius, kind), weights.flip(-1))
    torch.testing.assert_close(ssal.fft_attention(probs[1, 2], radius, kind), weights[1, 2])


@given(seeds, st.integers(24, 48), st.integers(24, 48))
def test_masks_stay_on_their_pixels_through_both_views(seed, height, width):
    masks = torch.zeros(3, 2, height, width)
    masks[:, 0, 6:20, 8:18] = masks[:, 1, 10:22, 4:20] = 1
    views = Views(crop=32, blur=0)
    draws = views.draw(3, torch.Generator().manual_seed(seed))
    strong = views.strong(views.weak(masks[:, :, None].expand(-1, -1, 3, -1, -1), draws), draws)[:, :, 0]
    for frame, mask in zip(strong.flatten(0, 1), views.weak(masks, draws).flatten(0, 1), strict=True):
        if (mask > 0.99).any():
            assert frame[mask > 0.99].min() > frame[mask < 0.01].max() + 0.2
