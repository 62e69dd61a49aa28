"""`ssal weak`, runs with pseudo-labels, and the recipes of Mettes et al., at a tiny size on generated videos."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import ssal_nb as ssal
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import Batches, ClipShape
from ssal_nb.data.dataset import Dataset, Entry, Label
from ssal_nb.explore.desk import Desk
from ssal_nb.runs import fitting
from ssal_nb.runs.cue_tables import STUDIES
from ssal_nb.runs.rounds import run_rounds
from ssal_nb.runs.weak_start import weak_run
from ssal_nb.weak import paper
from ssal_nb.weak.cues import CueOptions

CUES = CueOptions(every=12, detector=None)
NOBODY = ["--person-detector", "none", "--cue-every", 12]
TINY = [*NOBODY, "--encoder", "test_resnet", "--no-pretrained", "--steps", 2, "--size", 64, "--crop", 64]
TINY += ["--labelled-clips", 2, "--unlabelled-clips", 1, "--variants", 2, "--scored-clips", 1]
SMALL = [*NOBODY, "--track-side", 120, "--components", 2, "--iterations", 1, "--workers", 1]
TRAIN, TEST = ["jump/00", "jump/01", "walk/00", "walk/01"], ["jump/24", "walk/24"]


def copied(data, folder):
    for key, entry in data.videos.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(entry.file, folder / f"{key}.mp4")
    return folder


@pytest.fixture(scope="module")
def data():
    return ssal.demo_dataset().subset([*TRAIN, *TEST])


@pytest.fixture(scope="module")
def videos(data, tmp_path_factory):
    return copied(data, tmp_path_factory.mktemp("videos"))


@pytest.fixture
def benchmark(data, videos):
    "The videos with their tubes. A test may write others over them."
    ssal.write_tubes(videos / "tubes.json", data)
    return videos


@pytest.fixture
def facts(command):
    def run(*arguments):
        status, out, err = command(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def with_training_tubes(data, tube_of):
    return replace(data, labels=data.labels | {key: Label((tube_of(data.labels[key].tubes[0]),)) for key in TRAIN})


@pytest.mark.parametrize(
    ("flags", "result"),
    [(TINY, "rounds/0001/detector.safetensors"), (["--preset", "paper", *SMALL], "predictions.json")],
)
def test_no_training_box_or_mask_is_read(flags, result, data, benchmark, facts, tmp_path):
    true = facts("weak", benchmark, "--out", tmp_path / "true", *flags)
    scrambled = with_training_tubes(data, lambda tube: ssal.Tube(tube.label, 7, [[1, 2, 9, 8]] * 3))
    ssal.write_tubes(benchmark / "tubes.json", scrambled)
    false = facts("weak", benchmark, "--out", tmp_path / "false", *flags)
    assert true["evaluated"] and all(true[key] == false[key] for key in ssal.score_tubes(data, data))
    if result.endswith(".json"):
        assert (tmp_path / "true" / result).read_bytes() == (tmp_path / "false" / result).read_bytes()
        assert true["video_map@0.1"] > 0 and "auc@0.2" in true
        saved = json.loads((tmp_path / "true/metrics.json").read_text())
        assert facts("score", benchmark / "tubes.json", true["tube_file"]).items() < saved.items() < true.items()
    else:
        ours, theirs = (ssal.Run.open(tmp_path / name).detector().state_dict() for name in ("true", "false"))
        assert all(ours[name].equal(theirs[name]) for name in ours)
        assert (true["labelled"], true["pseudo_labelled"]) == (0, 4)


def test_class_folders_give_an_ordinary_run(data, command, facts, tmp_path):
    folder, out = copied(data, tmp_path / "videos"), tmp_path / "run"
    status, text, _ = command("weak", folder, "--out", out, *TINY)
    assert status == 0 and "nothing to evaluate on. 1 are set aside" in text
    assert facts("weak", folder, "--out", out, *TINY) == {"labelled": 0, "pseudo_labelled": 5, "evaluated": False}
    status = facts("status", out)
    assert [status[name] for name in ("labelled", "pseudo_labelled", "pool", "untrained")] == [0, 5, 5, 0]
    assert len(status["rounds"]) == 1 and sum(row["pseudo"] for row in status["classes"].values()) == 5
    assert facts("predict", out, folder / "jump/00.mp4", "--out", tmp_path / "found")["videos"] == 1
    assert "label the pending" in command("evaluate", out)[2]
    assert "has tubes" in command("evaluate", out, "--on", "train")[2]

    batch, run = facts("select", out, 1), ssal.Run.open(out)
    (pick,), (held,) = batch["picks"], batch["evaluation"]
    (guess,), (offered,) = run.pseudo_labelled.labels[pick].tubes, run.proposal(pick).tubes
    assert offered.origin == "pseudo" and (offered.boxes == guess.boxes).all() and run.proposal(held).tubes is None
    assert Desk(run).open(pick)["video"]["original"] is None and Desk(run).proposal(pick)["actors"]

    tasks = Path(facts("export", out, "--to", "cvat", "--videos", pick)["path"])
    ssal.write_tubes(tmp_path / "guesses.json", run.pseudo_labelled)
    for unfinished in (tasks, tmp_path / "guesses.json"):
        assert facts("import", out, unfinished)["new"] == []
    (proposal,) = tasks.glob("person-1/proposals/*")
    proposal.write_text(proposal.read_text().replace("not set", "finished"))
    assert facts("import", out, tasks)["new"] == [pick] and run.labelled.labels[pick].tubes[0].origin == "human"

    run.set_label(held, data.labels[held])
    second = facts("train", out)
    assert (second["labelled"], second["pseudo"], second["evaluated"]) == (1, 4, 1)

    copied(ssal.demo_dataset().subset(["walk/02"]), folder)
    assert facts("weak", folder, "--out", out, *TINY)["pseudo_labelled"] == 5 and len(run.rounds) == 3


def test_an_interrupted_start_resumes_and_real_masks_make_the_guesses_loose(data, quick, monkeypatch, tmp_path):
    def unplug(step):
        raise KeyboardInterrupt

    quick = quick.changed(steps=2, checkpoint_seconds=0)
    run = ssal.Run.create(tmp_path / "run", data, quick)
    run.pseudo_label(CUES)
    with pytest.raises(KeyboardInterrupt):
        run.train(unplug)
    resumed, whole = (weak_run(tmp_path / name, data, quick, CUES) for name in ("run", "whole"))
    assert resumed.detector().mask.weight.equal(whole.detector().mask.weight) and len(resumed.rounds) == 1

    made = []
    monkeypatch.setattr(fitting, "Batches", lambda *arguments: made.append(Batches(*arguments)) or made[-1])
    run.reveal(["jump/00"])
    run.train()
    taught = [(label.is_pseudo, label.classes) for _, label in made[0].labelled]
    assert taught == [(key != "jump/00", data.labels[key].classes) for key in TRAIN]
    assert {bool(loose) for step in range(20) for loose in made[0][step].loose} == {True, False}


@pytest.mark.parametrize(
    ("marks", "keys", "flags", "cause"),
    [
        ({"score": 0.4}, TRAIN + TEST, TINY, "a model's predictions"),
        ({"origin": "pseudo"}, TEST, TINY, "a model's predictions"),
        ({"origin": "pseudo"}, TEST, ["--preset", "paper", *SMALL], "is a pseudo-label"),
    ],
)
def test_guesses_are_refused_as_truth_before_any_work(marks, keys, flags, cause, data, benchmark, command, tmp_path):
    guesses = {key: Label((ssal.Tube(key[:4], 0, [[1, 2, 50, 60]] * 24, **marks),)) for key in keys}
    ssal.write_tubes(benchmark / "tubes.json", replace(data, labels=data.labels | guesses))
    status, _, err = command("weak", benchmark, "--out", tmp_path / "out", *flags)
    assert status == 2 and cause in err and not (tmp_path / "out").exists()


def test_a_plain_loop_refuses_a_folder_where_a_weak_start_revealed_the_classes(data, quick, tmp_path):
    ssal.Run.create(tmp_path, data, quick).reveal_classes()
    with pytest.raises(ssal.InputError, match="must begin with weak"):
        run_rounds(tmp_path, data, [2], quick)


def test_a_guess_is_never_revealed_as_a_real_label(data, tmp_path):
    guesses = with_training_tubes(data, lambda tube: ssal.Tube(tube.label, 0, tube.boxes, origin="pseudo"))
    with pytest.raises(ssal.InputError, match="hidden annotations"):
        ssal.Run.create(tmp_path, guesses).reveal(["jump/00"])


def test_real_labels_on_a_twentieth_of_the_videos_get_half_of_the_clips():
    origins = ["human"] * 33 + ["pseudo"] * 627
    labels = {f"{n:03}": Label((ssal.Tube("abc"[n % 3], 0, [[0, 0, 9, 9]], origin=x),)) for n, x in enumerate(origins)}
    mixed = Dataset(tuple("abc"), {key: Entry(key, 1, (32, 32)) for key in labels}, labels)
    chances = Batches(mixed, [], ClipShape(), (1, 0), 0, FrameCache()).chances
    assert chances.sum() == pytest.approx(1) and chances[:33].sum() == pytest.approx(0.51, abs=0.01)


def test_the_weak_recipe_compares_the_same_real_labels(benchmark, facts, tmp_path):
    flags = [*TINY, "--budgets", "1,2", "--seed", 0, "--row", "real", "--row", "weak", "--out", tmp_path]
    result = facts("reproduce", "ssal-weak", benchmark, *flags)
    lines = [(x["row"], x["labelled"], x["gain"] is not None) for x in result["table"] if x["metric"] == "accuracy"]
    assert lines[2:] == [("Weak start", 0, False), ("Weak start", 1, True), ("Weak start", 2, True)]
    assert "every training video's class" in result["notes"][-1]
    runs = facts("reproduce", "ssal-weak", benchmark, *flags, "--dry-run")["runs"]
    real, weak = (ssal.Run.open(runs[at]["path"]).rounds for at in (1, -1))
    assert [list(x.plan["labelled"]) for x in real] == [list(x.plan["labelled"]) for x in weak[1:]]
    assert not any(x.plan["tagged"] or "pseudo" in x.plan for x in real)


def test_the_localiser_chooses_among_your_proposals_and_needs_no_truth(data, benchmark, facts, tmp_path):
    (benchmark / "tubes.json").unlink()
    boxes = [[0, 0, 160, 120], [0, 20, 160, 120]]
    own = Label(tuple(ssal.Tube("jump", 0, [box] * 24) for box in boxes))
    ssal.write_tubes(tmp_path / "own.json", replace(data, labels=dict.fromkeys(data.videos, own)))
    flags = ["--preset", "paper", *SMALL, "--proposals", tmp_path / "own.json"]
    result = facts("weak", benchmark, "--out", tmp_path / "out", *flags)
    found = ssal.read_tubes(result["tube_file"]).labels
    assert not result["evaluated"] and not (tmp_path / "out/metrics.json").exists() and len(found) == 6
    assert all(label.classes == [key[:4]] and label.tubes[0].boxes[0].tolist() in boxes for key, label in found.items())


def test_each_row_gets_its_own_prior(data, benchmark, monkeypatch):
    weights, given = {"person": 1, "centre": 0.5, "motion": 0.4, "objects": 0.2, "proposals": 0.1}, {}
    monkeypatch.setattr(paper, "cue_correlations", lambda videos: weights)
    monkeypatch.setattr(paper, "localise", lambda *args: given.update(args[3]) or dict.fromkeys(names, data))
    options, names = paper.PaperOptions(CUES, side=120, workers=1), ["labels", "motion", "fused++", "top3", "boxes"]
    bags = options.bags(ssal.open_dataset(benchmark))
    paper.compare(bags, data.split("train"), TEST, names, options)

    seen, unseen = paper.all_overlaps(bags, ["jump/00", "walk/24"], options).values()
    expected = {
        "motion": seen["motion"],
        "fused": seen["centre"] / 2,
        "top3": seen["centre"] / 2 + 0.4 * seen["motion"],
    }
    expected["boxes"] = bags.proposals("jump/00").iou(data.labels["jump/00"].tubes[0])[None]
    for name, prior in expected.items():
        np.testing.assert_allclose(given[name].priors["jump/00"], prior, atol=1e-6)
    np.testing.assert_allclose(given["fused"].test_priors["walk/24"], unseen["centre"] / 2)
    assert given["labels"].priors is None and [name for name in given if given[name].fixed] == ["boxes"]


@pytest.mark.parametrize("name", [name for name, study in STUDIES.items() if study.rows])
def test_each_recipe_gives_its_table_and_figure(name, benchmark, facts, tmp_path):
    arguments = "reproduce", name, benchmark, *SMALL, "--out", tmp_path / "out"
    assert facts(*arguments, "--dry-run")["rows"] == list(STUDIES[name].rows) and not (tmp_path / "out").exists()
    result = facts(*arguments)
    table = pd.read_csv(result["csv"]).set_index(["metric", "row"])
    scores, recall = table.loc["video_map@0.2"], table.loc["recall@0.2"]["mean"].item()
    assert len(scores) == len(STUDIES[name].rows) and scores["mean"].between(0, recall).all() and recall > 0
    np.testing.assert_allclose(scores["gain"][1:], scores["mean"][1:] - scores["mean"].iloc[0], atol=2e-4)
    assert scores["paper"].fillna(0)["Full boxes"] == (0 if name == "mettes-comparison" else 0.345)
    assert '"name":"Full boxes"' in Path(result["figure"]).read_text("utf-8").rpartition("Plotly.newPlot")[2]


def test_points_alone_leave_out_the_boxes_and_validation_leaves_out_the_test_videos(data, benchmark, facts, tmp_path):
    clicks = with_training_tubes(data, lambda tube: ssal.Tube(tube.label, 3, [[80, 60] * 2] * 2, frames=[3, 9]))
    ssal.write_tubes(benchmark / "tubes.json", clicks)
    arguments = "reproduce", "mettes-table2", benchmark, *SMALL, "--out", tmp_path, "--benchmark", "Hollywood2Tubes"
    papers = {x["row"]: x["paper"] for x in facts(*arguments)["table"] if x["metric"] == "video_map@0.2"}
    assert papers == {"Video labels only": 0.009, "Fused cues": 0.136, "Fused cues ++": 0.172, "Points": 0.143}
    assert facts(*arguments, "--validation", 0.5, "--dry-run")["videos"] == len(TRAIN)


def test_the_study_by_actor_runs_on_a2ds_layout(data, facts, tmp_path):
    rows = []
    for key, code in {"jump/00": 15, "jump/24": 15, "walk/24": 78}.items():
        name, (tube,) = key.replace("/", ""), data.labels[key].tubes
        rows += [f"{name},{code},00:00:01,00:00:03,120,160,24,2,{int(key in TEST)}\n"]
        for folder in ("clips320H", f"Annotations/mat/{name}"):
            (tmp_path / "a2d" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(data.videos[key].file, tmp_path / f"a2d/clips320H/{name}.mp4")
        for frame in (6, 16):
            with h5py.File(tmp_path / f"a2d/Annotations/mat/{name}/{frame + 1:05}.mat", "w") as file:
                file["reMask"], file["id"] = tube.masks[frame].T.astype(np.uint8), [[float(code)]]
    (tmp_path / "a2d/videoset.csv").write_text("".join(rows))
    table = facts("reproduce", "mettes-actors", tmp_path / "a2d", *SMALL, "--out", tmp_path / "out")["table"]
    found = {x["row"]: (x["mean"], x["paper"]) for x in table if x["metric"] == "with person"}
    assert list(found) == ["adult", "dog", "all"] and found["all"][1] == 0.29
    assert 0 < found["all"][0] == pytest.approx((found["adult"][0] + found["dog"][0]) / 2, abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["weak", "--proposals", "mine.json"], "--proposals needs --preset paper"),
        (["weak", "--preset", "paper", "--steps", 5], "--steps is for a detector"),
        (["weak", "--preset", "paper", "--top", 6], "the best 6 cannot be fused"),
        (["weak", "--preset", "paper", "--proposals", "absent.json"], "absent.json"),
        (["weak", "--cue-every", 0], "every must be a whole number"),
        (["loop", "--budgets", "2,weak"], "they must rise"),
        (["loop", "--person-detector", "none"], "needs budgets that begin with weak"),
        (["reproduce", "mettes-table1", "--budgets", "5%"], "--budgets does not apply"),
        (["reproduce", "mettes-table1", "--row", "motion"], "fused++"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(arguments, cause, benchmark, command, tmp_path):
    at = 1 + (arguments[0] == "reproduce")
    status, _, err = command(*arguments[:at], benchmark, *arguments[at:], "--out", tmp_path / "out")
    assert status == 2 and cause in err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("flags", [TINY, ["--preset", "paper"]])
def test_videos_with_no_class_are_refused(flags, videos, command, tmp_path):
    status, _, err = command("weak", videos / "jump", "--out", tmp_path, *flags)
    assert status == 2 and "folder for each" in err
