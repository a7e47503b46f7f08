"""From class probabilities to the words that an SVM weighs.

A point has one word for each of `LEVELS` that its probability passes. A word's weight is then an
increment, so a surer point never falls in a bin that training left empty.

A point that also votes for a box gets such words on both sides of each edge of that box. A window
that takes in the inner ones and leaves out the outer ones ends where the votes put the object's
ends, as in the Hough voting of Leibe et al. (2004), and its score is still a sum over its words.
"""

from typing import NamedTuple

import numpy as np

from xraybow.core import boxes

LEVELS = np.array([0.02, 0.05, 0.12, 0.25, 0.45, 0.65, 0.8, 0.9, 0.96], np.float32)
_EDGE_OFFSETS = np.array([-3, -1, 1, 3])  # outwards, in steps
_STEP = 0.1  # of the box's side
_SIDES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
VOTE_PLACES = 1 + len(_EDGE_OFFSETS)
"""A voter's words are at its own point, and at each offset from the edges."""


class Words(NamedTuple):
    """One view as visual words.

    `indices[d, i]` are the bins of point `xy[i]` under dictionary `d`. Points with fewer words
    than others are padded with the bin after the last.
    """

    xy: np.ndarray
    indices: np.ndarray
    shape: tuple[int, int]


def level_words(
    xy: np.ndarray,
    probabilities: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    shape: tuple[int, int],
) -> Words:
    """One dictionary for each class. Each point counts in the bins of its group."""
    kept = (probabilities > LEVELS[0]).any(axis=1)
    bins = groups[kept, None] * len(LEVELS) + np.arange(len(LEVELS))
    passed = probabilities[kept].T[..., None] > LEVELS
    indices = np.where(passed, bins, n_groups * len(LEVELS)).astype(np.uint16)
    return Words(xy[kept].clip(0, np.subtract(shape[::-1], 0.5)).astype(np.float32), indices, shape)


def vote_words(
    xy: np.ndarray,
    probabilities: np.ndarray,
    corners: np.ndarray,
    shape: tuple[int, int],
    cell: float,
) -> Words:
    """The voters' words in each of their places. A step is at least half a `cell`."""
    sizes = boxes.sizes(corners)
    steps = np.maximum(_STEP * sizes, cell / 2)
    reach = (sizes / 2 + _EDGE_OFFSETS[:, None, None] * steps).clip(0)
    at_edges = boxes.centres(corners) + reach[:, None] * _SIDES[:, None]
    places = np.r_[0, np.arange(1, VOTE_PLACES).repeat(len(_SIDES))]
    points = np.vstack([xy, at_edges.reshape(-1, 2)])
    repeated = np.tile(probabilities, (len(places), 1))
    return level_words(points, repeated, places.repeat(len(xy)), VOTE_PLACES, shape)
