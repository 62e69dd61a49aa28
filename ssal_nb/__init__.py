"""Video action detection from few labels. Names load on first use, so importing the package loads no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ssal_nb import explore as explore
    from ssal_nb.core.errors import InputError as InputError
    from ssal_nb.data.dataset import Dataset as Dataset
    from ssal_nb.data.dataset import Label as Label
    from ssal_nb.data.tubes import Tube as Tube
    from ssal_nb.data.video import Video as Video
    from ssal_nb.formats.demo import demo_dataset as demo_dataset
    from ssal_nb.formats.layouts import open_dataset as open_dataset
    from ssal_nb.formats.tubefile import read_tubes as read_tubes
    from ssal_nb.formats.tubefile import write_tubes as write_tubes
    from ssal_nb.metrics.report import score_tubes as score_tubes
    from ssal_nb.models.capsule import VideoCapsuleNet as VideoCapsuleNet
    from ssal_nb.models.contract import Detection as Detection
    from ssal_nb.models.light import LightDetector as LightDetector
    from ssal_nb.models.transformer import TransformerDetector as TransformerDetector
    from ssal_nb.ops.attention import fft_attention as fft_attention
    from ssal_nb.ops.attention import fft_consistency as fft_consistency
    from ssal_nb.ops.noise import noise_aug as noise_aug
    from ssal_nb.ops.noise import noise_score as noise_score
    from ssal_nb.runs.detectors import load_detector as load_detector
    from ssal_nb.runs.run import Run as Run
    from ssal_nb.runs.settings import Settings as Settings
    from ssal_nb.runs.weak_start import weak_run as weak_run

_HOMES = {
    "Dataset": "data.dataset",
    "Detection": "models.contract",
    "InputError": "core.errors",
    "Label": "data.dataset",
    "LightDetector": "models.light",
    "Run": "runs.run",
    "Settings": "runs.settings",
    "TransformerDetector": "models.transformer",
    "Tube": "data.tubes",
    "Video": "data.video",
    "VideoCapsuleNet": "models.capsule",
    "demo_dataset": "formats.demo",
    "fft_attention": "ops.attention",
    "fft_consistency": "ops.attention",
    "load_detector": "runs.detectors",
    "noise_aug": "ops.noise",
    "noise_score": "ops.noise",
    "open_dataset": "formats.layouts",
    "read_tubes": "formats.tubefile",
    "score_tubes": "metrics.report",
    "weak_run": "runs.weak_start",
    "write_tubes": "formats.tubefile",
}
__all__ = [*_HOMES, "explore"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "explore":
        return import_module(f"{__name__}.explore")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
