"""Learning from the labels of whole sets of examples (Dietterich et al., 1997).

A set holds a class if any of its examples shows it. Its log-odds are the log-mean-exp of those of
a few examples drawn from it, a smooth maximum (Pinheiro and Collobert, 2015). So the gradient goes
to the examples that speak most for the class. Sets of one give ordinary logistic regression.
"""

from functools import partial

import numpy as np
import scipy

from xraybow.encoding.word_model import LossGradient

_MOST_DRAWN = 32  # from each set
_POSITIVE_SHARE = 0.5


class LabelledSets:
    """Sets of these `sizes`, whose examples are numbered end to end and drawn by their `weights`.

    `holds` is `(sets, classes)`: 1, 0, or NaN where it is not known.
    """

    def __init__(
        self, sizes: np.ndarray, holds: np.ndarray, weights: np.ndarray | None = None
    ) -> None:
        cdf = np.cumsum(np.ones(sizes.sum()) if weights is None else weights, dtype=float)
        self._cdf, self._stops = np.r_[0, cdf], np.cumsum(sizes)[sizes > 0]
        self._starts, self._holds = self._stops - sizes[sizes > 0], holds[sizes > 0]
        self._drawn = int(min(sizes.max(), _MOST_DRAWN))
        # Half of the draws are even over the sets, and half are even over the classes.
        positive = self._holds == 1
        by_class = (positive / positive.sum(axis=0).clip(1)).sum(axis=1) / holds.shape[1]
        self._set_cdf = np.cumsum(
            _POSITIVE_SHARE * by_class + (1 - _POSITIVE_SHARE) / len(by_class)
        )

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, LossGradient]:
        """At least `count` examples, and the loss's gradient for their `(classes, n)` log-odds."""
        sets = self._set_cdf.searchsorted(rng.random(-(-count // self._drawn)) * self._set_cdf[-1])
        starts, stops = self._starts[sets, None], self._stops[sets, None]
        low, high = self._cdf[starts], self._cdf[stops]
        drawn = self._cdf.searchsorted(low + rng.random((len(sets), self._drawn)) * (high - low))
        examples = (drawn - 1).clip(starts, stops - 1)
        return examples.reshape(-1), partial(_loss_gradient, self._holds[sets].T)


def _loss_gradient(holds: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Of the binary cross-entropy of each class and set."""
    by_set = log_odds.reshape(*holds.shape, -1)
    peak = by_set.max(axis=2, keepdims=True)
    odds = np.exp(np.maximum(by_set - peak, -30))  # denormals are slow
    probabilities = scipy.special.expit(peak + np.log(odds.mean(axis=2, keepdims=True)))
    errors = np.nan_to_num(probabilities - holds[..., None]).astype(log_odds.dtype)
    return (errors * odds / odds.sum(axis=2, keepdims=True)).reshape(log_odds.shape)
