"""Batches for a voting stage where only whole views are labelled. Its votes then have no box."""

from collections.abc import Sequence

import numpy as np

from xraybow.encoding.multiple_instance import LabelledSets
from xraybow.encoding.voting.augmentation import Augmenter, jittered
from xraybow.encoding.voting.box_coder import BOX_TERMS
from xraybow.encoding.voting.config import StageConfig
from xraybow.encoding.voting.sampling import Candidates
from xraybow.encoding.voting.stage import log_scales
from xraybow.encoding.voting.targets import Targets
from xraybow.encoding.word_model import Batch
from xraybow.features.packed_pyramids import PackedPyramids


class ViewSampler:
    """Draws views, and their frames the more often the likelier the last stage found them."""

    n_box_outputs = BOX_TERMS

    def __init__(
        self,
        config: StageConfig,
        pyramids: PackedPyramids,
        targets: Sequence[Targets],
        candidates: Sequence[Candidates],
    ) -> None:
        frames = [each.frames for each in candidates]
        sizes = np.array(list(map(len, frames)))
        self.config, self._augmenter = config, Augmenter(pyramids, targets, frames)
        self._images = np.repeat(np.arange(len(targets), dtype=np.int32), sizes)
        self._maps = np.concatenate([each.maps for each in frames])
        weights = np.sqrt(np.concatenate([each.objectness for each in candidates]) + 1e-4)
        self._views = LabelledSets(sizes, np.array([each.holds for each in targets]), weights)

    def sample(self, count: int, rng: np.random.Generator) -> Batch:
        config, (chosen, grad_log_odds) = self.config, self._views.draw(count, rng)
        images, maps = self._images[chosen], jittered(self._maps[chosen], config, rng)
        descriptors = self._augmenter.describe(config.strip, images, maps, config.clutter, rng)

        def loss_gradient(outputs: np.ndarray) -> np.ndarray:
            """The background's output stays 0, so the classes' are their log-odds."""
            gradient = np.zeros_like(outputs)
            gradient[BOX_TERMS + 1 :] = grad_log_odds(outputs[BOX_TERMS + 1 :])
            return gradient

        return Batch(descriptors, log_scales(self._maps[chosen]), loss_gradient)
