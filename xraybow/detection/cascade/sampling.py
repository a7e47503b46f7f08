"""Training one stage, on randomly distorted copies of the frames that reach it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from xraybow._runtime.parallel import prefetched
from xraybow.core.errors import InputError
from xraybow.detection.cascade.box_coder import TERMS, BoxCoder
from xraybow.detection.cascade.config import StageConfig
from xraybow.detection.cascade.stage import Stage, mirrored, softmax
from xraybow.detection.targets import EDGE, Targets
from xraybow.encoding.soft_words import AdamW, SoftWords
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids

_POSITIVE_SHARE = 0.35
_CENTRE, _FRINGE = 0.25, 0.4  # offsets between which a frame fades as an example of its object
_CLEAR = 1.2  # the offset beyond which a frame shows none of the object
_SHIFT, _TURN, _STRETCH, _GAIN = 0.7, 0.04, 0.04, 0.15  # standard deviations
_CLUTTER_GAIN, _CLUTTER_SHIFT = 0.8, 20
_FIRST_SAMPLE = 3000


class Candidates(NamedTuple):
    """The frames of one image that reach a stage, and the last stage's belief in each."""

    frames: Frames
    objectness: np.ndarray


class Batch(NamedTuple):
    """The first frames are positive: they have an `outline`, true `boxes` and `labels`."""

    descriptors: np.ndarray
    outline: BoxCoder
    boxes: np.ndarray
    labels: np.ndarray

    def slope(self, outputs: np.ndarray) -> np.ndarray:
        """The gradient of the classes' cross-entropy and of the boxes' loss."""
        positives, slope = len(self.labels), np.zeros_like(outputs)
        slope[:TERMS, :positives] = self.outline.slope(outputs[:TERMS, :positives], self.boxes)
        slope[TERMS:] = softmax(outputs[TERMS:])
        slope[TERMS + 1 + self.labels, np.arange(positives)] -= 1
        slope[TERMS, positives:] -= 1
        return slope


class BatchSampler:
    """Draws batches. Objects have equal turns, rare classes a little more, and background the
    more the likelier the last stage found it."""

    def __init__(
        self,
        recipe: StageConfig,
        pyramids: PackedPyramids,
        truths: Sequence[Targets],
        candidates: Sequence[Candidates],
    ) -> None:
        self._recipe, self._pyramids = recipe, pyramids
        self._images = np.repeat(np.arange(len(truths)), [len(c.frames) for c in candidates])
        self._maps = np.concatenate([c.frames.maps for c in candidates])
        self._boxes = np.vstack([truth.boxes for truth in truths]).astype(np.float32)
        self._labels = np.concatenate([truth.labels for truth in truths])
        matches = (truth.match(each.frames) for truth, each in zip(truths, candidates))
        nearest, offset = map(np.concatenate, zip(*matches))
        self._objects = nearest + np.cumsum([0, *(len(t.boxes) for t in truths)])[self._images]
        self._clear = offset > _CLEAR
        objectness = np.concatenate([each.objectness for each in candidates]).astype(float)

        self._positives, self._negatives = map(np.flatnonzero, (offset < EDGE, offset >= EDGE))
        if not (len(self._positives) and len(self._negatives)):
            where = "outside" if len(self._positives) else "inside"
            raise InputError(f"the training images show nothing {where} their boxes")
        objects = self._objects[self._positives]
        share = ((_FRINGE - offset[self._positives]) / (_FRINGE - _CENTRE)).clip(0.02, 1)
        share *= np.sqrt(objectness[self._positives] + 0.02)
        share /= np.bincount(objects, share)[objects]
        self._positive_turns = np.cumsum(
            share / np.sqrt(np.bincount(self._labels))[self._labels[objects]]
        )
        self._negative_turns = np.cumsum(np.sqrt(objectness[self._negatives] + 1e-4))

    def draw(self, seed: Sequence[int], count: int, positive_share: float) -> Batch:
        """A batch that depends on the seed alone."""
        random, positives = np.random.default_rng(seed), int(count * positive_share)

        def pick(members: np.ndarray, turns: np.ndarray, count: int) -> np.ndarray:
            return members[turns.searchsorted(random.random(count) * turns[-1])]

        objects = pick(self._positives, self._positive_turns, positives)
        chosen = np.r_[objects, pick(self._negatives, self._negative_turns, count - positives)]
        noise = self._recipe.jitter * random.standard_normal((5, count), np.float32)
        stretch = np.exp(_STRETCH * np.stack([noise[0] + noise[1], noise[0]]))
        maps = _distorted(self._maps[chosen], _SHIFT * noise[2:4], _TURN * noise[4], stretch)
        maps = mirrored(maps, random.integers(4, size=count))
        layers: list[tuple[np.ndarray, ...]] = [
            (self._images[chosen], maps, np.exp(_GAIN * random.standard_normal(count)))
        ]
        if self._recipe.clutter:
            layers.append(self._clutter(random, count))
        descriptors = self._recipe.strip.describe(self._pyramids, *map(np.stack, zip(*layers)))
        true = self._objects[objects]
        return Batch(descriptors, BoxCoder(maps[:positives]), self._boxes[true], self._labels[true])

    def _clutter(self, random: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
        """Parts of other bags. Background gets them too, or they would give objects away."""
        others = random.integers(len(self._maps), size=count)
        used = self._clear[others] & (random.random(count) < self._recipe.clutter)
        shift, turn = random.normal(0, _CLUTTER_SHIFT, (2, count)), random.uniform(0, 7, count)
        maps = _distorted(self._maps[others], shift, turn, np.stack([used, used]))
        return self._images[others], maps, used * random.uniform(0, _CLUTTER_GAIN, count)


def train_stage(
    lessons: BatchSampler,
    recipe: StageConfig,
    classes: int,
    seed: Sequence[int],
    n_jobs: int,
    title: str,
) -> Stage:
    """One thread learns, while the others draw its batches."""
    sample = lessons.draw([*seed, 0], max(recipe.words, _FIRST_SAMPLE), 2 / 3).descriptors
    words = SoftWords.start(sample, recipe.dimensions, recipe.words, TERMS + 1 + classes, seed)
    seeds = [[*seed, step + 1] for step in range(max(recipe.examples // recipe.batch, 1))]
    descent = AdamW(words, len(seeds), recipe.decay)
    draw = partial(lessons.draw, count=recipe.batch, positive_share=_POSITIVE_SHARE)
    for batch in prefetched(draw, seeds, n_jobs, title):
        descent.step(words.gradients(batch.descriptors, batch.slope))
    return Stage(recipe, words)


def _distorted(
    maps: np.ndarray, shift: np.ndarray, turn: np.ndarray, stretch: np.ndarray
) -> np.ndarray:
    """Shift, turn and stretch each frame in its own axes."""
    along, across, centre = maps.T
    cos, sin = np.cos(turn), np.sin(turn)
    turned = stretch[0] * (cos * along + sin * across), stretch[1] * (cos * across - sin * along)
    return np.stack([*turned, centre + shift[0] * along + shift[1] * across], dtype=np.float32).T
