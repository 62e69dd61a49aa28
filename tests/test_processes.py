"""Two CPU processes on loopback, and a step that never waits for its device."""

import json
import os
import subprocess
import sys
import traceback
from contextlib import nullcontext
from dataclasses import asdict

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import ssal_nb as ssal
from ssal_nb.data.clips import Batch
from ssal_nb.runs.parts import METHODS, Parts, views_for
from ssal_nb.semi.learner import Learner, Schedule
from ssal_nb.semi.methods import view_batch

SCRIPT = """
import json, os, sys
import torch
import ssal_nb as ssal
from ssal_nb.active.strategies import NoiseAug
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import Batches
from ssal_nb.ops.views import Views
from ssal_nb.runs.parts import Parts
from ssal_nb.semi.learner import Schedule
from ssal_nb.semi.methods import MeanTeacher
from ssal_nb.semi.training import train

rank, seen = os.environ["RANK"], {"written": [], "scored": []}
sys.addaudithook(lambda event, args: event == "os.rename" and seen["written"].append(str(args[1])))
predict = NoiseAug._predict
NoiseAug._predict = lambda self, model, e, clips: seen["scored"].append(e.id) or predict(self, model, e, clips)

class Learning(MeanTeacher):
    def __init__(self):
        super().__init__()
        self.gain, self.unused = torch.nn.Parameter(torch.ones(())), torch.nn.Parameter(torch.ones(()))

    def forward(self, student, teacher, batch, progress):
        seen["method"], seen["pixels"] = self, batch.weak.sum().item()
        return super().forward(student, teacher, batch, progress) | {"own": (self.gain - batch.weak.mean()) ** 2}

def watch(step):
    if step.number == 3 and not seen.get("stopped"):
        seen["stopped"] = True
        raise KeyboardInterrupt
    torch.save([part.state_dict() for part in (step.student, step.teacher, seen["method"])], f"weights-{rank}.pt")

run = ssal.Run.create("run", ssal.open_dataset("videos"), **json.loads(sys.argv[1]) | {"method": Learning})
run.reveal(run.select(4, strategy="random"))
try:
    run.train(watch)
except KeyboardInterrupt:
    run.train(watch)
picks = run.select(3)
seen |= {"picks": picks, "scores": picks.scores, "metrics": run.evaluate(), "method": None}
NoiseAug._predict = predict
seen["dropout"] = Parts().strategy(run.settings.changed(strategy="mc_entropy"))(run.detector(), None, run.pool, 1, None)
for name in "consistency pseudo_label mixmatch class_consistency variance_gradient stable_mean_teacher".split():
    student, method = run.detector(), Parts().method(run.settings.changed(method=name))
    batches = Batches(run.labelled, run.pool, student.clip_shape, (2, 2), 0, FrameCache())
    train(student, method, batches, Views(crop=40), Schedule(2))
    torch.save([student.state_dict(), method.state_dict()], f"{name}-{rank}.rival")
exec(sys.argv[2])
seen["released"] = released_step(slice(int(rank), None, 2))
try:
    ssal.Run.create("videos", ssal.open_dataset("videos"))
except ssal.InputError as error:
    seen["refusal"] = str(error)
json.dump(seen, open(f"seen-{rank}.json", "w"))
"""
RELEASED_STEP = """
import torch
import ssal_nb as ssal
from ssal_nb.semi.learner import Learner, Schedule
from ssal_nb.semi.methods import ViewedBatch
from ssal_nb.semi.recipes import ReleasedMethod

class Small(torch.nn.Conv3d):
    def forward(self, clips, hints=None):
        maps = super().forward(clips.transpose(1, 2))
        return ssal.Detection(maps[:, 0], maps[:, 1:].mean((2, 3, 4)).sigmoid())

def released_step(rows):
    "The losses and the gradient's norm, when this process has those rows of one fixed batch."
    torch.manual_seed(0)
    weak, strong = torch.rand(2, 4, 3, 3, 16, 16)[:, rows]
    masks = (torch.rand(2, 3, 16, 16) < torch.tensor([0.1, 0.8]).view(2, 1, 1, 1)).float()[rows]
    batch = ViewedBatch(weak, strong, masks, torch.ones_like(masks), torch.eye(2)[rows], torch.zeros(len(masks)) > 0)
    losses, norm = Learner(Small(3, 3, 1), ReleasedMethod(), Schedule(9), torch.device("cpu")).step(batch, 5)
    return [float(value) for value in (*losses.values(), norm)]
"""
ELSEWHERE = ("paper", "released", "supervised", "variance", "gradient")  # their code runs in another case
LOOPBACK = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
linux = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def launch(folder, *command):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, command)],
        cwd=folder,
        env=os.environ | LOOPBACK,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@linux
def test_two_processes_agree_share_the_pool_and_have_one_writer(small_folder, quick, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    settings = json.dumps(asdict(quick.changed(steps=5, checkpoint_seconds=0)))
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launch(tmp_path, "torch.distributed.run", *meeting, "--nproc-per-node=2", "script.py", settings, RELEASED_STEP)
    first, second = (json.loads((tmp_path / f"seen-{rank}.json").read_text()) for rank in (0, 1))

    weights = [torch.load(tmp_path / f"weights-{rank}.pt") for rank in (0, 1)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert weights[0][2]["gain"] != 1 and first["pixels"] != second["pixels"]
    assert all(first[name] == second[name] for name in ("picks", "scores", "metrics", "refusal"))
    rivals = [[torch.load(file) for file in sorted(tmp_path.glob(f"*-{rank}.rival"))] for rank in (0, 1)]
    assert len(rivals[0]) == 6
    torch.testing.assert_close(*rivals, rtol=0, atol=0)
    exec(RELEASED_STEP, names := {})
    assert first["released"] == pytest.approx(names["released_step"](slice(None)), rel=1e-5)
    in_run = [[path for path in seen["written"] if "run/" in path] for seen in (first, second)]
    assert in_run[0] and not in_run[1]

    run = ssal.Run.open(tmp_path / "run")
    torch.testing.assert_close(run.detector().state_dict(), weights[1][0], rtol=0, atol=0)
    assert run.losses()["step"].tolist() == [1, 2, 3, 4, 5] and run.pending == first["picks"]
    dropout = Parts().strategy(run.settings.changed(strategy="mc_entropy"))(run.detector(), None, run.pool, 1, None)
    assert first["dropout"] == second["dropout"] == pytest.approx(dropout, rel=1e-5)
    run.drop(first["picks"])
    assert sorted(first["scored"] + second["scored"]) == [entry.id for entry in run.pool] and second["scored"]
    alone = Parts().strategy(run.settings)(run.detector(), run.labelled, run.pool, 3, None)
    assert first["scores"] == pytest.approx(alone, rel=1e-5)


class Waits(TorchDispatchMode):
    "Collects the operations that would make a CPU wait for a GPU. The meta device stands in for it."

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        tensors = [x for x in args if isinstance(x, torch.Tensor)]
        if name == "_fused_adamw_":  # has no meta kernel, and reads nothing back
            return None
        result = operation(*args, **kwargs)  # reading a value, as `item` and `nonzero` do, fails on meta
        if name == "_to_copy" and result.device != args[0].device and not kwargs.get("non_blocking"):
            self.found.append(f"a blocking copy of {list(result.shape)}")
        if name == "_linalg_check_errors" and tensors[0].is_meta:
            self.found.append(name)
        return result


class Uploads(TorchFunctionMode):
    "Collects the places that make a tensor on the device from Python's numbers, which is a blocking copy too."

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if (
            function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
            and result.is_meta
            and result is not args[0]
        ):
            self.found.append(traceback.format_stack(limit=2)[0])
        return result


@pytest.mark.parametrize(
    ("model", "method"),
    [("capsule", "paper"), ("capsule", "released"), *(("light", name) for name in METHODS if name not in ELSEWHERE)],
)
def test_a_step_never_waits_for_the_device(model, method, monkeypatch):
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda parameter: None)
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())  # neither knows meta
    settings = ssal.Settings(pretrained=False, size=72, crop=72, attention="released").changed(model=model)
    if model == "light" and method != "mean_teacher":  # the default encoder is checked once
        settings = settings.changed(encoder="test_resnet")
    with torch.device("meta"):
        student = Parts().model(settings, classes=3, download=False)
    learner = Learner(student, METHODS[method](settings), Schedule(10), torch.device("meta"))
    pixels = torch.zeros(24, settings.frames, 3, 72, 72, dtype=torch.uint8)
    clips = Batch(pixels, pixels[:2, :, 0], torch.ones(2, settings.frames).bool(), torch.eye(3)[:2], torch.ones(2) > 0)
    torch.manual_seed(0)
    for step in range(2):  # the first fills caches
        with Waits() as waits, Uploads(waits.found):
            losses, _ = learner.step(view_batch(clips.to(torch.device("meta")), views_for(settings)), step)
    assert losses["mask"].is_meta and not waits.found, "\n".join(waits.found)
