"""Training the stages in turn, each on what the ones before it let through."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xraybow._runtime.cache import digest
from xraybow._runtime.model_files import load_model, save_model
from xraybow._runtime.parallel import parallel_map, single_threaded_libraries
from xraybow.core.scan import View
from xraybow.detection.canvas import Scales
from xraybow.detection.cascade.box_sampling import BoxSampler
from xraybow.detection.cascade.box_stage import BoxStage
from xraybow.detection.cascade.config import BoxStageConfig, StageConfig
from xraybow.detection.cascade.keypoints import KeypointDetector
from xraybow.detection.cascade.model import CascadeModel
from xraybow.detection.cascade.rescoring import nms
from xraybow.detection.cascade.sampling import BatchSampler, Candidates
from xraybow.detection.cascade.stage import Stage, Votes
from xraybow.detection.cascade.training_set import TrainingSet
from xraybow.detection.cascade.warm_start import WarmStart
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.encoding.word_model import GridLayout, WordModel
from xraybow.encoding.word_training import SHARDS, train_words

_LARGE_SET = 6000  # objects; smaller sets get fewer examples
_SHORT_TRAINING = 0.1  # fewer steps need more weight decay, down to this share of the examples
_INITIAL_SAMPLE = 1500
_PROPOSALS, _PROPOSAL_IOU = 32, 0.7  # for the box stage, from each image
_CONTINUED_RATE = 0.6


class TrainingOptions(NamedTuple):
    """`effort` scales the examples of every stage. Finished stages are kept in `checkpoints`."""

    effort: float
    seed: int
    n_jobs: int
    checkpoints: Path | None = None
    warm_start: WarmStart | None = None


def train_cascade(
    views: Sequence[View],
    classes: Sequence[str],
    configs: Sequence[StageConfig | BoxStageConfig],
    options: TrainingOptions,
) -> CascadeModel:
    """Learn from annotated views. Only the last of `configs` may be a box stage's."""
    scales = Scales.of(views, classes)
    data = TrainingSet.load(views, classes, scales, options.seed, options.n_jobs)
    keypoints = KeypointDetector.fit(scales.levels, data.pyramids, data.targets)
    trainer = _StageTrainer(data, len(classes), len(configs), options)
    voting = [config for config in configs if isinstance(config, StageConfig)]

    def for_each_image(function: Callable[[int], Any], title: str) -> list[Any]:
        return parallel_map(function, range(len(data.targets)), options.n_jobs, title)

    # The first stage learns from keypoints, and shows where the labels lie on the objects.
    candidates = for_each_image(partial(data.first_candidates, keypoints), "keypoints")
    stages = [Stage(voting[0], trainer.train(BatchSampler(voting[0], *data, candidates)))]
    del candidates
    votes = for_each_image(
        lambda image: data.survivors(stages[0], image, keypoints.detect(data.pyramids, image)[0]),
        "proposals",
    )
    label_shift = data.label_shift(votes)
    data = data.shifted(-label_shift)

    # Each later stage learns from the frames that reach it, so its background is hard.
    for config in voting[1:]:
        candidates = [Candidates(each.next_frames(config.align), each.objectness) for each in votes]
        stages.append(Stage(config, trainer.train(BatchSampler(config, *data, candidates))))
        if len(stages) < len(voting) or len(stages) == 2:
            votes = for_each_image(
                lambda image: data.survivors(stages[-1], image, candidates[image].frames),  # noqa: B023
                "proposals",
            )

    # A last voting stage makes too few mistakes on its own training images to teach the box stage.
    box_stage, last = None, configs[-1]
    if isinstance(last, BoxStageConfig):
        proposals = list(map(_proposals, votes))
        box_stage = BoxStage(last, trainer.train(BoxSampler(last, *data, proposals)))
    return CascadeModel(scales, keypoints, stages, box_stage, tuple(label_shift.tolist()))


def _proposals(votes: Votes) -> ScoredBoxes:
    best = nms(votes.boxes, votes.objectness, _PROPOSAL_IOU, _PROPOSALS)[0]
    return ScoredBoxes(votes.boxes[best], votes.objectness[best])


class _StageTrainer:
    """Trains the words of one stage after another, or reads them from their checkpoints."""

    def __init__(
        self, data: TrainingSet, n_classes: int, n_stages: int, options: TrainingOptions
    ) -> None:
        self._n_classes, self._n_stages, self._options = n_classes, n_stages, options
        objects = sum(len(each.boxes) for each in data.targets)
        self._share = options.effort * min(objects / _LARGE_SET, 1) ** 0.5
        self._number, self._fingerprint = 0, digest(data.checksum(), self._share, options.seed)

    def train(self, sampler: BatchSampler | BoxSampler) -> WordModel:
        config, options = sampler.config, self._options
        self._number += 1
        start = options.warm_start and options.warm_start.words(self._number - 1, config)
        earlier = [zlib.crc32(array.tobytes()) for array in start.parameters()] if start else None
        self._fingerprint = digest(self._fingerprint, config, self._n_classes, earlier)
        name = f"stage-{self._number}-{self._fingerprint[:12]}.zip"
        checkpoint = options.checkpoints and options.checkpoints / name
        if checkpoint and checkpoint.exists():
            return load_model(checkpoint)
        seed = (options.seed, self._number)
        words = train_words(
            start or self._initial_words(sampler, np.random.default_rng(seed)),
            partial(sampler.sample, config.batch // SHARDS),
            steps=max(round(config.examples * self._share / config.batch), 1),
            weight_decay=config.decay / max(self._share, _SHORT_TRAINING) ** 0.5,
            seed=seed,
            rate=_CONTINUED_RATE if start else 1,
            n_jobs=options.n_jobs,
            title=f"stage {self._number} of {self._n_stages}",
        )
        if checkpoint:
            save_model(words, checkpoint)
        return words

    def _initial_words(
        self, sampler: BatchSampler | BoxSampler, rng: np.random.Generator
    ) -> WordModel:
        config, strip = sampler.config, sampler.config.strip
        with single_threaded_libraries():
            return WordModel.initial(
                sampler.sample(max(config.words, _INITIAL_SAMPLE), rng),
                GridLayout(strip.across.cells, strip.along.cells, strip.largest_values()),
                config.part_words,
                config.dimensions,
                config.words,
                sampler.n_box_outputs + 1 + self._n_classes,
                rng,
            )
