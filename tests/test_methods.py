"""Every method and strategy, on the real detectors."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch

import ssal_nb as ssal
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import Batches, ClipShape
from ssal_nb.runs.parts import METHODS, STRATEGIES, Parts, views_for
from ssal_nb.semi.learner import Schedule
from ssal_nb.semi.methods import view_batch
from ssal_nb.semi.training import train

RIVALS = ["consistency", "pseudo_label", "mixmatch", "class_consistency", "variance_gradient", "stable_mean_teacher"]


@pytest.fixture(scope="module")
def capsule():
    settings = ssal.Settings().changed(preset="paper", size=72, crop=72, variants=2, scored_clips=1)
    return settings, Parts().model(settings, classes=5, download=False)


def batches(small, shape):
    return Batches(small.split("train"), [], shape, (1, 1), seed=0, cache=FrameCache())


def test_the_help_names_every_method_and_strategy():
    for role, names in {"method": METHODS, "strategy": STRATEGIES}.items():
        listed = ssal.Settings.__dataclass_fields__[role].metadata["meaning"].replace(",", "").split()
        assert set(names) <= set(listed)


@pytest.mark.parametrize("name", RIVALS)
def test_a_method_resumes_to_the_same_weights(name, small, quick, tmp_path):
    def trained(**options):
        student, method = Parts().model(quick, classes=5), Parts().method(quick.changed(method=name))
        views, schedule = replace(views_for(quick), crop=40), Schedule(3, checkpoint_seconds=0 if options else 1e9)
        log = train(student, method, batches(small, ClipShape(3, 2, 64)), views, schedule, **options).log
        assert len(log[-1].keys() - {"step", "seconds", "waiting", "mask", "class"}) > 0
        return student.state_dict(), method.state_dict()

    def interrupt(step):
        if step.number == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(checkpoint=tmp_path / "checkpoint", callback=interrupt)
    torch.testing.assert_close(trained(checkpoint=tmp_path / "checkpoint"), trained(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["supervised", "mean_teacher", *(name for name in RIVALS if name != "mixmatch")])
def test_a_baseline_has_the_supervised_losses_of_the_papers_method(name, small, quick):
    settings, student = quick.changed(supervision="paper"), Parts().model(quick, classes=5).eval()
    batch = view_batch(batches(small, student.clip_shape)[0], replace(views_for(quick), crop=40))
    with torch.no_grad():
        ours, papers = (
            Parts().method(settings.changed(method=x))(student, student, batch, 0.5) for x in (name, "paper")
        )
    assert (ours["mask"], ours["class"]) == (papers["mask"], papers["class"])


@pytest.mark.parametrize("name", RIVALS)
def test_the_unlabelled_loss_teaches_the_capsule_network(name, capsule, small):
    settings, student = capsule[0].changed(method=name, supervision="default"), capsule[1].train()
    torch.manual_seed(0)
    batch = view_batch(batches(small, student.clip_shape)[0], views_for(settings))
    losses = Parts().method(settings)(student, student, batch, 0.5)
    last = student.conv_caps.beta_a if name == "class_consistency" else student.smooth.bias
    (gradient,) = torch.autograd.grad(losses["pseudo" if name == "pseudo_label" else "consistency"], last)
    assert sum(losses.values()).isfinite() and gradient.isfinite().all() and gradient.any()


@pytest.mark.parametrize("model", ["light", "capsule"])
def test_dropout_reaches_the_masks_and_nothing_else_changes(model, capsule, small, quick):
    settings, detector = capsule if model == "capsule" else (quick, Parts().model(quick, classes=5))
    strategy, entry = STRATEGIES["mc_uncertainty"](settings), small.videos["jump/00"]
    before, state = deepcopy(dict(detector.train().named_buffers())), torch.get_rng_state()
    probs = strategy.predict(detector, entry)
    assert (probs[0] - probs[1]).abs().max() > 1e-5 and torch.get_rng_state().equal(state)
    torch.testing.assert_close(dict(detector.named_buffers()), before, rtol=0, atol=0)
    assert strategy.predict(detector, entry).equal(probs)
    assert not replace(strategy, seed=1).predict(detector, entry).equal(probs)


def test_the_filter_setting_reaches_every_method_that_filters(small, quick):
    student, teacher = (Parts().model(quick.changed(seed=seed), classes=5).eval() for seed in (0, 1))
    batch = view_batch(batches(small, student.clip_shape)[0], replace(views_for(quick), crop=40))
    for name in ("mean_teacher", "paper", "released"):
        methods = (METHODS[name](quick.changed(filtered=whose)) for whose in ("both", "teacher", "student"))
        both, one, other = (method(student, teacher, batch, 1)["consistency"].item() for method in methods)
        assert one != other and both == pytest.approx((one + other) / 2, rel=1e-4)
