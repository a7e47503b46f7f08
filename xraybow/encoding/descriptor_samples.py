"""The descriptors that vocabularies learn from: a bounded sample, half of it from the boxes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core import boxes
from xraybow.core.scan import View
from xraybow.encoding.extraction import Extractor
from xraybow.vocabulary import SAMPLES_PER_WORD

_VIEWS_PER_ROUND = 48
_MAX_ROUNDS = 6
_MIN_VIEWS_PER_SAMPLE = 48  # no one view gives more than this share of a sample
_LABELLED_DESCRIPTORS, _LABELLED_BYTES, _MOST_LABELLED_VIEWS = 500_000, 2**29, 2000


class Drawn(NamedTuple):
    """Some of a view's descriptors of one kind, and their points."""

    xy: np.ndarray
    descriptors: np.ndarray


def k_means_samples(
    extract: Extractor,
    views: Sequence[View],
    labels: Collection[str],
    n_words: int,
    seed: int,
    n_jobs: int,
) -> list[np.ndarray]:
    """Descriptors of each kind, from the boxes of `labels` and from anywhere around them."""
    wanted = SAMPLES_PER_WORD * n_words
    quota = -(-wanted // min(len(views), _MIN_VIEWS_PER_SAMPLE))
    min_quota = wanted // len(views)  # what a small data set must give from each view
    order = np.random.default_rng(seed).permutation(len(views))
    lacks_box = [not any(len(views[i].boxes(label)) for label in labels) for i in order]
    order = order[np.argsort(lacks_box, kind="stable")]

    def draw(index: int) -> list[np.ndarray]:
        rng = np.random.default_rng([seed, index])
        drawn = _draw(extract, views[index], labels, quota, min_quota, rng)
        return [each.descriptors for each in drawn]

    parts: list[list[np.ndarray]] = []
    for start in range(0, len(order), _VIEWS_PER_ROUND):
        batch = order[start : start + _VIEWS_PER_ROUND].tolist()
        parts += parallel_map(draw, batch, n_jobs, "vocabulary")
        fewest = min(sum(map(len, kind)) for kind in zip(*parts))
        if fewest >= (wanted if start < _MAX_ROUNDS * _VIEWS_PER_ROUND else n_words):
            break
    return [_joined(kind) for kind in zip(*parts)]


def labelled_samples(
    extract: Extractor,
    views: Sequence[View],
    classes: Sequence[str],
    from_boxes: bool,
    seed: int,
    n_jobs: int,
) -> list[tuple[np.ndarray | list[np.ndarray], np.ndarray]]:
    """For each kind of descriptor, the `X` and `y` of a learned `Vocabulary`.

    `from_boxes`, each descriptor has the classes of the boxes that it lies in. Otherwise each
    view's descriptors are a set, with the view's classes.
    """
    order = np.random.default_rng(seed).permutation(len(views))[:_MOST_LABELLED_VIEWS]
    views = [views[index] for index in order]
    kinds = (kind for each in extract(views[0])[0] for kind in each.descriptors)
    row_bytes = max(sum(kind.shape[1] * kind.itemsize for kind in kinds), 1)
    quota = -(-min(_LABELLED_DESCRIPTORS, _LABELLED_BYTES // row_bytes) // len(views))

    def draw(index: int) -> list[Drawn]:
        rng = np.random.default_rng([seed, index])
        return _draw(extract, views[index], classes, quota, quota // 2, rng)

    by_kind = list(zip(*parallel_map(draw, range(len(views)), n_jobs, "vocabulary")))
    if not from_boxes:
        holds = np.array([list(map(view.holds, classes)) for view in views], float)
        return [([each.descriptors for each in kind], holds) for kind in by_kind]
    return [
        (
            _joined([each.descriptors for each in kind]),
            np.vstack([_point_labels(v, each.xy, classes) for v, each in zip(views, kind)]),
        )
        for kind in by_kind
    ]


def _draw(
    extract: Extractor,
    view: View,
    labels: Collection[str],
    quota: int,
    least_background: int,
    rng: np.random.Generator,
) -> list[Drawn]:
    true_boxes = [box for label in labels for box in view.boxes(label)]
    drawn = []
    for xy, descriptors in extract(view)[0]:
        on_object = boxes.inside_any(xy, true_boxes)
        foreground = rng.permutation(np.flatnonzero(on_object))
        background = rng.permutation(np.flatnonzero(~on_object))
        foreground = foreground[: max(quota // 2, quota - len(background))]
        n_background = max(len(foreground), least_background) if len(foreground) else quota
        chosen = np.r_[foreground, background[:n_background]]
        drawn += [Drawn(xy[chosen], each[chosen]) for each in descriptors]
    return drawn


def _point_labels(view: View, xy: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """`(points, classes)`: 1 in a box of the class, NaN where it is not known, and else 0."""
    labels = np.zeros((len(xy), len(classes)))
    for column, label in enumerate(classes):
        labels[boxes.inside_any(xy, view.ignored(label)), column] = np.nan
        labels[boxes.inside_any(xy, view.boxes(label)), column] = 1
    return labels


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A blank view does not know the size of a user's descriptor."""
    return np.concatenate([part for part in parts if len(part)] or parts)
