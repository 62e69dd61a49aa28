"""Boxes come back from CVAT and Label Studio on the same frames and pixels, and only from finished videos."""

import json
import os
import re
import zipfile
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssal_nb import InputError, Tube, Video, write_tubes
from ssal_nb.core.files import MAX_BYTES
from ssal_nb.data.dataset import Dataset, Entry, Label
from ssal_nb.data.tubes import box_iou, interpolate
from ssal_nb.formats import exchange
from ssal_nb.formats.cvat import cvat_files
from ssal_nb.formats.exchange import export_tasks, import_tasks
from ssal_nb.formats.labelstudio import label_studio_files
from ssal_nb.formats.tasks import Assignment, copy_size, task_name, thinned

TOOLS = ["cvat", "label_studio"]
CLIP = Entry("pool/clip", 30, (200, 100))
DIVE = Tube("dive", 2, [[10, 10, 30, 40], [16, 10, 36, 40]], frames=[2, 5], score=0.9)

DRAWN = Tube("dive", 2, DIVE.boxes, frames=DIVE.frames)


def run_of(*entries, classes=("dive",)):
    return Dataset(classes, {entry.id: entry for entry in entries})


def filmed(path, frames=8, size=(64, 48), times=None, rotation=0):
    "Frame n has brightness 8n, and a white square in its stored top left corner. Times are in hundredths of a second."
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "10", "preset": "ultrafast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.time_base = *size, "yuv444p", Fraction(1, 100)
        stream.set_display_rotation(rotation)
        for index in range(frames):
            pixels = np.full((*size[::-1], 3), 8 * index, np.uint8)
            pixels[:12, :12] = 255
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = times[index] if times else 4 * index, Fraction(1, 100)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    video = Video(path)
    return Entry(path.stem, len(video), video.size, path)


@pytest.fixture
def picks(tmp_path):
    entries = [filmed(tmp_path / "videos" / f"{name}.mp4", frames) for name, frames in [("a", 8), ("b", 16), ("c", 8)]]
    return replace(run_of(*entries), labels={"a": Label((DIVE,)), "b": Label(tags=("dive",))})


@pytest.fixture
def load(tmp_path):
    "Import some text as XML, or anything else as JSON."

    def loaded(content, *entries, name="annotations", present=None):
        path = tmp_path / (name + (".xml" if isinstance(content, str) else ".json"))
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return import_tasks(path, replace(run_of(*entries or [CLIP]), labels={CLIP.id: present} if present else {}))

    return loaded


def spans(label):
    return [(tube.start, tube.end) for tube in label.tubes]


# Files as the tools write them.


def box(frame, x=10, outside=0, more=""):
    sides = f'xtl="{x}" ytl="10" xbr="{x + 20}" ybr="40"'
    return f'<box frame="{frame}" keyframe="1" outside="{outside}" occluded="0" {sides} {more}/>'


def track(*boxes, label="dive", source="manual", task=1):
    return f'<track id="0" label="{label}" source="{source}" task_id="{task}">{"".join(boxes)}</track>'


def cvat_task(video="clip.mp4", count=30, start=0, step=1, size=(200, 100), id=1, subset="default"):
    return (
        f"<task><id>{id}</id><name>Monday</name><size>{count}</size><subset>{subset}</subset>"
        f"<start_frame>{start}</start_frame><frame_filter>{f'step={step}' * (step > 1)}</frame_filter>"
        f"<original_size><width>{size[0]}</width><height>{size[1]}</height></original_size>"
        f"<source>{video}</source></task>"
    )


def cvat_xml(meta, *tracks):
    return (
        f"<annotations><version>1.1</version><meta>{meta}<dumped>today</dumped></meta>{''.join(tracks)}</annotations>"
    )


def project(*tasks):
    return f"<project><name>all</name><tasks>{''.join(tasks)}</tasks></project>"


def through_cvat(text, offset=0, task=1, source="file"):
    "The tracks of an uploaded file as CVAT exports them: a box with two decimals on every frame, and a new source."
    root = ElementTree.fromstring(text)
    for each in root.iter("track"):
        keys = {int(key.get("frame")): key for key in each}
        ended = each[-1].get("outside") == "1"
        each.attrib |= {"source": source, "task_id": str(task)}
        each[:] = []
        for frame in range(min(keys), max(keys) + 1 if ended else int(root.findtext("meta/task/size"))):
            flags = {"keyframe": str(int(frame in keys)), "outside": str(int(ended and frame == max(keys)))}
            shape = ElementTree.SubElement(each, "box", flags, frame=str(frame + offset))
            shape.extend(keys[min(keys)])
            for side in ("xtl", "ytl", "xbr", "ybr"):
                shape.set(side, f"{np.interp(frame, list(keys), [float(key.get(side)) for key in keys.values()]):.2f}")
    return "".join(ElementTree.tostring(each, "unicode") for each in root.iter("track"))


def region(*keys, count=30, duration=1.2, rate=25, labels=("dive",), **sides):
    "Each key is a frame, x and whether it is enabled."
    sides = {"y": 10, "width": 10, "height": 30, "rotation": 0} | sides
    sequence = [{"frame": frame, "time": frame / rate, "x": x, "enabled": on} | sides for frame, x, on in keys]
    value = {"framesCount": count, "duration": duration, "sequence": sequence, "labels": labels}
    return {"id": "r", "type": "videorectangle", "origin": "manual", "value": value}


def studio(*results, video="/data/upload/3/0a1b2c3d-clip.mp4", **annotation):
    return [{"id": 1, "data": {"video": video}, "annotations": [{"result": results} | annotation]}]


def chosen(status):
    return [{"type": "choices", "value": {"choices": [status]}}] if status else []


def submit(home, status):
    "Do as a person who changes nothing but the status."
    for path in home.glob("proposals/*.xml"):
        path.write_text(path.read_text("utf-8").replace("not set", status), "utf-8")
    for path in home.glob("tasks.json"):
        tasks = json.loads(path.read_text())
        for task in tasks:
            results = [result for each in task["predictions"] for result in each["result"]]
            task["annotations"] = [{"result": results + chosen(status)}]
        path.write_text(json.dumps(tasks))


def worked_on(tool, tubes, status=None, edit=None, annotated=None):
    "What comes back for `CLIP`, whose proposals were `tubes`, once a person has moved or deleted the first."
    video = Assignment(CLIP, 25, Label(tubes, annotated=annotated))
    if tool == "cvat":
        _, text = cvat_files([video], ["dive"]).values()
        text = text.replace("not set", status or "not set")
        text = text.replace('xtl="10.00"', 'xtl="11.00"', edit == "move")
        text = re.sub(r"(?s)<track.*?</track>", "", text, count=1) if edit == "delete" else text
        return cvat_xml(cvat_task(f"{video.name}.mp4"), through_cvat(text))
    (task,) = json.loads(label_studio_files([video], ["dive"])["tasks.json"])
    results = [result for each in task["predictions"] for result in each["result"]][edit == "delete" :]
    if edit == "move":
        results[0]["value"]["sequence"][0]["x"] += 0.5
    return [task | {"annotations": [{"result": results + chosen(status)}]}]


# Round trips.


@st.composite
def assignments(draw):
    size = draw(st.tuples(st.integers(9, 4097), st.integers(9, 4097)))
    entry, tubes = Entry(draw(st.text(min_size=1)), draw(st.integers(1, 40)), size), []
    for _ in range(draw(st.integers(1, 3))):
        frames = sorted(draw(st.sets(st.integers(0, entry.frames - 1), min_size=1, max_size=5)))
        corners = np.random.default_rng(draw(st.integers(0, 999))).uniform(0, size, (len(frames), 2, 2))
        boxes = np.sort(corners, axis=1).reshape(-1, 4)
        tubes.append(Tube(draw(st.sampled_from(["dive", "<é> & $x"])), frames[0], boxes, frames=frames, score=0.5))
    return Assignment(entry, draw(st.integers(1, 60)), Label(tuple(tubes)))


def assert_came_back(path, video):
    entry = video.entry
    label = import_tasks(path, run_of(entry, classes=("dive", "<é> & $x"))).labels[entry.id]
    half_a_pixel = 0.51 * max(np.divide(entry.size, copy_size(entry))) + 0.01
    assert label.annotated is None
    for sent, back in zip(map(thinned, video.proposal.tubes), label.tubes, strict=True):
        assert (back.label, back.start, back.end, back.origin) == (sent.label, sent.start, sent.end, "human")
        assert back.boxes == pytest.approx(interpolate(sent.frames, sent.boxes), abs=half_a_pixel)


@given(video=assignments(), before=st.integers(1, 500))
def test_round_trip_through_a_cvat_project(tmp_path_factory, video, before):
    path, entry = tmp_path_factory.getbasetemp() / "project.xml", video.entry
    _, text = cvat_files([video], ["dive"]).values()
    meta = project(
        cvat_task("other.mp4", before), cvat_task(f"{video.name}.mp4", entry.frames, size=copy_size(entry), id=2)
    )
    returned = cvat_xml(meta, through_cvat(text, before, task=2, source="manual"))
    for untouched in (returned, returned.replace('keyframe="0"', 'keyframe="1"')):
        path.write_text(untouched, "utf-8")
        assert "untouched" in import_tasks(path, run_of(entry)).skipped[entry.id]
    path.write_text(returned.replace("not set", "finished"), "utf-8")
    assert_came_back(path, video)


@given(video=assignments())
def test_round_trip_through_label_studio(tmp_path_factory, video):
    path = tmp_path_factory.getbasetemp() / "studio.json"
    (task,) = json.loads(label_studio_files([video], ["dive"])["tasks.json"])
    results = task["predictions"][0]["result"]
    path.write_text(json.dumps([task | {"annotations": [{"result": results}]}]))
    assert "untouched" in import_tasks(path, run_of(video.entry)).skipped[video.entry.id]
    path.write_text(json.dumps([task | {"annotations": [{"result": results + chosen("finished")}]}]))
    assert_came_back(path, video)


@given(seed=st.integers(0, 999), length=st.integers(1, 600))
def test_thinning_keeps_the_span_and_stays_on_the_actor(seed, length):
    corners = np.random.default_rng(seed).normal(0, 2, (length, 2)).cumsum(0)
    tube = Tube("dive", 3, np.c_[corners, corners + (40, 90)])
    thin = thinned(tube)
    assert (thin.start, thin.end) == (tube.start, tube.end)
    assert box_iou(interpolate(thin.frames, thin.boxes), tube.boxes).min() >= 0.7
    assert len(thin.frames) <= 3 + length / 5


def test_a_persons_label_keeps_the_detail_that_a_proposal_loses():
    boxes = [[10, 10, 50, 90], [13, 10, 53, 90], [10, 10, 50, 90]]
    tubes = tuple(Tube("dive", 0, boxes, origin=origin) for origin in ("human", "pseudo"))
    assert [tube.frames.tolist() for tube in Assignment(CLIP, 25, Label(tubes)).tubes()] == [[0, 1, 2], [0, 2]]


# Exporting.


@pytest.mark.parametrize("tool", TOOLS)
def test_a_sideways_odd_sized_video_of_variable_rate_goes_out_and_back(tmp_path, tool):
    entry = filmed(tmp_path / "phone.MOV", size=(65, 47), times=[0, 3, 6, 40, 42, 45, 90, 93], rotation=-90)
    square = Tube("dive", 3, [[35, 0, 47, 12]] * 3)
    (home,) = export_tasks(tmp_path / "out", replace(run_of(entry), labels={"phone": Label((square,))}), tool)
    with av.open(next(home.glob("videos/*"))) as container:
        frames, codec = list(container.decode(video=0)), container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 48, 66)
    assert {frame.rotation for frame in frames} == {0}
    rate = json.loads((home / "tasks.json").read_text())[0]["data"]["fps"] if tool != "cvat" else 1 / frames[1].time
    assert [frame.time * rate for frame in frames] == pytest.approx(range(8))
    pixels = np.stack([frame.to_ndarray(format="rgb24") for frame in frames])
    assert pixels[:, 30:].mean((1, 2, 3)) == pytest.approx(range(0, 64, 8), abs=3.5)
    assert pixels[:, :10, 38:].min() > 200

    submit(home, "finished")
    (tube,) = import_tasks(home, run_of(entry)).labels["phone"].tubes
    assert (tube.start, tube.end) == (3, 6)
    assert tube.boxes == pytest.approx(square.boxes, abs=0.5)


@pytest.mark.parametrize("tool", TOOLS)
def test_people_get_even_shares_and_a_fresh_export_holds_no_labels(tmp_path, picks, tool):
    homes = export_tasks(tmp_path / "out", picks, tool, people=2)
    assert [sorted(path.name[0] for path in home.glob("videos/*")) for home in homes] == [["b"], ["a", "c"]]
    assert "b (dive)" in (homes[0] / "instructions.txt").read_text()
    assert (tmp_path / "out/.ssal-output").read_bytes() == b""
    back = import_tasks(tmp_path / "out", picks.unlabelled())
    assert (back.labels, set(back.skipped)) == ({}, {"a", "b", "c"})
    with pytest.raises(InputError, match="3 videos among 4 people"):
        export_tasks(tmp_path / "more", picks, tool, people=4)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_repeating_an_interrupted_export_completes_it(tmp_path, picks, monkeypatch):
    whole, cut, write, written = tmp_path / "whole", tmp_path / "cut", exchange.write_video, []
    export_tasks(whole, picks, "cvat")

    def failing_once(path, *arguments, **options):
        written.append(path.name[0])
        if len(written) == 2:
            path.with_name(f".{'0' * 32}.part").write_text("half a video")
            raise KeyboardInterrupt
        write(path, *arguments, **options)

    monkeypatch.setattr(exchange, "write_video", failing_once)
    with pytest.raises(KeyboardInterrupt):
        export_tasks(cut, picks, "cvat")
    assert not (cut / "person-1/instructions.txt").exists()
    export_tasks(cut, picks, "cvat")
    assert (contents(cut), written) == (contents(whole), ["a", "b", "b", "c"])


def test_an_export_overwrites_nothing(tmp_path, picks):
    out = tmp_path / "out"
    (home,) = export_tasks(out, picks, "cvat")
    (home / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    export_tasks(out, picks, "cvat")
    for folder, data, tool in [(out, picks, "label_studio"), (out, picks.subset("a"), "cvat")]:
        with pytest.raises(InputError, match="another export"):
            export_tasks(folder, data, tool)
    with pytest.raises(InputError, match="is not an export"):
        export_tasks(tmp_path / "videos", picks, "cvat")
    assert contents(tmp_path) == before


def test_a_copy_of_a_video_that_has_changed_is_not_passed_off_as_new(tmp_path, picks):
    (home,) = export_tasks(tmp_path / "out", picks, "cvat")
    os.utime(next(home.glob("videos/a*")), (0, 0))
    with pytest.raises(InputError, match="a.mp4 has changed"):
        export_tasks(tmp_path / "out", picks, "cvat")


def test_a_corrupt_video_is_left_out_and_named(tmp_path, picks, caplog):
    picks.videos["b"].file.write_text("no video")
    (home,) = export_tasks(tmp_path / "out", picks, "label_studio")
    assert [task["data"]["title"] for task in json.loads((home / "tasks.json").read_text())] == ["a", "c"]
    assert "Left b out" in caplog.text
    with pytest.raises(InputError, match="no videos to export.*b.mp4"):
        export_tasks(tmp_path / "none", picks.subset("b"), "cvat")


@pytest.mark.parametrize("tool", TOOLS)
def test_names_stay_inside_the_folder_and_stay_text(tmp_path, picks, tool):
    name = '"/><Style>$video</Style> & é'
    keys = ["../../up", str(tmp_path / "root"), "-rf $(x)", "泳", "池", "a", "A", "long" * 99]
    videos = {key: replace(picks.videos["a"], id=key) for key in keys}
    data = Dataset((name,), videos, dict.fromkeys(keys, Label((Tube(name, 0, [[1, 2, 30, 40]]),))))
    (home,) = export_tasks(tmp_path / "deep/er/out", data, tool)
    assert {path.parts[0] for path in contents(tmp_path) if not (tmp_path / path).is_relative_to(home.parent)} == {
        "videos"
    }
    names = {path.name.lower() for path in home.glob("videos/*")}
    assert len(names) == len(keys) and all(re.fullmatch(r"\w[\w-]*\.mp4", each, re.ASCII) for each in names)
    if tool == "label_studio":
        (label,) = ElementTree.parse(home / "config.xml").find("Labels")
        assert label.attrib == {"value": name.replace("$", "＄")}
    submit(home, "finished")
    back = import_tasks(home, data.unlabelled())
    assert (back.classes, back.class_sizes()) == ((name,), {name: len(keys)})


@pytest.mark.parametrize("name", ["two\nlines", " ", "video status", "x" * 65])
def test_a_class_that_cvat_cannot_hold_is_refused(tmp_path, picks, name):
    with pytest.raises(InputError, match="rename"):
        export_tasks(tmp_path / "out", replace(picks, classes=(name,)), "cvat")
    assert not (tmp_path / "out").exists()


# What counts as finished.


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize(
    ("proposed", "status", "edit", "outcome"),
    [
        (1, None, None, "untouched"),
        (1, "finished", None, 1),
        (1, None, "move", 1),
        (2, None, "delete", 1),
        (1, None, "delete", "no boxes"),
        (1, "in progress", "move", "in progress"),
        (0, None, None, "no boxes"),
        (0, "finished", None, "no boxes"),
        (0, "no action", None, 0),
        (1, "no action", None, 0),
        (1, "no action", "delete", 0),
        (1, "no action", "move", "drew boxes"),
        (1, "whole video", None, 1),
        (0, "whole video", None, "no boxes"),
    ],
)
def test_only_finished_videos_become_labels(load, tool, proposed, status, edit, outcome):
    back = load(worked_on(tool, (DIVE,) * proposed, status, edit))
    if isinstance(outcome, str):
        assert not back.labels and not back.videos and outcome in back.skipped[CLIP.id]
    else:
        assert not back.skipped and len(back.labels[CLIP.id].tubes) == outcome


def test_proposals_stay_untouched_when_cvat_adds_key_frames_or_the_status_is_deleted(load):
    text = worked_on("cvat", (DIVE,))
    assert "untouched" in load(text.replace('keyframe="0"', 'keyframe="1"')).skipped[CLIP.id]
    assert "untouched" in load(re.sub(r'(?s)<track id="1".*</track>', "", text)).skipped[CLIP.id]


def test_in_projects_made_by_hand_a_models_boxes_and_skipped_tasks_stay_pending(load):
    drawn = region((1, 0, False))
    assert "untouched" in load(cvat_xml(cvat_task(), track(box(0), source="auto"))).skipped[CLIP.id]
    assert "untouched" in load(studio(drawn | {"origin": "prediction"})).skipped[CLIP.id]
    assert "skipped" in load(studio(drawn, was_cancelled=True)).skipped[CLIP.id]
    assert "no boxes" in load(studio()).skipped[CLIP.id]


def test_a_change_between_the_ends_of_a_track_counts_whatever_its_source(load):
    text = worked_on("cvat", (DIVE,)).replace('keyframe="0"', 'keyframe="1"').replace('xtl="12.00"', 'xtl="5.00"')
    assert load(text).labels[CLIP.id].tubes[0].boxes[:, 0].tolist() == [10, 5, 14, 16]


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("status", ["finished", "no action"])
@pytest.mark.parametrize(
    ("change", "reason"), [({"frames": 18}, "has 18 now"), ({"frames": 42}, "has 42 now"), ({"size": (99, 99)}, "99 x")]
)
def test_a_video_that_changed_after_its_export_stays_pending(load, tool, status, change, reason):
    back = load(worked_on(tool, (DIVE,), status), replace(CLIP, **change))
    assert not back.labels and reason in back.skipped[CLIP.id]


def test_a_task_from_before_a_cut_gives_way_to_one_from_after(tmp_path, load):
    cut = replace(CLIP, frames=18)
    load(worked_on("label_studio", (DIVE,), "no action"), name="before")
    _, text = cvat_files([Assignment(cut, 25, Label((DIVE,)))], ["dive"]).values()
    load(text.replace("not set", "finished"), name="after")
    assert spans(import_tasks(tmp_path, run_of(cut)).labels[CLIP.id]) == [(2, 6)]


def test_a_changed_video_is_noticed_without_a_receipt(tmp_path, load):
    entry, name = filmed(tmp_path / "clip.mp4", 12, (64, 32)), f"{task_name('clip')}.mp4"
    assert "had 30 frames" in load(studio(region((1, 0, False)), video=name), entry).skipped["clip"]
    assert "has 12 frames" in load(cvat_xml(cvat_task(name, 6), track(box(0))), entry).skipped["clip"]


@pytest.mark.parametrize("tool", TOOLS)
def test_an_edited_receipt_is_not_trusted(load, tool):
    content = worked_on(tool, (DRAWN,), "finished", "move")
    text = re.sub(r"(:1:[\w+/]{4})[\w+/=]+", r"\1", content if tool == "cvat" else json.dumps(content))
    assert "receipt was edited" in load(text if tool == "cvat" else json.loads(text)).skipped[CLIP.id]


# Labels that go out again.

STILL = Tube("dive", 2, [[10, 10.25, 30, 40]] * 4, origin="human")
PARTIAL = [Label((STILL,), annotated=((0, 8),)), Label((DRAWN,))]


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("label", [*PARTIAL, Label((STILL,)), Label((), annotated=((0, 8),))])
def test_a_label_that_comes_back_unchanged_changes_nothing(load, tool, label):
    returned = worked_on(tool, label.tubes, "finished" if label.tubes else "no action", annotated=label.annotated)
    for present in (label, Label((Tube("dive", 9, [[0, 0, 5, 5]]),))):  # as it went out, or corrected since
        assert load(returned, present=present).labels[CLIP.id] is present
    assert load(returned).labels[CLIP.id].known(30).tolist() == label.known(30).tolist()


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("label", PARTIAL)
def test_unknown_frames_stay_unknown_until_the_whole_video_is_confirmed(load, tool, label):
    def back(status, edit, present=label):
        return load(worked_on(tool, label.tubes, status, edit, label.annotated), present=present).labels[CLIP.id]

    assert Assignment(CLIP, 25, label).caption.endswith("[partly labelled]")
    for status, edit, lefts in [(None, "move", [11]), ("finished", "move", [11]), ("no action", None, [])]:
        for present in (label, Label(())):
            changed = back(status, edit, present)
            assert [tube.boxes[0, 0] for tube in changed.tubes] == lefts
            assert changed.known(30).tolist() == label.known(30).tolist()
    for edit, count in [(None, 1), ("move", 1), ("delete", 0)]:
        whole = back("whole video", edit)
        assert whole.known(30).all() and len(whole.tubes) == count


def test_unknown_frames_stay_unknown_when_the_status_track_is_deleted(load):
    text = cvat_xml(cvat_task(f"{task_name(CLIP.id)}.mp4"), track(box(0)))
    assert load(text, present=PARTIAL[0]).labels[CLIP.id].annotated == ((0, 8),)


def test_a_label_whose_receipt_cvat_would_cut_short_is_refused():
    frames = np.flatnonzero(np.random.default_rng(0).random(30_000) < 0.5).tolist()
    label = Label((), annotated=tuple((frame, frame + 1) for frame in frames))
    with pytest.raises(InputError, match="too many gaps"):
        cvat_files([Assignment(replace(CLIP, frames=30_000), 25, label)], ["dive"])


def test_annotations_that_differ_are_not_merged(tmp_path, load):
    load(worked_on("cvat", (DIVE,), "finished"), name="ann")
    load(worked_on("label_studio", (DIVE,), "finished"), name="bo")
    load(worked_on("cvat", (DIVE,), "in progress", "move"), name="cy")
    assert spans(import_tasks(tmp_path, run_of(CLIP)).labels[CLIP.id]) == [(2, 6)]
    load(worked_on("label_studio", (DIVE,), "no action"), name="di")
    back = import_tasks(tmp_path, run_of(CLIP))
    assert not back.labels and "differ, in bo.json and di.json" in back.skipped[CLIP.id]

    (task,) = studio(region((1, 0, False)))
    task["annotations"].append({"result": [region((2, 0, False))]})
    assert "2 annotations that differ" in load([task]).skipped[CLIP.id]


# CVAT.


def test_outside_is_no_box_and_a_track_can_resume_and_is_held(load):
    boxes = box(2, 0), box(6, 40, outside=1), box(20, 50), box(22, 70)
    first, second = load(cvat_xml(cvat_task(), track(*boxes))).labels[CLIP.id].tubes
    assert (first.start, first.boxes[:, 0].tolist()) == (2, [0, 10, 20, 30])
    assert (second.start, second.boxes[:, 0].tolist()) == (20, [50, 60] + [70] * 8)


def test_frame_step_and_start_offset(load):
    text = cvat_xml(cvat_task(count=5, start=7, step=4), track(box(11, 0), box(15, 8), box(19, 8, outside=1)))
    label = load(text).labels[CLIP.id]
    assert (spans(label), label.tubes[0].boxes[:, 0].tolist()) == ([(11, 16)], [0, 2, 4, 6, 8])
    assert label.annotated == ((7, 8), (11, 16), (19, 24))
    assert "not in its task" in load(text.replace('frame="11"', 'frame="1"')).skipped[CLIP.id]


def test_frame_numbers_run_on_across_a_project_and_restart_with_each_subset(load):
    entries = [replace(CLIP, id=key) for key in "abcd"]
    meta = project(
        cvat_task("a.mp4", 6, start=4, step=5, subset="Test"),
        cvat_task("b.mp4", id=2, subset="Test"),
        cvat_task("c.mp4", id=3, subset="Test"),
        cvat_task("d.mp4", id=4, subset="Train"),
    )
    tracks = track(box(9), box(14), box(19, outside=1)), track(box(34 + 3), task=2), track(box(3), box(4), task=4)
    back = load(cvat_xml(meta, *tracks), *entries)
    assert {key: spans(label) for key, label in back.labels.items()} == {"a": [(9, 15)], "b": [(3, 4)], "d": [(3, 30)]}
    assert list(back.skipped) == ["c"]


def test_a_job_names_no_video_but_its_status_track_does(tmp_path):
    _, text = cvat_files([Assignment(CLIP, 25, Label((DIVE,)))], ["dive"]).values()
    meta = "<job><size>30</size></job><original_size><width>400</width><height>200</height></original_size>"
    with zipfile.ZipFile(tmp_path / "job_7.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", cvat_xml(meta, through_cvat(text.replace("not set", "finished"))))
        archive.writestr("__MACOSX/._annotations.xml", "litter")
        archive.writestr("images/frame_000000.PNG", "a picture")
    (tube,) = import_tasks(tmp_path / "job_7.ZIP", run_of(CLIP)).labels[CLIP.id].tubes
    assert tube.boxes[0].tolist() == [5, 5, 15, 20]


def test_another_resolution_is_scaled_and_another_shape_or_length_is_refused(load):
    def at(**task):
        return load(cvat_xml(cvat_task(**task), track(box(0, 80), label="swim")))

    back = at(size=(100, 50))
    assert (back.classes, back.labels[CLIP.id].tubes[0].boxes.tolist()) == (("dive", "swim"), [[160, 20, 200, 80]])
    assert "turned" in at(size=(100, 200)).skipped[CLIP.id]
    assert "has 30 frames" in at(count=31).skipped[CLIP.id]


def test_a_turned_box_becomes_the_box_around_it(load):
    about_its_centre = load(cvat_xml(cvat_task(), track(box(0, more='rotation="90"'))))
    assert about_its_centre.labels[CLIP.id].tubes[0].boxes.tolist() == [[5, 15, 35, 35]]
    about_its_corner = load(studio(region((1, 50, False), rotation=90)))
    assert about_its_corner.labels[CLIP.id].tubes[0].boxes.tolist() == [[70, 10, 100, 30]]


def test_the_cvat_sample(real):
    entry = Entry("test_video", 5, (960, 540))
    back = import_tasks(real / "samples/cvat/sample_video.xml", run_of(entry))
    label = back.labels["test_video"]
    assert (back.classes, spans(label)) == (("dive", "car", "person"), [(0, 5), (0, 3), (4, 5)])
    assert label.tubes[0].boxes[2].tolist() == [60, 77, 85, 137]


# Label Studio.


def test_frames_count_from_one_and_enabled_governs_what_follows(load):
    entry = replace(CLIP, frames=8, size=(100, 100))
    drawn = region((6, 50, True), (1, 0, True), (3, 20, False), count=8, duration=0.32)
    tubes = load(studio(drawn), entry).labels[CLIP.id].tubes
    assert [(tube.start, tube.boxes[:, 0].tolist()) for tube in tubes] == [(0, [0, 10, 20]), (5, [50, 50, 50])]


@pytest.mark.parametrize(("hundredths", "count", "span"), [(2, 14, (12, 19)), (10, 72, (2, 4))])
@pytest.mark.parametrize("name", ["clip", task_name("clip")])
def test_the_default_of_24_frames_a_second(tmp_path, load, hundredths, count, span, name):
    entry = filmed(tmp_path / "clip.mp4", 30, (64, 32), times=range(0, 300, hundredths))
    drawn = region((7, 0, True), (10, 50, False), count=count, duration=0.3 * hundredths, rate=24)  # 0.25 to 0.375 s
    (tube,) = load(studio(drawn, video=f"{name}.mp4"), entry).labels["clip"].tubes
    assert (tube.start, tube.end, tube.boxes[0, 0], tube.boxes[-1, 0]) == (*span, 0, 32)


def test_a_variable_rate_is_followed_even_when_the_counts_agree(tmp_path, load):
    entry = filmed(tmp_path / "clip.mp4", times=[0, 1, 2, 3, 4, 12, 20, 28])
    drawn = region((2, 0, True), (4, 50, False), count=8, duration=0.32)  # 0.04 to 0.12 s
    assert spans(load(studio(drawn), entry).labels["clip"]) == [(4, 6)]
    longer = region((2, 0, True), count=50, duration=2)
    assert "lasted 2.00 s" in load(studio(longer), entry).skipped["clip"]


def test_the_label_studio_sample(real, load):
    folder = real / "samples/label_studio"
    entry = Entry("opossum_snow_short", 35, (1280, 720), folder / "opossum_snow_short.mp4")
    with pytest.raises(InputError, match="Label Studio's tasks"):  # a backend's answer, which names no video
        import_tasks(folder, run_of(entry))
    results = json.loads((folder / "opossum_snow_short_1.json").read_text())[0]["result"]
    tubes = load(studio(*results, video=entry.path.name), entry).labels[entry.id].tubes
    back = {(frame, *box) for tube in tubes for frame, box in zip(tube.frames, tube.boxes[:, :2], strict=True)}
    keys = [key for result in results for key in result["value"]["sequence"]]
    assert back == {(key["frame"] - 1, round(key["x"] * 12.8, 2), round(key["y"] * 7.2, 2)) for key in keys}


@pytest.mark.parametrize(
    ("address", "found"),
    [
        ("/data/local-files/?d=films/x/clip.MP4", "x/clip"),
        ("s3://bucket/y/clip.mp4?signature=1", "y/clip"),
        ("C:\\films\\y\\clip.mp4", "y/clip"),
        ("/data/upload/3/0a1b2c3d-e%CC%81te%CC%81_2.mov", "été 2"),
        ("two.avi", "two.avi"),
        ("two.mp4", "two"),
        ("clip.mp4", "could be x/clip or y/clip"),
        ("unknown.mp4", "no video of the run"),
        ("http://localhost:8081/two.mp4", "two"),
        ("/data/upload/3/two.mp4", "two"),
        ("/home/films/two.mp4", "two"),
        (f"any/folder/{task_name('x/clip')}.mp4", "x/clip"),
        ("otherday/two.mp4", "another folder"),
        ("z/clip.mp4", "another folder"),
        ("s3://bucket/otherday/x/clip.mp4", "another folder"),
    ],
)
def test_videos_are_found_by_name_and_never_guessed(load, address, found):
    files = {key: f"{key}.mp4" for key in ("x/clip", "y/clip", "été 2", "two")} | {"two.avi": "two.avi"}
    entries = [replace(CLIP, id=key, path=Path("/home/films", file)) for key, file in files.items()]
    back = load(studio(*chosen("no action"), video=address), *entries)
    assert list(back.labels) == [found] if found in files else not back.labels and found in back.skipped[address]


def test_a_vaguer_name_does_not_overrule_a_tasks_folders(load):
    text = cvat_xml(cvat_task("otherday/clip.mp4"), track(box(0))).replace("Monday", "clip.mp4")
    back = load(text, replace(CLIP, id="clip"), name="clip")
    assert not back.labels and "another folder" in back.skipped["otherday/clip.mp4"]


# Tube files.


def test_a_tube_file_brings_labels_but_not_predictions(tmp_path):
    path, entries = tmp_path / "tubes.json", [replace(CLIP, id=key) for key in "abcd"]
    labels = {"a": Label((DRAWN,), annotated=((0, 9),)), "b": Label(()), "c": Label(tags=("dive",))}
    write_tubes(path, replace(run_of(*(replace(entry, size=(100, 50)) for entry in entries)), labels=labels))
    back = import_tasks(path, run_of(*entries))
    (tube,) = back.labels["a"].tubes
    assert (tube.frames.tolist(), tube.boxes.tolist(), tube.origin) == ([2, 5], (2 * DIVE.boxes).tolist(), "human")
    assert (back.labels["a"].annotated, back.labels["b"].tubes, set(back.skipped)) == (((0, 9),), (), {"c", "d"})
    assert "30 frames there, but 31" in import_tasks(path, run_of(replace(entries[0], frames=31))).skipped["a"]

    labels["a"] = Label((Tube("dive", 0, [[0, 0, 9, 9]], score=0.9),))
    write_tubes(path, replace(run_of(*entries), labels=labels))
    back = import_tasks(path, run_of(*entries))
    assert not back.labels and "predictions" in back.skipped["b"]


def test_a_tube_file_needs_exact_ids(tmp_path):
    theirs = ["otherday/IMG_00", "IMG_00.mp4", "IMG_01", "a_b", task_name("IMG_00"), "e\u0301"]
    data = replace(run_of(*(replace(CLIP, id=key) for key in theirs)), labels=dict.fromkeys(theirs, Label(())))
    write_tubes(tmp_path / "tubes.json", data)
    ours = [replace(CLIP, id=key) for key in ("IMG_00", "day/IMG_01", "a b", "\u00e9")]
    back = import_tasks(tmp_path / "tubes.json", run_of(*ours))
    assert (list(back.labels), list(back.skipped)) == (["\u00e9"], theirs[:-1])


# Bad input.


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "not safe"),
        ('<!DOCTYPE annotations SYSTEM "other.dtd"><annotations/>', "not safe"),
        ("", "no element found"),
        ("<View/>", "its root is <View>"),
        ("<annotations><image/></annotations>", "lists images"),
        (cvat_xml(cvat_task(), track("<box/>")), "'frame' is missing"),
        (cvat_xml(cvat_task(), track(box("nan"))), "not finite"),
        (cvat_xml(cvat_task(count=-1)), "out of range"),
        (cvat_xml(project(cvat_task()), track(box(0), task=9)), "task_id is 9"),
        ([{"video": "clip.mp4", "box": []}], "not JSON-MIN"),
        ([], "no annotations"),
    ],
)
def test_a_file_of_the_wrong_kind_is_refused_in_one_line(load, content, reason):
    with pytest.raises(InputError, match=f"^[^\n]*annotations\\.[^\n]*{reason}[^\n]*$"):
        load(content)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (cvat_xml(cvat_task(), track('<polygon frame="0"/>')), "only rectangles"),
        (cvat_xml(cvat_task(), track(box(30))), "not in its task"),
        (cvat_xml(cvat_task(count=10**30), track(box(0))), "has 30 frames"),
        (studio(region((1, 0, False), labels=[])), "no class"),
        (studio(region((1, 0, False), labels="dive")), "no class"),
        (studio(region((0, 0, False))), "counts from 1"),
        (studio(region((31, 0, False))), "past the last frame"),
        (studio(region((1, "left", False))), "wrong type"),
        (studio(region((1, 0, False), count=10**12)), "out of range"),
        (studio(region((1, 0, False), count=None)), "no framesCount"),
        (studio({"type": "videorectangle"}), "'value' is missing"),
    ],
)
def test_a_task_that_makes_no_sense_stays_pending(load, content, reason):
    back = load(content)
    assert not back.labels and reason in back.skipped[CLIP.id]


def test_one_bad_file_in_a_folder_is_named_and_litter_is_not(tmp_path, load):
    load(studio(region((1, 0, False))))
    for name in ("cut.zip", "._annotations.json", ".DS_Store", "notes.txt"):
        (tmp_path / name).write_text("PK")
    back = import_tasks(tmp_path, run_of(CLIP))
    assert (list(back.labels), list(back.skipped)) == ([CLIP.id], ["cut.zip"])
    with pytest.raises(InputError, match="no file or folder"):
        import_tasks(tmp_path / "absent", run_of(CLIP))


def test_sizes_past_the_limits_are_refused_unread(tmp_path, load):
    for name in ("big.xml", "big.json"):
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, MAX_BYTES + 1)
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as archive:
        for name in ("a.xml", "b.xml"):
            archive.writestr(name, "<annotations/>")
            archive.getinfo(name).file_size = MAX_BYTES // 2 + 1
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match="over 250 MB"):
            import_tasks(path, run_of(CLIP))
    held = cvat_xml(cvat_task(count=10**5), track(box(0), box(1)) * 51)
    assert "5,000,000 boxes" in load(held, replace(CLIP, frames=10**5)).skipped[CLIP.id]
