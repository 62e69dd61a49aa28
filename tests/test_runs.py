"""Hidden labels stay hidden, seeds repeat, interruptions lose nothing, and users' own parts fit."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import ssal_nb as ssal
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import Batches, ClipShape
from ssal_nb.data.dataset import Entry, Label
from ssal_nb.models.prediction import predict_frames
from ssal_nb.runs.rounds import run_rounds
from ssal_nb.semi.methods import Supervised


def same_weights(a, b):
    first, second = a.detector().state_dict(), b.detector().state_dict()
    return all(torch.equal(first[name], second[name]) for name in first)


def trained(path, data, settings, **changes):
    run = ssal.Run.create(path, data, settings, **changes)
    run.reveal(list(data.split("train").videos)[::3])
    run.train()
    return run


def nonsense(data, keys):
    rng = np.random.default_rng(0)
    boxes = {key: ssal.Tube(data.classes[rng.integers(5)], int(rng.integers(20)), [[1, 2, 9, 9]] * 3) for key in keys}
    return replace(data, labels=data.labels | {key: Label((tube,)) for key, tube in boxes.items()})


def test_hidden_annotations_change_neither_weights_nor_picks(small, quick, tmp_path):
    honest = trained(tmp_path / "honest", small, quick)
    shown = set(honest.labelled.videos)
    scrambled = trained(tmp_path / "scrambled", nonsense(small, small.videos.keys() - shown), quick)
    assert same_weights(honest, scrambled)
    assert honest.select(4) == scrambled.select(4)
    assert honest.select(3, strategy="random") == scrambled.select(3, strategy="random")
    first, second = (json.loads((run.path / "picks/0001.json").read_text())["scores"] for run in (honest, scrambled))
    assert first == second and len(set(first.values())) == 10
    # The comparison can fail: the labels that were revealed do matter.
    assert not same_weights(honest, trained(tmp_path / "control", nonsense(small, shown), quick))


def test_the_seed_alone_decides_a_run(small, quick, tmp_path):
    runs = []
    for name, seed in [("first", 0), ("again", 0), ("other", 1)]:
        state = torch.manual_seed(len(runs)).get_state()
        runs.append(run_rounds(tmp_path / name, small, [5, 8], quick, seed=seed))
        assert torch.equal(torch.get_rng_state(), state)
    first, again, other = runs
    assert same_weights(first, again) and first.results().equals(again.results())
    assert list(first.labelled.videos) == list(again.labelled.videos) != list(other.labelled.videos)
    assert not same_weights(first, other)


def test_labels_that_arrive_during_a_round_go_to_the_next(small, quick, tmp_path):
    run = ssal.Run.create(tmp_path, small, quick)
    run.reveal(run.select(4, strategy="random"))

    def label_and_stop(step):
        run.reveal(run.select(2, strategy="random"))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(label_and_stop)
    run.train()
    assert [len(each.plan["labelled"]) for each in run.rounds] == [4, 6]


def test_a_diverging_round_says_so_and_can_be_redone(small, quick, tmp_path):
    with pytest.raises(ssal.InputError, match="not finite"):
        trained(tmp_path, small, quick, learning_rate=1e30)
    run = trained(tmp_path, small, quick, learning_rate=1e-3)
    assert len(run.rounds) == 1 and np.isfinite(run.losses()["mask"]).all()


def test_a_run_with_validation_videos_neither_trains_on_them_nor_reports_test_videos(small, quick, tmp_path):
    run = run_rounds(tmp_path, small, [10], quick, validation=0.3)
    validation = run.data.split("validation").videos.keys()
    assert len(validation) == 5 and not run.pool and not validation & run.labelled.videos.keys()
    assert ssal.read_tubes(run.round().predictions_file("validation")).videos.keys() == validation
    assert run.results("test").empty


def test_validation_never_falls_back_to_the_test_videos(small, quick, tmp_path):
    with pytest.raises(ssal.InputError, match="less than one video"):
        ssal.Run.create(tmp_path, small, quick, validation=0.1)


def test_only_a_real_change_trains_another_round(small, quick, tmp_path):
    run = trained(tmp_path, small, quick, method=Supervised(class_weight=1))
    run.train(method=Supervised(class_weight=1), cache_gb=1)
    assert len(run.rounds) == 1
    run.train(method=Supervised(class_weight=2))
    assert len(run.rounds) == 2


class OneConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv3d(3, 1, 3, padding=1)

    def forward(self, clips, hints=None):
        return self.conv(clips.transpose(1, 2))[:, 0]


class WithOwnParameter(Supervised):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.ones(()))

    def forward(self, student, teacher, batch, progress):
        assert teacher is None and batch.labelled == len(batch.weak)
        return super().forward(student, teacher, batch, progress) | {"own": self.offset.square()}


def last_ones(detector, labelled, pool, budget, generator):
    assert all(type(entry) is Entry for entry in pool)
    return [entry.id for entry in pool[::-1]]


def test_your_own_model_method_and_strategy(small, quick, tmp_path):
    model = OneConvolution()
    before = model.conv.weight.clone()
    run = trained(tmp_path, small, quick, model=model, method=WithOwnParameter, strategy=last_ones)
    assert torch.equal(model.conv.weight, before) and not torch.equal(run.detector().conv.weight, before)
    assert run.losses()["own"].is_monotonic_decreasing and run.losses()["own"].iloc[-1] < 1
    assert run.select(1) == ["wave/16"]
    assert len(run.select(1, strategy="noise_aug")) == 1

    with pytest.raises(ssal.InputError, match="pass it again as model="):
        ssal.Run.open(tmp_path).evaluate()
    assert ssal.Run.open(tmp_path, model=OneConvolution()).evaluate() == run.evaluate()


def test_opening_a_run_imports_nothing(small, quick, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    ssal.Run.create(tmp_path / "run", small, quick)
    manifest = tmp_path / "run/run.json"
    manifest.write_text(manifest.read_text().replace('"strategy": "auto"', '"strategy": "planted:pick"'))
    with pytest.raises(ssal.InputError, match="pass it again"):
        ssal.Run.open(tmp_path / "run").select(1)


def test_batches_say_what_is_known(small):
    outlined, boxed, keyed, tagged, empty = list(small.videos)[:5]
    whole = [[0, 0, 160, 120]]
    labels = {
        boxed: Label((ssal.Tube("kick", 0, whole * 24),)),
        keyed: Label((ssal.Tube("kick", 0, whole * 2, frames=[0, 23]),)),
        tagged: Label(tags=("walk",)),
        empty: Label(()),
    }

    def batch(*keys):
        data = replace(small, labels=small.labels | labels).subset(keys)
        return Batches(data, [], ClipShape(3, 2, 32), (12, 0), 0, FrameCache())[0]

    assert batch(boxed).known.all() and not batch(boxed).loose.any()
    mixed = batch(outlined, boxed)
    assert mixed.loose.any() and torch.equal(mixed.loose, mixed.masks.flatten(1).all(1).bool())
    sparse = batch(keyed)
    assert (sparse.known.sum(1) == 1).all() and torch.equal(sparse.known, sparse.masks.flatten(2).any(2).bool())
    assert not batch(tagged).known.any() and (batch(tagged).classes.argmax(1) == small.classes.index("walk")).all()
    assert batch(empty).known.all() and not batch(empty).masks.any() and not batch(empty).classes.any()


def test_videos_with_only_a_class_do_not_crowd_out_tubes(small):
    located, *tagged = small.videos
    labels = {located: small.labels[located]} | {key: Label(tags=tuple(small.labels[key].classes)) for key in tagged}
    batch = Batches(replace(small, labels=labels), [], ClipShape(1, 1, 16), (200, 0), 0, FrameCache())[0]
    assert 0.65 < batch.known.float().mean() < 0.85


def test_prediction_reads_only_one_block_ahead():
    read = []
    frames = (read.append(i) or np.zeros((8, 8, 3), np.uint8) for i in range(500))
    ahead = [len(read) - done for done, _ in enumerate(predict_frames(OneConvolution(), frames, 1))]
    assert len(ahead) == 500 and max(ahead) == ClipShape().frames * ClipShape().stride
