"""Tuning a `WordModel` by stochastic gradient descent."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np

from xraybow._runtime.parallel import progress, single_threaded_libraries
from xraybow.encoding.optimiser import Optimiser
from xraybow.encoding.word_model import Batch, WordModel


def train_words(
    model: WordModel,
    sample: Callable[[int, np.random.Generator], Batch],
    batch: int,
    steps: int,
    weight_decay: float,
    seed: Sequence[int],
    continued: bool = False,
    n_jobs: int = -1,
    title: str | None = None,
) -> WordModel:
    """Tune `model` in place. One that is `continued` keeps close to what it has learned.

    Each step's `batch` is drawn in two halves, whatever the number of threads, so that results
    never vary.
    """
    optimiser = Optimiser(model, steps, weight_decay, continued)
    threaded = joblib.effective_n_jobs(n_jobs) > 1

    def half_gradients(step: int, half: int) -> list[np.ndarray]:
        return model.gradients(sample(batch // 2, np.random.default_rng([*seed, step, half])))

    with (
        single_threaded_libraries(),
        ThreadPoolExecutor(1) as helper,
        progress(title, steps) as bar,
    ):
        for step in range(steps):
            pending = helper.submit(half_gradients, step, 1) if threaded else None
            first = half_gradients(step, 0)
            optimiser.step(first, pending.result() if pending else half_gradients(step, 1))
            model = model.refreshed()
            bar.update()
    return model
