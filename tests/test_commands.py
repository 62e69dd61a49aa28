"""The `ssal` command, as people and scripts use it."""

import json
import pickle

import pytest
from filelock import FileLock

import ssal_nb as ssal
from ssal_nb.formats.demo import demo_folder
from ssal_nb.runs.demo import demo_run_path

QUICK = ["--encoder", "test_resnet", "--no-pretrained", "--steps", "4", "--size", "64", "--crop", "64"]


def test_the_demo_learns_without_a_download(command, tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("the demo used the network"))
    run = demo_run_path()
    run.mkdir(parents=True, exist_ok=True)
    with FileLock(run / ".demo.lock"):  # other tests may ask for the demo run meanwhile
        status, out, _ = command("demo", "--out", run, "--json")
    first, second = json.loads(out)["rounds"]
    assert status == 0 and first["labelled"] < second["labelled"]
    assert second["metrics"]["video_map@0.5"] > max(0.5, first["metrics"]["video_map@0.5"] + 0.1)
    assert second["metrics"]["frame_hit@0.5"] > 0.7
    assert len(ssal.Video(run / "overlay.mp4")) == 72
    assert "video_map@0.5" in (run / "learning_curve.html").read_text()

    # Scoring the saved tubes, evaluating again, and predicting one file all agree with the loop.
    predictions = run / "rounds/0002/test-predictions.json"
    assert command("convert", demo_folder(), tmp_path / "truth.json")[0] == 0
    assert json.loads(command("score", tmp_path / "truth.json", predictions, "--json")[1]) == second["metrics"]
    assert json.loads(command("evaluate", run, "--json")[1]) == second["metrics"]
    tube, saved = ssal.Run.open(run).predict(demo_folder() / "jump/24.mp4")[0], ssal.read_tubes(predictions)
    assert tube.boxes.tolist() == saved.labels["jump/24"].tubes[0].boxes.tolist()
    assert f"{100 * second['metrics']['accuracy']:.1f}" in command("demo", "--out", run)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("info {tmp}/nowhere", "no folder at"),
        ("info {tmp}/empty", "no known layout"),
        ("info {data} --split 2", "no split 2"),
        ("loop {tmp}/nowhere --out {tmp}/run", "no folder at"),
        ("loop {data} --out {tmp}/run --budgets 10%,150%", "150% asks for 23 videos, but the pool has only 15"),
        ("loop {data} --out {tmp}/run --budgets 5,4", "must rise"),
        ("loop {data} --out {tmp}/run --budgets 0.1", "neither a count"),
        ("loop {data} --out {tmp}/run --method teacher", "Unknown method 'teacher'"),
        ("loop {data} --out {tmp}/run --model nowhere:Net", "Cannot import the model"),
        ("loop {data} --out {tmp}/run --encoder nonesuch", "Unknown encoder"),
        ("loop {data} --out {tmp}/run --steps 0", "steps must be at least 1"),
        ("loop {data} --out {tmp}/run --steps many", "invalid int value"),
        ("loop {data} --out {data}", "is not a run"),
        ("loop {data} --out {data}/tubes.json/run", "Not a directory"),
        ("evaluate {tmp}/nowhere", "no run at"),
        ("convert {data} {data}/tubes.json", "--overwrite"),
        ("score {tmp}/none.json {data}/tubes.json", "No such file"),
        ("score {data}/tubes.json {data}/jump/00.mp4", "not valid JSON"),
        ("practise", "invalid choice"),
        ("train", "required: run"),
        ("init {tmp}/nowhere --out {tmp}/run", "no folder at"),
        ("init {data} --out {tmp}/run --classes {tmp}/none.csv", "none.csv"),
        ("init {data} --out {data}", "is not a run"),
        ("status {data}", "no run at"),
        ("predict {tmp}/none {data} --out {tmp}/run", "no saved detector at"),
        ("predict {data}/tubes.json {data} --out {tmp}/run", "not a saved detector"),
    ],
)
def test_bad_input_gets_one_line(command, small_folder, tmp_path, arguments, cause):
    (tmp_path / "empty").mkdir()
    status, out, err = command(*(word.format(tmp=tmp_path, data=small_folder) for word in arguments.split()))
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    assert not (tmp_path / "run").exists()


def test_convert_takes_an_annotation_file_alone(command, tmp_path):
    tube = {"label": 5, "sf": 0, "ef": 1, "boxes": [[11, 21, 40, 70]]}
    (tmp_path / "pyannot.pkl").write_bytes(
        pickle.dumps({"Diving/v_Diving_g01_c01": {"numf": 9, "annotations": [tube]}})
    )
    assert command("convert", tmp_path / "pyannot.pkl", tmp_path / "tubes.json")[0] == 0
    assert ssal.read_tubes(tmp_path / "tubes.json").labels["Diving/v_Diving_g01_c01"].classes == ["Diving"]


def test_class_names_match_however_their_accents_are_spelled(command, tmp_path):
    for file, name in [("truth", "plong\u00e9e"), ("decomposed", "plonge\u0301e"), ("misspelt", "Plongee")]:
        video = {"frames": 1, "size": [8, 8], "tubes": [{"label": name, "start": 0, "boxes": [[1, 1, 5, 5]]}]}
        content = {"format": "ssal-tubes", "version": 1, "classes": [name], "videos": {"v": video}}
        (tmp_path / file).write_text(json.dumps(content), encoding="utf-8-sig")
    assert json.loads(command("score", tmp_path / "truth", tmp_path / "decomposed", "--json")[1])["accuracy"] == 1
    assert "not among the predictions' classes" in command("score", tmp_path / "truth", tmp_path / "misspelt")[2]


def test_an_unreadable_video_is_skipped_and_named(command, small_folder, caplog):
    (small_folder / "jump/00.mp4").write_bytes(b"not a video")
    status, out, _ = command("info", small_folder, "--json")
    assert (status, json.loads(out)["videos"], list(json.loads(out)["skipped"])) == (0, 19, ["jump/00"])
    (warning,) = caplog.messages
    assert "Skipped 1 of 20" in warning and "00.mp4 as a video: Invalid data" in warning


def test_a_test_video_that_breaks_later_is_skipped_and_named(command, small_folder, tmp_path, caplog):
    assert command("loop", small_folder, "--out", tmp_path / "run", "--budgets", "5", *QUICK)[0] == 0
    (small_folder / "kick/24.mp4").write_bytes(b"not a video")
    status, out, _ = command("evaluate", tmp_path / "run")
    assert status == 0 and "On 4 test videos" in out and "24.mp4 as a video" in caplog.text


def test_a_run_follows_its_data_to_a_new_place(command, small_folder, tmp_path):
    assert command("loop", small_folder, "--out", tmp_path / "run", "--budgets", "5", *QUICK)[0] == 0
    moved = small_folder.rename(tmp_path / "moved")
    assert "ssal relocate" in command("evaluate", tmp_path / "run")[2]
    status, out, _ = command("loop", moved, "--out", tmp_path / "run", "--budgets", "5,7", "--json", *QUICK)
    assert (status, [each["labelled"] for each in json.loads(out)["rounds"]]) == (0, [5, 7])
