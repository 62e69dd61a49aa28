"""Explorers on every kind of subject, without a browser."""

import numpy as np
import pytest
import torch
from torch import nn

import ssal_nb as ssal
from ssal_nb.data.video import write_video
from ssal_nb.explore.subjects import subject
from ssal_nb.runs.rounds import run_rounds

ON_VIDEOS = ["fft", "noise", "uncertainty", "augment"]


class Blind(nn.Module):
    "Finds nothing, ever."

    def forward(self, clips, hints=None):
        return torch.full_like(clips[:, :, 0], -200)


@pytest.fixture(scope="module")
def supervised(small, quick, tmp_path_factory):
    return run_rounds(tmp_path_factory.mktemp("supervised"), small, [5], quick, method="supervised")


@pytest.mark.parametrize("name", [*ON_VIDEOS, "training"])
def test_a_run_with_no_teacher_is_shown_and_takes_the_settings_back(supervised, name):
    explorer = getattr(ssal.explore, name)(supervised.path)
    assert supervised.teacher() is None and "<img" in explorer.twin().data.replace("\\u003c", "<")
    assert supervised.settings.changed(**explorer.settings).method == "supervised"


@pytest.mark.parametrize("name", ON_VIDEOS)
def test_an_empty_prediction_on_awkward_videos(tmp_path, name):
    write_video(tmp_path / "<one> frame.mp4", np.zeros((1, 40, 30, 3), np.uint8))
    write_video(tmp_path / "wide/two.MP4", np.zeros((2, 20, 70, 3), np.uint8))
    (tmp_path / "._litter.mp4").write_bytes(b"x")
    explorer = getattr(ssal.explore, name)(Blind(), tmp_path)
    for video in ("<one> frame.mp4", "wide/two.MP4"):
        html = "".join(explorer.set(video=video).blocks())
        assert "<img" in html and "<one>" not in html and " nan" not in html


def test_the_explorer_picks_what_select_picks(supervised):
    explorer = ssal.explore.uncertainty(supervised, level=0.1, strategy="released")
    explorer.blocks()
    picks = supervised.select(3, **explorer.settings)
    supervised.drop(picks)
    assert picks == list(explorer.ranking(0.1, "released"))[:3]


def test_runs_are_compared_on_one_chart(supervised, small, quick, tmp_path):
    other = ssal.Run.create(tmp_path / "<other>", small, quick)
    other.reveal(other.select(7, strategy="random"))
    other.train()
    curves = ssal.explore.training(supervised, other).blocks()[0]
    assert [(line.name, list(line.x)) for line in curves.data] == [(supervised.path.name, [5]), ("&lt;other&gt;", [7])]


def test_the_person_detector_finds_a_real_person(jhmdb):
    key = next(key for key in jhmdb.split("train").videos if key.startswith("golf/"))
    person = subject(jhmdb.subset([key]))
    found = person.probs(person.student, person.pixels(key, [8]))[0].numpy() > 0.5
    true = jhmdb.labels[key].tubes[0].masks[8]
    assert found[true].mean() > 0.9 and found.mean() < 0.5
