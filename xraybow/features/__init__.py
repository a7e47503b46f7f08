"""Local features: `detect` finds frames in an image, and `describe` describes them."""

from xraybow.features.affine_adaptation import adapt_affine
from xraybow.features.descriptors import DESCRIPTORS, describe, describe_many
from xraybow.features.detectors import DETECTORS, detect
from xraybow.features.drawing import draw_frames
from xraybow.features.frames import Frames
from xraybow.features.orientation import orient
from xraybow.features.picture import Picture

__all__ = [
    "DESCRIPTORS",
    "DETECTORS",
    "Frames",
    "Picture",
    "adapt_affine",
    "describe",
    "describe_many",
    "detect",
    "draw_frames",
    "orient",
]
