"""The labeller, live in JupyterLab, under a real mouse and keyboard."""

import shutil
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from lab import LAPTOP, notebook
from playwright.sync_api import expect

import ssal_nb as ssal
from ssal_nb.data.dataset import Label
from ssal_nb.data.tubes import box_iou
from ssal_nb.runs.demo import demo_run
from ssal_nb.runs.drafts import Drafts

expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)> $a^2$ é"
FIRST, SECOND, PHONE, LARGE = "first", MARKUP, "phone", "large"

# The box around the bright pixels of the canvas, as shares of its sides.
BRIGHT = """canvas => {
  const {width, height, data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
  let box = [1, 1, 0, 0];
  for (let i = 0; i < width * height; i++) if (data[4 * i] > 128) {
    const [x, y] = [i % width, Math.floor(i / width)];
    box = [Math.min(box[0], x / width), Math.min(box[1], y / height),
           Math.max(box[2], (x + 1) / width), Math.max(box[3], (y + 1) / height)];
  }
  return box;
}"""

# A model that answers only once the person has drawn something.
SLOW_MODEL = """
import time
from ssal_nb.data.dataset import Label

def proposal(video):
    while not (run.path / "drafts").exists():
        time.sleep(0.01)
    return Label((ssal.Tube("jump", 0, [[1, 1, 9, 9]]),))

run.proposal = proposal
"""


def film(path, size, times, turn=0):
    "A white patch that moves on every frame. Times are in hundredths of a second."
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "10", "g": "12", "preset": "superfast"})
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.time_base = Fraction(1, 100)
        stream.set_display_rotation(turn)
        for index, time in enumerate(times):
            pixels, unit = np.zeros((*size[::-1], 3), np.uint8), size[0] // 160
            pixels[10 * unit : 40 * unit, (6 + 2 * index) * unit : (26 + 2 * index) * unit] = 255
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = int(time), Fraction(1, 100)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name in (FIRST, SECOND):
        film(folder / f"{name}.mp4", (160, 120), range(0, 120, 4))
    film(folder / f"{PHONE}.mp4", (160, 96), np.cumsum([2] * 20 + [25] * 10 + [3] * 31), turn=90)
    film(folder / f"{LARGE}.mp4", (3840, 2160), [0, 4, 8])
    return replace(ssal.open_dataset(folder), classes=("jump", "wave"))


@pytest.fixture
def run(videos, quick, tmp_path):
    "Four pending videos, two classes and no model."
    run = ssal.Run.create(tmp_path / "run", videos, quick, evaluation_videos=0)
    run.select(4, strategy="random")
    return run


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    with notebook(browser, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


class Person:
    "Works the labeller that is on `page`. Places are in the video's pixels."

    def __init__(self, page, run, wait=True):
        self.page, self.run, self.root = page, run, page.locator(".ssal-labeller:not(.old)")
        if wait:
            self.settle()

    @classmethod
    def at(cls, lab, run, videos=(FIRST, SECOND), before="", wait=True):
        lab.page.locator(".ssal-labeller").evaluate_all("roots => roots.forEach(root => root.classList.add('old'))")
        lab.run(f"run = ssal.Run.open({str(run.path)!r})\n{before}\nssal.explore.label(run, {videos!r})")
        return cls(lab.page, run, wait)

    def settle(self):
        self.root.and_(self.page.locator("[data-working=false][data-saved=saved]")).wait_for()

    def __getitem__(self, name):
        return self.root.get_attribute(f"data-{name}")

    def part(self, name):
        return self.root.locator(f"[data-part={name}]")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def click(self, text):
        self.root.get_by_role("button", name=text).click()
        self.settle()

    def sweep(self, target, start, end):
        "Drag from one place on `target` to another, given as shares of its sides."
        target.scroll_into_view_if_needed()
        left, top, width, height = map(target.bounding_box().get, ("x", "y", "width", "height"))
        self.page.mouse.move(left + width * start[0], top + height * start[1])
        self.page.mouse.down()
        self.page.mouse.move(left + width * end[0], top + height * end[1], steps=2)
        self.page.mouse.up()

    def drag(self, x1, y1, x2, y2, wait=True):
        size = self.run.data.videos[self["video"]].size
        self.sweep(self.part("canvas"), np.divide((x1, y1), size), np.divide((x2, y2), size))
        if wait:
            self.settle()

    def scrub(self, frame, start=0):
        frames = self.run.data.videos[self["video"]].frames
        self.sweep(self.part("ruler"), ((start + 0.5) / frames, 0.5), ((frame + 0.5) / frames, 0.5))
        self.settle()
        assert self["shown"] == str(frame)

    def draft(self):
        "The open video's draft on disk: each actor's class and boxes by frame."
        label = Drafts(self.run.path).read(self.run.data.videos[self["video"]])
        tubes = label and label.tubes
        return tubes and [(t.label, dict(zip(t.frames.tolist(), t.boxes.tolist(), strict=True))) for t in tubes]


def test_key_frames_become_a_dense_label_that_can_be_corrected(lab, run):
    person = Person.at(lab, run)
    person.scrub(4)
    person.drag(60, 90, 20, 30)
    assert person.draft() == [("", {4: [20, 30, 60, 90], 29: [20, 30, 60, 90]})]
    person.press("Enter")
    assert "class" in person.part("notice").inner_text() and FIRST in run.pending

    person.press("2", "Shift+ArrowRight")
    person.drag(40, 60, 60, 60)  # the middle moves it
    person.drag(80, 90, 90, 100)  # a corner resizes it
    person.scrub(20)
    person.press("o", "Home", "a")
    person.drag(100, 10, 170, 125)  # past the edge of the picture
    person.press("c", *"bow 1", "Enter", "ArrowRight", "ArrowRight", "i")
    assert "bow 1" not in run.classes and not run.labelled.labels
    person.press("Enter")

    assert person["video"] == SECOND and FIRST not in run.pending and not list(run.path.glob("drafts/*"))
    wave, bow = run.labelled.labels[FIRST].tubes
    assert [(t.label, t.start, t.end, t.sparse, t.origin) for t in (wave, bow)] == [
        ("wave", 4, 21, False, "human"),
        ("bow 1", 2, 30, False, "human"),
    ]
    assert wave.boxes[[0, 5, 10, 16]].tolist() == [[20, 30, 60, 90], [30, 30, 75, 95], *[[40, 30, 90, 100]] * 2]
    assert (bow.boxes == [100, 10, 160, 120]).all() and "bow 1" in run.classes

    person.press("PageUp")
    person.press("ArrowDown")
    assert (person["state"], person["shown"], person.root.locator(".ssal-key").count()) == ("labelled", "14", 3)
    person.press("Alt+ArrowRight")
    assert run.labelled.labels[FIRST].tubes[0].boxes[10].tolist() == [40, 30, 90, 100]
    person.click("Done")
    assert run.labelled.labels[FIRST].tubes[0].boxes[10].tolist() == [41, 30, 91, 100]


@pytest.mark.parametrize(("video", "frames", "slack"), [(PHONE, [60, 25, 24, 3], 0), (LARGE, [2, 1], 6)])
def test_a_box_drawn_around_what_is_shown_fits_the_decoded_frame(lab, run, video, frames, slack):
    person, entry = Person.at(lab, run, video), run.data.videos[video]
    for frame in frames:
        person.scrub(frame)
        person.page.keyboard.down("Shift")
        person.drag(*np.multiply(person.part("canvas").evaluate(BRIGHT), entry.size * 2))
        person.page.keyboard.up("Shift")
    person.press("1", "Enter")

    (tube,) = run.labelled.labels[video].tubes
    assert (tube.start, tube.end) == (min(frames), entry.frames)
    for box, pixels in zip(tube.boxes, ssal.Video(entry.file).stream(only=tube.frames), strict=True):
        rows, columns = np.nonzero(pixels[..., 0] > 128)
        assert np.abs(box - [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).max() <= slack


def test_undo_the_span_and_no_action(lab, run):
    person = Person.at(lab, run)
    person.click("Done")
    person.drag(0, 0, 20, 20)
    person.press("End")
    person.drag(10, 10, 68, 10)
    person.sweep(person.root.locator(".ssal-span"), (1.003, 0.5), (10.5 / 30, 0.5))
    person.settle()
    cut = [("", {0: [0, 0, 20, 20], 10: [20, 0, 40, 20]})]
    assert person.draft() == cut

    person.press("k")
    assert person.draft()[0][1][10] == [0, 0, 20, 20]
    person.press("Control+z", "Delete", "Enter")
    assert person.draft() is None and len(run.pending) == 4
    person.press("Control+z")
    assert person.draft() == cut
    person.press("Control+z", "Control+z", "Control+z")
    assert person["state"] == "empty" and not list(run.path.glob("drafts/*"))
    person.press("Control+Shift+Z", "n")
    assert person.draft() == () and len(run.pending) == 4
    person.press("Enter")
    assert run.labelled.labels == {FIRST: Label(())}


def test_it_plays_keeps_its_keys_from_jupyter_and_keeps_names_as_text(lab, run):
    person = Person.at(lab, run, SECOND)
    cells = "() => jupyterapp.shell.currentWidget.content.model.sharedModel.cells.map(c => [c.id, c.cell_type])"
    before = lab.page.evaluate(cells)
    person.drag(20, 20, 60, 60)
    person.part("name").click()
    person.page.keyboard.type(MARKUP)
    person.press("Enter")
    person.click(MARKUP)  # a button that is then redrawn
    person.press(*"ddbxmz", "Shift+Enter", "Escape", *"dd")
    assert person.draft()[0][0] == MARKUP
    assert person.root.locator(".ssal-box").inner_text() == MARKUP and MARKUP in person.part("videos").inner_text()
    assert lab.page.locator("img[src=x]").count() == 0

    person.page.keyboard.press("Space")
    lab.page.wait_for_function("root => root.dataset.shown > 5", arg=person.root.element_handle())
    person.press("Space")
    assert person.part("play").inner_text() == "Play"
    assert round(160 * person.part("canvas").evaluate(BRIGHT)[0]) == 6 + 2 * int(person["shown"])
    assert lab.page.evaluate(cells) == before


def test_a_proposal_is_a_label_only_once_it_is_accepted(lab, tmp_path):
    run = ssal.Run.open(shutil.copytree(demo_run().path, tmp_path / "run"))
    picks = list(run.select(3, strategy="random"))
    person = Person.at(lab, run, None)
    assert (person["video"], person["state"]) == (picks[0], "proposal")
    person.click("Next video")
    person.click("Done")
    assert person["video"] == picks[2] and run.pending == [picks[0], picks[2]] and not list(run.path.glob("drafts/*"))

    person.press("Delete")
    person.click("Start over")
    assert (person["state"], person.draft()) == ("proposal", None)
    proposed = run.proposal(picks[2]).tubes
    assert person.root.locator(".ssal-key").count() < sum(len(tube.frames) for tube in proposed)
    person.press("Enter")
    for ours, models in zip(run.labelled.labels[picks[2]].tubes, proposed, strict=True):
        assert (ours.label, ours.start, ours.origin, ours.score) == (models.label, models.start, "human", None)
        assert box_iou(ours.boxes, models.boxes).min() > 0.5


def test_a_slow_proposal_neither_blocks_nor_replaces_an_edit(lab, run):
    person = Person.at(lab, run, before=SLOW_MODEL, wait=False)
    expect(person.root).to_have_attribute("data-shown", "0")
    expect(person.part("notice")).to_contain_text("The model is looking")
    person.drag(20, 20, 60, 60)
    assert person.root.locator(".ssal-box").inner_text() == "no class"
    person.click("Start over")
    assert person.root.locator(".ssal-box").inner_text() == "jump"


def test_done_drops_no_typed_class_and_finishes_one_video(lab, run):
    person = Person.at(lab, run)
    for step in ("Next video", "Previous video"):
        person.drag(20, 20, 60, 60)
        person.press("1")
        person.click(step)
    person.press("c", *"bow")
    person.click("Done")
    assert "“bow”" in person.part("notice").inner_text() and not run.labelled.labels
    person.press("Enter")

    person.click("Done")
    lab.page.mouse.down(click_count=2)  # a double click, whose second half finds the next video open
    lab.page.mouse.up(click_count=2)
    person.settle()
    assert {key: label.classes for key, label in run.labelled.labels.items()} == {FIRST: ["bow"]}


def test_a_failed_save_is_shown_and_holds_the_video(lab, run):
    person = Person.at(lab, run)
    (run.path / "drafts").write_text("in the way")
    person.drag(20, 20, 60, 60, wait=False)
    expect(person.part("failure")).to_contain_text("Not saved: File exists")
    person.page.keyboard.press("PageDown")
    expect(person.part("notice")).to_contain_text("stays open")
    (run.path / "drafts").unlink()
    person.click("Try again")
    assert person["video"] == FIRST and person.draft()[0][1][0] == [20, 20, 60, 60]
    assert person.part("failure").is_hidden()


def test_a_video_that_has_changed_is_named_and_cannot_be_labelled(lab, videos, quick, tmp_path):
    folder = shutil.copytree(videos.videos[FIRST].path.parent, tmp_path / "videos", ignore=lambda *_: ["large.mp4"])
    run = ssal.Run.init(tmp_path / "run", folder, quick)
    shutil.copy(folder / f"{PHONE}.mp4", folder / f"{FIRST}.mp4")
    person = Person.at(lab, run)
    assert "first.mp4 has changed" in person.part("failure").inner_text()
    person.click("No action here")
    person.click("Done")
    person.click("Next video")
    assert (person["video"], person["shown"], run.labels.labels) == (SECOND, "0", {})


def test_labelling_goes_on_while_another_process_trains(lab, run):
    run.set_label(SECOND, Label((ssal.Tube("jump", 0, [[10, 10, 40, 40]] * 30),)))
    person = Person.at(lab, run, FIRST)

    def meanwhile(step):
        if FIRST in run.pending:
            person.drag(20, 20, 60, 60)
            person.press("c", *"bow", "Enter", "Enter")

    run.train(meanwhile, steps=2, method="supervised")
    assert run.labelled.labels[FIRST].classes == ["bow"] and len(run.rounds) == 1


def test_a_draft_outlives_its_kernel(lab, run):
    person = Person.at(lab, run)
    person.click("Next video")
    person.drag(20, 20, 60, 60)
    drawn = person.root.locator(".ssal-box").bounding_box()
    lab.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    person.drag(100, 20, 140, 60, wait=False)
    expect(person.part("failure")).to_contain_text("Not saved: The kernel does not answer")

    lab.run("import ssal_nb as ssal")
    person = Person.at(lab, run)
    assert (person["video"], person["state"]) == (SECOND, "draft")
    assert person.root.locator(".ssal-box").bounding_box()["width"] == drawn["width"]


def test_the_twin_works_with_no_kernel_and_no_network(browser, run, tmp_path):
    path = tmp_path / "twin.html"
    path.write_text(f'<!doctype html><meta charset="utf-8">{ssal.explore.label(run, SECOND).twin().data}', "utf-8")
    with browser.new_page(viewport=LAPTOP, offline=True) as page:
        page.goto(path.as_uri())
        person = Person(page, run)
        person.scrub(17)
        assert round(160 * person.part("canvas").evaluate(BRIGHT)[0]) == 6 + 2 * 17
        person.drag(20, 20, 60, 60)
        person.press("1", "Enter")
        assert person["state"] == "labelled" and "saves nothing" in person.part("saved").inner_text()
    assert len(run.pending) == 4
