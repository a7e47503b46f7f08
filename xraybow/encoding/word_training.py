"""Tuning a `WordModel` by stochastic gradient descent."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np

from xraybow._runtime.parallel import progress, single_threaded_libraries
from xraybow.encoding.optimiser import Optimiser
from xraybow.encoding.word_model import Batch, WordModel

SHARDS = 2
"""A batch is drawn in this many parts, whatever the number of threads, so results never vary."""


def train_words(
    model: WordModel,
    sample: Callable[[np.random.Generator], Batch],
    steps: int,
    weight_decay: float,
    seed: Sequence[int],
    rate: float = 1.0,
    n_jobs: int = -1,
    title: str | None = None,
) -> WordModel:
    """Tune `model` in place. Each step learns from `SHARDS` calls of `sample`.

    `rate` scales the learning rates.
    """
    optimiser = Optimiser(model, steps, rate, weight_decay)
    threaded = joblib.effective_n_jobs(n_jobs) > 1

    def shard_gradients(step: int, shard: int) -> list[np.ndarray]:
        return model.gradients(sample(np.random.default_rng([*seed, step, shard])))

    with (
        single_threaded_libraries(),
        ThreadPoolExecutor(1) as helper,
        progress(title, steps) as bar,
    ):
        for step in range(steps):
            pending = helper.submit(shard_gradients, step, 1) if threaded else None
            first = shard_gradients(step, 0)
            optimiser.step(first, pending.result() if pending else shard_gradients(step, 1))
            model = model.refreshed()
            bar.update()
    return model
