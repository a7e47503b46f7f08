"""Detectors: estimators that learn from annotated scans and return `Detection`s."""

from typing import Any

from xraybow.detection.base import Detector
from xraybow.detection.cascade.detector import CascadeDetector

__all__ = ["CascadeDetector", "Detector", "SubwindowDetector"]


def __getattr__(name: str) -> Any:
    """The paper's detector loads on first use: it needs much that the cascade does not."""
    if name == "SubwindowDetector":
        from xraybow.detection.ess.detector import SubwindowDetector

        return SubwindowDetector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
