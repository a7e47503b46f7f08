"""Threat detection in baggage X-ray scans with classical computer vision."""

import importlib
from typing import Any

__version__ = "0.2.0"

# Everything loads on first use, so that `import xraybow` does not wait for Numba.
_MODULES = {
    "boxes", "calibration", "classification", "datasets", "detection", "encoding", "evaluation",
    "features", "geometry", "imaging", "kernels", "projection", "scan", "search", "simulation",
    "softwords", "ssvm", "svm", "vocabulary",
}  # fmt: skip
_HOMES = {
    "InputError": "errors",
    "load_dataset": "datasets",
    "load_model": "models",
    "make_detector": "methods",
    "save_model": "models",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"xraybow.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"xraybow.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'xraybow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*_MODULES, *_HOMES, "__version__"})
