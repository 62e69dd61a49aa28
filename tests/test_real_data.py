"""Reference values, and JHMDB-21 itself."""

import json

import numpy as np
import pytest
import torch
from scipy.io import loadmat

import ssal_nb as ssal
from ssal_nb.data.budgets import hold_out


def test_map_matches_moc(real, command):
    folder = real / "checks" / "map"
    status, out, _ = command("score", folder / "truth.json", folder / "predictions.json", "--json")
    expected = json.loads((folder / "expected.json").read_text())
    assert status == 0
    assert {name: json.loads(out)[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("radius", [4, 16])
def test_the_released_filter_matches_the_authors(real, radius):
    check = np.load(real / "checks" / "released_filter.npz")
    weights = ssal.fft_attention(torch.from_numpy(check["probs"]), radius, "released")
    assert np.abs(weights.numpy() - check[f"radius_{radius}"]).max() < 2e-3


def test_jhmdb_opens_whole(real, jhmdb):
    assert (jhmdb.split_sizes(), len(jhmdb.classes), jhmdb.skipped) == ({"train": 660, "test": 268}, 21, {})
    assert sum(entry.frames for entry in jhmdb.videos.values()) == 31_838
    for key in list(jhmdb.videos)[::200]:
        masks = loadmat(real / "jhmdb" / "puppet_mask" / key / "puppet_mask.mat")["part_mask"] > 0
        (tube,) = jhmdb.labels[key].tubes
        rows, columns = masks[..., 9].nonzero()
        assert np.array_equal(tube.masks[9], masks[..., 9])
        assert tube.boxes[9].tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_validation_videos_share_no_source_with_training_videos(jhmdb):
    data = hold_out(jhmdb, 0.25)
    train, validation = ({e.group for e in data.split(name).videos.values()} for name in ("train", "validation"))
    assert not train & validation
    assert data.split("test").videos == jhmdb.split("test").videos
    assert len({label.classes[0] for label in data.split("validation").labels.values()}) == 21


def test_the_default_detector_learns_real_people(jhmdb, tmp_path):
    data = jhmdb.subset([*list(jhmdb.split("train").videos)[::16], *list(jhmdb.split("test").videos)[::12]])
    run = ssal.Run.create(tmp_path / "run", data, steps=60)
    run.reveal(run.select(30, strategy="balanced"))
    run.train()
    metrics = run.evaluate()
    assert metrics["frame_hit@0.5"] > 0.6 and metrics["video_hit@0.2"] > 0.8
    assert metrics["accuracy"] > 0.2  # chance is 1 in 21
    assert len(set(run.select(3)) - set(run.labelled.videos)) == 3
