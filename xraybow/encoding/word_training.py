"""Tuning a `WordModel` by stochastic gradient descent."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import joblib
import numpy as np

from xraybow._runtime.parallel import progress, single_threaded_libraries
from xraybow.encoding.optimiser import Optimiser
from xraybow.encoding.word_model import Batch, WordModel

_HALVES = 2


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
    with (
        single_threaded_libraries(),
        ThreadPoolExecutor(min(joblib.effective_n_jobs(n_jobs), _HALVES)) as pool,
        progress(title, steps) as bar,
    ):

        def start_drawing(step: int) -> list[Future[Batch]]:
            generators = (np.random.default_rng([*seed, step, half]) for half in range(_HALVES))
            return [pool.submit(sample, batch // _HALVES, rng) for rng in generators]

        def gradients_of(model: WordModel, half: Future[Batch]) -> list[np.ndarray]:
            return model.gradients(half.result())

        halves = start_drawing(0)
        for step in range(steps):
            gradients = [pool.submit(gradients_of, model, half) for half in halves]
            # Examples do not depend on the model, so the next are drawn while it is updated.
            halves = start_drawing(step + 1)
            optimiser.step(*(each.result() for each in gradients))
            model = model.refreshed()
            bar.update()
    return model
