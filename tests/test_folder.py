"""Folders and tables of classes, as people really keep them."""

import os
import shutil
import unicodedata

import av
import numpy as np
import pytest
from PIL import Image

from ssal_nb import InputError, Tube, write_tubes
from ssal_nb.active.strategies import NoiseAug
from ssal_nb.data.cache import FrameCache
from ssal_nb.data.clips import Batches, ClipShape
from ssal_nb.data.dataset import Dataset, Entry, Label
from ssal_nb.data.video import write_video
from ssal_nb.formats.folder import read_folder
from ssal_nb.models.light import LightDetector


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    "The bytes of a video with five frames of 64 x 48."
    return write_video(tmp_path_factory.mktemp("clip") / "a.mp4", np.zeros((5, 48, 64, 3), np.uint8)).path.read_bytes()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "videos"


@pytest.fixture
def add(root, clip):
    "Put files in `root`, each later than the last by the file system's coarse clock."

    def write(*names, content=clip):
        for name in names:
            latest = max((path.lstat().st_ctime_ns for path in root.rglob("*")), default=0)
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            while path.stat().st_ctime_ns <= latest:
                path.touch()

    return write


def classes(data):
    return {key: label.classes for key, label in data.labels.items()}


def names(data):
    return {key: entry.path.name for key, entry in data.videos.items()}


def paths(data):
    return {key: entry.path for key, entry in data.videos.items()}


def test_a_flat_folder_with_litter_and_all_sorts_of_names(root, add):
    add("IMG_1.MOV", "v1.2 [final].mp4", unicodedata.normalize("NFD", "été.mp4"), "跳.Mp4")
    add("._IMG_1.MOV", ".DS_Store", "notes.txt", "mp4", "__MACOSX/a.mp4", ".Trash/b.mp4", content=b"litter")
    data = read_folder(root)
    assert list(data.videos) == ["IMG_1", "v1.2 [final]", "été", "跳"]
    assert (data.classes, data.labels, data.skipped) == ((), {}, {})
    assert data.videos["IMG_1"] == Entry("IMG_1", 5, (64, 48), root / "IMG_1.MOV")


def test_a_name_in_an_old_encoding_gets_an_id_that_can_be_printed(root, add):
    try:
        add(os.fsdecode("café.mp4".encode("latin-1")))
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    assert list(read_folder(root).videos) == ["caf\ufffd"]


def test_class_folders(root, add):
    add("wave/a.mp4", "wave/day 2/a.mp4", "dive/a.mp4", "Unlabelled/b.mp4", "c.mp4")
    data = read_folder(root)
    assert (len(data), data.classes) == (5, ("dive", "wave"))
    assert classes(data) == {"dive/a": ["dive"], "wave/a": ["wave"], "wave/day 2/a": ["wave"]}
    assert data.labels["dive/a"].tubes is None


def test_our_own_output_is_not_taken_for_footage(root, add):
    add("a.mp4", "runs/one/run.json", "runs/one/deep/b.mp4", "out/.ssal-output", "out/part 1/videos/c.mp4")
    assert list(read_folder(root).videos) == ["a"]
    assert list(read_folder(root / "out").videos) == ["part 1/videos/c"]


def test_links_are_followed_once(root, add):
    add("wave/a.mp4", "../disk/b.mp4")
    for name, target in {"dive": "../disk", "alias": "wave", "wave/loop": "..", "gone.mp4": "nowhere"}.items():
        (root / name).symlink_to(target)
    data = read_folder(root)
    assert (list(data.videos), list(data.skipped)) == (["dive/b", "wave/a"], ["gone"])


def test_corrupt_videos_are_skipped_and_named_and_reopening_decodes_nothing(root, add, clip, monkeypatch):
    add("good.mp4", "other.mp4")
    add("cut.mp4", content=clip[:600])
    add("empty.avi", content=b"")
    data = read_folder(root)
    assert list(data.videos) == ["good", "other"]
    assert "cut.mp4" in data.skipped["cut"] and "empty.avi" in data.skipped["empty"]
    monkeypatch.delattr(av, "open")
    assert read_folder(root) == data


def test_a_changed_video_is_counted_again(root, add):
    add("a.mp4")
    assert read_folder(root).videos["a"].frames == 5
    write_video(root / "a.mp4", np.zeros((7, 32, 32, 3), np.uint8))
    assert read_folder(root).videos["a"] == Entry("a", 7, (32, 32), root / "a.mp4")


def test_ids_stay_as_videos_arrive(root, add):
    expected = {}
    for key, name in {"a": "a.mp4", "a.avi": "a.avi", "a.avi.mov": "a.avi.mov", "a.mp4": "a.mp4.mov"}.items():
        add(name)
        expected[key] = name
        assert names(read_folder(root)) == expected


def test_known_ids_survive_a_copy_and_are_never_reused(root, add):
    add("day/a.mp4", "day/a.avi")
    known = {key: root.with_name("old place") / "day" / name for key, name in names(read_folder(root)).items()}
    shutil.rmtree(root)
    add("day/a.mov", "day/a.avi", "day/a.mp4")
    assert names(read_folder(root, known=known)) == {"day/a": "a.mp4", "day/a.avi": "a.avi", "day/a.mov": "a.mov"}
    (root / "day/a.mp4").unlink()
    assert list(read_folder(root, known=known).videos) == ["day/a.avi", "day/a.mov"]


@pytest.mark.parametrize(
    "text",
    [
        "video,class\npool/a.mp4,high dive\npool/a.mp4,swim\nÉté.MOV,café\n",
        "pool/a,high dive\npool/a,swim\nÉté,café",
        "\ufeffsep=;\r\nClips;;\r\n;;\r\n#;Label;File\r\n1;high dive ;pool\\a.mp4\r\n2;swim;a\r\n3;café;été.mov\r\n",
        'ID\tVideo\tClass\tClass\tNotes\r1\t./pool/a.mp4\t"high dive"\tswim\t"wet,\rcold"\r2\tÉté\tcafé\r3\tb\t\t\r',
        unicodedata.normalize("NFD", 'path, action,,\n{root}/pool/a.mp4, "high dive"\nvideos/pool/a, swim\nÉté, café'),
    ],
)
def test_a_table_gives_the_same_classes_however_it_is_saved(root, add, text):
    add("pool/a.mp4", "pool/b.mp4", "Été.MOV")
    table = root.with_name("mine.csv")
    table.write_bytes(text.format(root=root).encode())
    data = read_folder(root, table)
    assert classes(data) == {"pool/a": ["high dive", "swim"], "Été": ["café"]}
    assert (len(data), data.classes, data.skipped) == (3, ("café", "high dive", "swim"), {})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("video,class\nb,café".encode("cp1252"), "not UTF-8"),
        ("video\tclass\nb\tdive".encode("utf-16"), "not UTF-8"),
        (b"dive\nwave\n", "needs a header"),
        (b"video,class\nb,dive,swim", "line 2: too many cells"),
        (b'video,class\nb,"dive\nx/a,wave', r"line 2: a name holds the control character '\\n'"),
        (b"video,class\nb,dive\n\nx/a,Dive", "line 4: the class 'Dive' is spelt 'dive' above"),
        (b"video,class\na,dive", "line 2: 'a' could be .*x/a.mp4 or .*y/a.mp4"),
        (b"video,class\ntwin,dive", "line 2: 'twin' could be .*twin.mp4 or .*twin.avi"),
        (b"video,class\n2.02401E+13,dive", "turned its name into a number"),
    ],
)
def test_an_unclear_table_gets_a_message_that_names_the_cause(root, add, content, cause):
    add("x/a.mp4", "y/a.mp4", "b.mp4", "twin.mp4", "twin.avi")
    add("classes.csv", content=content)
    with pytest.raises(InputError, match=f"classes.csv.*{cause}"):
        read_folder(root)


def test_a_row_without_a_video_is_reported(root, add):
    add("a.mp4", "007.mp4")
    add("classes.csv", content=b"video,class\na,dive\n7,wave\n")
    data = read_folder(root)
    assert classes(data) == {"a": ["dive"]} and "line 3: there is no video '7'" in data.skipped["7"]
    with pytest.raises(InputError, match="absent.csv: No such file"):
        read_folder(root, root / "absent.csv")


def listing(root, **entries):
    "Write a tube file with one dive in each video."
    videos = {key: Entry(key, *facts) for key, facts in entries.items()}
    write_tubes(
        root / "tubes.json",
        Dataset(("dive",), videos, dict.fromkeys(videos, Label((Tube("dive", 0, [[1, 2, 9, 9]]),)))),
    )


def test_a_tube_file_labels_some_videos_and_the_rest_are_unlabelled(root, add):
    add("double.mp4", "long.mp4", "tall.mp4", "later/new.mp4", "twin.mp4", "twin.avi")
    listing(root, double=(5, (128, 96)), long=(6, (64, 48)), tall=(5, (48, 64)), gone=(5, (64, 48)), twin=(5, (64, 48)))
    data = read_folder(root)
    assert (list(data.videos), classes(data)) == (["double", "later/new", "twin.avi"], {"double": ["dive"]})
    assert data.videos["double"].size == (128, 96)
    causes = {"long": "ends after 5", "tall": "another shape", "gone": "found none", "twin": "twin.avi and twin.mp4"}
    assert {key: causes[key] in reason for key, reason in data.skipped.items()} == dict.fromkeys(causes, True)


def test_a_table_adds_to_a_tube_file_and_a_later_twin_disturbs_neither(root, add):
    add("a.mp4")
    add("classes.csv", content=b"video,class\na,clap\n")
    listing(root, a=(5, (64, 48)))
    known = paths(read_folder(root))
    add("a.avi")
    data = read_folder(root, known=known)
    assert (data.classes, classes(data), len(data.labels["a"].tubes)) == (("dive", "clap"), {"a": ["clap", "dive"]}, 1)
    assert names(data) == {"a": "a.mp4", "a.avi": "a.avi"}


def test_folders_of_images_count_when_named_or_alone(root, add):
    for folder in ("wave/take", "snapshots"):
        (root / folder).mkdir(parents=True)
        for number in range(3):
            Image.new("RGB", (64, 48)).save(root / folder / f"{number}.jpg")
    assert {key: entry.frames for key, entry in read_folder(root).videos.items()} == {"snapshots": 3, "wave/take": 3}
    add("a.mp4")
    assert list(read_folder(root).videos) == ["a"]
    listing(root, **{"wave/take": (3, (64, 48))})
    assert list(read_folder(root).videos) == ["wave/take", "a"]


def test_mixed_sizes_and_clips_shorter_than_a_window_train_and_score(root):
    for name, shape in {"one": (1, 48, 64), "upright": (2, 160, 90), "wide": (20, 34, 200)}.items():
        write_video(root / f"{name}.mp4", np.full((*shape, 3), 100, np.uint8))
    data, detector = read_folder(root), LightDetector(1, pretrained=False).eval()
    labels = {key: Label((Tube("dive", 0, [[0, 0, *entry.size]]),)) for key, entry in data.videos.items()}
    pool, shape = list(data.videos.values()), ClipShape(4, 3, 32)
    batch = Batches(Dataset(("dive",), data.videos, labels), pool, shape, (9, 9), 0, FrameCache())[0]
    assert batch.clips.shape == (18, 4, 3, 32, 32) and batch.clips.float().sub(100).abs().max() < 4
    detector.clip_shape = shape
    scores = NoiseAug(variants=2)(detector, data.subset([]), pool, 1, None)
    assert scores.keys() == data.videos.keys() and np.isfinite(list(scores.values())).all()
