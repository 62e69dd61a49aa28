"""Video object segmentation, from files in YouTube-VOS's layout to J and F."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

import ssal_nb as ssal
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import ClipShape
from ssal_nb.data.dataset import Dataset, Entry, Label
from ssal_nb.data.segments import ObjectBatches, with_first_masks
from ssal_nb.metrics.regions import score_objects
from ssal_nb.models.following import follow_objects
from ssal_nb.models.seq2seq import Seq2Seq
from ssal_nb.ops.views import Views
from ssal_nb.runs.parts import METHODS, STRATEGIES, Parts
from ssal_nb.runs.rounds import run_rounds
from ssal_nb.semi.methods import view_batch

FRAMES, SIZE = 13, (96, 64)
TINY = {"model": "seq2seq", "encoder": "test_resnet", "pretrained": False, "size": 64, "crop": 64, "stride": 2}
TINY |= {"steps": 2, "labelled_clips": 2, "unlabelled_clips": 2, "variants": 2}


def write_part(part, videos, first_only=False):
    "A red square, hidden on frame 6, and a green one that comes on frame 4. Every other frame has a mask."
    meta = {}
    for seed, (key, late) in enumerate(videos.items()):
        rng = np.random.default_rng([seed, len(videos)])
        (part / "JPEGImages" / key).mkdir(parents=True), (part / "Annotations" / key).mkdir(parents=True)
        top, left = rng.integers(0, 12), rng.integers(0, 40)
        for frame in range(FRAMES):
            numbers = np.zeros(SIZE[::-1], np.uint8)
            numbers[top : top + 20, left + 3 * frame : left + 3 * frame + 20] = 2 * (frame != 6)
            numbers[40:60, 70 - 3 * frame : 90 - 3 * frame] = frame >= 4
            pixels = np.uint8([[0, 0, 0], [0, 200, 0], [200, 0, 0]])[numbers] + rng.integers(0, 30, 3, np.uint8)
            Image.fromarray(pixels).save(part / "JPEGImages" / key / f"{frame:05}.jpg", quality=95)
            if frame in (0, 4) or not (first_only or frame % 2):
                shown = numbers * (numbers == 1) if first_only and frame else numbers
                Image.fromarray(shown).save(part / "Annotations" / key / f"{frame:05}.png")
        meta[key] = {"objects": {"1": {"category": late}, "2": {"category": "dog"}}}
    (part / "meta.json").write_text(json.dumps({"videos": meta}))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("vos")
    write_part(root / "train", dict.fromkeys("abcdef", "cat"))
    write_part(root / "valid", {"y": "cat", "z": "yak"})
    return root


@pytest.fixture(scope="module")
def data(root):
    return ssal.open_dataset(root)


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    settings = TINY | {"steps": 80, "method": "supervised", "labelled_clips": 4, "learning_rate": 0.01}
    return run_rounds(tmp_path_factory.mktemp("run"), data, [4], **settings)


def test_it_learns_to_follow_each_object_from_its_first_mask(trained, data):
    metrics = trained.results().loc[1]
    assert metrics["J_seen"] > 0.5 and metrics["J_unseen"] > 0.5  # a copied first mask has less than 0.3
    predictions = ssal.read_tubes(trained.round().predictions_file("test"))
    assert score_objects(data.split("test"), predictions, ["yak"]) == metrics.drop("labelled").to_dict()
    late, early = predictions.labels["z"].tubes
    assert (late.start, early.start, late.end, early.end) == (4, 0, FRAMES, FRAMES)
    assert not (late.masks[late.row(9)] & early.masks[early.row(9)]).any()


def test_no_later_hidden_mask_reaches_training_or_selection(data, tmp_path):
    def spoiled(tube):
        masks = np.zeros((FRAMES, *SIZE[::-1]), bool)
        masks[tube.start], masks[tube.start + 1 : -2, :9, :9] = tube.masks[0], True
        return ssal.Tube.from_masks("yak", masks, origin="benchmark")

    def outcome(name, change):
        labels = {key: Label(tuple(map(change, data.labels[key].tubes))) for key in "cdef"} if change else {}
        run = ssal.Run.create(tmp_path / name, replace(data, labels=data.labels | labels), **TINY)
        run.reveal(["a", "b"])
        run.train()
        return hash(tuple(torch.cat([v.flatten() for v in run.detector().parameters()]).tolist())), run.select(2).scores

    def moved(tube):
        return ssal.Tube.from_masks(tube.label, [np.roll(tube.masks[0], 9, 1) & (f == tube.start) for f in range(5)])

    honest = outcome("honest", None)
    assert outcome("later masks spoiled", spoiled) == honest
    assert all(a != b for a, b in zip(outcome("first masks moved", moved), honest, strict=True))


def test_clips_follow_one_object_over_annotated_frames_and_hints_move_with_the_views(data):
    train = data.split("train")
    pool = with_first_masks(train.subset("cdef").videos.values(), train.labels)
    batch = ObjectBatches(train.subset("ab"), pool, ClipShape(3, 1, 64), (24, 8), 0, FrameCache())[0]
    viewed = view_batch(batch, Views(crop=64, zoom=1.5, turn=30), torch.Generator().manual_seed(0))
    given, colours = viewed.hints["first_mask"] > 0.5, viewed.weak[:, :, :2] > 0.45  # red and green
    own = colours[torch.arange(32), :, (colours[:, 0] & given[:, None]).sum((2, 3)).argmax(1)]
    assert given.sum() > 32 * 100 and (own[:, 0] ^ given).sum() < 0.1 * given.sum()
    assert (own[:24] ^ (viewed.masks > 0.5)).sum() < 0.1 * viewed.masks.sum()
    assert batch.known[:, 1:].all() and not batch.known[:, 0].any()
    assert (batch.masks[:, 1:].sum((2, 3)) == 0).any(), "an object that is out of view is a target too"


@pytest.mark.parametrize("method", [name for name in METHODS if name != "class_consistency"])  # it has no classes
def test_every_method_trains_it(method, data, tmp_path):
    run = ssal.Run.create(tmp_path, data, **TINY | {"method": method, "steps": 1})
    run.reveal(["a"])
    run.train()
    assert run.losses()["mask"][0] > 0


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "doubt"])  # it has no classes
def test_every_strategy_selects_for_it(strategy, trained):
    picks = trained.select(1, strategy=strategy)
    trained.drop(picks)
    assert len(picks) == 1 and len(set(picks.scores.values())) in (0, 2)


def test_a_saved_segmenter_follows_as_the_run_does(trained, data, tmp_path):
    (entry,) = with_first_masks([data.videos["z"]], data.labels)
    loaded = follow_objects(ssal.load_detector(trained.save_detector(tmp_path / "saved")).network, entry)
    evaluated = ssal.read_tubes(trained.round().predictions_file("test")).labels["z"].tubes
    assert [tube.boxes.tolist() for tube in loaded] == [tube.boxes.tolist() for tube in evaluated]


def test_a_vgg_encoder_gives_the_papers_network():
    with torch.device("meta"):
        network = Parts().model(ssal.Settings(model="seq2seq", encoder="vgg16.tv_in1k"), 1, download=False)
    assert isinstance(network, Seq2Seq)


def test_the_commands_show_j_and_f(root, tmp_path, command):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items() if name != "pretrained"]
    status, out, err = command("loop", root, "--out", tmp_path, "--budgets=2,3", "--no-pretrained", "--json", *flags)
    assert status == 0, err
    assert [(row["labelled"], "F_unseen" in row["metrics"]) for row in json.loads(out)["rounds"]] == [(2, 1), (3, 1)]
    assert "J&F" in command("status", tmp_path)[1]


def test_what_cannot_work_is_refused_in_a_line(trained, data, tmp_path):
    write_part(tmp_path / "download/train", {"a": "cat"})
    write_part(tmp_path / "download/valid", {"z": "yak"}, first_only=True)
    with pytest.raises(ssal.InputError, match="only first masks"):
        run_rounds(tmp_path / "run", ssal.open_dataset(tmp_path / "download"), [1], **TINY)
    with pytest.raises(ssal.InputError, match="multiples of 32"):
        ssal.Run.create(tmp_path / "run", data, **TINY | {"size": 100})
    assert not (tmp_path / "run").exists()
    with pytest.raises(ssal.InputError, match="first mask"):
        trained.predict(data.videos["a"].file)

    boxes = replace(data, labels={key: Label((ssal.Tube("dog", 0, [[0, 0, 9, 9]] * 5),)) for key in data.videos})
    run = ssal.Run.create(tmp_path / "run", boxes, **TINY)
    run.reveal(["a"])
    with pytest.raises(ssal.InputError, match="learns from masks"):
        run.train()


@pytest.mark.parametrize("size", [(64, 48), (320, 240), (854, 480)])
def test_j_and_f_equal_those_of_vos_benchmark(size):
    evaluator = pytest.importorskip("vos_benchmark.evaluator").Evaluator()
    rng = np.random.default_rng(size)
    fields = gaussian_filter(rng.normal(size=(2, 6, 4, *size[::-1])), size[0] / 20, axes=(3, 4))
    truth, found = fields[0].argmax(1), (fields[0] + 0.4 * fields[1]).argmax(1)  # three objects, which touch the edges
    truth[2][truth[2] == 1] = found[2][found[2] == 1] = truth[3][truth[3] == 2] = found[4][found[4] == 3] = 0
    for frame in range(1, 5):
        evaluator.feed_frame(found[frame], truth[frame])

    def dataset(numbers):
        tubes = tuple(ssal.Tube.from_masks("object", numbers == number) for number in (1, 2, 3))
        return Dataset(("object",), {"v": Entry("v", 6, size)}, {"v": Label(tubes)})

    ours = score_objects(dataset(truth), dataset(found))
    theirs = [np.mean(list(by_object.values())) / 100 for by_object in evaluator.conclude()]
    assert [ours["J"], ours["F"]] == pytest.approx(theirs, abs=1e-12) and 0.1 < ours["F"] < 0.9
