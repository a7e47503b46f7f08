"""The first paper's rival: HOG and a linear SVM over sliding, rotating windows.

This follows Franzel, Schmidt and Roth (2012) as that paper describes them. They drew boxes along
each gun's barrel. Ours are upright, so each example's turn is latent: it starts along the
darkest parts' main axis, and is then the turn that the last model liked best.
"""

from collections.abc import Iterator, Sequence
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

_CELL, _BLOCKS, _DEPTH = 8, (6, 8), 36  # a window's rows and columns of overlapping blocks
_WINDOW = (np.array(_BLOCKS[::-1]) + 1) * _CELL
_OBJECT = 72  # the diagonal of an object in its window
_TURNS = np.arange(8) * np.pi / 8  # the other half, and the mirror images, are in the templates
_ROUNDS, _MINED_VIEWS, _MINED_PER_VIEW = 10, 30, 30
_MOST_EXAMPLES, _PEAKS, _C = 2000, 12, 0.004
_SAME = 0.25


class Template(NamedTuple):
    """One class's window weights, the box diagonals that it is tried at, and its box's shape."""

    weights: np.ndarray
    bias: float
    diagonals: np.ndarray
    extent: np.ndarray


class Windows(NamedTuple):
    """Scored windows: their centres in the image, turns, box diagonals, and descriptors."""

    scores: np.ndarray
    xy: np.ndarray
    turns: np.ndarray
    diagonals: np.ndarray
    descriptors: np.ndarray


class HogDetector(ViewwiseDetector):
    """One template for each class. `ViewwiseDetector` describes the parameters."""

    def cost(self, view: View) -> tuple[int, None]:
        return sum(template.weights.size for template in self.templates_), None

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        views = [view for scan in scans for view in scan.views if view.objects is not None]
        views = [views[i] for i in np.random.default_rng(seed).permutation(len(views))]
        self.templates_ = [self._train(views, label, seed) for label in self.classes_]

    def _train(self, views: Sequence[View], label: str, seed: int) -> Template:
        holding = [view for view in views if len(view.boxes(label))][:_MOST_EXAMPLES]
        true = np.vstack([view.boxes(label) for view in holding])
        posed = parallel_map(partial(_poses, label), holding, self.n_jobs, f"HOG of {label}")
        poses, first = map(np.concatenate, zip(*posed))
        sizes = np.percentile(diagonals(true), [15, 50, 85])
        chosen, negatives = first * 4, []
        weights = poses[np.arange(len(poses)), chosen].mean(axis=0)
        template = Template(weights - weights.mean(), 0.0, sizes, np.ones(2))
        for number in range(_ROUNDS):
            searched = views[number::_ROUNDS][:_MINED_VIEWS]
            negatives += parallel_map(
                partial(_mine, template, label), searched, self.n_jobs, "mining"
            )
            chosen = (poses @ template.weights).argmax(axis=1) if number else chosen
            examples = np.vstack([poses[np.arange(len(poses)), chosen], *negatives])
            machine = LinearSVC(C=_C, class_weight={True: 3}, random_state=seed)
            machine.fit(examples, np.arange(len(examples)) < len(poses))
            template = Template(
                machine.coef_[0].astype(np.float32), machine.intercept_[0], sizes, np.ones(2)
            )
        spans = _spans(_TURNS[chosen // 4]).reshape(-1, 2)
        shares = (boxes.sizes(true) / diagonals(true)[:, None]).reshape(-1)
        return template._replace(extent=np.linalg.lstsq(spans, shares)[0].clip(0.05))

    def _search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        picture, found = Picture(view.image()), []
        for template in self.templates_:
            scores, xy, turns, sizes, _ = _slide(picture, template)
            halves = _spans(turns) @ template.extent * sizes[:, None] / 2
            corners, probabilities = np.hstack([xy - halves, xy + halves]), expit(3 * scores)
            kept = np.array(
                cv2.dnn.NMSBoxes(np.hstack([xy - halves, 2 * halves]), probabilities, 0, _SAME), int
            )
            found.append(ScoredBoxes(corners[kept], probabilities[kept]))
        return found, picture.shape

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        picture = Picture(view.image())
        scores, xy, *_ = _slide(picture, self.templates_[label])
        return splat(xy, expit(3 * scores), picture.shape, box)


def _spans(turns: np.ndarray) -> np.ndarray:
    """`(n, 2, 2)`: from a turned box's sides to the upright box's."""
    cos, sin = np.abs(np.cos(turns)), np.abs(np.sin(turns))
    return np.array([[cos, sin], [sin, cos]]).transpose(2, 0, 1)


def _blocks(grey: np.ndarray) -> np.ndarray:
    """The normalised histograms of every 2x2 cells, as `(rows, columns, _DEPTH)`."""
    side, step = (2 * _CELL,) * 2, (_CELL,) * 2
    values = cv2.HOGDescriptor(side, side, step, step, 9).compute(grey, step)
    return values.reshape(len(grey) // _CELL - 1, -1, _DEPTH)


def _variants(windows: np.ndarray) -> np.ndarray:
    """`(..., 4, size)`: the descriptors of a window and of its three mirror images."""
    # A block lists its cells column by column, and either mirror reverses the directions.
    parts = windows.reshape(-1, *_BLOCKS, 2, 2, 9)
    mirrors = (np.flip(parts, axes) for axes in ((), (2, 3, 5), (1, 4, 5), (1, 2, 3, 4)))
    return np.stack(list(mirrors), axis=1).reshape(*windows.shape[:-1], 4, -1)


def _turned(
    grey: np.ndarray, centre: np.ndarray, turn: float, size: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The image about `centre` along this direction, and the map back to it."""
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    back = np.column_stack([rotation, centre - rotation @ (size / 2)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, back, size.astype(int), flags=flags, borderValue=0), back


def _scaled(picture: Picture, diagonal: float) -> np.ndarray:
    size = np.rint(np.array(picture.shape[::-1]) * _OBJECT / diagonal).clip(2, 4096).astype(int)
    small = picture.resized((0, 0, *picture.shape[::-1]), (size[0], size[1]))
    return cv2.cvtColor(small.attenuation, cv2.COLOR_RGB2GRAY)


def _poses(label: str, view: View) -> tuple[np.ndarray, np.ndarray]:
    """Each object's descriptors at every turn and mirror, and the turn of its main axis."""
    picture, described, first = Picture(view.image()), [], []
    for box, diagonal in zip(view.boxes(label), diagonals(view.boxes(label))):
        grey, zoom = _scaled(picture, diagonal), _OBJECT / diagonal
        windows = (_turned(grey, boxes.centres(box) * zoom, turn, _WINDOW)[0] for turn in _TURNS)
        described.append(_variants(np.array([_blocks(w).reshape(-1) for w in windows])))
        x0, y0, x1, y1 = (box * zoom).astype(int)
        moments = cv2.moments(grey[y0 : y1 + 1, x0 : x1 + 1].astype(np.float32) ** 4)
        axis = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
        first.append(round(axis / _TURNS[1]) % len(_TURNS))
    return np.reshape(described, (len(first), 4 * len(_TURNS), -1)), np.array(first)


def _slide(picture: Picture, template: Template) -> Windows:
    """The best few windows at each size and turn."""
    return Windows(*map(np.concatenate, zip(*_slide_each(picture, template))))


def _slide_each(picture: Picture, template: Template) -> Iterator[Windows]:
    filters = _variants(template.weights).reshape(4, *_BLOCKS, _DEPTH)
    for diagonal in template.diagonals:
        grey, zoom = _scaled(picture, diagonal), _OBJECT / diagonal
        bag = np.multiply(picture.foreground_box(), zoom)
        for turn, span in zip(_TURNS, _spans(_TURNS)):
            size = np.ceil((span @ boxes.sizes(bag) + _WINDOW / 2).clip(_WINDOW) / _CELL) * _CELL
            image, back = _turned(grey, boxes.centres(bag), turn, size)
            blocks = _blocks(image)
            windows = sliding_window_view(blocks, _BLOCKS, axis=(0, 1)).transpose(0, 1, 3, 4, 2)
            answers = (blocks @ filters.reshape(-1, _DEPTH).T).reshape(
                *blocks.shape[:2], 4, *_BLOCKS
            )
            rows, columns = windows.shape[:2]
            scores = sum(
                answers[r : r + rows, c : c + columns, :, r, c]
                for r, c in product(*map(range, _BLOCKS))
            )
            best = np.argsort(-np.max(scores, axis=2), axis=None)[:_PEAKS]
            y, x = np.unravel_index(best, (rows, columns))
            chosen = np.asarray(scores)[y, x]
            mirrors = _variants(windows[y, x].reshape(len(best), -1))
            centres = np.column_stack([x, y]) * _CELL + _WINDOW / 2
            yield Windows(
                chosen.max(axis=1) + template.bias,
                (centres @ back[:, :2].T + back[:, 2]) / zoom,
                np.full(len(best), turn),
                np.full(len(best), diagonal),
                mirrors[np.arange(len(best)), chosen.argmax(axis=1)],
            )


def _mine(template: Template, label: str, view: View) -> np.ndarray:
    """The descriptors of the best windows that are not on an object of the class."""
    windows = _slide(Picture(view.image()), template)
    wrong = np.ones(len(windows.scores), bool)
    for box in (*view.boxes(label), *view.ignored(label)):
        wrong &= ~boxes.inside(windows.xy, box)
    return windows.descriptors[wrong][np.argsort(-windows.scores[wrong])[:_MINED_PER_VIEW]]
