"""Public data sets as downloaded: the real files at hand, and generated folders for the rest."""

import json
import os
import pickle
import shutil
import struct
import zlib

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy.io import savemat

import ssal_nb as ssal
from ssal_nb.core.errors import InputError
from ssal_nb.data.video import write_video
from ssal_nb.formats.downloads import annotated_spans
from ssal_nb.formats.layouts import open_dataset, read_annotations
from ssal_nb.formats.objects import unseen_classes
from ssal_nb.formats.pickles import read_pickle
from ssal_nb.formats.tubefile import tubes_json

DIVE, BALL = "Diving/v_Diving_g01_c01", "Basketball/v_Basketball_g01_c02"


def put(path, content):
    "Write text, bytes or an image, making its folders."
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_frames(folder, names, size=(64, 48)):
    for name in names:
        put(folder / name, Image.new("RGB", size))


def put_mask(path, boxes, size=(64, 48)):
    "A palette mask with a filled box for each object number. All its colours are the same."
    mask = Image.new("P", size)
    mask.putpalette([0] * 768)
    for number, box in boxes.items():
        mask.paste(number, box)
    put(path, mask)


def numbered(count, suffix=".jpg"):
    return [f"{frame + 1:05}{suffix}" for frame in range(count)]


def blank(frames, width=64, height=48):
    return np.zeros((frames, height, width, 3), np.uint8)


def facts(label):
    return [(tube.label, tube.frames.tolist(), tube.boxes.tolist()) for tube in label.tubes]


def pyannot(frames=10, **changes):
    tube = {"label": 5, "sf": 2, "ef": 10, "boxes": np.array([[201, 101, 100, 80]] * 8, np.uint8)} | changes
    return pickle.dumps({DIVE: {"numf": frames, "annotations": [tube]}})


# Real files


@pytest.fixture(scope="module")
def ucf(real):
    return read_annotations(real / "ucf101_24/annotations/pyannot.pkl")


def test_ucf101s_pickle_and_mat_file_give_the_same_tubes(real, ucf):
    assert tubes_json(read_annotations(real / "ucf101_24/annotations/finalAnnots.mat")) == tubes_json(ucf)
    tubes = [(key, tube) for key, label in ucf.labels.items() for tube in label.tubes]
    assert (len(tubes), ucf.split_sizes(), ucf.skipped) == (4458, {"train": 2284, "test": 910}, {})
    assert all(key.startswith(f"{tube.label}/") for key, tube in tubes)
    boxes = np.concatenate([tube.boxes for _, tube in tubes])
    assert (boxes[:, :2].min(), *boxes[:, 2:].max(0)) == (0, 319, 239)
    test = ucf.split("test")
    assert sum(entry.frames for entry in test.videos.values()) == 159_289
    assert sum(len({f for tube in label.tubes for f in tube.frames}) for label in test.labels.values()) == 138_527


def test_the_papers_list_holds_the_same_tubes(real, ucf):
    listed = read_annotations(real / "ucf101_24/annotations/train_annots_10_labeled.pkl")
    assert listed.split_sizes() == {"train": 215}
    assert all(facts(label) == facts(ucf.labels[key]) for key, label in listed.labels.items())


def test_a_partial_ucf101_opens_and_its_lists_agree_with_the_groups(real, ucf, caplog):
    data = open_dataset(real / "ucf101_24")
    assert (data.split_sizes(), len(data.skipped), len(data.classes)) == ({"test": 5}, 3189, 24)
    assert "Skipped 3189 of 3194" in caplog.text
    assert all(len(ssal.Video(entry.path)) == ucf.videos[key].frames for key, entry in data.videos.items())
    listed = (real / "ucf101_24/ucfTrainTestlist/testlist01.txt").read_text().replace(".avi", "").split()
    assert set(ucf.split("test").videos) == set(listed) & set(ucf.videos)


def test_boxes_land_on_the_pixels_of_a_resized_copy(real, ucf, tmp_path):
    shutil.copy(real / "ucf101_24/annotations/finalAnnots.mat", tmp_path)
    (tmp_path / "videos").symlink_to(real / "samples/resized_ucf")
    data = open_dataset(tmp_path)
    assert (data.videos[BALL].size, data.videos[BALL].frames) == ((340, 256), 180)
    (tube,), (original,) = data.labels[BALL].tubes, ucf.labels[BALL].tubes
    assert tube.boxes[0] == pytest.approx([199.75, 104.53, 249.69, 205.87], abs=0.01)
    assert np.array_equal(tube.frames, original.frames)


def test_acts_pickle_reads_one_pixel_larger(real, ucf):
    data = read_annotations(real / "samples/act_pickle/tube_sample.pkl", split=3)
    assert (data.split_sizes(), data.classes) == ({"train": 2, "test": 1}, ucf.classes)
    for key, entry in data.videos.items():
        assert (entry.frames, entry.size, entry.group) == (ucf.videos[key].frames, (320, 240), ucf.videos[key].group)
        for tube, other in zip(data.labels[key].tubes, ucf.labels[key].tubes, strict=True):
            assert (tube.label, tube.start) == (other.label, other.start)
            assert np.array_equal(tube.boxes, other.boxes + [0, 0, 1, 1])


def test_ucf_sports_matches_the_tube_that_apt_ships(real, tmp_path):
    sample = real / "samples/ucf_sports"
    alone = read_annotations(sample)
    assert {key: entry.frames for key, entry in alone.videos.items()} == {"Diving-Side/001": 55, "Lifting/001": 113}
    assert alone.labels["Lifting/001"].tubes[0].boxes[0].tolist() == [273, 189, 483, 361]

    (tmp_path / "Annotations").symlink_to(sample / "Annotations")
    put(tmp_path / "ucf action/Diving-Side/001/2538-5_70133.avi", (sample / "diving.avi").read_bytes())
    data = open_dataset(tmp_path)
    (entry,), ((tube,),) = data.videos.values(), (label.tubes for label in data.labels.values())
    assert (entry.size, entry.split, tube.label) == ((720, 404), "test", "Diving")
    assert "no video" in data.skipped["Lifting/001"]
    with h5py.File(sample / "tubes.hdf5") as file:
        assert np.array_equal(np.c_[tube.frames, tube.boxes], file["0"])


def test_davis_2016(real):
    data = open_dataset(real / "davis")
    entry, label = data.videos["horsejump-high"], data.labels["horsejump-high"]
    assert (entry.frames, entry.size, len(label.tubes), label.known(50).all()) == (50, (854, 480), 1, True)
    mask = np.asarray(Image.open(real / "davis/Annotations/480p/horsejump-high/00031.png"))
    assert np.array_equal(label.tubes[0].masks[31], mask == 255)


def test_objects_that_appear_later_and_a_mask_that_is_a_pixel_narrow(real):
    data = open_dataset(real / "samples/palette_masks")
    bike, judo = data.labels["bike"], data.labels["judo"]
    assert [[tube.start for tube in label.tubes] for label in (bike, judo)] == [[0, 0], [0, 5, 8, 13]]
    assert np.flatnonzero(judo.known(16)).tolist() == [0]
    narrow = np.asarray(Image.open(real / "samples/palette_masks/masks/judo/00005.png")) == 2
    assert judo.tubes[1].masks[0].shape == (480, 854)
    assert np.array_equal(judo.tubes[1].masks[0][:, 428:], narrow[:, 427:]) and narrow[:, 427:].any()


def test_jhmdbs_original_videos_and_their_frames_give_the_same_data(real, tmp_path):
    videos, frames = tmp_path / "videos", tmp_path / "frames"
    for path in sorted((real / "samples/jhmdb_originals").iterdir()):
        (mask,) = (real / "jhmdb/puppet_mask").glob(f"*/{path.stem}/puppet_mask.mat")
        key = f"{mask.parent.parent.name}/{path.stem}"
        put(videos / f"ReCompress_Videos/{key}.avi", path.read_bytes())
        put_frames(frames / "Rename_Images" / key, numbered(len(ssal.Video(path))), (320, 240))
        for root in (videos, frames):
            put(root / f"puppet_mask/{key}/puppet_mask.mat", mask.read_bytes())
    for root in (videos, frames):
        (root / "splits").symlink_to(real / "jhmdb/splits")
    data = open_dataset(videos)
    assert (sorted(entry.frames for entry in data.videos.values()), len(data.skipped)) == ([30, 31, 40], 925)
    assert tubes_json(open_dataset(frames)) == tubes_json(data)
    assert facts(read_annotations(mask).labels[key]) == facts(data.labels[key])


# Generated folders


def test_frames_are_found_and_optical_flow_is_not(tmp_path):
    root = tmp_path / "download/ucf24"
    put(root / "splitfiles/pyannot.pkl", pyannot())
    for store in ("brox-images", "fastOF-images", "rgb-images"):
        put_frames(root / store / DIVE, numbered(10), (160, 120))
    put(root / "labels" / DIVE / "00003.txt", "6 200 100 300 180")
    for litter in ("._pyannot.pkl", "__MACOSX/pyannot.pkl", f"rgb-images/{DIVE}/._00001.jpg", "../.DS_Store"):
        put(root / litter, "litter")
    for path in (tmp_path, root, root / "splitfiles/pyannot.pkl"):
        data = open_dataset(path)
        assert (data.videos[DIVE].path, data.videos[DIVE].frames) == (root / "rgb-images" / DIVE, 10)
        assert facts(data.labels[DIVE]) == [("Diving", list(range(2, 10)), [[100, 50, 150, 90]] * 8)]


@pytest.mark.parametrize(
    ("frames", "size", "outcome"),
    [
        (9, (64, 48), 9),
        (11, (64, 48), 10),
        (7, (64, 48), "ends after 7 frames"),
        (20, (64, 48), "frame rate"),
        (10, (48, 48), "another shape"),
    ],
)
def test_a_video_must_be_the_one_that_was_annotated(tmp_path, frames, size, outcome):
    put(tmp_path / "pyannot.pkl", pyannot())
    put_frames(tmp_path / DIVE, numbered(frames), size)
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            open_dataset(tmp_path)
    else:
        data = open_dataset(tmp_path)
        assert data.videos[DIVE].frames == data.labels[DIVE].tubes[0].end == outcome


def test_training_and_test_files_are_read_together(tmp_path):
    keys, boxes = {"train": "Diving/v_Diving_g08_c01", "test": DIVE}, np.array([[201, 101, 100, 80]] * 2, np.uint8)
    for side, key in keys.items():
        tubes = np.array([(4, 3, 6, boxes)], [(name, object) for name in ("ef", "sf", "class", "boxes")])
        annot = np.array([(6, key, tubes)], [(name, object) for name in ("num_imgs", "name", "tubes")])
        savemat(put(tmp_path / f"mat/UCF101_Annotations/{side}Annot.mat", b""), {"annot": annot})
        tube = (2, 3, 5, boxes, [2, 3], 1)[: 6 if side == "train" else 5]
        put(tmp_path / f"lists/data_lists/{side}_annots.pkl", pickle.dumps([(key, [tube])]))
        for root in ("mat", "lists"):
            write_video(tmp_path / root / f"UCF101_Videos/{key}.avi", blank(6, 320, 240))
    data = open_dataset(tmp_path / "mat")
    assert {entry.split: key for key, entry in data.videos.items()} == keys
    assert facts(data.labels[DIVE]) == [("Diving", [2, 3], [[200, 100, 300, 180]] * 2)]
    assert tubes_json(open_dataset(tmp_path / "lists")) == tubes_json(data)
    assert list(read_annotations(tmp_path / "mat", split=2).split("test").videos) == [keys["train"]]
    put(tmp_path / "mat/ucfTrainTestlist/testlist02.txt", f"\ufeff{DIVE}.avi\r\n\r\n")
    assert list(read_annotations(tmp_path / "mat", split=2).split("test").videos) == [DIVE]


def test_acts_layout_for_jhmdb(tmp_path):
    keys = ["wave/a_wave_0", "wave/a_wave_1", "wave/b_wave_0"]
    content = {
        "labels": ["run", "wave"],
        "gttubes": {key: {1: [np.array([[2, 0, 0, 31, 23]], np.float32)]} for key in keys[:2]},
        "nframes": dict.fromkeys(keys, 3),
        "resolution": dict.fromkeys(keys, (48, 64)),
        "train_videos": [keys[:1]],
        "test_videos": [keys[1:]],
    }
    put(tmp_path / "JHMDB-GT.pkl", pickle.dumps(content, 2))
    put_frames(tmp_path / "FlowBrox04" / keys[1], numbered(3))
    put_frames(tmp_path / "Frames" / keys[0], numbered(3, ".png"))
    data = open_dataset(tmp_path)
    assert (data.videos[keys[0]].group, sorted(data.skipped)) == ("wave/a", keys[1:])
    assert facts(data.labels[keys[0]]) == [("wave", [1], [[0, 0, 32, 24]])]
    with pytest.raises(InputError, match="no split 2"):
        open_dataset(tmp_path, split=2)


def test_jhmdbs_masks_are_scaled_and_open_without_splits(tmp_path, caplog):
    masks = np.zeros((48, 64, 3), np.uint8)
    masks[10:40, 20:30] = 3
    for key in ("wave/whole", "wave/broken"):
        savemat(put(tmp_path / f"puppet_mask/{key}/puppet_mask.mat", b""), {"part_mask": masks})
        put_frames(tmp_path / "Rename_Images" / key, numbered(4, ".png"), (128, 96))
    os.truncate(tmp_path / "puppet_mask/wave/broken/puppet_mask.mat", 1000)
    data = open_dataset(tmp_path)
    (tube,) = data.labels["wave/whole"].tubes
    assert (data.videos["wave/whole"].frames, tube.boxes[0].tolist()) == (3, [40, 20, 60, 80])
    assert np.array_equal(tube.masks[2], (masks[..., 2] > 0).repeat(2, 0).repeat(2, 1))
    assert "puppet_mask.mat" in data.skipped["wave/broken"] and "splits is missing" in caplog.text


def test_ucf_sports_matches_boxes_to_frames_by_name(tmp_path):
    view = tmp_path / "ucf_sports_actions/ucf action/Kicking-Front"
    for number in ("006", "007", "008"):
        put_frames(view / number, [f"778_{frame}.jpg" for frame in range(98, 103)])
    for frame in (99, 100, 101):
        put(view / f"006/gt/778_{frame}.tif.txt", f"{frame - 90}\t2\t10\t20\tkick\r\n")
    put(view / "006/gt2/778_101.tif.txt", "40 2 10 20 kick")
    put(view / "006/gt/._778_99.tif.txt", "litter")
    put(view / "007/gt/778_99.tif.txt", "1\t2\t3")
    data = open_dataset(tmp_path)
    first, second = data.labels["Kicking-Front/006"].tubes
    assert (first.frames.tolist(), first.boxes[:, 0].tolist(), second.start) == ([1, 2, 3], [9, 10, 11], 3)
    assert data.labels["Kicking-Front/006"].known(5).tolist() == [False, True, True, True, False]
    assert (data.split_sizes(), len(data.classes), len(data.skipped)) == ({"test": 1}, 10, 149)
    assert "778_99.tif.txt" in data.skipped["Kicking-Front/007"] and "no boxes" in data.skipped["Kicking-Front/008"]


def test_a2d(tmp_path):
    root = tmp_path / "A2D_main_1_0/Release"
    rows = ["-ab,18,00:01,00:03,48,64,9,2,0", "lost,56,00:01,00:03,48,64,9,2,1", "bare,18,00:01,00:03,48,64,9,2,1"]
    put(root / "videoset.csv", "\r\n".join(rows))
    for name in ("-ab", "bare"):
        write_video(root / f"clips320H/{name}.mp4", blank(10))
    adult, dog = np.zeros((2, 64, 48), np.uint8)
    adult[4:14, 5:45], dog[30:50, 30:40] = 1, 1
    for frame, masks, codes in [(2, adult, [18]), (8, [dog, adult], [79, 18])]:
        with h5py.File(put(root / f"Annotations/mat/-ab/{frame:05}.mat", b""), "w", userblock_size=512) as file:
            file["reMask"], file["id"] = masks, np.array([codes], float)
    data = open_dataset(tmp_path)
    entry, label = data.videos["adult-walking/-ab"], data.labels["adult-walking/-ab"]
    assert (entry.frames, entry.size, data.classes) == (10, (64, 48), ("adult-walking", "car-rolling", "dog-none"))
    assert facts(label) == [("adult-walking", [1, 7], [[4, 5, 14, 45]] * 2), ("dog-none", [7], [[30, 30, 50, 40]])]
    assert np.array_equal(label.tubes[1].masks[0], dog.T)
    assert (np.flatnonzero(label.known(10)).tolist(), len(data.skipped)) == ([1, 7], 2)
    assert facts(read_annotations(root / "videoset.csv").labels[entry.id]) == facts(label)


@pytest.mark.parametrize(
    ("edition", "line"), [("2017", "{0}"), ("480p", "/JPEGImages/480p/{0}/00001.jpg /Annotations/480p/{0}/00001.png ")]
)
def test_davis_keeps_objects_apart_through_an_occlusion(tmp_path, edition, line):
    root, a, b = tmp_path / "DAVIS", (0, 0, 8, 8), (20, 20, 30, 40)
    for name, side in [("bear", "train"), ("tennis", "val")]:
        put(root / f"ImageSets/{edition}/{side}.txt", line.format(name) + "\n")
        put_frames(root / "JPEGImages/480p" / name, numbered(3))
        for file, boxes in zip(numbered(3, ".png"), [{2: b, 1: a}, {2: b, 255: a}, {1: a, 2: b}], strict=True):
            put_mask(root / "Annotations/480p" / name / file, boxes)
    data = open_dataset(tmp_path)
    assert {key: entry.split for key, entry in data.videos.items()} == {"bear": "train", "tennis": "test"}
    assert facts(data.labels["tennis"]) == [("object", [0, 2], [list(a)] * 2), ("object", [0, 1, 2], [list(b)] * 3)]
    assert data.labels["tennis"].annotated == ((0, 3),)

    put(root / "Annotations/480p/bear/00002.png", Image.new("RGB", (64, 48), "maroon"))
    assert "holds colours" in open_dataset(root).skipped["bear"]
    (root / "JPEGImages/480p/bear/00003.jpg").unlink()
    assert "00003.png has no frame" in open_dataset(root).skipped["bear"]
    shutil.rmtree(root / "JPEGImages")
    assert facts(read_annotations(root).labels["tennis"]) == facts(data.labels["tennis"])


@pytest.fixture
def youtube_vos(tmp_path):
    "All the frames, with masks on every fifth. In training, object 3 comes before object 1, and there is no 2."
    a, b, root = (0, 0, 8, 8), (20, 20, 30, 40), tmp_path / "youtube-vos"
    parts = {
        "train": ("t1", {"3": "dog", "1": "person"}, {0: {3: a}, 5: {3: a, 1: b}, 10: {1: b}}),
        "valid": ("v1", {"1": "dog", "2": "yak", "3": None}, {0: {1: a}, 5: {2: b, 3: a}}),
    }
    for part, (key, categories, masks) in parts.items():
        put_frames(root / part / "JPEGImages" / key, [f"{frame:05}.jpg" for frame in range(11)])
        for frame, boxes in masks.items():
            put_mask(root / part / f"Annotations/{key}/{frame:05}.png", boxes)
        objects = {n: {"frames": ["00005", "00010"]} | ({"category": c} if c else {}) for n, c in categories.items()}
        videos = dict.fromkeys([key, f"{key}-lost", f"../JPEGImages/{key}"], {"objects": objects})
        put(root / part / "meta.json", json.dumps({"videos": videos}))
    return root


def test_youtube_vos(youtube_vos):
    data = open_dataset(youtube_vos)
    train, valid = data.labels["t1"], data.labels["v1"]
    assert [(tube.label, tube.frames.tolist()) for tube in train.tubes] == [("person", [5, 10]), ("dog", [0, 5])]
    assert [(tube.label, tube.start) for tube in valid.tubes] == [("dog", 0), ("yak", 5), ("object", 5)]
    assert [np.flatnonzero(label.known(11)).tolist() for label in (train, valid)] == [[0, 5, 10], [0]]
    assert (data.split_sizes(), unseen_classes(data), len(data.skipped)) == ({"train": 1, "test": 1}, ["yak"], 4)
    assert "does not lie within" in data.skipped["../JPEGImages/t1"]
    assert open_dataset(youtube_vos / "valid").split_sizes() == {"test": 1}
    shutil.rmtree(youtube_vos / "valid/JPEGImages")
    assert list(open_dataset(youtube_vos).videos) == ["t1"]
    assert read_annotations(youtube_vos / "valid/meta.json").videos["v1"].frames == 3


def test_objects_survive_the_tube_file(youtube_vos, tmp_path):
    data = open_dataset(youtube_vos)
    ssal.write_tubes(tmp_path / "out.json", data)
    saved = read_annotations(tmp_path / "out.json")
    assert (tubes_json(saved), unseen_classes(saved)) == (tubes_json(data), ["yak"])


def test_your_own_videos_are_not_taken_for_a_public_set(tmp_path):
    write_video(tmp_path / "videos/Lifting/001/a.mp4", blank(2))
    put(tmp_path / "videos/meta.json", "{}")
    table = put(tmp_path / "table.csv", "video,class\nLifting/001/a.mp4,squat\n")
    assert open_dataset(tmp_path / "videos").classes == ("Lifting",)
    assert open_dataset(tmp_path / "videos", classes=table).classes == ("squat",)


@given(st.sets(st.integers(0, 30)))
def test_spans_hold_exactly_their_frames(frames):
    spans = annotated_spans(frames)
    assert [frame for start, end in spans for frame in range(start, end)] == sorted(frames)
    assert not any(end in frames for _, end in spans)


# Bad files


@given(st.data(), st.sampled_from(["u1", ">i2", "<f4", "f8", "?", "U3"]), st.integers(0, 5), st.sampled_from("CF"))
def test_pickled_arrays_come_back_the_same(tmp_path_factory, data, dtype, protocol, order):
    array = np.array(data.draw(arrays(dtype, array_shapes(min_dims=0, min_side=0, max_side=3))), order=order)
    path = put(tmp_path_factory.getbasetemp() / "array.pkl", pickle.dumps(array, protocol))
    np.testing.assert_array_equal(read_pickle(path), array)


def test_a_python_2_pickle_loads(tmp_path):
    dtype = b"cnumpy\ndtype\n(S'u1'\nI0\nI1\ntR(I3\nS'|'\nNNNI-1\nI-1\nI0\ntb"
    empty = b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR"
    path = put(tmp_path / "old.pkl", empty + b"(I1\n(I2\nt" + dtype + b"I00\nS'\\x07\\xff'\ntb.")
    assert read_pickle(path).tolist() == [7, 255]


@pytest.mark.parametrize("call", ["os\nmkdir", "builtins\nopen", "numpy\nsave", "numpy\ndtype.__class__"])
def test_a_pickle_cannot_call_anything_else(tmp_path, call):
    path = put(tmp_path / "pyannot.pkl", f"c{call}\n(V{tmp_path / 'made'}\ntR.")
    with pytest.raises(InputError, match="only plain data and arrays"):
        open_dataset(tmp_path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pkl", pickle.dumps(np.array([None])), "only numbers and text"),
        ("a.pkl", b"", "cut short"),
        ("a.pkl", pyannot()[:-20], "pickle"),
        ("a.pkl", b"<html>Not found</html>", "not a pickle"),
        ("a.pkl", b"\x80\x05\x96" + (2**40).to_bytes(8, "little"), "cut short"),
        ("a.pkl", b"Nr\xff\xff\xff\xff.", "UCF101-24's annotations"),
        ("a.pkl", pickle.dumps({"weights": {}}), "it lacks 'annotations'"),
        ("a.pkl", pyannot(label=-1), "not one of the 24"),
        ("a.pkl", pyannot(sf=3), "7 frames has boxes of shape"),
        ("a.pkl", pyannot(frames=9), "past the last"),
        ("a.pkl", pyannot(frames=10**9), "from 1 to 10,000,000"),
        ("a.pkl", pickle.dumps([(DIVE, [(0, 9999, 5, np.ones((10_000, 4), np.uint8))] * 2000)]), "20,000,000 boxes"),
        ("a.mat", b"<html>Not found</html>", "as a MATLAB file"),
        ("a.txt", b"", "not an annotation file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_that_names_it(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read_annotations(put(tmp_path / name, content))
    assert name in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(("name", "size"), [("a.pkl", 251), ("a.mat", 251), ("a.json", 1001)])
def test_an_oversized_file_is_refused(tmp_path, name, size):
    os.truncate(put(tmp_path / name, b""), size * 10**6)
    with pytest.raises(InputError, match="too large"):
        read_annotations(tmp_path / name)


def test_oversized_masks_are_refused_by_their_headers(tmp_path):
    put(tmp_path / "davis/Annotations/480p/wide/00000.png", Image.new("1", (20_000, 2)))
    put(tmp_path / "a2d/videoset.csv", "a,11,0,1,48,64,9,1,0")
    with h5py.File(put(tmp_path / "a2d/Annotations/mat/a/00001.mat", b""), "w") as file:
        file["id"] = [[11]]
        file.create_dataset("reMask", (10_000, 4000, 4000), np.uint8, chunks=True)
    packed = zlib.compress(struct.pack("<II", 14, 10**9))  # the start of a variable of 1 GB
    put(tmp_path / "puppet_mask.mat", b"MATLAB".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed)
    for name, cause in [("davis", "16,384 pixels"), ("a2d", "500,000,000"), ("puppet_mask.mat", "500,000,000")]:
        with pytest.raises(InputError, match=cause):
            read_annotations(tmp_path / name)
