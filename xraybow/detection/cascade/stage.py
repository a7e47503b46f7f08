"""One stage: it describes frames, votes for a class and a box, and passes the best frames on."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled
from xraybow.core import boxes
from xraybow.detection.cascade.box_coder import TERMS, BoxCoder
from xraybow.detection.cascade.config import StageConfig
from xraybow.encoding.soft_words import SoftWords
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids

_BLOCK = 256  # frames whose descriptors stay in cache
_SPOT = 16
_SURE = 0.5
_MOST_OVERDRAFT = 16  # times `keep`, for an image that is full of objects


class Votes(NamedTuple):
    """Each frame's `(n, classes)` probabilities, and the box that it votes for."""

    frames: Frames
    probabilities: np.ndarray
    boxes: np.ndarray

    def take(self, indices: np.ndarray) -> "Votes":
        return Votes(*(part[indices] for part in self))  # type: ignore[arg-type, index]

    def centred(self) -> Frames:
        """The frames, moved to the centres that they voted for."""
        return Frames(boxes.centres(self.boxes), self.frames.shape)


class Stage(NamedTuple):
    """The outputs of `words` are an `BoxCoder`'s terms, then the background and each class."""

    recipe: StageConfig
    words: SoftWords

    def vote(self, pyramids: PackedPyramids, image: int, frames: Frames) -> Votes:
        """Frames take turns at the four mirror images, so that their mean sees them all."""
        maps = mirrored(frames.maps, np.arange(len(frames)))
        outputs = np.empty((len(self.words.readout), len(frames)), np.float32)
        for start in range(0, len(frames), _BLOCK):
            described = self.recipe.strip.describe_one(
                pyramids, image, maps[start : start + _BLOCK]
            )
            outputs[:, start : start + _BLOCK] = self.words.outputs(described)
        return Votes(frames, softmax(outputs[TERMS:])[1:].T, BoxCoder(maps).boxes(outputs[:TERMS]))

    def shortlist(self, votes: Votes) -> np.ndarray:
        """The indices of the votes that go on, best first."""
        objectness, scale = votes.probabilities.sum(axis=1), votes.frames.scale[:, None]
        spots = np.hstack([boxes.centres(votes.boxes) / (_SPOT * scale), np.log2(scale) + 0.5])
        order = np.argsort(-objectness, kind="stable")
        spread = _uncrowded(np.floor(spots).astype(np.int64), order, self.recipe.crowd)
        sure, keep = int((objectness[spread] > _SURE).sum()), self.recipe.keep
        return spread[: min(max(keep, sure + keep // 2), _MOST_OVERDRAFT * keep)]


def run(stages: list[Stage], pyramids: PackedPyramids, image: int, frames: Frames) -> list[Votes]:
    """The votes that count, for every stage: of the first, only those that go on."""
    votes = stages[0].vote(pyramids, image, frames)
    cast = [votes.take(stages[0].shortlist(votes))]
    for before, stage in pairwise(stages):
        chosen = cast[0] if len(cast) == 1 else cast[-1].take(before.shortlist(cast[-1]))
        cast.append(stage.vote(pyramids, image, chosen.centred()))
    return cast


def mirrored(maps: np.ndarray, variants: np.ndarray) -> np.ndarray:
    """The maps, mirrored along if bit 0 of their variant is set, and across if bit 1 is."""
    signs = np.array([(1, 1, 1), (-1, 1, 1), (1, -1, 1), (-1, -1, 1)], np.float32)
    return maps * signs[variants % 4, None]


def softmax(scores: np.ndarray) -> np.ndarray:
    """Of each column."""
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -30))  # denormals are slow
    return odds / odds.sum(axis=0)


@compiled
def _uncrowded(spots: np.ndarray, order: np.ndarray, crowd: int) -> np.ndarray:
    """`order`, less what follows the first `crowd` on its spot."""
    keys = (spots[:, 0] * 2**20 + spots[:, 1]) * 64 + spots[:, 2]
    by_spot = np.argsort(keys[order], kind="mergesort")
    keys, allowed = keys[order][by_spot], np.ones(len(order), np.bool_)
    for i in range(crowd, len(keys)):
        allowed[by_spot[i]] = keys[i] != keys[i - crowd]
    return order[allowed]
