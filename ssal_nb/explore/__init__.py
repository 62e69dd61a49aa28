"""Explorers for JupyterLab. Each is one call, on a run, a model and videos, a video alone, or nothing.

The labeller, `label`, always takes a run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ssal_nb.explore.attention import fft as fft
    from ssal_nb.explore.augmentation import augment as augment
    from ssal_nb.explore.hints import cues as cues
    from ssal_nb.explore.history import training as training
    from ssal_nb.explore.labeller import label as label
    from ssal_nb.explore.noises import noise as noise
    from ssal_nb.explore.pool import uncertainty as uncertainty

_HOMES = {
    "augment": "augmentation",
    "cues": "hints",
    "fft": "attention",
    "label": "labeller",
    "noise": "noises",
    "training": "history",
    "uncertainty": "pool",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
