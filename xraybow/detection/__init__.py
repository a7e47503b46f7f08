"""Detectors: estimators that learn from annotated scans and return `Detection`s."""

from xraybow.detection.base import Detector
from xraybow.detection.cascade import CascadeDetector
from xraybow.detection.subwindow import SubwindowDetector

__all__ = ["CascadeDetector", "Detector", "SubwindowDetector"]
