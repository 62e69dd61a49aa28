"""The explorers and the rich displays, live in JupyterLab."""

import shutil

import pytest
from lab import notebook

import ssal_nb as ssal
from ssal_nb.runs.demo import demo_run

LEFT, RIGHT, DOWN, UP = "ArrowLeft", "ArrowRight", "ArrowDown", "ArrowUp"
MOVES = {
    "fft": {"radius": RIGHT, "window": RIGHT, "frame": LEFT, "kind": DOWN, "video": DOWN, "pixels": "Space"},
    "noise": {"level": RIGHT, "variants": LEFT, "kind": DOWN, "score": DOWN, "video": DOWN, "position": LEFT},
    "uncertainty": {"level": RIGHT, "budget": RIGHT, "strategy": DOWN, "video": DOWN},
    "augment": dict.fromkeys(["zoom", "turn", "jitter", "hue", "draw", "flip"], RIGHT)
    | {"grey": LEFT, "blur": LEFT, "video": DOWN},
    "training": {"round": UP, "metric": DOWN},
}
PICTURES_LOAD = (
    "root => [...root.querySelectorAll('.ssal img')].every(image => image.complete && image.naturalWidth > 0)"
)
VIDEO_PLAYS = "() => document.querySelector('.jp-OutputArea video')?.currentTime > 0"


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    demo_run()
    with notebook(browser, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.mark.parametrize("name", MOVES)
def test_every_control_changes_the_picture(lab, name):
    lab.show(f"explorer = ssal.explore.{name}(); explorer")
    assert lab.explorer.locator(".noUi-handle, select, input[type=checkbox]").filter(visible=True).count() == len(
        MOVES[name]
    )
    for control, key in MOVES[name].items():
        before = lab.picture()
        lab.press(control, key)
        lab.settle()
        assert lab.picture() != before and "Error:" not in lab.explorer.inner_text(), control
        assert lab.explorer.locator("img").count() >= 6 and lab.explorer.evaluate(PICTURES_LOAD), control


def test_settings_read_back_and_code_moves_the_sliders(lab):
    lab.show("explorer = ssal.explore.fft(); explorer")
    lab.press("radius", RIGHT)
    assert "'radius': 6" in lab.run("print(explorer.settings)")
    lab.show("explorer.set(radius=5)")
    assert lab.explorer.locator(".ssal-radius .widget-readout").inner_text() == "5"


def test_a_slow_slider_shows_that_it_works_and_ends_on_the_last_value(lab):
    lab.show("ssal.explore.uncertainty()")
    lab.explorer.locator(".ssal-level .noUi-handle").focus()
    for key in (RIGHT, RIGHT, LEFT, RIGHT):
        lab.page.keyboard.press(key)
    lab.explorer.locator(".ssal-working").wait_for()
    lab.settle()
    assert lab.explorer.locator(".ssal-level .widget-readout").inner_text() == "0.2"
    assert "also picked by overlap at level 0.05" in lab.explorer.inner_text()
    assert "standard deviation at level 0.2," in lab.explorer.inner_text()


def test_a_click_on_a_thumbnail_plays_its_video(lab):
    lab.show("ssal.explore.uncertainty()")
    card = lab.explorer.locator("[onclick]").nth(3)
    name = card.locator("figcaption").inner_text()
    card.click()
    lab.explorer.locator("figure:has(video)", has_text=name).wait_for()
    lab.page.wait_for_function(VIDEO_PLAYS)


def test_interrupting_training_leaves_a_run_that_resumes(lab):
    lab.run(
        "from ssal_nb.runs.demo import DEMO_SETTINGS\n"
        "run = ssal.Run.create('run', ssal.demo_dataset(), DEMO_SETTINGS, steps=80, checkpoint_seconds=0)\n"
        "run.reveal(run.select(10, strategy='balanced'))"
    )
    lab.run("ssal.explore.training(run, train=True)", wait=False)
    lab.explorer.get_by_text("Student's mask").first.wait_for()
    lab.page.evaluate("() => jupyterapp.commands.execute('notebook:interrupt-kernel')")
    lab.explorer.get_by_text("Interrupted").wait_for()
    assert lab.run("print(len(run.rounds), run.folder.rounds()[0].checkpoint.exists())").strip() == "0 True"
    lab.show("ssal.explore.training(run, train=True)")
    lab.explorer.get_by_text("The worst videos").wait_for()
    assert lab.run("print(run.losses()['step'].tolist() == list(range(1, 81)))").strip() == "True"


def test_names_stay_text(lab, tmp_path):
    name = "<img src=x onerror=alert(1)> $a^2$ é.mp4"
    shutil.copy(ssal.demo_dataset().videos["kick/00"].path, tmp_path / name)
    lab.run(f"from ssal_nb.runs.demo import demo_run; run, clip = demo_run(), {str(tmp_path / name)!r}")
    for code in ("ssal.Video(clip)", "run.predict(clip)", "ssal.explore.uncertainty(run.detector(), clip)"):
        lab.run(code)
        lab.page.wait_for_function(VIDEO_PLAYS)
        assert name.removesuffix(".mp4") in lab.page.locator("figure:has(video) figcaption").inner_text()
        assert lab.page.locator("img[src=x]").count() == 0


def test_a_real_clip_needs_no_run_and_no_labels(lab, real):
    clip = real / "ucf101_24/UCF-101/Biking/v_Biking_g01_c03.avi"
    for name, control in [("fft", "position"), ("noise", "level")]:
        lab.show(f"ssal.explore.{name}({str(clip)!r})")
        before = lab.picture()
        lab.press(control, RIGHT)
        lab.settle()
        assert lab.explorer.locator("img").count() >= 7 and lab.explorer.evaluate(PICTURES_LOAD)
        assert lab.picture() != before and "Nobody" not in lab.explorer.inner_text()
