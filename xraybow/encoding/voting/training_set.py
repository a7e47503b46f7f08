"""The training views on their canvases, and what each stage passes on to the next."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from xraybow._runtime.parallel import parallel_stream
from xraybow.core import boxes
from xraybow.core.scan import View
from xraybow.encoding.voting.canvas import Scales, canvas
from xraybow.encoding.voting.keypoints import KeypointDetector
from xraybow.encoding.voting.sampling import Candidates
from xraybow.encoding.voting.stage import Stage, Votes
from xraybow.encoding.voting.targets import EDGE, Targets
from xraybow.features import Frames
from xraybow.features.packed_pyramids import PackedPyramids

_BACKGROUND_FRAMES, _OBJECT_FRAMES = 2_000_000, 8_000_000  # for the first stage, in all
_MOST_SURVIVORS = 2_000_000
_RESCUED, _RESCUE_OFFSET = 4, 0.3
_MATCHED_IOU = 0.4
_SHIFT_PRIOR = 2.0  # the spread of the label shifts to expect, in canvas pixels


class TrainingSet(NamedTuple):
    """`targets[i]` are the objects of image `i` in `pyramids`."""

    pyramids: PackedPyramids
    targets: list[Targets]

    @classmethod
    def load(
        cls,
        views: Sequence[View],
        classes: Sequence[str],
        scales: Scales,
        memory: int,
        seed: int,
        n_jobs: int,
    ) -> TrainingSet:
        """As many of the views as fit in `memory` bytes on their canvases."""
        views, targets = _rare_classes_first(views, seed), []
        canvases = parallel_stream(partial(canvas, scales=scales), views, n_jobs, "reading", True)

        def pyramids() -> Iterator[list[np.ndarray]]:
            for view, (pyramid, placement) in zip(views, canvases):
                targets.append(Targets.of(view, classes, placement))
                yield pyramid

        return cls(PackedPyramids.of(pyramids(), memory), targets)

    def checksum(self) -> int:
        labels = b"".join(array.tobytes() for each in self.targets for array in each)
        return zlib.crc32(self.pyramids.pixels.data, zlib.crc32(labels))

    def first_candidates(self, keypoints: KeypointDetector, image: int) -> Candidates:
        """The frames on objects, as far as memory allows, and an even sample of the rest."""
        frames, targets = keypoints.detect(self.pyramids, image)[0], self.targets[image]
        nearest, offset = targets.match(frames)
        frames_of_object = np.bincount(nearest, offset < EDGE)[nearest].clip(1)
        room = _OBJECT_FRAMES / len(self.targets) / max(len(targets.boxes), 1)
        background_share = min(_BACKGROUND_FRAMES / len(self.targets) / max(len(frames), 1), 1)
        shares = np.where(offset < EDGE, room / frames_of_object, background_share)
        frames = frames[np.random.default_rng(image).random(len(frames)) < shares]
        # The sampler takes the root of this, so busy images keep their weight.
        return Candidates(frames, np.full(len(frames), background_share**-2, np.float32))

    def salient_candidates(self, keypoints: KeypointDetector, image: int) -> Candidates:
        """Where there are no boxes: threats are dense, so the most salient frames count most."""
        frames, salience = keypoints.detect(self.pyramids, image)
        best = np.argsort(-salience, kind="stable")[: _BACKGROUND_FRAMES // len(self.targets) + 1]
        return Candidates(frames[best], (salience[best] / salience.max(initial=1)) ** 4)

    def survivors(self, stage: Stage, image: int, frames: Frames) -> Votes:
        """The votes that the stage passes on, and each object's best few even if it does not."""
        # A stage knows its own training images, so far fewer of their frames would pass.
        keep = np.clip(
            _MOST_SURVIVORS // len(self.targets), stage.config.keep, 2 * stage.config.keep
        )
        lenient = stage.config._replace(min_objectness=0, keep=int(keep))
        votes, kept = stage._replace(config=lenient).vote(self.pyramids, image, frames)
        (nearest, offset), objectness = self.targets[image].match(frames), votes.objectness
        central = np.flatnonzero(offset < _RESCUE_OFFSET)
        central = central[np.lexsort([-objectness[central], nearest[central]])]
        ranks = np.arange(len(central)) - nearest[central].searchsorted(nearest[central])
        return votes.take(np.union1d(kept, central[ranks < _RESCUED]))

    def label_shift(self, votes: Sequence[Votes]) -> np.ndarray:
        """How far the labels lie from their objects, in x and y.

        A stage that learns from mirrored frames cannot prefer a side, so its mean error shows it.
        """
        errors = [np.zeros(2)]
        for targets, own in zip(self.targets, votes):
            centres = boxes.centres(own.boxes)
            for box in targets.boxes:
                weights = own.objectness * (boxes.iou(own.boxes, box) > _MATCHED_IOU)
                if weights.any():
                    errors.append(boxes.centres(box) - np.average(centres, 0, weights))
        median_variance = np.pi / 2 * np.var(errors, axis=0) / len(errors)
        return np.median(errors, axis=0) * _SHIFT_PRIOR**2 / (_SHIFT_PRIOR**2 + median_variance)

    def shifted(self, shift: np.ndarray) -> TrainingSet:
        """With every true box moved."""
        moved = [each._replace(boxes=each.boxes + np.tile(shift, 2)) for each in self.targets]
        return self._replace(targets=moved)


def _rare_classes_first(views: Sequence[View], seed: int) -> list[View]:
    """Shuffled, with the classes taking turns, so that a rare one never falls off the end."""
    counts = Counter(item.label for view in views for item in view.objects or ())
    taken: Counter[str] = Counter()

    def rank_in_class(view: View) -> int:
        labels = (item.label for item in view.objects or ())
        rarest = min(labels, key=counts.__getitem__, default="")
        taken[rarest] += 1
        return taken[rarest]

    order = np.random.default_rng(seed).permutation(len(views))
    return sorted((views[i] for i in order), key=rank_in_class)
