"""Threat detection in baggage X-ray scans with classical computer vision."""

import importlib
from typing import Any

__version__ = "0.3.0"

# Everything loads on first use, so that `import xraybow` does not wait for Numba.
_MODULES = {
    "classification", "core", "datasets", "detection", "encoding", "evaluation", "features",
    "imaging", "kernels", "projection", "screening", "search", "simulation", "ssvm", "svm",
    "vocabulary",
}  # fmt: skip
_HOMES = {
    "Annotation": "core.scan",
    "Dataset": "core.scan",
    "Detection": "core.scan",
    "Geometry": "core.geometry",
    "InputError": "core.errors",
    "Scan": "core.scan",
    "Verdict": "screening.verdict",
    "View": "core.scan",
    "load_dataset": "datasets",
    "load_model": "_runtime.model_files",
    "make_detector": "methods",
    "save_model": "_runtime.model_files",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"xraybow.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"xraybow.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'xraybow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*_MODULES, *_HOMES, "__version__"})
