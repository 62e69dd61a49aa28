"""Time and memory on a long video, a large folder and a large pool, on a quiet machine.

python benchmarks/scale.py [long] [folder] [pool] [--minutes 30] [--videos 10000] [--pool 2000]

The footage is one generated ten-second scene: 720p H.264 at 30 frames and 5 Mbit a second, with grain, and a key frame
every 250 frames, x264's default. The pool is hard links to it, and the long video is its packets repeated. The large
folder is hard links to one small clip. Each link is indexed and decoded as a video of its own, but the disk is
spared. Scoring uses the default detector with random weights; prediction uses the demo's, which finds real tubes.

Each step runs in a new process, and the cache starts empty. Times leave out imports, except where they say otherwise.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image

import ssal_nb as ssal
from ssal_nb.data.scenes import stage
from ssal_nb.data.video import write_video

SIZE, FPS, SECONDS = (1280, 720), 30, 10


def write_scene(path):
    rng = np.random.default_rng(0)
    frames, _ = stage([[(None, 60), ("wave", 120), (None, 120)], [("jump", 90), (None, 120), ("kick", 90)]], rng)
    grain = rng.integers(0, 16, (SIZE[1] + 64, SIZE[0], 1), np.uint8)
    with av.open(path, "w") as container:
        stream = container.add_stream(
            "libx264", FPS, {"preset": "veryfast", "b": "5M", "x264-params": "scenecut=0", "threads": "1"}
        )
        stream.codec_context.width, stream.codec_context.height = SIZE
        for frame, shift in zip(frames, rng.integers(64, size=len(frames)), strict=True):
            pixels = np.asarray(Image.fromarray(frame.clip(0, 240)).resize(SIZE)) + grain[shift : shift + SIZE[1]]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def repeat(source, path, times):
    path.parent.mkdir()
    with av.open(path, "w") as output:
        for turn in range(times):
            with av.open(source) as piece:
                stream = piece.streams.video[0]
                if turn == 0:
                    copy = output.add_stream_from_template(stream)
                shift = round(turn * SECONDS / stream.time_base)
                for packet in piece.demux(stream):
                    if packet.size:
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                        output.mux(packet)


def link(source, folder, count):
    for number in range(count):
        path = folder / f"class{number % 10}" / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(source)


def demo_run_path():
    from ssal_nb.runs.demo import demo_run

    return demo_run().path


def opening(folder):
    open_dataset = ssal.open_dataset
    return lambda: open_dataset(folder)


def selecting(folder):
    from ssal_nb.runs.parts import Parts

    data, settings = ssal.open_dataset(folder), ssal.Settings()
    detector, strategy = Parts().model(settings, 10, download=False).eval(), Parts().strategy(settings)
    return lambda: strategy(detector, data.subset([]), list(data.videos.values()), 1, np.random.default_rng(0))


def predicting(folder, run_path):
    from ssal_nb.models.prediction import predict_dataset

    run, data = ssal.Run.open(run_path), ssal.open_dataset(folder)
    detector, data = run.detector(), ssal.Dataset(run.data.classes, data.videos)
    return lambda: ssal.write_tubes(folder.with_suffix(".json"), predict_dataset(detector, data))


def starting(folder):
    code = "import sys, ssal_nb; ssal_nb.open_dataset(sys.argv[1])"
    return lambda: subprocess.run([sys.executable, "-c", code, folder], check=True)


def measured(prepare, *arguments):
    "Seconds, CPU seconds and peak gigabytes of the step that `prepare` returns."
    step = prepare(*arguments)
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    step()
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return (
        time.perf_counter() - start,
        sum(os.times()[:4]) - cpu,
        peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024),
    )


def apart(function, *arguments):
    "Call `function` in a new process. This one stays small, since a child's peak memory starts at its parent's."
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def row(what, target, *step):
    seconds, cpu, peak = apart(measured, *step)
    print(f"| {what} | {seconds:,.1f} s | {cpu:,.1f} s | {peak:.2f} GB | {target} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="{long,folder,pool}", help="by default all three")
    parser.add_argument("--minutes", type=float, default=30, help="the length of the long video")
    parser.add_argument("--videos", type=int, default=10_000, help="videos in the large folder")
    parser.add_argument("--pool", type=int, default=2000, help="ten-second videos to select from")
    options, every = parser.parse_args(), {"long", "folder", "pool"}
    if not (parts := set(options.parts) or every) <= every:
        parser.error("the parts are long, folder and pool")
    run_path = apart(demo_run_path) if "long" in parts else None

    with TemporaryDirectory() as scratch:
        home = Path(scratch)
        os.environ["SSAL_CACHE"] = str(home / "cache")
        if parts & {"long", "pool"}:
            apart(write_scene, home / "scene.mp4")
        print("| What | Time | CPU time | Peak memory | Target |\n|---|--:|--:|--:|---|")
        if "folder" in parts:
            link(
                write_video(home / "small.mp4", np.zeros((5, 48, 64, 3), np.uint8)).path,
                home / "folder",
                options.videos,
            )
            what = f"a folder of {options.videos:,} tiny videos"
            row(f"Index {what}", "", opening, home / "folder")
            row(f"Reopen {what}", "3 s", opening, home / "folder")
            row("The same, with starting Python and imports", "3 s", starting, home / "folder")
        if "long" in parts:
            repeat(home / "scene.mp4", home / "long" / "long.mp4", max(1, round(options.minutes * 60 / SECONDS)))
            what = f"a {options.minutes:g}-minute 720p video"
            row(f"Index {what}", "3 GB", opening, home / "long")
            row(f"Score {what}", "3 GB", selecting, home / "long")
            row(f"Predict {what}", "3 GB", predicting, home / "long", run_path)
        if "pool" in parts:
            link(home / "scene.mp4", home / "pool", options.pool)
            what = f"{options.pool:,} ten-second 720p videos"
            row(f"Index {what}", "", opening, home / "pool")
            row(f"Select from {what}", "1,800 s", selecting, home / "pool")
