"""Keypoint detectors and dense samplers by name. A new one is an entry in `DETECTORS`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xraybow.core.errors import InputError, choose
from xraybow.features import harris_hessian, samplers
from xraybow.features.affine_adaptation import adapt_affine
from xraybow.features.frames import Frames
from xraybow.features.orientation import orient
from xraybow.features.picture import Picture, as_picture


class KeypointDetector(NamedTuple):
    """`find` returns frames and, where some are better than others, their responses."""

    find: Callable[..., tuple[Frames, np.ndarray | None]]
    dense: bool = False
    affine: bool = False


DETECTORS = {
    "harris": KeypointDetector(harris_hessian.harris),
    "harris-laplace": KeypointDetector(harris_hessian.harris_laplace),
    "harris-affine": KeypointDetector(harris_hessian.harris_laplace, affine=True),
    "hessian-laplace": KeypointDetector(harris_hessian.hessian_laplace),
    "hessian-affine": KeypointDetector(harris_hessian.hessian_laplace, affine=True),
    "super": KeypointDetector(samplers.superpixels, dense=True),
    "hedge": KeypointDetector(samplers.edge_points, dense=True),
    "grid": KeypointDetector(samplers.grid, dense=True),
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
    """Find keypoints. None falls on empty belt, so a blank image gives none.

    Parameters
    ----------
    image : ndarray or Picture
        Grey, RGB or RGBA, of any numeric type.
    detector : str
        `harris`, `harris-laplace`, `harris-affine`, `hessian-laplace` or `hessian-affine` [1]_; or
        one of the dense samplers `super` [2]_, `hedge` [3]_ and `grid`.
    max_points : int, optional
        Keep only the strongest, or for `super` and `grid` an even selection.
    oriented : bool
        Rotate each frame to its dominant gradient.
    threshold : float, optional
        For detectors, the least response, as a share of the image's contrast.
    spacing : float, optional
        For samplers, the distance between points in pixels.
    full_scale : float, optional
        The value of white in `image`; see `Picture`.

    Returns
    -------
    Frames
        The keypoints' centres and shapes.

    References
    ----------
    .. [1] K. Mikolajczyk and C. Schmid, "Scale and affine invariant interest point detectors",
           IJCV, 2004.
    .. [2] R. Achanta et al., "SLIC superpixels compared to state-of-the-art superpixel methods",
           PAMI, 2012.
    .. [3] M. Bastan, W. Byeon and T. Breuel, "Object recognition in multi-view dual energy X-ray
           images", BMVC, 2013.

    Examples
    --------
    >>> y, x = np.mgrid[:64, :64]
    >>> blob = 1 - 0.8 * np.exp(-((x - 40) ** 2 + (y - 20) ** 2) / (2 * 4**2))
    >>> frames = detect(blob, "hessian-laplace", max_points=1)
    >>> frames.xy.round().tolist(), frames.scale.round().tolist()
    ([[40.0, 20.0]], [4.0])
    """
    method = choose("detector", detector, DETECTORS)
    setting, inapplicable = (spacing, threshold) if method.dense else (threshold, spacing)
    if inapplicable is not None:
        raise InputError(f"{detector} takes {'spacing' if method.dense else 'threshold'} instead")
    if max_points is not None and max_points < 0:
        raise InputError(f"max_points cannot be negative, and is {max_points}")
    picture = as_picture(image, full_scale)
    frames, responses = method.find(picture) if setting is None else method.find(picture, setting)
    kept = np.flatnonzero(picture.is_foreground(frames.xy))
    if max_points is not None and len(kept) > max_points:
        if responses is None:
            kept = kept[np.linspace(0, len(kept) - 1, max_points).astype(np.intp)]
        else:
            strongest = np.argsort(-responses[kept], kind="stable")[:max_points]
            kept = kept[np.sort(strongest)]
    frames = adapt_affine(picture, frames[kept]) if method.affine else frames[kept]
    return orient(picture, frames) if oriented else frames
