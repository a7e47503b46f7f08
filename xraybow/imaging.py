"""From raw dual-energy images to attenuation, material and pseudo-colour.

By the Beer-Lambert law a detector reads `air * exp(-a)`, where the attenuation `a` adds up along
the ray. Heavy elements stop low-energy photons far better than high-energy ones, so the ratio
`r = a_low / a_high` tells the material (Alvarez and Macovski, 1976). Thick objects harden the
beam and shrink that ratio, so it is compared with those of water and steel at the same `a_high`:

    material = (r - r_organic(a_high)) / (r_steel(a_high) - r_organic(a_high))
"""

from functools import cache

import cv2
import numpy as np

from xraybow._runtime.jit import compiled_fastmath
from xraybow._runtime.simd import log2
from xraybow.core.dual_energy import Calibration
from xraybow.core.errors import InputError

MAX_ATTENUATION = 8.0
"""Darker than this, a 12-bit detector reads nothing."""
_AIR_PERCENTILE = 98  # below filler rows and hot pixels, above the bag
_NOISE_FLOOR = 0.05  # attenuation differences this small lean to "organic"
_THICKNESS_LEVELS, _MATERIAL_LEVELS = 512, 64  # of the colour table
# How strongly each material absorbs red, green and blue in the pseudo-colour.
_RGB_ABSORPTION = {
    0.04: (0.13, 0.62, 1.70),  # orange: organic
    0.17: (0.42, 0.52, 1.75),
    0.36: (1.05, 0.42, 1.55),  # green: glass, aluminium, mixtures
    0.55: (1.70, 0.56, 0.80),
    0.78: (2.10, 0.92, 0.30),  # blue: steel and heavier
}


def attenuation(image: np.ndarray, full_scale: float | None = None) -> np.ndarray:
    """Convert a raw energy image to attenuation, `-ln(image / full_scale)`.

    Parameters
    ----------
    image : ndarray of shape (height, width)
        Detector counts, of any numeric type.
    full_scale : float, optional
        The value of air. By default it is measured, which needs 2% of the image to show empty belt.

    Returns
    -------
    ndarray of shape (height, width), float32
        Between 0 and `MAX_ATTENUATION`.

    Examples
    --------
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
    """Estimate each pixel's material from a pair of raw energy images.

    Parameters
    ----------
    low, high : ndarray of shape (height, width)
        Detector counts at the two energies.
    full_scale : float, optional
        The value of air; see `attenuation`.
    calibration : Calibration, optional
        The machine's material curves.

    Returns
    -------
    ndarray of shape (height, width), float32
        0 for organic matter and air, about 0.35 for aluminium, and 1 for steel or heavier.

    References
    ----------
    .. [1] R. Alvarez and A. Macovski, "Energy-selective reconstructions in X-ray computerised
           tomography", Physics in Medicine and Biology, 1976.
    """
    _, material = _thickness_and_material(low, high, full_scale, calibration)
    return material


def pseudo_colour(
    low: np.ndarray,
    high: np.ndarray,
    full_scale: float | None = None,
    calibration: Calibration | None = None,
) -> np.ndarray:
    """Render a pair of raw energy images as an operator's screen shows them.

    Parameters
    ----------
    low, high : ndarray of shape (height, width)
        Detector counts at the two energies.
    full_scale : float, optional
        The value of air; see `attenuation`.
    calibration : Calibration, optional
        The machine's material curves.

    Returns
    -------
    ndarray of shape (height, width, 3), uint8
        RGB: white air, orange organics, green light inorganics and blue metal.
    """
    thickness, material = _thickness_and_material(low, high, full_scale, calibration)
    rgba = np.empty(thickness.shape, np.uint32)
    _look_up_colours(thickness.reshape(-1), material.reshape(-1), _colour_table(), rgba.reshape(-1))
    return cv2.cvtColor(rgba[..., None].view(np.uint8), cv2.COLOR_RGBA2RGB)


def _thickness_and_material(
    low: np.ndarray, high: np.ndarray, full_scale: float | None, calibration: Calibration | None
) -> tuple[np.ndarray, np.ndarray]:
    require_same_shape(low, high)
    if not isinstance(calibration, Calibration | None):
        raise InputError(f"calibration must be an imaging.Calibration, not {calibration!r}")
    calibration = calibration or Calibration()
    a_low, a_high = attenuation(low, full_scale), attenuation(high, full_scale)
    thickness = cv2.addWeighted(a_low, 0.5, a_high, 0.5, 0)
    # The ratio is far noisier than the thickness, so only the ratio is smoothed.
    for image in (a_low, a_high):
        cv2.GaussianBlur(image, (3, 3), 0, dst=image)
    curves = np.array([calibration.organic, calibration.steel], np.float32)
    _overwrite_with_material(a_low.reshape(-1), a_high.reshape(-1), curves)
    return thickness, a_low


@cache
def _colour_table() -> np.ndarray:
    """Packed RGBA by (square root of thickness, material)."""
    thickness = np.linspace(0, 1, _THICKNESS_LEVELS) ** 2 * MAX_ATTENUATION
    materials = np.linspace(0, 1, _MATERIAL_LEVELS)
    knots, by_channel = list(_RGB_ABSORPTION), zip(*_RGB_ABSORPTION.values())
    absorption = np.column_stack([np.interp(materials, knots, channel) for channel in by_channel])
    # Thin things are boosted, as on an operator's screen; the noise of air is not.
    boosted = 0.95 * thickness / (thickness + 0.03) ** 0.33
    density = boosted[:, None, None] * absorption + 0.03 * thickness[:, None, None] ** 2
    table = np.zeros((_THICKNESS_LEVELS, _MATERIAL_LEVELS, 4), np.uint8)
    table[..., :3] = np.rint(255 * np.exp(-density))
    return table.view(np.uint32).reshape(-1)


@compiled_fastmath
def _negative_log(values: np.ndarray, gain: np.float32) -> None:
    darkest = np.float32(np.exp(-MAX_ATTENUATION))
    for i in range(len(values)):
        value = log2(max(values[i] * gain, darkest)) * np.float32(-np.log(2))
        values[i] = value if value > np.float32(1e-6) else np.float32(0)


@compiled_fastmath
def _overwrite_with_material(a_low: np.ndarray, a_high: np.ndarray, curves: np.ndarray) -> None:
    organic_thin, organic_thick, organic_half = curves[0]
    steel_thin, steel_thick, steel_half = curves[1]
    for i in range(len(a_low)):
        a = a_high[i]
        organic = organic_thick + (organic_thin - organic_thick) * organic_half / (organic_half + a)
        steel = steel_thick + (steel_thin - steel_thick) * steel_half / (steel_half + a)
        material = (a_low[i] - organic * a) / ((steel - organic) * a + np.float32(_NOISE_FLOOR))
        # Where the low image is black the ratio means nothing, and only metal is that dense.
        opaque = a_low[i] - np.float32(MAX_ATTENUATION - 3)
        a_low[i] = min(max(material, opaque, np.float32(0)), np.float32(1))


@compiled_fastmath
def _look_up_colours(
    thickness: np.ndarray, material: np.ndarray, table: np.ndarray, rgba: np.ndarray
) -> None:
    # Two loops, so that the arithmetic vectorises.
    for i in range(len(rgba)):
        row = np.sqrt(thickness[i] * np.float32((_THICKNESS_LEVELS - 1) ** 2 / MAX_ATTENUATION))
        column = material[i] * np.float32(_MATERIAL_LEVELS - 1) + np.float32(0.5)
        rgba[i] = np.int32(row) * np.int32(_MATERIAL_LEVELS) + np.int32(column)
    for i in range(len(rgba)):
        rgba[i] = table[rgba[i]]
