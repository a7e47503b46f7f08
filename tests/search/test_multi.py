"""The multi-view searches against exhaustive search, and on objects of known place."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from xraybow import InputError
from xraybow.core import boxes
from xraybow.core.geometry import Geometry
from xraybow.search import SizeLimits, approximate_linked_boxes, best_linked_boxes
from xraybow.search.approximate import close_views
from xraybow.search.tunnel_grid import tunnel_grid
from xraybow.simulation import scanner

KINDS = ["normal", "ties", "negative", "none", "duplicates"]


def random_views(kind, seed, count, shape):
    rng, views = np.random.default_rng(seed), []
    for _ in range(count):
        n = 0 if kind == "none" else 50
        xy, weights = rng.random((n, 2)) * shape[::-1], rng.normal(-0.1, 1, n)
        weights = {"ties": weights.round(), "negative": -abs(weights)}.get(kind, weights)
        views.append((xy[rng.integers(0, 4, n)] if kind == "duplicates" else xy, weights, shape))
    return views


def score(view, box):
    return view[1][boxes.inside(view[0], box)].sum()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 2, 5])
def test_shared_interval_search_equals_exhaustive_search(kind, count):
    for seed in range(4):
        views = random_views(kind, seed, count, (7, 8))
        spans = [(a, b) for a, b in itertools.combinations(range(9), 2) if 2 <= b - a <= 5]
        expected = max(
            sum(max(score(view, (x0, y0, x1, y1)) for x0, x1 in spans) for view in views)
            for y0, y1 in itertools.combinations(range(8), 2)
            if y1 - y0 <= 4
        )
        (found,) = best_linked_boxes(views, cell=1, limits=[SizeLimits((2, 5), (1, 4))] * count)
        assert found.score == pytest.approx(expected) == sum(map(score, views, found.boxes))
        assert found.box_3d is None


def every_outline(space):
    """Each allowed cross-section's (left, right) cell in each view, from the tables alone."""
    section, sizes = space.ellipses, np.array([len(b) - 1 for b in space.boundaries])
    outlines = []
    for centre, middles in enumerate(section.projections):
        for ks in itertools.product(range(1, sizes.max() // 2 + 1), repeat=section.n_references):
            squares = np.r_[np.square(ks), np.zeros(3 - len(ks))]
            xx, xy, yy = section.to_matrix[centre] @ squares
            half = (np.sqrt((section.to_squares[centre] @ squares).clip(0)) + 0.5).astype(int)
            fits = (half >= 1).all() and (half <= np.minimum(middles, sizes - middles)).all()
            if fits and (len(ks) < 3 or xx * yy >= xy * xy):
                outlines.append(np.column_stack([middles - half, middles + half]))
    return np.array(outlines)


@pytest.mark.parametrize(("count", "circular"), [(2, False), (3, False), (4, False), (3, True)])
def test_search_in_3d_equals_exhaustive_search(count, circular):
    geometry = scanner().select_views(range(count))
    space = tunnel_grid(geometry, 70, circular)
    outlines = every_outline(space)
    for kind, seed in itertools.product(KINDS, range(4)):
        views = random_views(kind, seed, count, (6, 704))
        expected = -np.inf
        for y0, y1 in itertools.combinations(range(7), 2):
            total = 0
            for v, (view, columns) in enumerate(zip(views, space.boundaries)):
                before = np.array([score(view, (columns[0], y0, x, y1)) for x in columns])
                total += before[outlines[:, v, 1]] - before[outlines[:, v, 0]]
            expected = max(expected, total.max())
        (found,) = best_linked_boxes(views, geometry, cell=1, step_mm=70, circular=circular)
        assert found.score == pytest.approx(expected) == sum(map(score, views, found.boxes))


def shadows(geometry, centre, radii, turn, belt):
    """Views in which a turned elliptical cylinder is positive and all else negative."""
    candidate_edges = np.linspace(0, 2 * np.pi, 200)
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    outline = (
        centre
        + np.column_stack([np.cos(candidate_edges), np.sin(candidate_edges)]) * radii @ rotation
    )
    xy = np.mgrid[1:700:3, 1:300:3].reshape(2, -1).T
    views, truth = [], []
    for v, view in enumerate(geometry.views):
        columns, offset = view.project(outline), geometry.offset(v)
        truth.append((columns.min(), belt[0] + offset, columns.max(), belt[1] + offset))
        weights = np.where(boxes.inside(xy, truth[-1]), 1.0, -1.0)
        views.append(
            (geometry.to_belt(xy), weights, geometry.to_belt([700, 300])[::-1].astype(int))
        )
    solid = (*outline.min(axis=0), belt[0], *outline.max(axis=0), belt[1])
    return views, geometry.to_belt(truth), solid


@pytest.mark.parametrize("belt_axis", ["rows", "columns"])
def test_a_turned_object_is_boxed_tightly_in_every_view_and_in_3d(belt_axis):
    geometry = replace(scanner(), belt_axis=belt_axis, offsets=(0, 6, -9, 3))
    views, truth, solid = shadows(geometry, (40, 150), (100, 25), 0.6, (100, 200))
    (found,) = best_linked_boxes(views, geometry)
    assert boxes.iou(found.boxes, truth).min() > 0.85
    assert boxes.iou(found.box_3d, solid) > 0.8


def test_the_papers_approximation_finds_a_round_object():
    views, truth, solid = shadows(scanner(), (-60, 120), (60, 55), 0, (80, 190))
    (found,) = approximate_linked_boxes(views, scanner())
    assert close_views(scanner()) == [0, 1, 2]
    assert boxes.iou(found.boxes, truth).min() > 0.85
    assert boxes.iou(found.box_3d, solid) > 0.7
    assert found.score == pytest.approx(sum(map(score, views, found.boxes)))


def test_geometry_overrules_a_stronger_decoy_in_one_view():
    views, truth, _ = shadows(scanner(), (-150, 100), (40, 40), 0, (100, 200))
    xy, weights, _ = views[1]
    weights[boxes.inside(xy, (560, 100, 640, 200))] = 2
    linked, free = (best_linked_boxes(views, g)[0].boxes[1] for g in (scanner(), Geometry()))
    assert boxes.iou(linked, truth[1]) > 0.8
    assert boxes.iou(free, truth[1]) == 0


def test_limits_that_nothing_satisfies_and_mismatched_geometry():
    views = random_views("normal", 0, 4, (40, 704))
    assert best_linked_boxes(views, scanner(), limits=[SizeLimits(width=(5000, 6000))] * 4) == []
    with pytest.raises(InputError, match="3 views, but geometry for 4"):
        best_linked_boxes(views[:3], scanner())
