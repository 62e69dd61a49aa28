"""Trajectories, proposals, Fisher vectors and multiple-instance learning, against other implementations and whole."""

import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage, to_tree
from sklearn.mixture import GaussianMixture

import ssal_nb as ssal
from ssal_nb.core.errors import InputError
from ssal_nb.data.dataset import Entry, Label
from ssal_nb.data.video import write_video
from ssal_nb.metrics.precision import tracks, tube_iou
from ssal_nb.weak import bags as bags_module
from ssal_nb.weak import mil
from ssal_nb.weak.apt import single_linkage
from ssal_nb.weak.bags import Bags
from ssal_nb.weak.fisher import Encoding, Vocabulary
from ssal_nb.weak.localiser import localise
from ssal_nb.weak.mil import MILOptions, Supervision
from ssal_nb.weak.proposals import Proposals
from ssal_nb.weak.stages import stage_path
from ssal_nb.weak.supplied import read_apt

OPTIONS = MILOptions(components=4, iterations=3, negatives=40)
TRAIN = [f"{name}/{number:02}" for name in ("jump", "walk") for number in range(3)]
CLASSES = {key: [key.split("/")[0]] for key in TRAIN}


@pytest.fixture(scope="module")
def bags():
    return Bags(ssal.demo_dataset().subset([*TRAIN, "jump/24", "walk/24"]).videos, side=120)


def outcome(predictions):
    return [(tube.score, tube.boxes.tolist()) for label in predictions.labels.values() for tube in label.tubes]


def test_a_proposal_finds_the_diver(real):
    video = ssal.Video(real / "samples/ucf_sports/diving.avi")
    truth = read_apt(real / "samples/ucf_sports/tubes.hdf5", len(video)).tube(0, "dive")
    proposals = Bags({"dive": Entry("dive", len(video), video.size, video.path)}).proposals("dive")
    assert proposals.iou(truth).max() >= 0.5
    assert 500 < len(proposals) < 3000


def test_fisher_vectors_equal_scikit_images():
    feature = pytest.importorskip("skimage.feature")
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3, 5))[rng.integers(3, size=300)] + rng.normal(size=(300, 5))
    mixture = GaussianMixture(3, covariance_type="diag", random_state=0).fit(points)
    parts = np.zeros(5), np.eye(5), mixture.weights_, mixture.means_, mixture.covariances_**0.5
    vocabulary = Vocabulary(*(part.astype(np.float32) for part in parts))
    ours = Encoding(vocabulary, points, np.packbits(np.arange(300)[:, None] < 80, axis=1), 1).vectors(np.array([0]))[0]

    theirs = feature.fisher_vector(points[:80], mixture, improved=True)
    weights, means, variances = np.split(theirs, [3, 18])
    expected = np.r_[weights, np.hstack([means.reshape(3, 5), -variances.reshape(3, 5)]).ravel()]
    np.testing.assert_allclose(ours, expected, atol=1e-3)


@given(st.integers(0, 10_000))
def test_overlaps_equal_the_evaluators(seed):
    rng = np.random.default_rng(seed)

    def tube():
        corners = rng.integers(0, 20, (rng.integers(1, 8), 2))
        return ssal.Tube("a", rng.integers(6), np.c_[corners, corners + rng.integers(0, 30, corners.shape)])

    tubes = (tube(), tube(), tube())
    truth, *others = tracks(Label(tubes), np.ones(12, bool))
    expected = [tube_iou(truth, other) for other in others]
    np.testing.assert_allclose(Proposals.from_tubes(tubes[1:], 12).iou(tubes[0]), expected, atol=1e-6)


@given(st.integers(0, 10_000), st.integers(2, 20))
def test_single_linkage_equals_scipys(seed, count):
    edges = np.transpose(np.triu_indices(count, 1))
    lengths = np.random.default_rng(seed).random(len(edges))
    order, merges = single_linkage(edges, lengths - 0.5, count)
    expected = [set(node.pre_order()) for node in to_tree(linkage(lengths), rd=True)[1][count:]]
    assert [set(order[start : start + a + b]) for start, a, b in merges] == expected


def test_an_interrupted_job_goes_on_and_ends_the_same(bags, monkeypatch, tmp_path):
    reselect, calls = mil._Learner.reselect, []
    monkeypatch.setattr(mil, "stage_path", lambda *inputs: tmp_path / stage_path(*inputs).name)

    def interrupted(learner):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return reselect(learner)

    monkeypatch.setattr(mil._Learner, "reselect", interrupted)
    with pytest.raises(KeyboardInterrupt):
        localise(bags, CLASSES, ["walk/24"], options=OPTIONS)
    for stage in ("dense_trajectories", "apt", "fit_vocabulary"):
        monkeypatch.setattr(bags_module, stage, None)
    resumed = localise(bags, CLASSES, ["walk/24"], options=OPTIONS)["labels"]
    assert len(calls) == 4

    monkeypatch.setattr(mil, "remembered", lambda path, make: make())
    assert outcome(resumed) == outcome(localise(bags, CLASSES, ["walk/24"], options=OPTIONS)["labels"])


def test_two_workers_give_the_same_proposals(bags, tmp_path):
    copies = {key: replace(bags.videos[key], path=tmp_path / f"{key[:4]}.mp4") for key in ("jump/00", "walk/00")}
    for key, copy in copies.items():
        copy.path.write_bytes(bags.videos[key].file.read_bytes())
    (shared := Bags(copies, side=120)).prepare(workers=2)
    for key in copies:
        assert shared[key].path.exists()
        np.testing.assert_array_equal(shared.proposals(key).boxes, bags.proposals(key).boxes)

    copies["jump/00"].path.write_bytes(copies["walk/00"].path.read_bytes())
    np.testing.assert_array_equal(shared.proposals("jump/00").boxes, bags.proposals("walk/00").boxes)


def test_videos_in_which_nothing_moves_are_passed_over(bags, tmp_path, caplog):
    blank = write_video(tmp_path / "blank.mp4", np.zeros((20, 120, 160, 3), np.uint8))
    more = replace(bags, videos={**bags.videos, "blank": Entry("blank", 20, (160, 120), blank.path)})
    found = localise(more, CLASSES | {"blank": ["sit"], "jump/24": []}, ["blank", "walk/24"], options=OPTIONS)["labels"]
    assert found.labels["blank"].tubes == () and found.labels["walk/24"].classes == ["jump", "walk"]
    assert found.classes == ("jump", "sit", "walk") and "proposals of sit: not learned" in caplog.text


def test_supplied_proposals_are_chosen_among_and_test_priors_sway_the_choice(bags):
    boxes = [[0, 0, 160, 120], [0, 20, 160, 120], [0, 0, 2, 2]]
    own = replace(bags, supplied=lambda video: Proposals.from_tubes([ssal.Tube("", 0, [b] * 24) for b in boxes], 24))
    supervision = Supervision(test_priors={"walk/24": np.array([0, 0, 100])})
    found = localise(own, CLASSES, ["walk/24"], {"own": supervision}, OPTIONS)
    plain, swayed = (found[name].labels["walk/24"].tubes[1].boxes[0].tolist() for name in ("own", "own++"))
    assert plain in boxes[:2] and swayed == boxes[2]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"0": np.zeros((3, 4))}, "rows of frame, x1, y1, x2, y2"),
        ({"0": [[0, 30, 10, 5, 20]]}, "x1 <= x2"),
        ({"0": [[0, 0, 0, 5, np.nan]]}, "finite numbers"),
        ({"first": np.zeros((1, 5))}, "as APT's proposals"),
    ],
)
def test_a_bad_file_of_proposals_is_named_with_the_cause(tables, cause, tmp_path):
    with h5py.File(tmp_path / "clip.hdf5", "w") as file:
        file.update(tables)
    with pytest.raises(InputError, match=f"clip.hdf5.*{cause}"):
        read_apt(tmp_path / "clip.hdf5", 10)


def test_a_missing_library_names_the_extra(bags, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=r"needs cv2.*\[weak\]"):
        replace(bags, side=64).prepare()
