"""Training stages in turn, each on what the ones before it let through."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from xraybow._runtime.cache import digest, fingerprint
from xraybow._runtime.model_files import load_model, save_model
from xraybow._runtime.parallel import parallel_map, single_threaded_libraries
from xraybow.core.scan import View
from xraybow.encoding.voting.canvas import Scales
from xraybow.encoding.voting.config import LARGE_SET, StageConfig
from xraybow.encoding.voting.keypoints import KeypointDetector
from xraybow.encoding.voting.sampling import BatchSampler, Candidates
from xraybow.encoding.voting.stage import Stage, Votes
from xraybow.encoding.voting.training_set import TrainingSet
from xraybow.encoding.voting.view_sampling import ViewSampler
from xraybow.encoding.word_model import Batch, GridLayout, WordModel
from xraybow.encoding.word_training import train_words

_SHORT_TRAINING = 0.1  # fewer steps need more weight decay, down to this share of the examples
_INITIAL_SAMPLE, _INITIAL_SAMPLE_PER_WORD = 1500, 3


class TrainingOptions(NamedTuple):
    """`effort` scales the examples of every stage, and `memory` bounds the images' bytes.

    Finished stages are kept in `checkpoints`. `start` may give the words from which a stage
    starts, by its index and its settings.
    """

    effort: float
    memory: int
    seed: int
    n_jobs: int
    checkpoints: Path | None = None
    start: Callable[[int, Any], WordModel | None] | None = None


class Sampler(Protocol):
    """A stage's training examples."""

    n_box_outputs: int

    def sample(self, count: int, rng: np.random.Generator) -> Batch: ...


class StageTrainer:
    """Adds one of `n_stages` after another, or reads it from its checkpoint.

    Unless `from_boxes`, the stages learn from the labels of whole views.
    """

    def __init__(
        self,
        views: Sequence[View],
        classes: Sequence[str],
        scales: Scales,
        n_stages: int,
        options: TrainingOptions,
        from_boxes: bool = True,
    ) -> None:
        self._n_classes, self._n_stages, self._options = len(classes), n_stages, options
        self._from_boxes = from_boxes
        self.data = TrainingSet.load(
            views, classes, scales, options.memory, options.seed, options.n_jobs
        )
        self.keypoints = KeypointDetector.fit(scales.levels, *self.data)
        self.stages: list[Stage] = []
        self.label_shift = np.zeros(2)
        self._candidates: list[Candidates] = []
        self._votes: list[Votes] | None = None
        self._objects = sum(max(len(t.boxes), np.nansum(t.holds)) for t in self.data.targets)
        checksum = self.data.checksum() if options.checkpoints else None
        self._number, self._fingerprint = 0, digest(checksum, options.effort, options.seed)

    def add_stage(self, config: StageConfig) -> None:
        """A later stage learns from the frames that reach it, so its background is hard."""
        if self.stages:
            votes = self.votes()
            self._candidates = [
                Candidates(v.next_frames(config.align), v.objectness) for v in votes
            ]
        else:
            draw = self.data.first_candidates if self._from_boxes else self.data.salient_candidates
            self._candidates = self._for_each_image(partial(draw, self.keypoints), "keypoints")
        kind = BatchSampler if self._from_boxes else ViewSampler
        words = self.train(config, partial(kind, config, *self.data, self._candidates))
        self.stages.append(Stage(config, words))
        self._votes = None
        if len(self.stages) == 1:
            self._candidates = []
            self.label_shift = self.data.label_shift(self.votes())
            self.data = self.data.shifted(-self.label_shift)

    def votes(self) -> list[Votes]:
        """What the last stage passes on in each image."""

        def survivors(image: int) -> Votes:
            if self._candidates:
                frames = self._candidates[image].frames
            else:  # all the keypoints of all the images would not fit in memory
                frames = self.keypoints.detect(self.data.pyramids, image)[0]
            return self.data.survivors(self.stages[-1], image, frames)

        if self._votes is None:
            self._votes = self._for_each_image(survivors, "proposals")
        return self._votes

    def train(self, config: Any, make_sampler: Callable[[], Sampler]) -> WordModel:
        """The words of the next stage, whose `config` has the fields of a `StageConfig` on them."""
        options, start = self._options, None
        if options.start:
            start = options.start(self._number, config)
        self._number += 1
        self._fingerprint = digest(self._fingerprint, config, self._n_classes, fingerprint(start))
        name = f"stage-{self._number}-{self._fingerprint[:12]}.zip"
        checkpoint = options.checkpoints and options.checkpoints / name
        if checkpoint and checkpoint.exists():
            return load_model(checkpoint)
        seed, sampler = (options.seed, self._number), make_sampler()
        share = options.effort * min(self._objects / config.large_set, 1) ** config.growth
        length = options.effort * min(self._objects / LARGE_SET, 1) ** 0.5
        words = train_words(
            start or self._initial_words(config, sampler, np.random.default_rng(seed)),
            sampler.sample,
            config.batch,
            steps=max(round(config.examples * share / config.batch), 1),
            weight_decay=config.decay / max(length, _SHORT_TRAINING) ** 0.5,
            seed=seed,
            continued=start is not None,
            n_jobs=options.n_jobs,
            title=f"stage {self._number} of {self._n_stages}",
        )
        if checkpoint:
            save_model(words, checkpoint)
        return words

    def _initial_words(self, config: Any, sampler: Sampler, rng: np.random.Generator) -> WordModel:
        strip = config.strip
        with single_threaded_libraries():
            return WordModel.initial(
                sampler.sample(max(_INITIAL_SAMPLE_PER_WORD * config.words, _INITIAL_SAMPLE), rng),
                GridLayout(strip.across.cells, strip.along.cells, strip.largest_values()),
                config.part_words,
                config.dimensions,
                config.words,
                sampler.n_box_outputs + 1 + self._n_classes,
                rng,
            )

    def _for_each_image(self, function: Callable[[int], Any], title: str) -> list[Any]:
        return parallel_map(function, range(len(self.data.targets)), self._options.n_jobs, title)
