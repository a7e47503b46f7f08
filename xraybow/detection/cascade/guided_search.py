"""A second look at one view, along the stretch of belt on which another view shows an object.

That leaves only the box's place and width across the belt unknown, so the box stage can try them
all. It finds objects that were too hidden for the first stage to pass on.
"""

from collections.abc import Sequence

import numpy as np

from xraybow.core import boxes
from xraybow.detection.cascade.box_stage import BoxStage
from xraybow.encoding.voting.canvas import OBJECT_SIZE
from xraybow.encoding.voting.stage import Stage
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids

_ASPECTS = (0.25, 0.42, 0.7, 1.15, 1.9, 3)  # the widths to try, over the length along the belt
_STRIDE, _LEAST_STRIDE = 1 / 3, 4  # in widths, and in pixels
_REFINED = 6
_ANGLES = np.arange(4) * np.pi / 4


def best_box_in_band(
    stages: Sequence[Stage],
    box_stage: BoxStage,
    pyramids: PackedPyramids,
    label: int,
    along: int,
    interval: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The class's best box near this `interval` on the canvas's axis `along`, and its score."""
    side, spans = pyramids.image(0, 0).shape[along], []
    for width in np.ptp(interval) * np.array(_ASPECTS):
        centres = np.arange(0, side, max(_STRIDE * width, _LEAST_STRIDE))
        spans.append(centres[:, None] + [-width / 2, width / 2])
    corners = np.vstack(spans).repeat(2, axis=1)
    corners[:, along::2] = interval
    corners, probabilities = box_stage.look(pyramids, 0, corners, np.arange(1))
    corners = corners[np.argsort(-probabilities[:, label], kind="stable")[:_REFINED]]
    corners[:, along::2] = interval
    corners, probabilities = box_stage.look(pyramids, 0, corners, np.arange(box_stage.config.looks))
    scores = np.sqrt(probabilities[:, label] * _support(stages, pyramids, label, corners))
    return corners[scores.argmax()], float(scores.max())


def _support(
    stages: Sequence[Stage], pyramids: PackedPyramids, label: int, corners: np.ndarray
) -> np.ndarray:
    """How far the voting stages agree with each box, from frames at its centre."""
    repeated = corners.repeat(len(_ANGLES), axis=0)
    scales, angles = boxes.diagonals(repeated) / OBJECT_SIZE, np.tile(_ANGLES, len(corners))
    frames = Frames.circles(boxes.centres(repeated), scales, angles)
    for stage in stages[1:] or stages:
        votes = stage.vote(pyramids, 0, frames)[0]
        frames = votes.next_frames(align=True)
    agreement = votes.probabilities[:, label] * boxes.iou(votes.boxes, repeated)
    return agreement.reshape(len(corners), -1).mean(axis=1)
