"""SIGKILL at any moment: the same command goes on, and ends where an undisturbed one does."""

import multiprocessing
import os
import random
import signal
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import ssal_nb as ssal
from ssal_nb.cli import main

QUICK = "--encoder test_resnet --no-pretrained --steps 6 --size 64 --crop 64 --labelled-clips 2 --unlabelled-clips 1"
QUICK += " --variants 2 --scored-clips 1 --checkpoint-seconds 0"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")


def victim(arguments, folder, cache, fatal, moments):
    "Run a command, and die at moment `fatal`. A moment is any step of writing to the run's folder, or the very end."

    def moment():
        if moments.value == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        moments.value += 1

    def watch(event, details):
        writes = event in ("os.rename", "os.remove") or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and str(details[0]).startswith(folder):
            moment()

    os.environ["SSAL_CACHE"] = cache
    torch.set_num_threads(1)
    sys.addaudithook(watch)
    status = main(arguments)
    moment()
    if fatal is not None:  # a resumed command has fewer moments
        os.kill(os.getpid(), signal.SIGKILL)
    sys.exit(status)


def attempt(arguments, folder, fatal=None):
    "Run a command in a process that has its libraries loaded already. Returns how many moments it lived."
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ssal_nb.runs.run", "torch._dynamo", "accelerate", "av", "pytest"])
    arguments, moments = [word.format(run=folder) for word in arguments], context.RawValue("i", 0)
    process = context.Process(target=victim, args=(arguments, str(folder), os.environ["SSAL_CACHE"], fatal, moments))
    process.start()
    process.join()
    assert process.exitcode == (0 if fatal is None else -signal.SIGKILL)
    return moments.value


def assert_same(calm, killed):
    assert not list(killed.rglob("checkpoint.*"))
    for kind in ("picks/*.json", "labels/*.json", "videos.json", "rounds/*/*.json"):
        first, second = ({p.relative_to(run): p.read_bytes() for p in run.glob(kind)} for run in (calm, killed))
        assert first and first == second
    first, second = (load_file(run / "rounds/0002/detector.safetensors") for run in (calm, killed))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_twenty_kills_across_selection_import_and_training(small, small_folder, tmp_path):
    (small_folder / "tubes.json").unlink()
    calm, killed, rng, kills = tmp_path / "calm", tmp_path / "killed", random.Random(0), []

    def step(command, times):
        arguments = command.split()
        moments = attempt(arguments, calm)
        # Training keeps its progress, so each life is cut to a share of the whole.
        lives = [rng.randrange(1, 2 * moments // times) for _ in range(times)] if "train" in command else None
        for fatal in lives or [*sorted(rng.sample(range(moments - 1), times - 1)), moments - 1]:
            kills.append(attempt(arguments, killed, fatal))
        attempt(arguments, killed)

    step(f"init {small_folder} --out {{run}} {QUICK}", 3)
    for number in (1, 2):
        step("select {run} 4", 3)
        pending = ssal.Run.open(calm).pending
        assert ssal.Run.open(killed).pending == pending and len(set(pending)) == (8 if number == 1 else 4)
        ssal.write_tubes(labels := tmp_path / f"{number}.json", replace(small.subset(pending), classes=small.classes))
        step(f"import {{run}} {labels}", 3)
        step("train {run}", 4)
    assert len(kills) == 3 + 20 and len(ssal.Run.open(killed).labelled) == 8
    assert_same(calm, killed)


def test_a_killed_benchmark_loop_resumes(small_folder, tmp_path):
    arguments = f"loop {small_folder} --out {{run}} --budgets 5,8 {QUICK}".split()
    moments = attempt(arguments, tmp_path / "calm")
    for fatal in (3, moments // 3, moments // 3):
        attempt(arguments, tmp_path / "killed", fatal)
        assert not (tmp_path / "killed/rounds/0002/detector.safetensors").exists()
    attempt(arguments, tmp_path / "killed")
    assert_same(tmp_path / "calm", tmp_path / "killed")
