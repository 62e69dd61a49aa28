"""Frames are the right ones, the right way up, and never stale."""

import os
import struct
import wave
from contextlib import contextmanager
from fractions import Fraction
from itertools import product

import av
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from ssal_nb import InputError, Video
from ssal_nb.data import decoding
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.scenes import render
from ssal_nb.data.video import write_video

LIMITED, FULL = av.video.reformatter.ColorRange.MPEG, av.video.reformatter.ColorRange.JPEG


def ramp(frames, start=0):
    return [np.full((48, 64, 3), start + 10 * i, np.uint8) for i in range(frames)]


def drifting(frames):
    "A texture in motion, so that every frame differs and most are predicted from others."
    texture = Image.fromarray(np.random.default_rng(0).integers(0, 255, (12, 60, 3), np.uint8)).resize((480, 48))
    return [np.asarray(texture)[:, i : i + 64].copy() for i in range(frames)]


def encode(path, frames, codec="libx264", options=None, times=None, turn=None, tags=None, **context):
    "Times are in hundredths of a second; other keywords are set on the encoder."
    context = {"pix_fmt": "yuv420p", "time_base": Fraction(1, 100)} | context
    with av.open(path, "w") as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec, 25, {"crf": "10"} if options is None else options)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for name, value in context.items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            if "colorspace" in context:
                colours = {"dst_colorspace": context["colorspace"], "dst_color_range": context["color_range"]}
                frame = frame.reformat(format=context["pix_fmt"], **colours)
            frame.pts, frame.time_base = times[index] if times else 4 * index, Fraction(1, 100)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Video(path)


def brightness(frames):
    return [float(np.asarray(frame).mean()) for frame in frames]


@pytest.fixture
def decoded(monkeypatch):
    "A list that grows by one for each frame that is handed to a decoder."
    frames, opened = [], decoding._opened

    class Watched:
        def __init__(self, container):
            self.container = container

        def __getattr__(self, name):
            return getattr(self.container, name)

        def demux(self, stream):
            for packet in self.container.demux(stream):
                frames.extend([packet.pts] * bool(packet.size))
                yield packet

        def decode(self, stream):
            return (frame for packet in self.demux(stream) for frame in packet.decode())

    @contextmanager
    def watch(path):
        with opened(path) as (container, stream):
            yield Watched(container), stream

    monkeypatch.setattr(decoding, "_opened", watch)
    return frames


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


@pytest.mark.parametrize(
    ("name", "codec", "times", "shown"),
    [
        ("gaps.avi", "mpeg4", [0, 1, 2, 5, 6, 9, 10, 11], range(8)),
        ("trimmed.mp4", "libx264", [-12, -8, -4, 0, 4, 8, 12, 16], range(3, 8)),  # a phone trims with an edit list
    ],
)
def test_a_wrong_count_in_the_header_is_not_believed(tmp_path, name, codec, times, shown):
    video = encode(tmp_path / name, ramp(8), codec, {}, times)
    with av.open(video.path) as container:
        assert container.streams.video[0].frames != len(shown) == len(video)
    assert brightness(video[:]) == pytest.approx([10 * i for i in shown], abs=3)


UNEVEN = np.cumsum(np.random.default_rng(0).integers(1, 9, 200)).tolist()
X264 = "keyint=20:scenecut=0:bframes=3:b-adapt=0"


@pytest.mark.parametrize(
    ("name", "codec", "options", "times", "jumps"),
    [
        ("closed.mp4", "libx264", {"x264-params": X264}, None, True),
        ("open.mp4", "libx264", {"x264-params": f"{X264}:open-gop=1"}, UNEVEN, True),
        ("trimmed.mov", "libx264", {"x264-params": X264}, list(range(-28, 772, 4)), True),
        ("open.mkv", "libx264", {"x264-params": f"{X264}:open-gop=1"}, UNEVEN, True),
        ("camcorder.mts", "libx264", {"x264-params": f"{X264}:tff=1"}, None, True),
        ("phone.mov", "libx265", {"x265-params": "keyint=20:log-level=none", "preset": "ultrafast"}, UNEVEN, True),
        ("screen.webm", "libvpx-vp9", {"g": "20", "deadline": "realtime", "cpu-used": "8"}, UNEVEN, True),
        ("refresh.mp4", "libx264", {"x264-params": f"{X264}:intra-refresh=1"}, None, False),
        ("old.avi", "mpeg4", {"g": "20", "bf": "2"}, None, False),
    ],
)
def test_a_jump_gives_the_pixels_of_a_decode_from_the_start(tmp_path, decoded, name, codec, options, times, jumps):
    video = encode(tmp_path / name, drifting(200), codec, options, times)
    whole = torch.stack(list(video))
    for wanted in [*([i] for i in range(95, 125)), [0, 19, 20, 21, 79, 150, -1], slice(1, None)]:
        assert torch.equal(video[wanted], whole[wanted])
    decoded.clear()
    video[185]
    assert (len(decoded) < 50) == jumps


def test_a_jump_that_goes_astray_is_noticed(tmp_path, monkeypatch):
    video = encode(tmp_path / "clip.mp4", drifting(100), options={"x264-params": X264})
    whole, true = video[:], video.source._known_timeline()
    for wrong in (
        true._replace(times=true.times + (true.times > true.times[50])),
        true._replace(starts=np.array([0, 50])),
    ):
        monkeypatch.setattr(video.source, "_known_timeline", lambda wrong=wrong: wrong)
        assert torch.equal(video[[3, 61, 70, 90]], whole[[3, 61, 70, 90]])


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_phone_videos_come_out_upright(tmp_path, degrees, mirrored):
    stored = np.zeros((48, 64, 3), np.uint8)
    stored[:16, :32] = 255
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]
    video = encode(tmp_path / "phone.mp4", [stored] * 6, options={"g": "2"}, turn=(degrees, mirrored))
    assert video.size == shown.shape[1::-1]
    assert np.array_equal(video[5].movedim(0, -1) > 128, shown > 128)
    halved = FrameCache(folder=tmp_path).read(video, [5], (video.size[0] // 2, video.size[1] // 2))
    assert np.array_equal(halved[0] > 128, shown[::2, ::2] > 128)


@pytest.mark.parametrize(
    "options", [{"times": [0, 1, 30, 31, 90]}, {"pix_fmt": "yuv420p10le"}, {"pix_fmt": "gray", "color_range": FULL}]
)
def test_variable_rate_and_other_pixel_formats(tmp_path, options):
    video = encode(tmp_path / "vidéo: %d 1.MP4", ramp(5, 100), **options)
    assert brightness(video[:]) == pytest.approx([100, 110, 120, 130, 140], abs=3)


@pytest.mark.parametrize(
    "colours",
    [
        {"colorspace": 1, "color_range": LIMITED},  # BT.709
        {"colorspace": 1, "color_range": FULL},
        {
            "colorspace": 9,
            "color_range": LIMITED,
            "color_primaries": 9,
            "color_trc": 18,
            "pix_fmt": "yuv420p10le",
        },  # HLG
    ],
)
def test_colours_follow_the_files_own_matrix_and_range(tmp_path, colours):
    video = encode(tmp_path / "colour.mp4", [np.full((48, 64, 3), (220, 40, 90), np.uint8)], **colours)
    assert video[0][:, 24, 32].tolist() == pytest.approx([220, 40, 90], abs=3)


@pytest.mark.parametrize(("size", "pix_fmt"), [((1, 1), "yuv444p"), ((67, 35), "yuv444p"), ((3840, 2160), "yuv420p")])
def test_odd_and_large_sizes(tmp_path, size, pix_fmt):
    frame = np.zeros((*size[::-1], 3), np.uint8)
    frame[-1, -1] = 255
    video = encode(tmp_path / "sized.mp4", [frame], options={"qp": "0", "preset": "ultrafast"}, pix_fmt=pix_fmt)
    assert video.size == size
    assert (video[0][0] > 128).nonzero().tolist() == [[size[1] - 1, size[0] - 1]]


def test_an_uneven_video_plays_for_as_long_as_it_lasts(tmp_path):
    assert encode(tmp_path / "uneven.mp4", ramp(5), times=[0, 4, 8, 12, 100]).fps == 4


def test_pixels_are_made_square(tmp_path):
    assert encode(tmp_path / "wide.mp4", ramp(2), sample_aspect_ratio=Fraction(3, 2))[0].shape == (3, 48, 96)


def test_a_title_in_an_old_encoding_does_no_harm(tmp_path):
    path = encode(tmp_path / "old.avi", ramp(3), "mpeg4", {}, tags={"title": "cafe"}).path
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert len(Video(path)) == 3


def test_frames_past_the_limit_are_refused_before_any_is_decoded(tmp_path, decoded):
    path = encode(tmp_path / "wall.avi", ramp(1), "rawvideo", {}).path
    path.write_bytes(path.read_bytes().replace(struct.pack("<ii", 64, 48), struct.pack("<ii", 12_000, 9000)))
    with pytest.raises(InputError, match="wall.avi has frames of 12000 x 9000; the limit is"):
        len(Video(path))
    assert not decoded
    (tmp_path / "frames").mkdir()
    Image.new("1", (20_000, 8)).save(tmp_path / "frames/1.png")
    with pytest.raises(InputError, match="1.png has frames of 20000 x 8; the limit is"):
        len(Video(tmp_path / "frames"))


def test_damage_part_way_is_found_once(tmp_path, decoded):
    path = encode(tmp_path / "damaged.mp4", drifting(60), options={"g": "5"}).path
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 3] + b"\xff" * 4000 + whole[len(whole) // 3 + 4000 :])
    for first in (True, False):
        decoded.clear()
        with pytest.raises(InputError, match="damaged.mp4 as a video: Invalid data"):
            len(Video(path))
        assert bool(decoded) == first
    path.write_bytes(whole)
    assert len(Video(path)) == 60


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
    video = write_video(path, ramp(4))
    assert cache.read(video, [1], (32, 24)).mean() == pytest.approx(10, abs=3)
    before = path.stat()
    write_video(path, ramp(6, start=100))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len(video) == 6
    for read in (cache.peek, cache.read):
        assert read(video, [1], (32, 24)).mean() == pytest.approx(110, abs=3)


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


def test_a_damaged_index_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("SSAL_CACHE", str(tmp_path / "cache"))
    video = encode(tmp_path / "clip.mp4", drifting(100), options={"x264-params": X264})
    last = video[99]
    for suffix, kept in product(("json", "npz"), (0, 20)):
        (record,) = tmp_path.glob(f"cache/indexes/*.{suffix}")
        record.write_bytes(record.read_bytes()[:kept])
        assert torch.equal(video[99], last) and video.source.stretch(99) == range(80, 100)


def test_a_miss_in_a_long_video_decodes_only_its_neighbourhood(tmp_path, decoded):
    video = encode(tmp_path / "long.mp4", drifting(400) * 3, options={"x264-params": X264, "preset": "ultrafast"})
    cache, wanted = FrameCache(folder=tmp_path / "cache"), [1030, 1020, 1199, 1020]
    whole = FrameCache(folder=tmp_path / "whole").read(video, range(1200), (32, 24))
    for read, most in [(cache.peek, 50), (cache.read, 250), (cache.peek, 0), (cache.read, 0)]:
        decoded.clear()
        assert np.array_equal(read(video, wanted, (32, 24)), whole[wanted])
        assert len(decoded) <= most


def test_a_video_without_jumps_is_decoded_once_for_all_its_clips(tmp_path, decoded):
    video, cache = encode(tmp_path / "old.avi", drifting(300), "mpeg4", {}), FrameCache(folder=tmp_path / "cache")
    assert len(video) == 300
    decoded.clear()
    cache.peek(video, [40, 9], (32, 24))
    assert len(decoded) == 41
    for frame in (150, 299, 0, 70):
        cache.read(video, [frame], (32, 24))
    assert len(decoded) == 41 + 300


@pytest.mark.parametrize("frame", [-1, 4, 64, 1000])
def test_a_frame_that_is_not_there_is_named(tmp_path, frame):
    video, cache = write_video(tmp_path / "ramp.mp4", ramp(4)), FrameCache(folder=tmp_path / "cache")
    for read in (cache.peek, cache.read, cache.peek):
        with pytest.raises(InputError, match=f"has 4 frames, so there is no frame {frame}"):
            read(video, [0, frame], (32, 24))


@pytest.fixture
def frame_folder(tmp_path):
    "Seventy frames, each as bright as its index, among litter."
    folder = tmp_path / "frames"
    (folder / "gt").mkdir(parents=True)
    for index in range(70):
        Image.new("L", (64, 48), index).save(folder / f"take2_{index + 1}.{'PNG' if index % 2 else 'bmp'}")
    for name in ("._take2_1.bmp", ".DS_Store", "Thumbs.db", "notes.txt"):
        (folder / name).write_text("litter")
    return folder


def test_a_folder_of_frames_is_a_video(frame_folder, tmp_path):
    video, cache = Video(frame_folder), FrameCache(folder=tmp_path / "cache")
    assert (len(video), video.size, brightness(video)) == (70, (64, 48), list(range(70)))
    for read in (cache.peek, cache.read, cache.read):
        assert brightness(read(video, [69, 9, 10], (32, 24))) == [69, 9, 10]


def test_a_frame_is_read_without_the_others(frame_folder):
    (frame_folder / "take2_6.PNG").write_text("damaged")
    assert brightness(Video(frame_folder)[[4, 6]]) == [4, 6]
    with pytest.raises(InputError, match="take2_6.PNG as an image"):
        Video(frame_folder)[5]


def test_changed_frames_are_not_served_from_the_cache(frame_folder, tmp_path):
    video, cache = Video(frame_folder), FrameCache(folder=tmp_path / "cache")
    before = video.fingerprint
    cache.read(video, [3, 66], (32, 24))
    Image.new("L", (64, 48), 200).save(frame_folder / "take2_67.bmp")
    assert brightness(cache.read(video, [3, 66], (32, 24))) == [3, 200] and video.fingerprint != before
    (frame_folder / "take2_1.bmp").unlink()
    assert brightness(cache.read(video, [3, 66], (32, 24))) == [4, 67] and len(video) == 69


def test_frames_come_out_upright_in_eight_bits_at_one_size(tmp_path):
    stored, exif = Image.new("L", (64, 48)), Image.Exif()
    stored.paste(255, (0, 0, 16, 16))
    exif[ExifTags.Base.Orientation] = 6  # to be turned clockwise
    stored.save(tmp_path / "1.jpg", exif=exif)
    Image.fromarray(np.full((32, 24), 100 * 256, np.uint16)).save(tmp_path / "2.png")
    video = Video(tmp_path)
    assert video.size == (48, 64) and video[0][0, 0, -1] > 200 and (video[1] == 100).all()


def test_folders_that_are_not_one_video_are_refused(frame_folder):
    with pytest.raises(InputError, match="holds no frame images"):
        len(Video(frame_folder / "gt"))
    Image.new("L", (64, 48)).save(frame_folder / "take2_1.png")
    with pytest.raises(InputError, match="take2_1.bmp and take2_1.png are the same frame"):
        len(Video(frame_folder))
