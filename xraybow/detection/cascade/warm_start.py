"""Continuing from a trained cascade, whose classes may differ."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xraybow.detection.cascade.config import BoxStageConfig, StageConfig
from xraybow.detection.cascade.model import CascadeModel
from xraybow.encoding.word_model import WordModel

_STRUCTURE = ("strip", "dimensions", "words", "part_words", "align")


class WarmStart(NamedTuple):
    """A `model` of `old_classes`, from which to learn `classes`."""

    model: CascadeModel
    old_classes: Sequence[str]
    classes: Sequence[str]

    def configs(
        self, wanted: Sequence[StageConfig | BoxStageConfig]
    ) -> list[StageConfig | BoxStageConfig]:
        """The wanted training, with the structure of the stages that the model has."""
        configs = []
        for number, config in enumerate(wanted):
            if old := self._stage(number, config):
                kept = {
                    name: getattr(old[0], name) for name in _STRUCTURE if name in config._fields
                }
                config = config._replace(**kept)
            configs.append(config)
        return configs

    def words(self, number: int, config: StageConfig | BoxStageConfig) -> WordModel | None:
        """A copy of the stage's words, if any. A new class starts as the old ones' mean."""
        if not (stage := self._stage(number, config)):
            return None
        words = copy.deepcopy(stage[1].refreshed())
        shared, of_classes = np.split(words.head.readout, [-len(self.old_classes)])
        known = dict(zip(self.old_classes, of_classes))
        rows = [known.get(label, of_classes.mean(axis=0)) for label in self.classes]
        return words._replace(head=words.head._replace(readout=np.vstack([shared, *rows])))

    def _stage(
        self, number: int, config: StageConfig | BoxStageConfig
    ) -> tuple[StageConfig | BoxStageConfig, WordModel] | None:
        if isinstance(config, BoxStageConfig):
            return self.model.box_stage
        return self.model.stages[number] if number < len(self.model.stages) else None
