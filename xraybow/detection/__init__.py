"""Detectors: estimators that learn from annotated scans and return `Detection`s."""

from xraybow.detection.subwindow import SubwindowDetector

__all__ = ["SubwindowDetector"]
