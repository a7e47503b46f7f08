"""HOG and a linear SVM over sliding, rotating windows: the baseline of Bastan et al. (2013).

This follows Franzel, Schmidt and Roth (2012) as that paper describes them. They drew boxes along
each gun's barrel. Ours are upright, so each example's pose (a rotation and a mirror) is a latent
variable, as in Felzenszwalb et al. (2010): it starts along the principal axis of the darkest
parts, and is then the pose that the last model scored highest. Each round mines hard negatives.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit
from sklearn.svm import LinearSVC

from xraybow._runtime.parallel import parallel_map
from xraybow.core import boxes
from xraybow.core.boxes import Box, diagonals
from xraybow.core.scan import Scan, View
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.detection.viewwise import ViewwiseDetector
from xraybow.features import Picture
from xraybow.features.drawing import splat

_CELL_SIZE, _N_ORIENTATIONS = 8, 9
_BLOCK_LENGTH = 4 * _N_ORIENTATIONS  # a block is 2x2 cells
_WINDOW_BLOCKS = (6, 8)  # a window's rows and columns of overlapping blocks
_WINDOW_SIZE = (np.array(_WINDOW_BLOCKS[::-1]) + 1) * _CELL_SIZE
_OBJECT_DIAGONAL = 72  # in its window
_ANGLES = np.arange(8) * np.pi / 8  # the other half circle is among the mirror images
_N_MIRRORS = 4
_MINING_ROUNDS, _VIEWS_PER_ROUND, _NEGATIVES_PER_VIEW = 10, 30, 30
_MAX_POSITIVE_VIEWS = 2000
_TOP_K = 12  # windows at each size and angle
_C, _POSITIVE_WEIGHT = 0.004, 3
_SIGMOID_GAIN = 3  # from a margin to a score between 0 and 1
_NMS_THRESH = 0.25


class Template(NamedTuple):
    """One class's window weights, the box diagonals that it is tried at, and its box's shape.

    `extent` is the object's length and breadth, as shares of its upright box's diagonal.
    """

    weights: np.ndarray
    bias: float
    diagonals: np.ndarray
    extent: np.ndarray


class Windows(NamedTuple):
    """Scored windows: their centres in the image, angles, box diagonals, and descriptors."""

    scores: np.ndarray
    xy: np.ndarray
    angles: np.ndarray
    diagonals: np.ndarray
    descriptors: np.ndarray


class HogDetector(ViewwiseDetector):
    """One HOG template for each class, slid over three sizes and every rotation.

    Parameters
    ----------
    search, step_mm, max_detections, false_alarm_rate, classes, n_jobs, random_state : optional
        As for `ViewwiseDetector`.

    References
    ----------
    .. [1] N. Dalal and B. Triggs, "Histograms of oriented gradients for human detection",
           CVPR, 2005.
    .. [2] T. Franzel, U. Schmidt and S. Roth, "Object detection in multi-view X-ray images",
           DAGM, 2012.
    """

    def cost(self, view: View) -> tuple[int, None]:
        """Its parameters. Matrix products do not rule its time."""
        return sum(template.weights.size for template in self.templates_), None

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        views = [view for scan in scans for view in scan.views if view.objects is not None]
        views = [views[i] for i in np.random.default_rng(seed).permutation(len(views))]
        self.templates_ = [self._train(views, label, seed) for label in self.classes_]

    def _train(self, views: Sequence[View], label: str, seed: int) -> Template:
        positive_views = [view for view in views if len(view.boxes(label))][:_MAX_POSITIVE_VIEWS]
        true_boxes = np.vstack([view.boxes(label) for view in positive_views])
        describe = partial(_describe_poses, label)
        described = parallel_map(describe, positive_views, self.n_jobs, f"HOG of {label}")
        by_pose, first_angles = map(np.concatenate, zip(*described))
        objects = np.arange(len(by_pose))
        poses = first_angles * _N_MIRRORS

        mean = by_pose[objects, poses].mean(axis=0)
        sizes = np.percentile(diagonals(true_boxes), [15, 50, 85])
        template = Template(mean - mean.mean(), bias=0.0, diagonals=sizes, extent=np.ones(2))
        negatives = []
        for round_number in range(_MINING_ROUNDS):
            searched = views[round_number::_MINING_ROUNDS][:_VIEWS_PER_ROUND]
            mine = partial(_hard_negatives, template, label)
            negatives += parallel_map(mine, searched, self.n_jobs, "mining")
            if round_number:
                poses = (by_pose @ template.weights).argmax(axis=1)
            examples = np.vstack([by_pose[objects, poses], *negatives])
            is_positive = np.arange(len(examples)) < len(objects)
            svm = LinearSVC(C=_C, class_weight={True: _POSITIVE_WEIGHT}, random_state=seed)
            svm.fit(examples, is_positive)
            weights = svm.coef_[0].astype(np.float32)
            template = template._replace(weights=weights, bias=svm.intercept_[0])

        to_upright = _to_upright_sizes(_ANGLES[poses // _N_MIRRORS]).reshape(-1, 2)
        relative_sizes = boxes.sizes(true_boxes) / diagonals(true_boxes)[:, None]
        extent = np.linalg.lstsq(to_upright, relative_sizes.reshape(-1))[0]
        return template._replace(extent=extent.clip(0.05))

    def _search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        picture = Picture(view.image())
        found = []
        for template in self.templates_:
            windows = _best_windows(picture, template)
            sizes = _to_upright_sizes(windows.angles) @ template.extent * windows.diagonals[:, None]
            starts = windows.xy - sizes / 2
            scores = expit(_SIGMOID_GAIN * windows.scores)
            kept = np.array(
                cv2.dnn.NMSBoxes(np.hstack([starts, sizes]), scores, 0, _NMS_THRESH), int
            )
            found.append(ScoredBoxes(np.hstack([starts, starts + sizes])[kept], scores[kept]))
        return found, picture.shape

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        picture = Picture(view.image())
        windows = _best_windows(picture, self.templates_[label])
        return splat(windows.xy, expit(_SIGMOID_GAIN * windows.scores), picture.shape, box)


def _to_upright_sizes(angles: np.ndarray) -> np.ndarray:
    """`(n, 2, 2)` maps from a rotated box's sides to those of the upright box around it."""
    cos, sin = np.abs(np.cos(angles)), np.abs(np.sin(angles))
    return np.array([[cos, sin], [sin, cos]]).transpose(2, 0, 1)


def _blocks(grey: np.ndarray) -> np.ndarray:
    """The normalised histograms of every 2x2 cells, as `(rows, columns, _BLOCK_LENGTH)`."""
    block, cell = (2 * _CELL_SIZE,) * 2, (_CELL_SIZE,) * 2
    hog = cv2.HOGDescriptor(
        _winSize=block, _blockSize=block, _blockStride=cell, _cellSize=cell, _nbins=_N_ORIENTATIONS
    )
    return hog.compute(grey, winStride=cell).reshape(len(grey) // _CELL_SIZE - 1, -1, _BLOCK_LENGTH)


def _with_mirrors(descriptors: np.ndarray) -> np.ndarray:
    """`(..., 4, size)`: the descriptors of a window and of its three mirror images."""
    # The axes are (window, block row, block column, cell column, cell row, orientation).
    parts = descriptors.reshape(-1, *_WINDOW_BLOCKS, 2, 2, _N_ORIENTATIONS)
    left_right, up_down, both = (2, 3, 5), (1, 4, 5), (1, 2, 3, 4)
    mirrors = [np.flip(parts, axes) for axes in ((), left_right, up_down, both)]
    return np.stack(mirrors, axis=1).reshape(*descriptors.shape[:-1], _N_MIRRORS, -1)


def _rotated_crop(
    grey: np.ndarray, centre: np.ndarray, angle: float, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The image about `centre` along this direction, and the affine map back to it."""
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    to_image = np.column_stack([rotation, centre - rotation @ (size / 2)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, to_image, size.astype(int), flags=flags, borderValue=0), to_image


def _zoomed_attenuation(picture: Picture, zoom: float) -> np.ndarray:
    height, width = picture.shape
    size = np.rint(np.array([width, height]) * zoom).clip(2, 4096).astype(int)
    resized = picture.resized((0, 0, width, height), (size[0], size[1]))
    return cv2.cvtColor(resized.attenuation, cv2.COLOR_RGB2GRAY)


def _describe_poses(label: str, view: View) -> tuple[np.ndarray, np.ndarray]:
    """Each object's descriptors at every angle and mirror, and the angle nearest its main axis."""
    picture = Picture(view.image())
    described, main_axes = [], []
    for box, diagonal in zip(view.boxes(label), diagonals(view.boxes(label))):
        zoom = _OBJECT_DIAGONAL / diagonal
        grey, centre = _zoomed_attenuation(picture, zoom), boxes.centres(box) * zoom
        crops = (_rotated_crop(grey, centre, angle, _WINDOW_SIZE)[0] for angle in _ANGLES)
        described.append(_with_mirrors(np.array([_blocks(crop).reshape(-1) for crop in crops])))
        x0, y0, x1, y1 = (box * zoom).astype(int)
        moments = cv2.moments(grey[y0 : y1 + 1, x0 : x1 + 1].astype(np.float32) ** 4)
        axis = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
        main_axes.append(round(axis / _ANGLES[1]) % len(_ANGLES))
    shape = len(main_axes), _N_MIRRORS * len(_ANGLES), -1
    return np.reshape(described, shape), np.array(main_axes)


def _best_windows(picture: Picture, template: Template) -> Windows:
    """The best few windows at each size and angle."""
    found = []
    for diagonal in template.diagonals:
        zoom = _OBJECT_DIAGONAL / diagonal
        grey = _zoomed_attenuation(picture, zoom)
        bag = np.multiply(picture.foreground_box(), zoom)
        for angle, to_upright in zip(_ANGLES, _to_upright_sizes(_ANGLES)):
            size = (to_upright @ boxes.sizes(bag) + _WINDOW_SIZE / 2).clip(_WINDOW_SIZE)
            size = np.ceil(size / _CELL_SIZE) * _CELL_SIZE
            image, to_image = _rotated_crop(grey, boxes.centres(bag), angle, size)
            scores, centres, descriptors = _slide(_blocks(image), template.weights)
            found.append(
                Windows(
                    scores=scores + template.bias,
                    xy=(centres @ to_image[:, :2].T + to_image[:, 2]) / zoom,
                    angles=np.full(len(scores), angle),
                    diagonals=np.full(len(scores), diagonal),
                    descriptors=descriptors,
                )
            )
    return Windows(*map(np.concatenate, zip(*found)))


def _slide(blocks: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores, centres and descriptors of the best upright windows, each in its best mirror."""
    filters = _with_mirrors(weights).reshape(-1, _BLOCK_LENGTH)
    responses = (blocks @ filters.T).reshape(*blocks.shape[:2], _N_MIRRORS, *_WINDOW_BLOCKS)
    windows = sliding_window_view(blocks, _WINDOW_BLOCKS, axis=(0, 1)).transpose(0, 1, 3, 4, 2)
    rows, columns = windows.shape[:2]
    scores = np.zeros((rows, columns, _N_MIRRORS), responses.dtype)
    for row, column in product(*map(range, _WINDOW_BLOCKS)):
        scores += responses[row : row + rows, column : column + columns, :, row, column]
    best = np.argsort(-scores.max(axis=2), axis=None)[:_TOP_K]
    y, x = np.unravel_index(best, (rows, columns))
    mirrors = _with_mirrors(windows[y, x].reshape(len(best), -1))
    descriptors = mirrors[np.arange(len(best)), scores[y, x].argmax(axis=1)]
    centres = np.column_stack([x, y]) * _CELL_SIZE + _WINDOW_SIZE / 2
    return scores[y, x].max(axis=1), centres, descriptors


def _hard_negatives(template: Template, label: str, view: View) -> np.ndarray:
    """The descriptors of the best windows that are not on an object of the class."""
    windows = _best_windows(Picture(view.image()), template)
    is_background = np.ones(len(windows.scores), bool)
    for box in (*view.boxes(label), *view.ignored(label)):
        is_background &= ~boxes.inside(windows.xy, box)
    hardest = np.argsort(-windows.scores[is_background])[:_NEGATIVES_PER_VIEW]
    return windows.descriptors[is_background][hardest]
