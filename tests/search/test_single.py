"""Every single-view search against exhaustive search."""

import itertools
import math

import numpy as np
import pytest

from xraybow import InputError
from xraybow.core import boxes
from xraybow.search import SizeLimits, best_box, best_boxes, loss_augmented_box

KINDS = ["normal", "ties", "negative", "positive", "none", "duplicates", "outside"]


def problem(kind, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 11, 2).tolist())
    count = 0 if kind == "none" else rng.integers(1, 60)
    xy = rng.random((count, 2)) * shape[::-1]
    weights = rng.normal(-0.1, 1, count)
    if kind == "ties":
        weights = weights.round()
    elif kind in ("negative", "positive"):
        weights = abs(weights) * (1 if kind == "positive" else -1)
    elif kind == "duplicates":
        xy = xy[rng.integers(0, min(count, 4), count)]
    elif kind == "outside":
        xy = xy * 1.6 - 2
    return xy, weights, shape


def all_boxes(shape, limits=None):
    limits = limits or SizeLimits()
    spans = [itertools.combinations(range(side + 1), 2) for side in shape]
    for (y0, y1), (x0, x1) in itertools.product(*spans):
        sizes = (x1 - x0, y1 - y0, (x1 - x0) / (y1 - y0))
        ranges = (limits.width, limits.height, limits.aspect)
        if all(least <= size <= most for size, (least, most) in zip(sizes, ranges)):
            yield x0, y0, x1, y1


def score(xy, weights, box):
    return weights[boxes.inside(xy, box)].sum()


def random_limits(seed):
    rng = np.random.default_rng(seed + 1000)
    width, height = (tuple(np.sort(rng.integers(1, 9, 2)).tolist()) for _ in range(2))
    aspect = tuple(np.sort(rng.choice([0, 0.3, 0.5, 1, 1.5, 4, math.inf], 2)).tolist())
    return SizeLimits(width, height, aspect if seed % 2 else (0, math.inf))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limited", [False, True])
def test_best_box_equals_exhaustive_search(kind, limited):
    for seed in range(30):
        xy, weights, shape = problem(kind, seed)
        limits = random_limits(seed) if limited else None
        allowed = {box: score(xy, weights, box) for box in all_boxes(shape, limits)}
        found = best_box(xy, weights, shape, limits=limits)
        assert found.score == pytest.approx(max(allowed.values(), default=-math.inf))
        assert found.gap == 0
        assert (
            found.box is None if not allowed else allowed[found.box] == pytest.approx(found.score)
        )


@pytest.mark.parametrize(
    "limits", [SizeLimits(width=(20, 30)), SizeLimits(height=(5, 4)), SizeLimits(aspect=(50, 60))]
)
def test_limits_that_nothing_satisfies(limits):
    assert best_box([(1, 1)], [1], (9, 9), limits=limits).box is None
    assert best_boxes([(1, 1)], [1], (9, 9), 3, limits=limits) == []


@pytest.mark.parametrize("kind", KINDS)
def test_top_k_equals_repeated_exhaustive_search(kind):
    for seed in range(12):
        xy, weights, shape = problem(kind, seed)
        limits = SizeLimits((1, 4), (1, 4))
        found = best_boxes(xy, weights, shape, 3, limits=limits)
        for each in [*found, None][:3]:
            best = max(score(xy, weights, box) for box in all_boxes(shape, limits))
            if each is None:
                assert best <= 1e-9
                break
            assert each.score == pytest.approx(best) == score(xy, weights, each.box)
            weights = np.where(boxes.inside(xy, each.box), weights.clip(max=0), weights)


@pytest.mark.parametrize("kind", KINDS)
def test_loss_augmented_search_equals_exhaustive_search(kind):
    for seed in range(15):
        xy, weights, shape = problem(kind, seed)
        weights = weights * 0.1
        candidates = list(all_boxes(shape))
        truth = candidates[seed * 37 % len(candidates)]
        weights[boxes.inside(xy, truth)] += 0.05 * (seed % 3)
        values = {b: score(xy, weights, b) + (1 - boxes.iou(b, truth)) ** 2 for b in candidates}
        found = loss_augmented_box(xy, weights, shape, truth)
        assert found.score == pytest.approx(max(values.values())) == values[found.box]


def test_threshold_only_hides_boxes_below_it():
    for seed in range(20):
        xy, weights, shape = problem("normal", seed)
        best = best_box(xy, weights, shape).score
        assert best_box(xy, weights, shape, threshold=best - 0.01).score == pytest.approx(best)
        assert best_box(xy, weights, shape, threshold=best + 0.01).box is None


def test_a_budget_reports_a_gap_that_covers_the_optimum():
    rng = np.random.default_rng(0)
    xy, weights = rng.random((2000, 2)) * 300, rng.normal(-0.05, 1, 2000)
    best = best_box(xy, weights, (300, 300)).score
    cut_short = [best_box(xy, weights, (300, 300), max_nodes=n) for n in (60, 200, 10**6)]
    assert all(each.score - 1e-9 <= best <= each.score + each.gap + 1e-9 for each in cut_short)
    assert cut_short[0].gap > 0
    assert cut_short[-1].gap == 0
    assert best_box(xy, weights, (300, 300), max_nodes=1).gap == math.inf


def test_a_large_image_equals_kadane_over_all_row_pairs():
    rng = np.random.default_rng(1)
    xy, weights = rng.integers(0, 150, (3000, 2)), rng.normal(-0.05, 1, 3000)
    image = np.zeros((151, 151))
    np.add.at(image, (xy[:, 1] + 1, xy[:, 0] + 1), weights)
    table = image.cumsum(0).cumsum(1)
    sums = (table[None] - table[:, None])[np.triu_indices(151, 1)]
    expected = (sums - np.minimum.accumulate(sums, axis=1)).max()
    assert best_box(xy, weights, (150, 150)).score == pytest.approx(expected)


def test_cells_round_outwards_and_stop_at_the_image():
    assert best_box([(9, 5), (21, 5)], [1, 1], (30, 22), cell=8).box == (8, 0, 22, 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([(0, 0)], [np.nan], (4, 4)), "NaN"),
        (([(0, 0)], [1, 2], (4, 4)), r"\(n, 2\)"),
        (([(0, 0)], [1], (10**6, 10**6)), "over the limit"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        best_box(*arguments)
