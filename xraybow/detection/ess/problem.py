"""Localising one class, as a structured problem (Blaschko and Lampert, 2008).

An output is a box of cells, or the empty box for "no object". Its joint feature is the count
of each word in it, their total and a constant; and zero for the empty box. The loss is
`(1 - IoU)^2`. Each true box is an example of its own, without the points of the view's other
objects. A view without the class is an example whose truth is the empty box.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xraybow._runtime.jit import compiled
from xraybow.core import boxes
from xraybow.search import branch_and_bound
from xraybow.search.max_subarray import overlap_loss
from xraybow.search.single import snap


class Example(NamedTuple):
    """A view's points and their bins; its true box or `None`; and boxes to disregard."""

    xy: np.ndarray
    bins: np.ndarray
    truth: np.ndarray | None
    disregarded: np.ndarray


class Localisation:
    """The `Problem` of these examples, on cells of `cell` pixels, with `n_bins` words."""

    def __init__(self, examples: Sequence[Example], cell: int, n_bins: int) -> None:
        self.truth = np.zeros((len(examples), 4), np.intp)
        self._sizes = np.ones((len(examples), 2), np.intp)
        places, bins = [], []
        for i, (xy, words, truth, disregarded) in enumerate(examples):
            if len(disregarded):
                kept = ~np.any([boxes.inside(xy, box) for box in disregarded], axis=0)
                kept |= truth is not None and boxes.inside(xy, truth)
                xy, words = xy[kept], words[kept]
            cells = (xy.T // cell).astype(np.int32, order="C")
            # Empty belt would let a box gain loss for nothing, so the grid ends with the bag.
            if cells.size:
                origin = cells.min(axis=1)
                cells -= origin[:, None]
                self._sizes[i] = cells.max(axis=1) + 1
            if truth is not None:
                box = snap(truth, cell).reshape(2, 2) - (origin if cells.size else 0)
                self.truth[i] = snap(box.clip(0, self._sizes[i] - [[1], [0]]).reshape(4), 1)
            places.append(cells.T.astype(np.uint16))
            bins.append(words)
        starts = np.cumsum([0, *map(len, places)])
        self._points = starts, np.ascontiguousarray(np.concatenate(places)), np.concatenate(bins)
        # The word counts of a true box are scaled to length 1, and so is their total. That gives
        # C one meaning everywhere.
        self._gains, self._costs = np.ones(n_bins + 1), np.ones(len(examples))
        positives = np.flatnonzero(self.truth[:, 2])
        squares = self.joint_feature(positives, self.truth[positives]).power(2).sum(axis=0)
        means = np.r_[np.full(n_bins, squares[:-2].sum()), squares[-2]] / max(len(positives), 1)
        self._gains = 1 / np.sqrt(means.clip(1))
        # Clean views together count no more than the objects. Otherwise a hard class is
        # cheapest to give up on. Scaling an example's features and loss scales its slack.
        clean = self.truth[:, 2] == 0
        self._costs[clean] = min(max(len(positives), 1) / max(clean.sum(), 1), 1)

    def fingerprint(self) -> str:
        """Differs whenever the problem does."""
        digest = hashlib.sha256()
        for array in (*self._points, self.truth):
            digest.update(array.reshape(-1).data)
        return digest.hexdigest()

    def word_weights(self, w: np.ndarray) -> tuple[np.ndarray, float]:
        """What each bin adds to a box's score, then 0 for the padding bin; and the bias."""
        return np.r_[w[:-2] * self._gains[:-1] + w[-2] * self._gains[-1], 0], float(w[-1])

    def joint_feature(self, examples: np.ndarray, outputs: np.ndarray) -> sparse.csr_array:
        rows = _count(self._points, examples, outputs, self._gains, self._costs)
        return sparse.csr_array(rows, shape=(len(examples), len(self._gains) + 1))

    def loss(self, examples: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self._costs[examples] * _losses(self.truth[examples], outputs)

    def loss_augmented_inference(
        self, examples: np.ndarray, w: np.ndarray, floors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        weights, bias = self.word_weights(w)
        costs = self._costs[examples]
        outputs, values = _infer(
            self._points, self._sizes, self.truth, examples, weights, bias, floors / costs
        )
        return outputs, values * costs


@compiled
def _count(
    points: tuple, examples: np.ndarray, outputs: np.ndarray, gains: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, places, bins = points
    n_bins, room = len(gains) - 1, 1
    for i in examples:
        room += min((starts[i + 1] - starts[i]) * bins.shape[1], n_bins) + 2
    values, indices = np.empty(room, np.float32), np.empty(room, np.int32)
    ends, counts = np.zeros(len(examples) + 1, np.int32), np.zeros(n_bins + 1, np.int32)
    at = 0
    for row, i in enumerate(examples):
        left, top, right, bottom = outputs[row]
        if right:
            for p in range(starts[i], starts[i + 1]):
                if top <= places[p, 1] < bottom and left <= places[p, 0] < right:
                    for slot in range(bins.shape[1]):
                        counts[bins[p, slot]] += 1
            counts[n_bins] = counts[:n_bins].sum()
            for word in range(n_bins + 1):
                indices[at], values[at] = word, counts[word] * gains[word] * costs[i]
                at += values[at] > 0
                counts[word] = 0
            indices[at], values[at] = n_bins + 1, costs[i]
            at += 1
        ends[row + 1] = at
    return values[:at], indices[:at], ends


@compiled
def _losses(truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    losses = np.zeros(len(truth))
    for i in range(len(truth)):
        x0, y0, x1, y1 = truth[i]
        left, top, right, bottom = outputs[i]
        if x1 or right:
            shared = max(min(x1, right) - max(x0, left), 0) * max(min(y1, bottom) - max(y0, top), 0)
            losses[i] = overlap_loss(shared, (right - left) * (bottom - top), (x1 - x0) * (y1 - y0))
    return losses


@compiled
def _infer(
    points: tuple,
    sizes: np.ndarray,
    truth: np.ndarray,
    examples: np.ndarray,
    weights: np.ndarray,
    bias: float,
    floors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    starts, places, bins = points
    outputs, values = np.zeros((len(examples), 4), np.intp), np.empty(len(examples))
    limits = branch_and_bound.no_limits()
    for row, i in enumerate(examples):
        count, width, height = starts[i + 1] - starts[i], sizes[i, 0], sizes[i, 1]
        rows, columns, scores = np.empty(count, np.intp), np.empty(count, np.intp), np.zeros(count)
        own_places, own_bins = places[starts[i] :], bins[starts[i] :]
        for p in range(count):
            columns[p], rows[p] = own_places[p, 0], own_places[p, 1]
            for slot in range(bins.shape[1]):
                scores[p] += weights[own_bins[p, slot]]
        extent = np.zeros(2, np.intp)
        extent[1] = width + 1
        cells = branch_and_bound.Cells(rows, columns, scores, height, extent)
        # The empty box is the first candidate: it loses 1 where there is an object.
        floor = max(floors[row], 1.0 if truth[i, 2] else 0.0)
        tables = np.empty((height + 1, 2, width + 1))
        found = branch_and_bound.search(
            cells, limits, floor - bias, np.intp(2**62), tables, truth[i], None
        )
        score, _, top, bottom, edges, _ = found
        values[row] = score + bias if bottom else floor
        if bottom:
            outputs[row, 0], outputs[row, 1] = edges[0, 0], top
            outputs[row, 2], outputs[row, 3] = edges[0, 1], bottom
    return outputs, values
