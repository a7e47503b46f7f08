"""The tube, the materials and the two-layer detector.

Over 20-150 keV any material's attenuation is close to a mixture of two others' (Alvarez and
Macovski, 1976). So a ray is summed up by two numbers, its attenuation at a soft and at a
hard reference energy, and the detector's polychromatic response is a table over those two:

    signal = sum_E spectrum(E) exp(-soft * basis_soft(E) - hard * basis_hard(E))
"""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

import cv2
import numpy as np

from xraybow._runtime.jit import compiled_fastmath

FULL_SCALE = 16000
"""What both detector layers read in air."""
_TUBE_FILTER_MM = 0.15  # copper
_FRONT_LAYER_MM = 0.5  # zinc selenide
_LAYER_FILTER_MM = 0.4  # copper
_REAR_LAYER_MM = 4.0  # caesium iodide
_PHOTONS = 40_000  # per pixel and layer, in air
_ELECTRONIC_NOISE = 3.0  # in counts
_BLUR_PIXELS = 0.7  # focal spot and crosstalk
_REFERENCE_ROWS = [8, 17]  # of the table: 52 and 88 keV
_MAX_ATTENUATION, _N_ATTENUATIONS = 14.0, 384
_RATIO_RANGE, _N_RATIOS = (1.1, 4.1), 96


@cache
def table() -> np.ndarray:
    """By energy: `kev`, the tube's `photons`, and each material's attenuation per millimetre."""
    with (files(__package__) / "physics.csv").open() as file:
        return np.genfromtxt(file, delimiter=",", names=True)


@cache
def layer_spectra() -> np.ndarray:
    """How much each energy contributes to the front and the rear layer in air: `(2, n)`."""
    mu = table()
    beam = mu["photons"] * mu["kev"] * np.exp(-_TUBE_FILTER_MM * mu["copper"])
    passed = np.exp(-_FRONT_LAYER_MM * mu["zinc_selenide"])
    stopped = 1 - np.exp(-_REAR_LAYER_MM * mu["caesium_iodide"])
    rear = passed * np.exp(-_LAYER_FILTER_MM * mu["copper"]) * stopped
    spectra = beam * np.array([1 - passed, rear])
    return spectra / spectra.sum(axis=1, keepdims=True)


def _basis() -> np.ndarray:
    """Two attenuation curves, each 1 at one reference energy and 0 at the other: `(n, 2)`."""
    curves = np.column_stack([table()["polyethylene"], table()["steel"]])
    return curves @ np.linalg.inv(curves[_REFERENCE_ROWS])


@cache
def coefficients(material: str) -> tuple[float, float]:
    """A material's attenuation per millimetre, at the soft and the hard reference energy."""
    mu = table()[material]
    weight = np.sqrt(layer_spectra().sum(axis=0)) / mu
    soft, hard = np.linalg.lstsq(_basis() * weight[:, None], mu * weight)[0]
    return float(soft), float(hard)


@cache
def _response() -> np.ndarray:
    """Both layers' transmission by (square root of hard attenuation, soft/hard ratio)."""
    hard = np.linspace(0, 1, _N_ATTENUATIONS) ** 2 * _MAX_ATTENUATION
    per_hard = np.outer(np.linspace(*_RATIO_RANGE, _N_RATIOS), _basis()[:, 0]) + _basis()[:, 1]
    transmitted = np.exp(-hard[:, None, None] * per_hard.clip(0))
    return np.array([transmitted @ spectrum for spectrum in layer_spectra()], np.float32)


def transmission(soft: np.ndarray, hard: np.ndarray) -> Iterator[np.ndarray]:
    """The noiseless low and high signal, as fractions of air. Overwrites its input."""
    _overwrite_with_table_position(soft.reshape(-1), hard.reshape(-1))
    for layer in _response():
        yield cv2.remap(layer, soft, hard, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def expose(soft: np.ndarray, hard: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The 16-bit low and high images of these rays, with blur and photon noise."""
    low, high = counts = np.empty((2, *soft.shape), np.uint16)
    for layer, signal in enumerate(transmission(soft, hard)):
        cv2.GaussianBlur(signal, (5, 5), _BLUR_PIXELS, dst=signal)
        layer_seed = np.uint32((seed + layer * signal.size) % 2**32)
        _add_noise(signal.reshape(-1), layer_seed, counts[layer].reshape(-1))
    return low, high


@compiled_fastmath
def _overwrite_with_table_position(soft: np.ndarray, hard: np.ndarray) -> None:
    first, last = _RATIO_RANGE
    for i in range(len(soft)):
        attenuation = max(hard[i], np.float32(1e-9))
        ratio = min(max(soft[i] / attenuation, np.float32(first)), np.float32(last))
        soft[i] = (ratio - np.float32(first)) * np.float32((_N_RATIOS - 1) / (last - first))
        hard[i] = np.sqrt(attenuation * np.float32((_N_ATTENUATIONS - 1) ** 2 / _MAX_ATTENUATION))


@compiled_fastmath
def _add_noise(signal: np.ndarray, seed: np.uint32, counts: np.ndarray) -> None:
    u32 = np.uint32
    for i in range(len(signal)):
        # The sum of a hash's four bytes is near enough normal and, unlike a generator, vectorises.
        bits = u32((u32(i) + seed) * u32(0x9E3779B1))
        bits = u32((bits ^ (bits >> u32(15))) * u32(0x85EBCA6B))
        bits = u32((bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))
        bits = u32(bits ^ (bits >> u32(16)))
        pairs = u32((bits & u32(0xFF00FF)) + ((bits >> u32(8)) & u32(0xFF00FF)))
        total = np.int32((pairs & u32(0xFFFF)) + (pairs >> u32(16)))
        normal = (np.float32(total) - np.float32(510)) * np.float32(1 / 147.8)
        mean = signal[i] * np.float32(FULL_SCALE)
        variance = mean * np.float32(FULL_SCALE / _PHOTONS) + np.float32(_ELECTRONIC_NOISE**2)
        counts[i] = np.int32(max(mean + normal * np.sqrt(variance), np.float32(0)))
