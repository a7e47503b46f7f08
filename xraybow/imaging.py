"""From raw dual-energy images to attenuation, material and pseudo-colour.

A detector reads `air * exp(-a)`, where the attenuation `a` adds up along the ray. Heavy
elements stop soft photons far better than hard ones, so the ratio of low-energy to
high-energy attenuation tells the material. Thick objects harden the beam and shrink that
ratio, so it is compared with the ratios of water and steel at the same attenuation.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from xraybow._runtime.jit import compiled_fastmath
from xraybow._runtime.simd import log2
from xraybow.core.errors import InputError

MAX_ATTENUATION = 8.0
"""Darker than this, a 12-bit detector reads nothing."""
_AIR_PERCENTILE = 98  # below filler rows and hot pixels, above the bag
_NOISE_FLOOR = 0.05  # attenuation differences this small lean to "organic"
_SHADES, _HUES = 512, 64
# How strongly each material absorbs red, green and blue in the pseudo-colour.
_INKS = {
    0.04: (0.13, 0.62, 1.70),  # orange: organic
    0.17: (0.42, 0.52, 1.75),
    0.36: (1.05, 0.42, 1.55),  # green: glass, aluminium, mixtures
    0.55: (1.70, 0.56, 0.80),
    0.78: (2.10, 0.92, 0.30),  # blue: steel and heavier
}


@dataclass(frozen=True)
class Calibration:
    """The low/high attenuation ratio of two reference materials, as they thicken.

    Each is `(thin, thick, half)`: at high-energy attenuation `a` the ratio is
    `thick + (thin - thick) / (1 + a / half)`. The defaults are fitted to the physics of a
    150 kV tube and a two-layer detector.
    """

    organic: tuple[float, float, float] = (1.224, 1.064, 5.624)
    steel: tuple[float, float, float] = (2.831, 1.051, 1.041)


def attenuation(image: np.ndarray, full_scale: float | None = None) -> np.ndarray:
    """`-ln(image / full_scale)` as float32, between 0 and `MAX_ATTENUATION`.

    `full_scale` is the value of air. By default it is measured, which needs 2% of the image
    to show empty belt.

    >>> attenuation(np.array([[4000, 2000]], np.uint16), 4000).round(2)
    array([[0.  , 0.69]], dtype=float32)
    """
    image = np.asarray(image)
    if image.ndim != 2 or image.size == 0:
        raise InputError(f"an energy image must be one grey channel, not of shape {image.shape}")
    require_finite(image)
    air = air_level(image) if full_scale is None else full_scale
    if not air > 0:
        raise InputError(f"the full scale (the value of air) must be positive, not {air:g}")
    values = np.array(image, dtype=np.float32, order="C")
    _negative_log(values.reshape(-1), np.float32(1 / air))
    return values


def air_level(image: np.ndarray) -> float:
    """The value of empty belt in a raw energy image."""
    return float(np.percentile(image[::3, ::3], _AIR_PERCENTILE))


def require_finite(image: np.ndarray) -> None:
    """Refuse NaN and infinity, which would spread through every filter."""
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise InputError("the image holds NaN or infinite values")


def require_same_shape(low: np.ndarray, high: np.ndarray) -> None:
    """Refuse energy images that cannot be a pair."""
    if np.shape(low) != np.shape(high):
        raise InputError(f"low and high images differ in shape: {np.shape(low)}, {np.shape(high)}")


def material_map(
    low: np.ndarray,
    high: np.ndarray,
    full_scale: float | None = None,
    calibration: Calibration | None = None,
) -> np.ndarray:
    """Material as float32: 0 for organic (and air), about 0.35 for aluminium, 1 for steel."""
    return _decompose(low, high, full_scale, calibration)[1]


def pseudo_colour(
    low: np.ndarray,
    high: np.ndarray,
    full_scale: float | None = None,
    calibration: Calibration | None = None,
) -> np.ndarray:
    """An 8-bit RGB image: white air, orange organics, green light inorganics, blue metal."""
    thickness, material = _decompose(low, high, full_scale, calibration)
    packed = np.empty(thickness.shape, np.uint32)
    _look_up(thickness.reshape(-1), material.reshape(-1), _colour_table(), packed.reshape(-1))
    return cv2.cvtColor(packed[..., None].view(np.uint8), cv2.COLOR_RGBA2RGB)


def _decompose(
    low: np.ndarray, high: np.ndarray, full_scale: float | None, calibration: Calibration | None
) -> tuple[np.ndarray, np.ndarray]:
    require_same_shape(low, high)
    calibration = calibration or Calibration()
    soft, hard = attenuation(low, full_scale), attenuation(high, full_scale)
    thickness = cv2.addWeighted(soft, 0.5, hard, 0.5, 0)
    # The ratio is far noisier than the thickness, so only the ratio is smoothed.
    for image in (soft, hard):
        cv2.GaussianBlur(image, (3, 3), 0, dst=image)
    curves = np.array([calibration.organic, calibration.steel], np.float32)
    _overwrite_with_material(soft.reshape(-1), hard.reshape(-1), curves)
    return thickness, soft


@cache
def _colour_table() -> np.ndarray:
    """Packed RGBA by (square root of thickness, material)."""
    thickness = np.linspace(0, 1, _SHADES) ** 2 * MAX_ATTENUATION
    hues = np.linspace(0, 1, _HUES)
    inks = np.stack([np.interp(hues, list(_INKS), ink) for ink in zip(*_INKS.values())], axis=-1)
    # Thin things are boosted, as on an operator's screen; the noise of air is not.
    boosted = 0.95 * thickness / (thickness + 0.03) ** 0.33
    density = boosted[:, None, None] * inks + 0.03 * thickness[:, None, None] ** 2
    table = np.zeros((_SHADES, _HUES, 4), np.uint8)
    table[..., :3] = np.rint(255 * np.exp(-density))
    return table.view(np.uint32).reshape(-1)


@compiled_fastmath
def _negative_log(values: np.ndarray, gain: np.float32) -> None:
    darkest = np.float32(np.exp(-MAX_ATTENUATION))
    for i in range(len(values)):
        value = log2(max(values[i] * gain, darkest)) * np.float32(-np.log(2))
        values[i] = value if value > np.float32(1e-6) else np.float32(0)


@compiled_fastmath
def _overwrite_with_material(soft: np.ndarray, hard: np.ndarray, curves: np.ndarray) -> None:
    organic_thin, organic_thick, organic_half = curves[0]
    steel_thin, steel_thick, steel_half = curves[1]
    for i in range(len(soft)):
        a = hard[i]
        organic = organic_thick + (organic_thin - organic_thick) * organic_half / (organic_half + a)
        steel = steel_thick + (steel_thin - steel_thick) * steel_half / (steel_half + a)
        material = (soft[i] - organic * a) / ((steel - organic) * a + np.float32(_NOISE_FLOOR))
        # Where the low image is black the ratio means nothing, and only metal is that dense.
        opaque = soft[i] - np.float32(MAX_ATTENUATION - 3)
        soft[i] = min(max(material, opaque, np.float32(0)), np.float32(1))


@compiled_fastmath
def _look_up(
    thickness: np.ndarray, material: np.ndarray, table: np.ndarray, packed: np.ndarray
) -> None:
    for i in range(len(packed)):
        shade = np.sqrt(thickness[i] * np.float32((_SHADES - 1) ** 2 / MAX_ATTENUATION))
        hue = material[i] * np.float32(_HUES - 1) + np.float32(0.5)
        packed[i] = np.int32(shade) * np.int32(_HUES) + np.int32(hue)
    for i in range(len(packed)):
        packed[i] = table[packed[i]]
