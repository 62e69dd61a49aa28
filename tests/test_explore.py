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


@pytest.mark.parametrize(
    ("name", "moved", "setting"),
    [
        ("fft", {"radius": np.int64(5), "kind": "none"}, {"radius": 5, "attention": "none"}),
        ("noise", {"kind": "gaussian"}, {"noise": "gaussian"}),
        ("uncertainty", {"level": 0.07, "budget": "20%"}, {"level": 0.07}),
        ("augment", {"turn": 7}, {"turn": 7}),
        ("training", {}, {"method": "supervised"}),
    ],
)
def test_a_run_with_no_teacher_is_shown_and_takes_the_settings_back(supervised, name, moved, setting):
    explorer = getattr(ssal.explore, name)(supervised.path, **moved)
    assert supervised.teacher() is None and "<img" in explorer.twin().data.replace("\\u003c", "<")
    assert setting.items() <= vars(ssal.Settings().changed(**explorer.settings)).items()


@pytest.mark.parametrize(
    ("name", "values"),
    [("fft", {"window": 4}), ("fft", {"raduis": 4}), ("noise", {"variants": 1}), ("uncertainty", {"budget": 0.1})],
)
def test_values_that_a_run_would_refuse_are_refused(supervised, name, values):
    with pytest.raises(ssal.InputError, match=next(iter(values))):
        getattr(ssal.explore, name)(supervised, **values)


def test_training_in_the_explorer_resumes_with_the_rounds_own_settings(small, quick, tmp_path):
    run = ssal.Run.create(tmp_path, small.split("train"), quick, checkpoint_seconds=0)
    run.reveal(run.select(5, strategy="random"))

    def stop(step):
        if step.number == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(stop, radius=8)
    explorer = ssal.explore.training(run)
    explorer.train()
    assert [each.settings.radius for each in run.rounds] == [8]
    losses, remark = explorer.blocks()  # there is nothing to evaluate on
    assert len(losses.data[0].x) == 8 and "no test or validation videos" in remark


@pytest.mark.parametrize("name", ON_VIDEOS)
def test_an_empty_prediction_on_awkward_videos(tmp_path, name):
    write_video(tmp_path / "<one> frame.mp4", np.zeros((1, 40, 30, 3), np.uint8))
    write_video(tmp_path / "wide/two.MP4", np.zeros((2, 20, 70, 3), np.uint8))
    for name_of_junk in ("._litter.mp4", "corrupt.mp4"):
        (tmp_path / name_of_junk).write_bytes(b"x")
    explorer = getattr(ssal.explore, name)(Blind(), tmp_path)
    for video in ("<one> frame.mp4", "wide/two.MP4"):
        html = "".join(explorer.set(video=video).blocks())
        assert "<img" in html and "<one>" not in html and " nan" not in html


@pytest.mark.parametrize("strategy", ["released", "random"])
def test_the_explorer_picks_what_select_picks(supervised, strategy):
    explorer = ssal.explore.uncertainty(supervised, level=0.1, strategy=strategy)
    explorer.blocks()
    picks = supervised.select(3, **explorer.settings)
    supervised.drop(picks)
    assert picks == list(explorer.ranking(0.1, strategy))[:3]


def test_runs_are_compared_on_one_chart(supervised, small, quick, tmp_path):
    other = ssal.Run.create(tmp_path / "<other>", small, quick)
    other.reveal(other.select(7, strategy="random"))
    other.train()
    curves = ssal.explore.training(supervised, other).blocks()[0]
    assert [list(line.x) for line in curves.data] == [[5], [7]] and curves.data[1].name == "&lt;other&gt; (test)"


def test_the_person_detector_finds_a_real_person(jhmdb):
    key = next(key for key in jhmdb.split("train").videos if key.startswith("golf/"))
    person = subject(jhmdb.subset([key]))
    found = person.probs(person.student, person.pixels(key, [8]))[0].numpy() > 0.5
    true = jhmdb.labels[key].tubes[0].masks[8]
    assert found[true].mean() > 0.9 and found.mean() < 0.5
