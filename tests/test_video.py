"""Frames are the right ones, the right way up, and never stale."""

import os
import wave
from fractions import Fraction

import av
import numpy as np
import pytest

from ssal_nb import InputError, Video
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.scenes import render
from ssal_nb.data.video import write_video


def ramp(frames, start=0):
    return [np.full((48, 64, 3), start + 10 * i, np.uint8) for i in range(frames)]


def encode(path, frames, pix_fmt="yuv420p", rotation=0, times=None, aspect=None):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "10"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.time_base = pix_fmt, Fraction(1, 100)
        if pix_fmt == "gray":
            stream.codec_context.color_range = av.video.reformatter.ColorRange.JPEG
        if rotation:
            stream.set_display_rotation(rotation)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = times[index] if times else 4 * index, Fraction(1, 100)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Video(path)


@pytest.mark.parametrize(
    ("pattern", "frames", "size"),
    [
        ("jhmdb_originals/2006*", 31, (320, 240)),
        ("jhmdb_originals/Anna*", 40, (320, 240)),
        ("jhmdb_originals/Ball*", 30, (320, 240)),
        ("ucf_sports/diving.avi", 55, (720, 404)),
        ("resized_ucf/*.mp4", 180, (340, 256)),
        ("label_studio/*.mp4", 35, (1280, 720)),
    ],
)
def test_misleading_files_give_frames_in_decoding_order(real, pattern, frames, size):
    (path,) = (real / "samples").glob(pattern)
    video = Video(path)
    assert (len(video), video.size) == (frames, size)
    with av.open(path) as container:
        decoded = np.stack([frame.to_ndarray(format="rgb24")[::8, ::8] for frame in container.decode(video=0)])
    wanted = [frames - 1, 2, 1, 2, 17]
    found = video[wanted].permute(0, 2, 3, 1).numpy()[:, ::8, ::8]
    cached = FrameCache().read(video, wanted, size)[:, ::8, ::8]
    for index, direct, stored in zip(wanted, found, cached, strict=True):
        for pixels in (direct, stored):
            distances = np.square(decoded - pixels.astype(float)).mean((1, 2, 3))
            assert distances[index] == distances.min() < 10


@pytest.mark.parametrize(("rotation", "corner"), [(0, (0, 0)), (90, (-1, 0)), (180, (-1, -1)), (-90, (0, -1))])
def test_phone_videos_come_out_upright(tmp_path, rotation, corner):
    frame = np.zeros((48, 64, 3), np.uint8)
    frame[:16, :16] = 255
    video = encode(tmp_path / "phone.mp4", [frame] * 2, rotation=rotation)
    assert video.size == ((48, 64) if rotation % 180 else (64, 48))
    assert video[0].shape == (3, *video.size[::-1])
    assert video[0][0][corner] > 200


@pytest.mark.parametrize("options", [{"times": [0, 1, 30, 31, 90]}, {"pix_fmt": "yuv420p10le"}, {"pix_fmt": "gray"}])
def test_variable_rate_and_other_pixel_formats(tmp_path, options):
    video = encode(tmp_path / "vidéo: 1.MP4", ramp(5, 100), **options)
    assert video[:].float().mean((1, 2, 3)).tolist() == pytest.approx([100, 110, 120, 130, 140], abs=3)


def test_pixels_are_made_square(tmp_path):
    assert encode(tmp_path / "wide.mp4", ramp(2), aspect=Fraction(3, 2))[0].shape == (3, 48, 96)


def test_the_same_frames_give_the_same_file(tmp_path):
    frames = render("kick", np.random.default_rng(1))[0]
    assert len({write_video(tmp_path / "kick.mp4", frames).path.read_bytes() for _ in range(12)}) == 1


def test_indexing(tmp_path):
    video = write_video(tmp_path / "ramp.mp4", ramp(6))
    assert (video[[]].shape, video[1:5:2].shape, len(list(video))) == ((0, 3, 48, 64), (2, 3, 48, 64), 6)
    with pytest.raises(IndexError):
        video[6]


def test_unreadable_files_are_named(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "cut.mp4").write_bytes(write_video(tmp_path / "whole.mp4", ramp(9)).path.read_bytes()[:600])
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    for name in ("empty.mp4", "cut.mp4", "sound.wav", "absent.mp4"):
        with pytest.raises(InputError, match=name):
            len(Video(tmp_path / name))


def test_a_warm_read_decodes_nothing(tmp_path, monkeypatch):
    video, cache = write_video(tmp_path / "ramp.mp4", ramp(20) * 8), FrameCache(folder=tmp_path / "cache")
    cache.read(video, [0, 100, 130], (32, 24))
    monkeypatch.delattr(av, "open")
    assert cache.read(video, [63, 64, 159], (32, 24)).mean((1, 2, 3)) == pytest.approx([30, 40, 190], abs=3)


def test_a_changed_video_is_not_served_from_the_cache(tmp_path):
    path, cache = tmp_path / "clip.mp4", FrameCache(folder=tmp_path / "cache")
    assert cache.read(write_video(path, ramp(4)), [1], (32, 24)).mean() == pytest.approx(10, abs=3)
    before = path.stat()
    write_video(path, ramp(6, start=100))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(Video(path)) == 6
    assert cache.read(Video(path), [1], (32, 24)).mean() == pytest.approx(110, abs=3)


def test_a_damaged_cache_mends_itself(tmp_path):
    video, cache = write_video(tmp_path / "ramp.mp4", ramp(4)), FrameCache(folder=tmp_path / "cache")
    first = cache.read(video, [0, 3], (32, 24))
    (block,) = cache.folder.iterdir()
    whole = block.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:200] + b"xxxx" + whole[204:]):
        block.write_bytes(damaged)
        assert np.array_equal(cache.read(video, [0, 3], (32, 24)), first)


def test_the_cache_keeps_to_its_cap_and_keeps_what_is_used(tmp_path):
    cache = FrameCache(gigabytes=6e-5, folder=tmp_path / "cache")
    videos = [write_video(tmp_path / f"{i}.mp4", ramp(16)) for i in range(12)]
    cache.read(videos[0], [0], (32, 24))
    (favourite,) = cache.folder.iterdir()
    for video in videos:
        cache.read(video, [0], (32, 24))
        assert favourite.exists()
        assert sum(path.stat().st_size for path in cache.folder.iterdir()) <= 60_000
        cache.read(videos[0], [0], (32, 24))
    assert len(list(cache.folder.iterdir())) < 12
