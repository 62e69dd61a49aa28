"""Whole videos to tubes, and tubes to files."""

import csv
import itertools
import os
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn

from ssal_nb import InputError, Tube, Video, read_tubes
from ssal_nb.data.clips import ClipShape
from ssal_nb.data.dataset import Entry
from ssal_nb.data.masks import Masks, encode_mask, encode_patch, mask_box
from ssal_nb.data.scenes import stage
from ssal_nb.data.timing import frame_times
from ssal_nb.data.tubes import box_iou
from ssal_nb.data.video import write_video
from ssal_nb.formats.folder import read_folder
from ssal_nb.models.actors import find_actors
from ssal_nb.models.linking import stretches
from ssal_nb.runs.demo import demo_run
from ssal_nb.runs.destination import destination
from ssal_nb.runs.displays import Prediction, overlay
from ssal_nb.runs.outputs import predict_files

sides = st.integers(1, 9)


class Red(nn.Module):
    "Whatever is red is acting. It is interrupted once it has been called `limit` times."

    clip_shape = ClipShape(frames=4, stride=3, size=32)

    def __init__(self, limit=None, threshold=0.5):
        super().__init__()
        self.calls, self.limit = 0, limit
        self.register_buffer("threshold", torch.tensor(threshold))

    def forward(self, clips, hints=None):
        if self.calls == self.limit:
            raise KeyboardInterrupt
        self.calls += 1
        return 20 * (clips[:, :, 0] - self.threshold)


def square(start=0, end=12, length=12, size=(64, 48)):
    frames = np.zeros((length, *size[::-1], 3), np.uint8)
    frames[start:end, size[1] // 4 : 3 * size[1] // 4, size[0] // 4 : size[0] // 2, 0] = 255
    return frames


def spans(data):
    return {key: [(tube.start, tube.end) for tube in label.tubes] for key, label in data.labels.items()}


def table(out, **dialect):
    with (out / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def videos(tmp_path):
    "Three videos of one block each, whose actions start on frames 0, 2 and 4."
    for name, start in zip("abc", (0, 2, 4), strict=True):
        write_video(tmp_path / "videos" / f"{name}.mp4", square(start))
    return tmp_path / "videos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@given(arrays(bool, st.tuples(sides, sides)), st.tuples(*4 * [st.integers(0, 2)]))
def test_a_patch_encodes_as_its_whole_frame(patch, margins):
    whole = np.pad(patch, (margins[:2], margins[2:]))
    assert np.array_equal(encode_patch(patch, (margins[2], margins[0]), whole.shape[::-1]), encode_mask(whole))


@given(st.integers(0, 999), st.tuples(sides, sides), st.tuples(st.integers(1, 70), st.integers(1, 70)))
def test_enlarging_a_patch_equals_enlarging_the_frame(seed, shape, size):
    rng = np.random.default_rng(seed)
    (y1, y2), (x1, x2) = (np.sort(rng.integers(side, size=2)) for side in shape)
    logits = -torch.from_numpy(rng.uniform(0.1, 9, shape)).float()
    logits[y1 : y2 + 1, x1 : x2 + 1] *= -1
    whole = F.interpolate(logits[None, None], size[::-1], mode="bilinear")[0, 0].numpy() > 0
    actors = find_actors(logits, torch.zeros(1, 1, 1), size)
    assert len(actors) == whole.any()
    for actor in actors:
        assert np.array_equal(Masks(size, (actor.runs,))[0], whole) and tuple(actor.box) == mask_box(whole)


@given(arrays(int, st.tuples(st.integers(1, 5), st.integers(1, 3)), elements=st.integers(-4, 4)), st.integers(0, 5))
def test_stretches_are_the_best_of_all_paths(gains, price):
    def worth(path):
        return gains[range(len(gains)), path].sum() - price * np.count_nonzero(np.diff(path))

    found = [state for start, end, state in stretches(gains, price) for _ in range(start, end)]
    assert worth(found) == max(map(worth, itertools.product(range(gains.shape[1]), repeat=len(gains))))


@pytest.mark.parametrize(("logit", "left", "count"), [(8, 60, 2), (2, 60, 1), (8, 20, 1)])
def test_a_small_region_counts_if_it_is_sure_and_apart(logit, left, count):
    logits = torch.full((40, 80), -8.0)
    logits[5:35, 5:12] = logits[5:10, 5:40] = 8
    logits[20:24, left : left + 3] = logit
    assert len(find_actors(logits, torch.zeros(1, 1, 1), (80, 40))) == count


def matches(found, true):
    "Whether `found` has the class of `true`, its ends to within half a second, and its place."
    shared = np.intersect1d(found.frames, true.frames)
    alike = found.label == true.label and abs(found.start - true.start) <= 6 and abs(found.end - true.end) <= 6
    return alike and box_iou(found.boxes[shared - found.start], true.boxes[shared - true.start]).mean() >= 0.5


@pytest.mark.parametrize(
    ("scripts", "seeds"),
    [
        ([[(None, 24), ("walk", 36), (None, 24)]], (9, 14, 15, 7, 0)),
        ([[("walk", 48)], [("wave", 48)]], (1, 7, 3, 5, 6)),
        ([[("walk", 48), ("wave", 48)]], (1, 3, 9, 14, 7)),
    ],
    ids=["starts and ends", "two people", "changes action"],
)
def test_the_demo_detector_on_untrimmed_videos(scripts, seeds, tmp_path, out):
    run = demo_run()
    detector = run.detector()

    def works(seed):
        frames, truth = stage(scripts, np.random.default_rng(seed))
        file = write_video(tmp_path / "staged.mp4", frames, fps=12).path
        tubes = predict_files(detector, run.data.classes, file, out).labels["staged"].tubes
        return len(tubes) == len(truth) and all(any(matches(tube, true) for tube in tubes) for true in truth)

    # These are clear scenes, but the detector is small and differs among machines: two must be wholly right.
    assert len(list(itertools.islice(filter(works, seeds), 2))) == 2


def test_the_files_agree_with_the_result(videos, out):
    write_video(videos / "still.mp4", square(0, 0))
    before = contents(videos)
    data = predict_files(Red(), ["slide"], videos, out, overlays=True)
    saved = read_tubes(out / "predictions.json")
    assert spans(data) == spans(saved) == {"a": [(0, 12)], "b": [(2, 12)], "c": [(4, 12)], "still": []}
    assert [(row["video"], row["class"], row["start_frame"], row["start_seconds"]) for row in table(out)] == [
        ("a", "slide", "0", "0.0"),
        ("b", "slide", "2", "0.08"),
        ("c", "slide", "4", "0.16"),
    ]
    drawn, plain = Video(out / "overlays/c.mp4")[:].float(), Video(videos / "c.mp4")[:].float()
    assert ((drawn - plain).abs().mean((1, 2, 3)) > 5).tolist() == 4 * [False] + 8 * [True]
    assert (out / ".ssal-output").read_bytes() == b"" and contents(videos) == before


def test_masks_and_weak_tubes_come_on_request(tmp_path, out):
    file = write_video(tmp_path / "blink.mp4", square(10, 15, 60)).path
    assert spans(predict_files(Red(), ["slide"], file, out)) == {"blink": []}
    assert predict_files(Red(), ["slide"], file, out, min_score=0).labels["blink"].tubes[0].masks is None
    predict_files(Red(), ["slide"], file, out, masks=True, min_score=0)
    assert mask_box(read_tubes(out / "predictions.json").labels["blink"].tubes[0].masks[0]) == pytest.approx(
        (16, 12, 32, 36), abs=1
    )


@pytest.mark.parametrize(("size", "length"), [((64, 48), 1), ((48, 200), 5), ((4000, 16), 2), ((1280, 720), 2)])
def test_any_size_and_length(size, length, tmp_path, out):
    file = write_video(tmp_path / "clip.mp4", square(length=length, size=size)).path
    data = predict_files(Red(), ["slide"], file, out, overlays=True)
    (tube,), drawn = data.labels["clip"].tubes, Video(out / "overlays/clip.mp4")
    assert (tube.start, tube.end, len(drawn), drawn.size) == (0, length, length, size)
    assert box_iou(tube.boxes, np.array([0.25, 0.25, 0.5, 0.75]) * np.tile(size, 2)).min() > 0.9
    assert "<video" in Prediction([tube], data.videos["clip"], ["slide"])._repr_html_()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_seconds_follow_a_variable_frame_rate(suffix, tmp_path, out):
    with av.open(tmp_path / f"dusk{suffix}", "w") as container:
        stream = container.add_stream("libx264", 10, width=64, height=48)
        for tenths, pixels in zip([0, 1, 2, 3, *range(8, 48, 5)], square(5, 10), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = tenths, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    predict_files(Red(), ["slide"], tmp_path / f"dusk{suffix}", out)
    assert [(row["start_seconds"], row["end_seconds"]) for row in table(out)] == [("1.3", "3.8")]


def test_times_rise_in_a_real_file_whose_timestamps_do_not(real):
    video = Video(real / "samples/ucf_sports/diving.avi")
    assert np.allclose(frame_times(video), np.arange(56) / video.fps)


def test_names_stay_text_and_stay_inside(videos, tmp_path, out):
    names = ["=1+1", "-2", "@a", "b;+c", 'd,"e"\n=f', "Été 舞", "..", os.fsdecode(b"caf\xe9")]
    files = [shutil.copy(videos / "a.mp4", videos / f"{name}.mp4") for name in names]
    data = predict_files(Red(), ["=slide"], files, out, overlays=True)
    assert len(data) == len(list((out / "overlays").iterdir())) == len(names)
    assert {path.name for path in tmp_path.iterdir()} == {"videos", "out"}
    assert [row["video"] for row in table(out)][:7] == [
        "'=1+1",
        "'-2",
        "'@a",
        "b;'+c",
        'd,"e"\n\'=f',
        "Été 舞",
        "video",
    ]
    assert {row["class"] for row in table(out)} == {"'=slide"}


def test_equal_names_do_not_collide(videos, tmp_path, out):
    others = [write_video(tmp_path / name, square(start)).path for name, start in [("x/a.mp4", 5), ("y/A.mp4", 6)]]
    data = predict_files(Red(), ["slide"], [videos, *others, videos / "b.mp4"], out, overlays=True)
    starts = {key: found[0][0] for key, found in spans(data).items()}
    assert starts == {"a": 0, "b": 2, "c": 4, "a (2)": 5, "A (3)": 6}
    assert {path.stem for path in (out / "overlays").iterdir()} == set(starts)


def test_a_corrupt_video_is_skipped_and_named(videos, tmp_path, out, caplog):
    for path in (videos / "b.mp4", tmp_path / "loose.mp4"):
        path.write_text("not a video")
    data = predict_files(Red(), ["slide"], [tmp_path / "loose.mp4", videos], out)
    assert list(data.videos) == ["a", "c"] and set(data.skipped) == {"b", "loose"} and "b.mp4" in caplog.text
    before = contents(out)
    with pytest.raises(InputError, match="No video could be predicted.*loose.mp4"):
        predict_files(Red(), ["slide"], tmp_path / "loose.mp4", out)
    assert contents(out) == before


def test_nothing_of_the_users_is_overwritten(videos, tmp_path, out):
    def refused(sources, folder, reason):
        detector, before = Red(), contents(tmp_path)
        with pytest.raises(InputError, match=reason):
            predict_files(detector, ["slide"], sources, folder, overlays=True)
        assert contents(tmp_path) == before and detector.calls == 0

    predict_files(Red(), ["slide"], videos / "a.mp4", out, overlays=True)
    refused(videos, videos, "is in the output folder")
    refused(out / "overlays/a.mp4", out, "is in the output folder")
    refused(out / "overlays/a.mp4", videos, "holds other files")
    refused(videos, videos / "a.mp4" / "out", "Cannot write")
    refused(tmp_path / "missing", out, "no video or folder")
    with destination(out):
        refused(videos, out, "Another process")
    shutil.copy(videos / "b.mp4", out / "overlays")
    refused(videos, out, "b.mp4 is yours")
    (out / "predictions.csv").write_text("my notes")
    refused(videos / "a.mp4", out, "predictions.csv is yours, or has been edited")


def test_overlays_are_not_taken_for_footage(videos):
    for _ in range(2):
        predict_files(Red(), ["slide"], videos, videos / "out", overlays=True)
    assert list(read_folder(videos).videos) == ["a", "b", "c"]


@pytest.mark.parametrize(("change", "calls"), [(None, 1), ("video", 2), ("overlay", 2), ("weights", 3)])
def test_an_interruption_loses_no_finished_video(change, calls, videos, out):
    with pytest.raises(KeyboardInterrupt):
        predict_files(Red(limit=2), ["slide"], videos, out, overlays=True)
    assert list(read_tubes(out / "predictions.json").videos) == [row["video"] for row in table(out)] == ["a", "b"]
    if change == "video":
        write_video(videos / "a.mp4", square(6))
    if change == "overlay":
        (out / "overlays/a.mp4").unlink()
    detector = Red(threshold=0.6 if change == "weights" else 0.5)
    data = predict_files(detector, ["slide"], videos, out, overlays=True)
    assert detector.calls == calls and len(table(out)) == len(list((out / "overlays").iterdir())) == 3
    assert spans(data) == {"a": [(6 if change == "video" else 0, 12)], "b": [(2, 12)], "c": [(4, 12)]}


def test_an_overlay_looks_only_at_the_tubes_under_way(tmp_path, monkeypatch):
    video = write_video(tmp_path / "long.mp4", square(length=100))
    tubes = [Tube("slide", start, 2 * [[8, 8, 30, 30]]) for start in range(0, 100, 2)]
    asked, row = [], Tube.row
    monkeypatch.setattr(Tube, "row", lambda tube, frame: asked.append(frame) or row(tube, frame))
    assert len(list(overlay(Entry("long", 100, video.size, video.path), tubes, ["slide"], video.size))) == 100
    assert asked == list(range(100))
