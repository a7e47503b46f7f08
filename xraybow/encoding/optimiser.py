"""How a `WordModel` follows its gradients.

The part words take orthogonalised momentum (Muon; Jordan et al., 2024), which makes up for how
strongly neighbouring cells correlate. The rest take AdamW (Loshchilov and Hutter, 2019).
"""

import numpy as np

from xraybow._runtime.jit import compiled_fastmath
from xraybow.encoding.word_model import WordModel

_HEAD_RATES = (0.05, 0.05, 0.2)  # of the projection, the soft words and the readout
_PART_RATES = (0.05, 0.02)  # of a level's words and bias
_CONTINUED_RATE = 0.6
_WARM_UP = 0.04
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 4


class Optimiser:
    """Updates a model's own arrays. Its rate rises briefly, and falls to 0 at the last step.

    The weights of a model that is `continued` decay towards their start, not towards 0, which
    would erase what it knew (L2-SP; Li et al., 2018).
    """

    def __init__(self, model: WordModel, steps: int, weight_decay: float, continued: bool) -> None:
        self._model, self._steps, self._taken = model, steps, 0
        self._rate, self._weight_decay = _CONTINUED_RATE if continued else 1, weight_decay
        self._starts = [array.copy() for array in model.parameters()] if continued else []
        self._moments = [np.zeros((2, array.size), np.float32) for array in model.parameters()]

    def step(self, first: list[np.ndarray], second: list[np.ndarray]) -> None:
        """Follow the sum of two lists of gradients."""
        model = self._model
        self._taken += 1
        done = self._taken / (self._steps + 1)
        schedule = self._rate * min(done / _WARM_UP, 1 - done)
        bias_correction = np.sqrt(1 - 0.99**self._taken) / (1 - 0.9**self._taken)
        keep = np.float32(1 - self._weight_decay * schedule)
        rates = _HEAD_RATES + _PART_RATES * len(model.parts)
        for k, (array, moments) in enumerate(zip(model.parameters(), self._moments)):
            rate = rates[k] * schedule
            if any(array is level.words for level in model.parts):
                gradient, momentum = first[k] + second[k], moments[0].reshape(array.shape)
                momentum += 0.1 * (gradient - momentum)
                array *= keep
                array -= np.float32(rate) * _orthogonalised(0.9 * momentum + 0.1 * gradient)
            else:
                step = np.float32(rate * bias_correction / np.sqrt(array.shape[-1]))
                flat = (each.reshape(-1) for each in (array, first[k], second[k]))
                _adam_update(*flat, *moments, step, keep)
        for array, start in zip(model.parameters(), self._starts):
            array += (1 - keep) * start
        words = model.head.words
        words /= np.sqrt(np.einsum("ij,ij->i", words, words))[:, None] + np.float32(1e-12)


def _orthogonalised(matrix: np.ndarray) -> np.ndarray:
    """With every singular value near 1. The iteration runs on the small Gram matrix alone."""
    matrix = matrix / (np.linalg.norm(matrix) + np.float32(1e-12))
    gram, (a, b, c) = matrix @ matrix.T, _NEWTON_SCHULZ
    transform = identity = np.eye(len(gram), dtype=np.float32)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        factor = a * identity + b * gram + c * (gram @ gram)
        transform, gram = factor @ transform, factor @ gram @ factor
    return transform @ matrix


@compiled_fastmath
def _adam_update(
    values: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rate: np.float32,
    keep: np.float32,
) -> None:
    for i in range(len(values)):
        gradient = first[i] + second[i] + np.float32(1e-12)  # denormals are slow
        mean[i] += np.float32(0.1) * (gradient - mean[i])
        square[i] += np.float32(0.01) * (gradient * gradient + np.float32(1e-16) - square[i])
        values[i] = keep * values[i] - rate * mean[i] / np.sqrt(square[i])
