"""Every detector and sampler by name, with the steps that they share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xraybow.core.errors import InputError, choose
from xraybow.features import corners, samplers
from xraybow.features.adaptation import adapt_affine, orient
from xraybow.features.frames import Frames
from xraybow.features.picture import Picture, as_picture


class Detector(NamedTuple):
    """`find` returns frames and, where some are better than others, their strengths."""

    find: Callable[..., tuple[Frames, np.ndarray | None]]
    dense: bool = False
    affine: bool = False


DETECTORS = {
    "harris": Detector(corners.harris),
    "harris-laplace": Detector(corners.harris_laplace),
    "harris-affine": Detector(corners.harris_laplace, affine=True),
    "hessian-laplace": Detector(corners.hessian_laplace),
    "hessian-affine": Detector(corners.hessian_laplace, affine=True),
    "super": Detector(samplers.superpixels, dense=True),
    "hedge": Detector(samplers.edge_points, dense=True),
    "grid": Detector(samplers.grid, dense=True),
}
# The paper's abbreviations.
DETECTORS |= {
    "har": DETECTORS["harris"],
    "harlap": DETECTORS["harris-laplace"],
    "haraff": DETECTORS["harris-affine"],
    "heslap": DETECTORS["hessian-laplace"],
    "hesaff": DETECTORS["hessian-affine"],
}


def detect(
    image: np.ndarray | Picture,
    detector: str = "hessian-laplace",
    *,
    max_points: int | None = None,
    oriented: bool = True,
    threshold: float | None = None,
    spacing: float | None = None,
    full_scale: float | None = None,
) -> Frames:
    """Find frames. None falls on empty belt, so a blank image gives none.

    Parameters
    ----------
    image : grey, RGB or RGBA of any numeric type, or a `Picture`.
    detector : `harris`, `harris-laplace`, `harris-affine`, `hessian-laplace` or
        `hessian-affine`; or one of the samplers `super`, `hedge` and `grid`.
    max_points : keep only the strongest, or for `super` and `grid` an even selection.
    oriented : turn each frame to its dominant gradient.
    threshold : for detectors, the least response, as a share of the image's contrast.
    spacing : for samplers, the distance between points in pixels.
    full_scale : the value of white in `image`; see `Picture`.

    >>> y, x = np.mgrid[:64, :64]
    >>> blob = 1 - 0.8 * np.exp(-((x - 40) ** 2 + (y - 20) ** 2) / (2 * 4**2))
    >>> frames = detect(blob, "hessian-laplace", max_points=1)
    >>> frames.xy.round().tolist(), frames.scale.round().tolist()
    ([[40.0, 20.0]], [4.0])
    """
    method = choose("detector", detector, DETECTORS)
    setting, other = (spacing, threshold) if method.dense else (threshold, spacing)
    if other is not None:
        raise InputError(f"{detector} takes {'spacing' if method.dense else 'threshold'} instead")
    if max_points is not None and max_points < 0:
        raise InputError(f"max_points cannot be negative, and is {max_points}")
    picture = as_picture(image, full_scale)
    frames, strengths = method.find(picture) if setting is None else method.find(picture, setting)
    kept = np.flatnonzero(picture.shows_something(frames.xy))
    if max_points is not None and len(kept) > max_points:
        if strengths is None:
            kept = kept[np.linspace(0, len(kept) - 1, max_points).astype(np.intp)]
        else:
            kept = kept[np.sort(np.argsort(-strengths[kept], kind="stable")[:max_points])]
    frames = adapt_affine(picture, frames[kept]) if method.affine else frames[kept]
    return orient(picture, frames) if oriented else frames
