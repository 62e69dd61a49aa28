"""The default detector through a run: its exact class layer, the pool's part in it, and its picks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from test_runs import nonsense, same_weights, trained

import ssal_nb as ssal
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import ClipShape
from ssal_nb.data.dataset import Entry, Label
from ssal_nb.data.video import write_video
from ssal_nb.models.descriptions import describe_windows, windows_of
from ssal_nb.models.transformer import TransformerDetector
from ssal_nb.semi.probe import fit_classes

ENCODER = "vit_tiny_patch16_224"
TINY = ssal.Settings(encoder=ENCODER, pretrained=False, steps=3, size=64, crop=64, labelled_clips=2, unlabelled_clips=1)


@pytest.fixture(scope="module")
def run(small, tmp_path_factory):
    return trained(tmp_path_factory.mktemp("run"), small, TINY)


def untrained(classes, **options):
    torch.manual_seed(0)
    detector = TransformerDetector(classes, ENCODER, pretrained=False, **options).eval()
    detector.clip_shape = ClipShape(3, 1, 64)
    return detector


def test_hidden_annotations_and_the_cache_change_neither_weights_nor_picks(run, small, tmp_path, monkeypatch):
    picks = run.select(3)
    monkeypatch.setenv("SSAL_CACHE", str(tmp_path / "cold"))
    scrambled = trained(tmp_path / "run", nonsense(small, small.videos.keys() - run.labelled.videos.keys()), TINY)
    assert same_weights(run, scrambled) and picks == scrambled.select(3, strategy="doubt")


@pytest.mark.parametrize(("method", "uses_pool"), [("mean_teacher", True), ("supervised", False)])
def test_the_pool_shapes_the_classes_only_if_the_method_uses_it(method, uses_pool, small, tmp_path):
    runs = [trained(tmp_path / str(weight), small, TINY, method=method, pool_weight=weight) for weight in (0, 0.5)]
    first, second = (each.detector() for each in runs)
    assert first.mask.weight.equal(second.mask.weight)
    assert first.classifier.weight.equal(second.classifier.weight) != uses_pool


def test_a_saved_detector_and_the_teacher_have_the_fitted_classes(run, small, tmp_path):
    video = next(iter(small.videos.values()))
    clips = ssal.Video(video.file)[list(range(12))][None] / 255
    saved = ssal.load_detector(run.save_detector(tmp_path / "detector"))
    assert saved(clips).class_scores.equal(run.detector()(clips).class_scores)
    assert run.teacher().classifier.weight.equal(run.detector().classifier.weight)


def sliding(folder, name, down, seed=0):
    "A textured square that rises or falls across a plain wall."
    frames, coat = np.full((16, 64, 64, 3), 128, np.uint8), np.random.default_rng(seed).integers(0, 255, (6, 6, 1))
    for time, frame in enumerate(frames):
        y = 20 + down * (time - 8)
        frame[y : y + 24, 20:44] = coat.repeat(4, 0).repeat(4, 1)
    return Entry(name, 16, (64, 64), write_video(folder / f"{name}.mp4", frames).path)


def test_classes_alone_teach_a_direction_and_an_unlabelled_class_is_never_named(tmp_path):
    ways = {"rise": -2, "fall": 2}
    videos = {f"{way}{i}": sliding(tmp_path, f"{way}{i}", ways[way], seed=i) for way in ways for i in range(4)}
    data = ssal.Dataset(("rise", "absent", "fall"), videos, {key: Label(tags=(key[:4],)) for key in videos})
    detector, new = untrained(3), [sliding(tmp_path, way, down, seed=9) for way, down in ways.items()]
    assert fit_classes(detector, data, [], FrameCache()) == {}
    clips = torch.stack([ssal.Video(entry.file)[list(range(16))] / 255 for entry in new])
    scores = detector(clips).class_scores
    assert scores.argmax(1).tolist() == [0, 2] and scores[:, 1].max() < 1e-6


def test_a_tube_says_which_side_of_the_frame_is_described(tmp_path):
    detector, entry = untrained(1), sliding(tmp_path, "one", 1)
    tubes = [ssal.Tube("a", 0, [box] * 16) for box in ([0, 0, 15, 64], [20, 10, 44, 54], [0, 0, 64, 64])]
    windows = [windows_of(detector, entry, 1, tube)[0] for tube in (*tubes, None)]
    wall, square, whole, anyone = describe_windows(detector, windows, FrameCache()).features
    assert whole.equal(anyone) and not torch.allclose(wall, square)


def test_a_video_that_breaks_is_left_out_of_the_classes(tmp_path):
    good, broken = (sliding(tmp_path, name, 1) for name in ("good", "broken"))
    broken.path.write_bytes(b"not a video")
    data = ssal.Dataset(("a",), {"good": good}, {"good": Label(tags=("a",))})
    detector = untrained(1)
    assert list(fit_classes(detector, data, [broken, replace(good, id="copy")], FrameCache())) == ["broken"]
    assert detector.classifier.weight.isfinite().all()


@pytest.mark.parametrize("size", [(1, 16, 16), (2, 17, 130), (41, 50, 33)])
def test_any_clip_gives_finite_answers(size):
    for clips in (torch.rand(1, size[0], 3, *size[1:]), torch.zeros(1, size[0], 3, *size[1:])):
        detection = untrained(2)(clips)
        assert detection.mask_logits.shape == (1, *size) and all(part.isfinite().all() for part in detection)
