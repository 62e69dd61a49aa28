"""The capsule network against the plain one, its weights, and its place in a run."""

import logging
import os

import pytest
import torch
from plain_capsule_net import random_checkpoint
from plain_detector import PlainDetector, with_random_weights
from torch.optim.swa_utils import update_bn

import ssal_nb as ssal
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import Batches, ClipShape
from ssal_nb.models.contract import detect
from ssal_nb.ops.views import Views
from ssal_nb.semi.learner import Learner, Schedule
from ssal_nb.semi.methods import Supervised, view_batch

TINY = {"size": 72, "crop": 72, "steps": 2, "labelled_clips": 1, "unlabelled_clips": 1, "variants": 2}


def pair(classes):
    return [with_random_weights(kind, classes) for kind in (ssal.VideoCapsuleNet, PlainDetector)]


def clips(*shape):
    return torch.rand(shape[0], 8, 3, *shape[1:], generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("classes", "shape"), [(24, (1, 224, 224)), (3, (2, 88, 168)), (1, (1, 72, 72))])
@torch.no_grad()
def test_outputs_equal_the_plain_networks(classes, shape):
    ours, plain = (network.eval()(clips(*shape)) for network in pair(classes))
    assert plain.mask_logits.std() > 0.05
    torch.testing.assert_close(ours[:2], plain[:2], rtol=0, atol=1e-4)


def test_gradients_and_statistics_equal_the_plain_networks():
    networks, hints = pair(3), {"classes": torch.tensor([[0.0, 1, 0], [1, 1, 1]]).double()}
    for network in networks:
        torch.manual_seed(0)
        logits, scores, _ = network.double()(clips(2, 72, 88).double(), hints)
        ((logits * torch.randn(logits.shape)).sum() + (scores * torch.randn(scores.shape)).sum()).backward()
    ours, plain = (network.state_dict(keep_vars=True) for network in networks)
    for name, expected in plain.items():
        if expected.requires_grad:
            assert (ours[name].grad - expected.grad).norm() < 1e-6 * expected.grad.norm(), name
        elif expected.is_floating_point():
            torch.testing.assert_close(ours[name], expected, rtol=1e-10, atol=1e-12)


def test_outputs_follow_the_weights_however_they_change():
    ours, plain = (network.eval() for network in pair(2))
    with torch.inference_mode():
        before = ours(clips(1, 72, 80)).mask_logits
    for network in (ours, plain):
        for name in ("primary_caps.pose.weight", "conv1.Mixed_3b.b0.bn.running_var", "smooth.weight"):
            network.state_dict(keep_vars=True)[name].data.mul_(1.5)
    after = ours(clips(1, 72, 80)).mask_logits
    after.sum().backward()
    assert (after - before).abs().max() > 0.05
    torch.testing.assert_close(after, plain(clips(1, 72, 80)).mask_logits, rtol=0, atol=1e-4)


def test_mixed_precision_stays_near_float32():
    network, hints = with_random_weights(ssal.VideoCapsuleNet, 3).eval(), {"classes": torch.eye(3)[:1]}
    exact = detect(network, clips(1, 72, 72), hints)
    network.precision = "bfloat16"
    mixed = detect(network, clips(1, 72, 72), hints)
    assert 0 < (mixed.mask_logits - exact.mask_logits).norm() < 0.1 * exact.mask_logits.norm()
    torch.testing.assert_close(mixed.class_scores, exact.class_scores, rtol=0, atol=0.05)
    with pytest.raises(ssal.InputError, match="train it in float32"):
        detect(network.train(), clips(2, 72, 72))


def test_i3d_weights_fill_the_encoder_and_mismatches_are_named(tmp_path, caplog):
    encoder = {k.removeprefix("conv1."): v for k, v in random_checkpoint(2).items() if k.startswith("conv1.")}
    public = {k: v for k, v in encoder.items() if "num_batches" not in k}
    public |= {"Mixed_5b.b0.conv3d.weight": torch.ones(1), "logits.conv3d.bias": torch.ones(157)}
    torch.save(public, tmp_path / "i3d.pt", _use_new_zipfile_serialization=False)
    network = ssal.VideoCapsuleNet.from_checkpoint(tmp_path / "i3d.pt", classes=2)
    torch.testing.assert_close(network.conv1.state_dict(), encoder)
    assert not caplog.text

    del public["Mixed_4f.b0.bn.bias"]
    torch.save(public | {"Conv3d_1a_7x7.conv3d.weight": torch.ones(64, 2, 7, 7, 7)}, tmp_path / "flow.pt")
    network.load(tmp_path / "flow.pt")
    assert "not in the file (Mixed_4f.b0.bn.bias)" in caplog.text and "another shape (Conv3d_1a_7x7" in caplog.text


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_other_files_are_refused_and_run_no_code(tmp_path):
    network, file = ssal.VideoCapsuleNet(2), tmp_path / "weights.pth"
    for content, message in [(Trap(tmp_path / "ran"), "more than tensors"), ({"fc": torch.ones(2)}, "neither I3D")]:
        torch.save(content, file)
        with pytest.raises(ssal.InputError, match=message):
            network.load(file)
    assert not (tmp_path / "ran").exists()
    file.write_text("<html>Not found</html>")
    with pytest.raises(ssal.InputError, match="damaged"):
        network.load(file)


@pytest.mark.parametrize("changes", [{"frames": 16}, {"size": 100}, {"crop": 64}, {"weights": "absent.pt"}])
def test_a_run_refuses_at_once_what_the_network_cannot_take(small, tmp_path, changes):
    with pytest.raises(ssal.InputError, match=str(*changes.values())):
        ssal.Run.create(tmp_path / "run", small, model="capsule", **changes)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("choice", [{"model": "capsule"}, {"preset": "paper"}, {"preset": "released"}])
def test_it_trains_selects_and_predicts_in_a_run(small, tmp_path, caplog, choice):
    data = small.subset(list(small.split("train").videos)[::4])
    run = ssal.Run.create(tmp_path / "run", data, **choice | TINY)
    run.reveal(run.select(2, strategy="random"))
    with caplog.at_level(logging.WARNING):
        run.train()
    assert "starts from scratch" in caplog.text and run.losses()["consistency"].gt(0).all()
    scores = run.select(1).scores
    assert len(set(scores.values())) == 2
    if "model" in choice:
        run.drop(run.pending)
        assert run.select(1, precision="bfloat16").scores != scores
        with pytest.raises(ssal.InputError, match="size belongs to the trained detector"):
            run.select(1, size=80)
        opened = ssal.VideoCapsuleNet.from_checkpoint(run.round().weights)
        torch.testing.assert_close(opened.state_dict(), run.detector().state_dict(), rtol=0, atol=0)
        entry = run.pool[0]
        assert all(tube.end <= entry.frames for tube in run.predict(entry.file))
        for explorer in (ssal.explore.fft(run), ssal.explore.noise(run), ssal.explore.uncertainty(run)):
            assert "".join(block for block in explorer.blocks() if isinstance(block, str)).count("<img") >= 1


def test_it_overfits_a_few_real_clips(jhmdb):
    videos = jhmdb.subset(next(key for key in jhmdb.videos if key.startswith(name)) for name in ("golf", "pullup"))
    batches = Batches(videos, [], ClipShape(8, 2, 72, 8), (3, 0), 0, FrameCache())
    batch = next(b for step in range(9) if (b := batches[step]).classes.any(0).sum() == 2)
    batch = view_batch(batch, Views(72, zoom=1, turn=0, flip=0))
    batch = batch._replace(strong=batch.weak)
    torch.manual_seed(0)
    network = ssal.VideoCapsuleNet(len(jhmdb.classes))
    learner = Learner(network, Supervised(1), Schedule(24, 1e-3), torch.device("cpu"))
    for step in range(24):
        learner.step(batch, step)
    update_bn([batch.weak], network)  # its slow averages lag so short a training
    with torch.no_grad():
        logits, scores, _ = network.eval()(batch.weak)
    found, truth = logits > 0, batch.masks > 0.5
    assert (found & truth).sum() / (found | truth).sum() > 0.6
    assert scores.argmax(1).tolist() == batch.classes.argmax(1).tolist()
