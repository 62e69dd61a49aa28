import os
from pathlib import Path

import pytest
from hypothesis import settings

import ssal_nb as ssal
from ssal_nb.cli import main
from ssal_nb.runs.demo import DEMO_SETTINGS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    "Keep out of the user's cache. `make test` names an empty one, which the notebooks then share."
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSAL_CACHE", os.environ.get("SSAL_CACHE") or str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real():
    "The folder of real videos and reference values."
    if not os.environ.get("SSAL_TEST_DATA"):
        pytest.skip("needs real data: set SSAL_TEST_DATA")
    return Path(os.environ["SSAL_TEST_DATA"])


@pytest.fixture(scope="session")
def jhmdb(real):
    return ssal.open_dataset(real / "jhmdb")


@pytest.fixture(scope="session")
def small():
    "Fifteen training videos and five test videos of the demo set."
    data = ssal.demo_dataset()
    return data.subset([*list(data.split("train").videos)[::8], *list(data.split("test").videos)[::8]])


@pytest.fixture
def small_folder(small, tmp_path):
    "A copy of `small` that a test may damage."
    folder = tmp_path / "videos"
    for key, entry in small.videos.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{key}.mp4").write_bytes(entry.path.read_bytes())
    ssal.write_tubes(folder / "tubes.json", small)
    return folder


@pytest.fixture(scope="session")
def quick():
    return DEMO_SETTINGS.changed(steps=8, size=64, crop=64, labelled_clips=2, variants=4)


@pytest.fixture
def command(capsys):
    "Run `ssal` in this process: its exit status, standard output and standard error."

    def run(*arguments):
        capsys.readouterr()
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run
