"""Time the pieces against plain baselines, on a quiet machine.

python benchmarks/speed.py FOLDER_OF_UCF101_VIDEOS
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

import ssal_nb as ssal
from ssal_nb.active.strategies import NoiseAug
from ssal_nb.core.memory import keep_freed_memory
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import ClipShape
from ssal_nb.data.dataset import Entry, Label


def seconds(function, repeats=7):
    "The median time of a call, after one to warm up."
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return median(times)


def row(what, ours, baseline, plain):
    print(f"| {what} | {1e3 * ours:.1f} ms | {baseline} | {1e3 * plain:.1f} ms | {plain / ours:.2f}x |", flush=True)


def attention():
    "The baseline builds its filter once and shifts no spectra, so it pays only for the transforms."
    for frames, height, width in [(64, 224, 224), (16, 405, 719)]:
        probs = torch.rand(frames, height, width)
        squared = np.fft.fftfreq(height, 1 / height)[:, None] ** 2 + np.fft.fftfreq(width, 1 / width) ** 2
        gains = {
            "edges": 1 - np.exp(-squared / 32),
            "released": gaussian_filter(255.0 * (squared > 16), 3.2, mode="wrap"),
        }
        for kind, gain in gains.items():

            def loop(probs=probs, gain=gain):
                return np.stack([np.abs(np.fft.ifft2(np.fft.fft2(p) * gain)).clip(0, 1) for p in probs.numpy()])

            ours = seconds(lambda probs=probs, kind=kind: ssal.fft_attention(probs, 4, kind))
            row(
                f"`{kind}` filter, {frames} frames of {width} x {height}", ours, "a per-frame NumPy loop", seconds(loop)
            )


def clips(videos, cache):
    shape = ClipShape()
    wanted = [(video, shape.indices(len(video) // 2, len(video)), shape.scaled(video.size)) for video in videos]
    ours = seconds(lambda: [cache.read(*request) for request in wanted])
    plain = seconds(
        lambda: [list(video.stream(size, only=[*frames, len(video) - 1])) for video, frames, size in wanted]
    )
    row("A warm clip", ours / len(videos), "decoding its whole video", plain / len(videos))
    used = sum(path.stat().st_size for path in cache.folder.iterdir())
    return used / sum(map(len, videos))


def scoring(videos, cache):
    detector, shape = ssal.LightDetector(24, pretrained=False).eval(), ClipShape()
    pool = [Entry(video.path.stem, len(video), video.size, video.path) for video in videos]
    batch = torch.rand(4, shape.frames, 3, *shape.scaled(videos[0].size)[::-1])
    with torch.no_grad():
        bare = seconds(lambda: detector(batch)) * 4  # 8 variants of 2 clips
    ours = seconds(lambda: NoiseAug(cache=cache)(detector, None, pool, 1, None), 3) / len(pool)
    row("Scoring a video", ours, "its bare forward passes", bare)


def metrics():
    "As many videos and frames as UCF101-24's test split; three predicted tubes a video, scored for 24 classes."
    rng, classes = np.random.default_rng(0), tuple(map(str, range(24)))
    videos = {str(i): Entry(str(i), 175, (320, 240)) for i in range(910)}

    def tube(key, **extras):
        return ssal.Tube(classes[int(key) % 24], 10, rng.normal([100, 60, 180, 200], 5, (150, 4)), **extras)

    def guess(key):
        return tube(key, scores=rng.random(150), class_scores=dict(zip(classes, rng.random(24), strict=True)))

    truth = ssal.Dataset(classes, videos, {key: Label((tube(key),)) for key in videos})
    found = ssal.Dataset(classes, videos, {key: Label((guess(key), guess(key), guess(key))) for key in videos})
    return seconds(lambda: ssal.score_tubes(truth, found), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    videos = [ssal.Video(path) for path in sorted(parser.parse_args().videos.rglob("*.avi"))[:20]]
    keep_freed_memory()
    print("| What | Time | Baseline | Its time | Ratio |\n|---|--:|---|--:|--:|")
    attention()
    with TemporaryDirectory() as scratch:
        cache = FrameCache(folder=Path(scratch))
        per_frame = clips(videos, cache)
        scoring(videos, cache)
    print(f"\nThe cache takes {per_frame / 1e3:.1f} kB a frame. All metrics for 910 videos take {metrics():.1f} s.")
