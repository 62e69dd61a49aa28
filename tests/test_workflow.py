"""From a folder of unlabelled videos to a detector, through everything that can go wrong on the way."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import ssal_nb as ssal
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.dataset import Label
from ssal_nb.data.video import write_video
from ssal_nb.runs.demo import demo_run
from ssal_nb.runs.detectors import TrainedDetector, load_detector
from ssal_nb.runs.parts import Parts
from ssal_nb.semi.checkpoints import load_checkpoint, save_checkpoint


@pytest.fixture
def truth(small):
    "The videos of `small` under ids that tell nothing, with what a person would draw."
    ids = {key: f"clip{number:02}" for number, key in enumerate(small.videos)}
    videos = {ids[key]: replace(entry, id=ids[key], split=None) for key, entry in small.videos.items()}
    return ssal.Dataset(small.classes, videos, {ids[key]: label for key, label in small.labels.items()})


@pytest.fixture
def videos(truth, tmp_path):
    (folder := tmp_path / "my videos").mkdir()
    for key, entry in truth.videos.items():
        shutil.copy(entry.file, folder / f"{key}.mp4")
    return folder


@pytest.fixture
def brief(quick):
    return quick.changed(steps=3, unlabelled_clips=1, variants=2, evaluation_videos=2, checkpoint_seconds=0)


@pytest.fixture
def run(videos, truth, brief, tmp_path):
    "A run whose first batch, four picks and two evaluation videos, has been labelled."
    run = ssal.Run.init(tmp_path / "run", videos, brief)
    for key in run.select(4, strategy="random"):
        run.set_label(key, truth.labels[key])
    return run


def weights(run, round=None):
    return torch.cat([value.flatten().float() for value in run.detector(round).state_dict().values()])


def twin(run):
    return ssal.Run.open(shutil.copytree(run.path, run.path.with_name("twin")))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def box(name, **options):
    return ssal.Tube(name, 0, [[20, 20, 60, 100]] * len(options.get("frames", range(24))), **options)


def stop(step):
    raise KeyboardInterrupt


def test_the_commands_from_a_plain_folder_to_predictions(command, videos, truth, tmp_path):
    def ask(*arguments):
        status, out, err = command(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    run, before = tmp_path / "run", contents(videos)
    quick = "--encoder test_resnet --no-pretrained --steps 3 --size 64 --crop 64 --variants 2 --evaluation-videos 2"
    assert ask("init", videos, "--out", run, *quick.split())["classes"] == {}
    assert "No training video is labelled" in command("train", run)[2]
    first = ask("select", run, "20%")
    assert (len(first["picks"]), len(first["evaluation"])) == (4, 2)
    assert ask("select", run, 4) == first | {"new": False}

    # Untouched tasks stay pending; "no action" is a label.
    export = ask("export", run, "--to", "cvat", "--people", 2)
    assert len(ask("import", run, export["path"])["pending"]) == 6
    task = next(run.glob(f"exports/*/*/proposals/{first['picks'][0]}*"))
    task.write_text(task.read_text().replace("not set", "no action"))
    assert ask("import", run, export["path"])["new"] == first["picks"][:1]
    assert "nothing to localise from" in command("train", run)[2]

    ssal.write_tubes(tmp_path / "labels.json", truth.subset(first["picks"][1:] + first["evaluation"]))
    assert ask("import", run, tmp_path / "labels.json")["pending"] == []
    saved = contents(run)
    assert len(ask("import", run, tmp_path / "labels.json")["unchanged"]) == 5 and contents(run) == saved
    trained = ask("train", run)
    assert (trained["trained"], trained["labelled"], trained["evaluated"]) == (True, 4, 2)
    assert ask("train", run) == trained | {"trained": False} and ask("evaluate", run) == trained["metrics"]

    second = ask("select", run, 2, "--level", 0.1)
    assert second["evaluation"] == [] and list(second["scores"]) == second["picks"]
    more = ask("select", run, 2, "--level", 0.1, "--more")["picks"]
    assert ask("drop", run, *more)["pending"] == second["picks"]
    assert len(ask("export", run, "--to", "label-studio")["people"]) == 1
    ssal.write_tubes(tmp_path / "labels.json", truth.subset(second["picks"]))
    ask("import", run, tmp_path / "labels.json")
    ask("train", run, "--radius", 8)
    status = ask("status", run)
    assert [row["labelled"] for row in status["rounds"]] == [4, 6] and "gain" in status["rounds"][1]
    assert sum(row["training"] for row in status["classes"].values()) == 5 and status["no_action"]["training"] == 1

    ask("save", run, tmp_path / "detector")
    ask("predict", run, videos / "clip00.mp4", "--out", tmp_path / "a", "--min-score", 0)
    shutil.rmtree(run)
    ask("predict", tmp_path / "detector", videos / "clip00.mp4", "--out", tmp_path / "b", "--min-score", 0)
    assert (tmp_path / "a/predictions.json").read_text() == (tmp_path / "b/predictions.json").read_text()
    assert contents(videos) == before


def test_status_and_import_load_no_torch(run, truth, tmp_path):
    ssal.write_tubes(tmp_path / "labels.json", truth.subset(["clip00"]))
    commands = [["status", str(run.path)], ["import", str(run.path), str(tmp_path / "labels.json")]]
    code = f"import sys; from ssal_nb.cli import main; sys.exit(any(map(main, {commands})) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_evaluation_videos_are_never_seen(videos, truth, brief, tmp_path, monkeypatch):
    "Not even if training comes before any selection, or if they have labels."
    seen = set()
    for name in ("read", "peek"):
        real = getattr(FrameCache, name)
        monkeypatch.setattr(FrameCache, name, lambda *a, real=real: seen.add(a[1].path.stem) or real(*a))
    run = ssal.Run.init(tmp_path / "run", videos, brief, evaluation_videos=4, unlabelled_clips=30)
    for key in list(truth.videos)[::2]:
        run.set_label(key, truth.labels[key])
    run.train()
    held = run.data.split("validation").videos.keys()
    assert len(held) == 4 and 0 < len(held & run.labels.labels.keys()) < 4
    assert set(run.select(2)[2:]) == held - run.labels.labels.keys()
    assert all(run.proposal(key).tubes is None for key in held - run.labels.labels.keys())
    assert len(seen) > 10 and not seen & held


def test_a_round_keeps_its_labels_and_videos_through_an_interruption(run, videos, truth):
    calm = twin(run)
    calm.train()
    with pytest.raises(KeyboardInterrupt):
        run.train(stop)
    corrected = next(iter(run.labelled.videos))
    run.set_label(corrected, Label((box("new class"),)))
    shutil.copy(videos / "clip00.mp4", videos / "late.mp4")
    assert run.add_videos().videos == ["late"]
    assert "resume round 1" in run.status().next
    run.train()
    assert len(run.rounds) == 2 and torch.equal(weights(run, 1), weights(calm))
    assert "late" in run.round(2).plan["unlabelled"] and len(run.history(corrected)) == 2

    # Neither an equal label, nor an evaluation label, nor an unused class is anything to learn from.
    run.set_label(corrected, Label((box("new class", score=0.5),)))
    run.set_label(next(iter(run.data.split("validation").videos)), Label(()))
    run.add_classes(["unused"])
    run.train()
    assert len(run.rounds) == 2 and len(run.history(corrected)) == 2


def test_old_rounds_survive_new_classes(run, tmp_path):
    run.train()
    old, clips = run.classes, torch.rand(1, 3, 3, 64, 64)
    before = run.detector()(clips).class_map
    run.set_label(run.pool[0].id, Label((box("aardvark"),)))
    run.set_label(next(iter(run.data.split("validation").videos)), Label((box("aardvark"),)))
    assert run.classes == (*old, "aardvark")
    assert run.evaluate() and run.predict(run.pool[0].file).classes == old and run.select(1)
    assert load_detector(run.save_detector(tmp_path / "detector")).classes == old

    started = []
    run.train(lambda step: started.append(step.student.action[2].weight.clone()), learning_rate=0)
    assert torch.equal(started[0][: len(old)], run.detector(1).action[2].weight)
    assert torch.equal(run.detector(1)(clips).class_map, before) and run.detector(2)(clips).class_map.shape[2] > len(
        old
    )


def test_a_capsule_detector_grows_and_is_saved_without_a_download(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it used the network"))
    clips = torch.rand(1, 8, 3, 72, 72)
    for settings in (ssal.Settings(), ssal.Settings().changed(model="capsule", size=72, crop=72)):
        network = Parts().model(settings, 2, download=False)
        detector = TrainedDetector(network, ["a", "b"], settings)
        loaded = load_detector(detector.save(tmp_path / "detector"))
        with torch.no_grad():
            torch.testing.assert_close(loaded(clips)[:2], detector(clips)[:2], rtol=0, atol=0)
        assert (loaded.classes, loaded.clip_shape) == (("a", "b"), network.clip_shape)

    wider = Parts().model(settings.changed(seed=1), 3, download=False)
    load_checkpoint(tmp_path / "detector", {"detector": wider}, grown=True)
    assert torch.equal(wider.conv_caps.weights[:, :, :2], network.conv_caps.weights)
    assert torch.equal(wider.upsample1.weight[:32], network.upsample1.weight)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "has version 2"),
        ({"classes": "ab"}, "is damaged"),
        ({"classes": ["one"]}, "size mismatch"),
        ({"model": "planted:Net"}, "pass it as model="),
        ({"encoder": "hf-hub:someone/something"}, "Unknown encoder"),
        (None, "not a saved detector"),
    ],
)
def test_a_bad_detector_file_is_refused_and_runs_nothing(change, cause, brief, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    network = Parts().model(brief, 2, download=False)
    notes = load_checkpoint(path := TrainedDetector(network, ["a", "b"], brief).save(tmp_path / "detector"), {})
    if change is None:
        save_file({"other": torch.ones(1)}, path)
    else:
        (notes if change.keys() <= notes.keys() else notes["settings"]).update(change)
        save_checkpoint(path, {"detector": network}, notes)
    with pytest.raises(ssal.InputError, match=cause):
        load_detector(path)


def test_training_takes_any_mix_of_labels(videos, truth, brief, tmp_path, caplog):
    (videos / "classes.csv").write_text("video,class\nclip04,tagged\nclip05,tagged\n")
    run = ssal.Run.init(tmp_path / "run", videos, brief, evaluation_videos=0, labelled_clips=24, steps=2)
    run.set_label("clip00", Label((box("a", frames=[0, 23]), ssal.Tube("b", 0, [[0, 0, 9, 9]] * 2, frames=[0, 9]))))
    run.set_label("clip01", Label((box("a"),), annotated=((0, 12),)))
    run.set_label("clip02", truth.labels["clip02"])
    run.set_label("clip03", Label(()))
    run.set_label("clip06", Label((box("a", frames=[0, 23]), box("b", frames=[0, 22])), annotated=((1, 23),)))
    assert run.proposal("clip04") == Label(tags=("tagged",)) and "clip04" in [entry.id for entry in run.pool]
    batches = []
    run.train(lambda step: batches.append(step.batch))
    known, masks = (torch.cat([getattr(batch, name) for batch in batches]) for name in ("known", "masks"))
    tagged = torch.cat([batch.classes for batch in batches])[:, run.classes.index("tagged")] > 0
    assert tagged.any() and not known[tagged].any() and "clip06" in caplog.text and "clip00" not in caplog.text
    assert (known.flatten(1).any(1) & ~masks.flatten(1).any(1)).any() and np.isfinite(run.losses()["mask"]).all()


def test_proposals_come_from_the_model_and_keep_a_known_class(tmp_path):
    run = ssal.Run.open(shutil.copytree(demo_run().path, tmp_path / "run"))
    (tube,) = run.proposal("jump/24").tubes
    assert tube.boxes.tolist() == run.predict(run.data.videos["jump/24"].file)[0].boxes.tolist() and tube.score > 0.2
    run.set_label("jump/24", Label(tags=("hop",)))
    assert run.proposal("jump/24").classes == ["hop"] and len(run.proposal("jump/24").tubes) == 1
    run.set_label("jump/24", Label((tube,)))
    (kept,) = run.proposal("jump/24").tubes
    assert (kept.origin, kept.score, kept.boxes.tolist()) == ("human", None, tube.boxes.tolist())


def test_videos_and_classes_come_later(run, videos, brief, tmp_path):
    labelled = next(iter(run.labelled.videos))
    (other := tmp_path / "camera 2").mkdir()
    write_video(other / f"{labelled}.mp4", np.zeros((5, 48, 64, 3), np.uint8))
    assert run.add_videos(other).videos == [f"{labelled} (2)"]
    with pytest.raises(ssal.InputError, match="made from other videos"):
        ssal.Run.init(tmp_path / "run", shutil.copytree(other, tmp_path / "unrelated"), brief)

    # A namesake takes nobody's id, a class never replaces tubes, and the table is remembered.
    shutil.copy(other / f"{labelled}.mp4", videos / f"{labelled}.mov")
    free = run.pool[-1].id
    (table := tmp_path / "table.csv").write_text(f"video,class\n{labelled}.mp4,hop\n{free},hop\n")
    changes = run.add_videos(videos, classes=table)
    assert (len(changes.videos), changes.classes, changes.new) == (1, ["hop"], [free])
    assert run.data.videos[labelled].file.suffix == ".mp4" and len(run.history(labelled)) == 1
    table.write_text(f"video,class\n{free},skip\n")
    assert ssal.Run.init(tmp_path / "run", videos, brief).proposal(free).tags == ("skip",)
    assert len(run.data) == 22 and not run.add_videos().videos


def test_folders_need_not_be_classes(small_folder, command, tmp_path):
    (small_folder / "tubes.json").unlink()
    assert len(json.loads(command("init", small_folder, "--out", tmp_path / "a", "--json")[1])["classes"]) == 5
    assert command("init", small_folder, "--out", tmp_path / "b", "--no-classes")[0] == 0
    assert command("add", tmp_path / "b", "--class-names", "hop")[0] == command("add", tmp_path / "b")[0] == 0
    assert ssal.Run.open(tmp_path / "b").classes == ("hop",)


def test_a_folders_own_tubes_count_as_labels(small_folder, brief, tmp_path):
    run = ssal.Run.init(tmp_path / "run", small_folder, brief)
    run.train()
    assert len(run.labelled) == 15 and run.evaluate() and run.round().evaluation("test")["videos"] == 5
    with pytest.raises(ssal.InputError, match="videos are fixed"):
        ssal.Run.create(tmp_path / "benchmark", ssal.open_dataset(small_folder), brief).add_videos(small_folder)


def test_many_writers_lose_no_label(run):
    ids = [entry.id for entry in run.pool]
    with ThreadPoolExecutor(7) as pool:
        list(pool.map(lambda key: ssal.Run.open(run.path).set_label(key, Label((box(key),))), ids))
    assert all(run.labelled.labels[key].classes == [key] for key in ids)


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (Label(), "says nothing"),
        (Label((box(" "),)), "cannot name a class"),
        (Label((box("a", frames=[0, 24]),)), "past the last"),
        (Label((), annotated=((0, 99),)), "spans of frames"),
    ],
)
def test_a_bad_label_is_refused_and_leaves_the_run_whole(run, label, cause):
    before = contents(run.path)
    with pytest.raises(ssal.InputError, match=cause):
        run.set_label("clip00", label)
    assert contents(run.path) == before


def test_videos_that_break_vanish_or_change_are_skipped_and_named(run, videos, truth, caplog):
    lost, corrupt, cut = next(iter(run.labelled.videos)), *(entry.id for entry in run.pool[:2])
    (videos / f"{lost}.mp4").unlink()
    (videos / f"{corrupt}.mp4").write_bytes(b"not a video")
    write_video(videos / f"{cut}.mp4", np.zeros((5, 120, 160, 3), np.uint8))
    run.train()
    assert run.round().plan["skipped"].keys() == {lost, corrupt, cut} and run.status().missing == [lost]
    assert all(f"Skipped {key}" in caplog.text for key in (lost, corrupt, cut))
    assert not {corrupt, cut} & set(run.select(len(run.pool) - 2))
    run.train()
    assert len(run.rounds) == 1

    # A labelled video that comes back is learned from, and one that changed before it was labelled is taken anew.
    shutil.copy(truth.videos[lost].file, videos / f"{lost}.mp4")
    assert list(run.add_videos().skipped) == [corrupt] and run.data.videos[cut].frames == 5
    run.train()
    assert list(run.round(2).plan["skipped"]) == [corrupt]


def test_a_video_that_breaks_in_the_middle_of_a_round(run, videos, caplog):
    broken = next(iter(run.labelled.videos))
    run.train(lambda step: (videos / f"{broken}.mp4").write_bytes(b"not a video"), labelled_clips=12, steps=4)
    assert list(run.round().plan["skipped"]) == [broken] and f"Skipped {broken}" in caplog.text


def test_a_folder_that_moves_in_the_middle_of_a_round(run, videos, command, tmp_path):
    calm, moved = twin(run), tmp_path / "archive/2026"
    calm.train(steps=6)
    moved.parent.mkdir()
    with pytest.raises(ssal.InputError, match="ssal relocate"):
        run.train(lambda step: step.number == 1 and videos.rename(moved), steps=6)
    for arguments in (["select", run.path, 1], ["train", run.path], ["add", run.path], ["status", run.path]):
        assert "ssal relocate" in "".join(command(*arguments)[1:])
    assert "None of the run's videos is in" in command("relocate", run.path, run.path)[2]
    assert "Found 20 videos" in command("relocate", run.path, moved)[1]
    run.train()
    assert torch.equal(weights(run), weights(calm)) and not run.add_videos().videos


def test_a_second_trainer_is_refused_while_labelling_goes_on(run, truth, command, tmp_path):
    ssal.write_tubes(tmp_path / "labels.json", truth.subset([run.pool[0].id]))
    answers = []
    others = [["train", run.path], ["import", run.path, tmp_path / "labels.json"], ["status", run.path]]
    run.train(lambda step: answers.extend(command(*each) for each in others if step.number == 1))
    assert [status for status, _, _ in answers] == [2, 0, 0] and "Another process is training" in answers[0][2]
    assert (len(run.round().plan["labelled"]), run.status().untrained) == (4, 1)


def test_a_loss_that_stops_being_finite_leaves_the_run_whole(run, command):
    run.train()
    before = weights(run)
    status, _, err = command("train", run.path, "--learning-rate", 1e30)
    assert (status, err.count("\n")) == (2, 1) and "not finite" in err and torch.equal(weights(run), before)
    assert command("train", run.path, "--learning-rate", 1e-3)[0] == 0 and weights(run, 2).isfinite().all()


def test_a_full_disk_at_any_write_loses_nothing(run, truth, command, tmp_path, monkeypatch):
    calm, fsync = twin(run), os.fsync

    def squeezed(*arguments):
        "Repeat a command, with room for one more write each time."
        assert command(arguments[0], calm.path, *arguments[1:])[0] == 0
        for room in count():
            writes = count()

            def failing(file, writes=writes, room=room):
                if next(writes) >= room:
                    os.ftruncate(file, 10)
                    raise OSError(errno.ENOSPC, "No space left on device")
                fsync(file)

            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", failing)
                status, _, err = command(arguments[0], run.path, *arguments[1:])
            if status == 0:
                return room
            assert err.count("\n") == 1 and "The disk is full" in err and command("status", run.path)[0] == 0

    assert squeezed("select", 2)
    ssal.write_tubes(tmp_path / "labels.json", truth.subset(run.pending))
    assert squeezed("import", tmp_path / "labels.json") and squeezed("train") > 2
    assert torch.equal(weights(run), weights(calm)) and run.results().equals(calm.results())
    assert not list(run.path.rglob("*.part"))


@pytest.mark.parametrize("how", ["add_videos", "relocate"])
def test_videos_that_are_renamed_and_sorted_keep_their_labels_and_split(run, videos, how):
    before, labelled = run.data.videos, run.labelled.videos.keys()
    (videos / "kick").mkdir()
    for number, file in enumerate(sorted(videos.glob("*.mp4"), reverse=True)):
        file.rename(videos / "kick" / f"{number}.mp4")
    getattr(run, how)(videos)
    assert {key: entry.split for key, entry in run.data.videos.items()} == {key: e.split for key, e in before.items()}
    assert run.labelled.videos.keys() == labelled and run.data.videos["clip19"].file.name == "0.mp4"
    assert not run.status().missing and not run.add_videos().videos


@pytest.mark.parametrize("validation", [0, 0.25])
def test_no_copy_of_an_evaluation_video_is_trained_on(videos, brief, tmp_path, validation):
    for file in list(videos.iterdir()):
        shutil.copy(file, file.with_stem(f"{file.stem} (1)"))
    run = ssal.Run.init(tmp_path / "run", videos, brief, evaluation_videos=8, validation=validation)
    run.select(2, strategy="random")
    late = run.add_videos(shutil.copytree(videos, tmp_path / "backup"))
    held, used = ({e.file.read_bytes() for e in run.data.split(s).videos.values()} for s in ("validation", "train"))
    assert held and used and not held & used
    assert late.skipped and all("is a copy of" in reason for reason in late.skipped.values())


def test_a_label_follows_a_new_encoding_but_not_another_video(run, videos):
    smaller, turned = list(run.labelled.videos)[:2]
    for key, change in [(smaller, np.s_[::2, ::2]), (turned, np.s_[::-1, ::-1])]:
        frames = [frame[change].copy() for frame in ssal.Video(videos / f"{key}.mp4").stream()]
        write_video(videos / f"{key}.mp4", frames)
    run.train()
    assert list(run.round().plan["skipped"]) == [turned]
    assert run.add_videos().videos == [f"{turned} (2)"] and not run.add_videos().videos
    assert len(run.history(turned)) == 1 and f"{turned} (2)" in [entry.id for entry in run.pool]


def test_classes_follow_the_table_and_the_folders(videos, brief, tmp_path):
    table = videos / "classes.csv"
    for name in ("wlak", "walk", "kick", "walk"):
        table.write_text(f"video,class\nclip00,{name}\nclip01,wave\n")
        run = ssal.Run.init(tmp_path / "run", videos, brief)
        assert run.proposal("clip00").tags == (name,) and sorted(run.classes) == sorted([name, "wave"])
    run.set_label("clip01", Label(tags=("jump",)))
    assert not run.add_videos().replaced
    with pytest.raises(ssal.InputError, match="only in capitals"):
        run.set_label("clip02", Label((box("Walk"),)))

    run = ssal.Run.init(tmp_path / "run", videos, classes=False)
    assert run.classes == ("jump",) and list(run.labels.labels) == ["clip01"] and run.settings == brief


def test_predictions_do_not_pass_for_a_folders_labels(videos, truth, tmp_path):
    ssal.write_tubes(videos / "tubes.json", replace(truth, labels={"clip00": Label((box("kick", score=0.9),))}))
    with pytest.raises(ssal.InputError, match="a model's predictions"):
        ssal.Run.init(tmp_path / "run", videos)


def test_dropping_the_first_batch_does_not_end_evaluation(videos, brief, tmp_path):
    run = ssal.Run.init(tmp_path / "run", videos, brief)
    run.drop(run.select(3, strategy="random"))
    assert set(run.select(1, strategy="random")) > run.data.split("validation").videos.keys()
    assert len(run.select(1, strategy="random")) == 1


def test_training_again_needs_new_labels_or_settings(run):
    run.train(steps=2)
    run.train()
    assert len(run.rounds) == 1
    run.train(steps=3)
    assert len(run.rounds) == 2
