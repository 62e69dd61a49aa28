"""The capsule network beside the plain one, at 8 x 224 x 224: `python benchmarks/capsule.py [--precision auto]`.

Each timing is a median after a warm-up, in a process of its own. Both networks go through the same scoring and the
same training step, with the same allocator settings. It uses a GPU if there is one.
"""

import argparse
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

import ssal_nb as ssal
from ssal_nb.core.memory import keep_freed_memory
from ssal_nb.core.processes import processes
from ssal_nb.runs.parts import METHODS, noise_aug_for
from ssal_nb.semi.learner import Learner, Schedule
from ssal_nb.semi.methods import ViewedBatch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plain_detector import PlainDetector, with_random_weights  # noqa: E402

NETWORKS = {"plain": PlainDetector, "ours": ssal.VideoCapsuleNet}
SETTINGS = ssal.Settings().changed(preset="released", scored_clips=1)


def scoring(network, device):
    "One video of a pool: a clip is decoded, and scored on 8 noise variants."
    strategy, pool = noise_aug_for(SETTINGS), iter(ssal.demo_dataset().videos.values())
    network.to(device).eval()
    return lambda: strategy(network, None, [next(pool)], 1, None)


def step(method):
    def prepare(network, device):
        clips, masks = torch.rand(4, 8, 3, 224, 224, device=device), torch.ones(2, 8, 224, 224, device=device)
        classes, loose = torch.eye(24, device=device)[:2], torch.zeros(2, dtype=torch.bool, device=device)
        batch = ViewedBatch(clips, clips.flip(2), masks.tril(), masks, classes, loose)
        learner = Learner(network, METHODS[method](SETTINGS), Schedule(100, 1e-4), device)
        return lambda: float(learner.step(batch, 50)[1])

    return prepare


JOBS = {
    "Scoring a video": scoring,
    "Step, teacher on 4 clips": step("released"),
    "Step, teacher on 2 clips": step("mean_teacher"),
}


def peak_gigabytes(device):
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6 / (1024 if sys.platform == "darwin" else 1)


def measure(job, name, precision, repeats):
    keep_freed_memory()
    device = processes().device
    imports, network = peak_gigabytes(device), with_random_weights(NETWORKS[name])
    network.precision = precision if name == "ours" else "float32"
    work, seconds = JOBS[job](network, device), []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), peak_gigabytes(device), peak_gigabytes(device) - imports


@torch.no_grad()
def differences(size):
    clips = torch.rand(2, 8, 3, *size, generator=torch.Generator().manual_seed(0)).to(processes().device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        plain, ours = (with_random_weights(kind).to(clips).eval()(clips) for kind in NETWORKS.values())
    return [float((a - b).abs().max()) for a, b in zip(plain[:2], ours[:2], strict=True)]


def gradient_difference():
    like = {"device": processes().device, "dtype": torch.float64}
    networks = [with_random_weights(kind).to(**like) for kind in NETWORKS.values()]
    for network in networks:
        torch.manual_seed(0)
        logits, scores, _ = network(torch.rand(1, 8, 3, 224, 224).to(**like))
        sum((x * torch.randn(x.shape).to(**like)).sum() for x in (logits, scores)).backward()
    pairs = zip(networks[0].named_parameters(), networks[1].parameters(), strict=True)
    return max((float((a.grad - b.grad).norm() / a.grad.norm()), name) for (name, a), b in pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="float32", help="for our network; the plain one is in float32")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("| | Plain | Ours | Faster by | Peak memory, GB | Without imports, GB |\n|---|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for job in JOBS:
            plain, ours = (fresh.submit(measure, job, name, args.precision, args.repeats).result() for name in NETWORKS)
            memory = " | ".join(f"{plain[i]:.2f} → {ours[i]:.2f} ({ours[i] / plain[i]:.2f})" for i in (1, 2))
            print(f"| {job} | {plain[0]:.2f} s | {ours[0]:.2f} s | {plain[0] / ours[0]:.1f}x | {memory} |", flush=True)
    for size in [(224, 224), (240, 320)]:
        print("At {}: logits differ by {:.1e}, scores by {:.1e}".format(size, *differences(size)))
    print("In float64, the gradient that differs most does so by {:.1e}: {}".format(*gradient_difference()))
