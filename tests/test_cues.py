"""Cues, overlaps, pseudo-tubes and their explorer: awkward videos, the cache, and what they may not read."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ssal_nb as ssal
from ssal_nb.data.budgets import hold_out
from ssal_nb.data.dataset import Dataset, Entry, Label
from ssal_nb.data.tubes import box_iou
from ssal_nb.data.video import write_video
from ssal_nb.models.person import PersonDetector
from ssal_nb.weak import people, pseudo
from ssal_nb.weak.cues import CUES, CueOptions, find_cue, motion_cue, object_cue, video_overlaps
from ssal_nb.weak.fusion import cue_correlations, fuse
from ssal_nb.weak.looks import spread
from ssal_nb.weak.overlaps import box_overlaps, point_overlaps
from ssal_nb.weak.proposals import Proposals
from ssal_nb.weak.pseudo import pseudo_label, pseudo_labels

BLIND = CueOptions(detector=None)


def entry_of(path, frames):
    video = write_video(path, frames)
    return Entry(path.stem, len(video), video.size, path)


@pytest.fixture
def calls(monkeypatch, tmp_path):
    "A detector that sees one person on the left of every frame, and the size of each batch that it gets."
    seen = []

    class Left:
        def people(self, frames):
            seen.append(len(frames))
            return torch.tensor([0.25, 0.5, 0.25, 0.5]).expand(len(frames), 1, 4), torch.ones(len(frames), 1)

    monkeypatch.setattr(people, "_detector", lambda *_: Left())
    monkeypatch.setenv("SSAL_CACHE", str(tmp_path / "cache"))
    return seen


@given(st.integers(1, 500), st.integers(1, 50))
def test_looks_span_the_video_in_short_steps(frames, every):
    looks = spread(frames, every)
    assert (looks[0], looks[-1]) == (0, frames - 1) and all(1 <= step <= every for step in np.diff(looks))


@given(st.integers(0, 1000))
def test_overlaps_equal_the_papers_formulas_term_by_term(seed):
    rng = np.random.default_rng(seed)
    boxes = np.sort(rng.uniform(0, 50, (4, 6, 2, 2)), 2).reshape(4, 6, 4).astype(np.float32)
    boxes[rng.random((4, 6)) < 0.3] = np.nan
    proposals, cue, frames, points = Proposals(boxes[1:]), boxes[0], np.arange(6), rng.uniform(0, 50, (6, 2))
    by_boxes, by_points = box_overlaps(proposals, frames, cue), point_overlaps(proposals, frames, points, (50, 60))
    for number, tube in enumerate(proposals.boxes):
        own, cued = ({t for t in frames if np.isfinite(each[t, 0])} for each in (tube, cue))
        iou = sum(box_iou(tube[t], cue[t]) for t in own & cued) / max(1, len(own | cued))
        match = volume = 0
        for t in own:
            (x1, y1, x2, y2), (x, y) = tube[t], points[t]
            match += max(0, 1 - np.hypot(2 * x - x1 - x2, 2 * y - y1 - y2) / np.hypot(x2 - x1, y2 - y1)) / 6
            volume += (x2 - x1) * (y2 - y1) / (6 * 50 * 60)
        assert (by_boxes[number], by_points[number]) == pytest.approx((iou, match - volume**2), abs=1e-5)


def test_cues_are_in_the_pixels_that_the_annotations_use(tmp_path, calls):
    frames = np.full((3, 120, 160, 3), 128, np.uint8)
    patch = np.random.default_rng(0).integers(0, 255, (5, 5, 1)).repeat(6, 0).repeat(6, 1)
    for t, frame in enumerate(frames):
        frame[15:45, 100 + 2 * t : 130 + 2 * t] = patch
    entry = replace(entry_of(tmp_path / "patch.mp4", frames), size=(640, 360))
    assert np.allclose(object_cue(entry).points.mean(0), (468, 90), atol=40)
    assert np.allclose(find_cue("person", entry, None).boxes, (80, 90, 240, 270))


@pytest.mark.parametrize("shape", [(1, 40, 30), (2, 2, 2), (7, 8, 600)])
def test_no_person_no_motion_and_no_proposals(tmp_path, shape):
    entry = entry_of(tmp_path / "blank.mp4", np.zeros((*shape, 3), np.uint8))
    none = Proposals.from_tubes([], entry.frames)
    assert [name for name in CUES if find_cue(name, entry, none, BLIND).found.any()] == ["centre"]

    for count in (0, 1):
        some = Proposals.from_tubes([ssal.Tube("", 0, [[0, 0, 2, 2]])] * count, entry.frames)
        overlaps = video_overlaps(entry, some, BLIND)
        assert np.isfinite(fuse(overlaps, cue_correlations([overlaps]), 0.5)).sum() == count

    (tube,) = pseudo_label(entry, ["rest"], BLIND).tubes
    assert (tube.start, tube.end, tube.score) == (0, entry.frames, 0)


def test_people_are_looked_for_once_for_each_content_and_option(small, tmp_path, calls):
    first, second = list(small.videos.values())[:2]
    copy = replace(first, id="copy", path=shutil.copy(first.file, tmp_path / "copy.mp4"))
    for entry in first, first, copy:
        pseudo_label(entry, ["a"])
    assert sum(calls) == 6

    shutil.copy(second.file, copy.file)
    for entry, options in (copy, CueOptions()), (first, CueOptions(side=96)), (first, CueOptions(detector="other")):
        calls.clear()
        pseudo_label(entry, ["a"], options)
        assert sum(calls) == 6


class NameOnly:
    "A tube of which only the class can be read."

    def __init__(self, label):
        self.label = label


def test_pseudo_labels_read_class_names_and_nothing_else(small, tmp_path, calls):
    one, two, empty, unknown = list(small.videos)[:4]
    labels = {one: Label((NameOnly("jump"),), annotated=((0, 1),)), two: Label((NameOnly("walk"),), ("kick",))}
    data = replace(small.subset([one, two, empty, unknown]), labels=labels | {empty: Label(())})
    ssal.write_tubes(tmp_path / "pseudo.json", pseudo_labels(data))
    found = ssal.read_tubes(tmp_path / "pseudo.json")

    assert {key: label.classes for key, label in found.labels.items()} == {
        one: ["jump"],
        two: ["kick", "walk"],
        empty: [],
    }
    for key in one, two:
        assert found.labels[key].known(24).all()
        assert all((tube.boxes == (20, 30, 60, 90)).all() for tube in found.labels[key].tubes)
    with pytest.raises(ssal.InputError, match="pseudo"):
        ssal.score_tubes(found, found)


def test_frames_far_from_any_sighting_are_unknown(tmp_path, monkeypatch):
    entry, frames = entry_of(tmp_path / "long.mp4", np.zeros((101, 16, 16, 3), np.uint8)), spread(101, 5)
    seen = people.People(frames, np.tile([2, 2, 9, 9], (21, 1, 1)), np.isin(frames, [20, 25, 95])[:, None] * 0.9)
    monkeypatch.setattr(pseudo, "find_people", lambda *_: seen)
    label = pseudo_label(entry, ["walk"])
    assert label.annotated == ((10, 36), (85, 101)) and (label.tubes[0].start, label.tubes[0].end) == (10, 101)


def test_what_is_missing_is_named(tmp_path, monkeypatch, calls):
    entry = entry_of(tmp_path / "two.mp4", np.zeros((2, 16, 16, 3), np.uint8))
    with pytest.raises(ssal.InputError, match="has no frame 4"):
        motion_cue(replace(entry, frames=9))
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(ssal.InputError, match="weak extra"):
        motion_cue(entry)
    monkeypatch.setitem(sys.modules, "cv2", object())
    with pytest.raises(ssal.InputError, match="opencv-contrib"):
        object_cue(entry)


def test_another_detector_is_loaded_from_its_folder(tmp_path):
    from transformers import YolosConfig, YolosForObjectDetection

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    for name in ("person", "car"):
        config = YolosConfig(**sizes, id2label={0: "cat", 1: name}, label2id={"cat": 0, name: 1})
        YolosForObjectDetection(config).save_pretrained(tmp_path / name)
    entry = entry_of(tmp_path / "two.mp4", np.zeros((2, 48, 64, 3), np.uint8))
    assert people.find_people(entry, str(tmp_path / "person"), 5, 64).boxes.shape == (2, 12, 4)
    with pytest.raises(ssal.InputError, match="not a detector of people"):
        PersonDetector(str(tmp_path / "car"))


def test_the_threshold_moves_the_explorers_choice(small):
    key = next(iter(small.videos))
    middle = ssal.Tube("", 0, [[75, 55, 85, 65]] * 24)
    explorer = ssal.explore.cues(
        small,
        options=BLIND,
        correlations=dict.fromkeys(CUES, 0) | {"person": 1, "centre": 0.5},
        proposals=lambda entry: Proposals.from_tubes([small.labels[key].tubes[0], middle], 24),
    )
    assert explorer.choice(key, 0.5) == 1 and "the most that any has is 1.00" in explorer.blocks()[0]
    assert "No cue that is fused" in explorer.set(threshold=0.55).blocks()[0]


def test_the_explorer_on_an_awkward_video(tmp_path):
    write_video(tmp_path / "<one> frame.mp4", np.zeros((1, 40, 30, 3), np.uint8))
    html = ssal.explore.cues(tmp_path, options=BLIND).blocks()[0]
    assert html.count("<img") == 6 and "no proposals" in html and " nan" not in html
    with pytest.raises(ssal.InputError, match="no videos"):
        ssal.explore.cues(Dataset((), {}))


def test_a_real_actor_is_found(jhmdb):
    validation = hold_out(jhmdb, 0.25).split("validation")
    key = next(key for key in validation.videos if key.startswith("golf/"))
    (tube,) = pseudo_labels(validation.subset([key]), CueOptions(every=20)).labels[key].tubes
    assert box_iou(tube.boxes, validation.labels[key].tubes[0].boxes).mean() > 0.6
