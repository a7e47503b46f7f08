"""Localising one class, as a structured prediction problem.

After Blaschko and Lampert, "Learning to localize objects with structured output regression"
(2008). An output `y` is a box of cells, or the empty box for "no object", and

    psi(x, y) = (count of each word in y, their total, 1),  or 0 for the empty box
    loss(y, truth) = (1 - IoU(y, truth))^2

Each true box is an example of its own, without the points of the view's other objects. A view
without the class is an example whose truth is the empty box.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xraybow._runtime.jit import compiled
from xraybow.core import boxes
from xraybow.search import SizeLimits
from xraybow.search.branch_and_bound import NO_NODE_LIMIT, CellLimits, GridPoints, search
from xraybow.search.grid import cell_limits
from xraybow.search.max_subarray import overlap_loss
from xraybow.search.single import snap_to_cells

_ANY_SIZE = cell_limits([SizeLimits()], cell_widths=[1], cell_height=1)


class Example(NamedTuple):
    """A view's points and their histogram bins; its true box or `None`; and boxes to ignore."""

    xy: np.ndarray
    bins: np.ndarray
    truth: np.ndarray | None
    ignored: np.ndarray


class _PackedPoints(NamedTuple):
    """Every example's points, end to end: example `i` has those from `starts[i]` on."""

    starts: np.ndarray
    cells: np.ndarray  # (n, 2): column and row
    bins: np.ndarray  # (n, descriptors)


class LocalisationProblem:
    """The `StructuredProblem` of these examples, on cells of `cell` pixels, with `n_bins` words."""

    def __init__(self, examples: Sequence[Example], cell: int, n_bins: int) -> None:
        cells, bins, sizes, truths = zip(*(_on_grid(example, cell) for example in examples))
        starts = np.cumsum([0, *map(len, cells)])
        all_cells = np.ascontiguousarray(np.concatenate(cells))
        self._points = _PackedPoints(starts, all_cells, np.concatenate(bins))
        self._grid_sizes = np.array(sizes, np.intp)
        self.truth = np.array(truths, np.intp)
        is_negative = self.truth[:, 2] == 0
        positives = np.flatnonzero(~is_negative)
        n_positives = max(len(positives), 1)
        self._feature_scales = np.ones(n_bins + 1)
        self._example_weights = np.ones(len(examples))

        # The word counts of a true box are scaled to length 1, and so is their total. That gives
        # C one meaning everywhere.
        squares = self.joint_feature(positives, self.truth[positives]).power(2).sum(axis=0)
        mean_squares = np.r_[np.full(n_bins, squares[:-2].sum()), squares[-2]] / n_positives
        self._feature_scales = 1 / np.sqrt(mean_squares.clip(1))
        # Negatives together count no more than the objects. Otherwise a hard class is cheapest to
        # give up on. Scaling an example's features and loss scales its slack.
        self._example_weights[is_negative] = min(n_positives / max(is_negative.sum(), 1), 1)

    def fingerprint(self) -> str:
        """Differs whenever the problem does."""
        digest = hashlib.sha256()
        for array in (*self._points, self.truth):
            digest.update(array.reshape(-1).data)
        return digest.hexdigest()

    def word_weights(self, w: np.ndarray) -> tuple[np.ndarray, float]:
        """What each bin adds to a box's score, then 0 for the padding bin; and the bias."""
        scaled = w[:-1] * self._feature_scales
        per_word, per_point = scaled[:-1], scaled[-1]
        return np.append(per_word + per_point, 0), float(w[-1])

    def joint_feature(self, examples: np.ndarray, outputs: np.ndarray) -> sparse.csr_array:
        """psi for each example and box."""
        rows = _histograms(
            self._points, examples, outputs, self._feature_scales, self._example_weights
        )
        return sparse.csr_array(rows, shape=(len(examples), len(self._feature_scales) + 1))

    def loss(self, examples: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The overlap loss of each example's box."""
        return self._example_weights[examples] * _losses(self.truth[examples], outputs)

    def loss_augmented_inference(
        self, examples: np.ndarray, w: np.ndarray, thresholds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each example's box of the highest score plus loss, by subwindow search."""
        word_weights, bias = self.word_weights(w)
        scales = self._example_weights[examples]
        outputs, values = _most_violating_boxes(
            self._points, self._grid_sizes, self.truth, examples, word_weights, bias,
            thresholds / scales, _ANY_SIZE,
        )  # fmt: skip
        return outputs, values * scales


def _on_grid(example: Example, cell: int) -> tuple[np.ndarray, ...]:
    """The example's cells and bins, its grid's (width, height), and its true box in cells."""
    xy, bins, truth, ignored = example
    if len(ignored):
        kept = ~boxes.inside_any(xy, ignored)
        if truth is not None:
            kept |= boxes.inside(xy, truth)
        xy, bins = xy[kept], bins[kept]
    cells = (xy.T // cell).astype(np.int32, order="C")
    box, covered = np.zeros(4, np.intp), cells
    if truth is not None:
        box = snap_to_cells(truth, cell)
        covered = np.column_stack([cells, box[:2], box[2:] - 1])
    if not covered.size:
        return cells.T.astype(np.uint16), bins, np.ones(2, np.intp), box
    # Empty belt would let a box gain loss for nothing, so the grid ends with the bag.
    origin = covered.min(axis=1)
    box = box if truth is None else box - np.tile(origin, 2)
    return (cells.T - origin).astype(np.uint16), bins, covered.max(axis=1) + 1 - origin, box


@compiled
def _histograms(
    points: _PackedPoints,
    examples: np.ndarray,
    outputs: np.ndarray,
    feature_scales: np.ndarray,
    example_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """psi as the data, indices and indptr of a CSR matrix."""
    starts, cells, bins = points
    n_bins, capacity = len(feature_scales) - 1, 1
    for i in examples:
        capacity += min((starts[i + 1] - starts[i]) * bins.shape[1], n_bins) + 2
    data, indices = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
    indptr = np.zeros(len(examples) + 1, np.int32)
    counts = np.zeros(n_bins + 1, np.int32)
    size = 0
    for row, i in enumerate(examples):
        left, top, right, bottom = outputs[row]
        if right:
            for p in range(starts[i], starts[i + 1]):
                if top <= cells[p, 1] < bottom and left <= cells[p, 0] < right:
                    for slot in range(bins.shape[1]):
                        counts[bins[p, slot]] += 1
            counts[n_bins] = counts[:n_bins].sum()  # the total takes the padding bin's place
            for word in range(n_bins + 1):
                indices[size] = word
                data[size] = counts[word] * feature_scales[word] * example_weights[i]
                size += data[size] > 0
                counts[word] = 0
            indices[size], data[size] = n_bins + 1, example_weights[i]
            size += 1
        indptr[row + 1] = size
    return data[:size], indices[:size], indptr


@compiled
def _losses(truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    losses = np.zeros(len(truth))
    for i in range(len(truth)):
        x0, y0, x1, y1 = truth[i]
        left, top, right, bottom = outputs[i]
        if x1 or right:
            shared_columns = max(min(x1, right) - max(x0, left), 0)
            shared_rows = max(min(y1, bottom) - max(y0, top), 0)
            area, true_area = (right - left) * (bottom - top), (x1 - x0) * (y1 - y0)
            losses[i] = overlap_loss(shared_columns * shared_rows, area, true_area)
    return losses


@compiled
def _most_violating_boxes(
    points: _PackedPoints,
    grid_sizes: np.ndarray,
    truth: np.ndarray,
    examples: np.ndarray,
    word_weights: np.ndarray,
    bias: float,
    thresholds: np.ndarray,
    limits: CellLimits,
) -> tuple[np.ndarray, np.ndarray]:
    starts, all_cells, all_bins = points
    outputs, values = np.zeros((len(examples), 4), np.intp), np.empty(len(examples))
    for row, i in enumerate(examples):
        count = starts[i + 1] - starts[i]
        width, height = grid_sizes[i, 0], grid_sizes[i, 1]
        cells, bins = all_cells[starts[i] :], all_bins[starts[i] :]
        rows, columns, weights = np.empty(count, np.intp), np.empty(count, np.intp), np.zeros(count)
        for p in range(count):
            columns[p], rows[p] = cells[p, 0], cells[p, 1]
            for slot in range(bins.shape[1]):
                weights[p] += word_weights[bins[p, slot]]
        view_starts = np.zeros(2, np.intp)
        view_starts[1] = width + 1
        grid = GridPoints(rows, columns, weights, height, view_starts)
        # The empty box is the first candidate: it loses 1 where there is an object.
        threshold = max(thresholds[row], 1.0 if truth[i, 2] else 0.0)
        integral = np.empty((height + 1, 2, width + 1))
        score, _, top, bottom, edges, _ = search(
            grid, limits, threshold - bias, np.intp(NO_NODE_LIMIT), integral, truth[i], None
        )
        values[row] = score + bias if bottom else threshold
        if bottom:
            outputs[row, 0], outputs[row, 1] = edges[0, 0], top
            outputs[row, 2], outputs[row, 3] = edges[0, 1], bottom
    return outputs, values
