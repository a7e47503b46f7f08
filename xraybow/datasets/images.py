"""Image files, and views that load from them."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from xraybow.core.dual_energy import Calibration
from xraybow.core.errors import reading
from xraybow.core.scan import Annotation, View
from xraybow.datasets import decoders

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".jpe", ".png", ".tif", ".tiff", ".bmp", ".webp", ".dcs")


def image_shape(path: Path) -> tuple[int, int]:
    """The (height, width) of `read_image`, from the file's header alone."""
    with reading(path), path.open("rb") as file:
        return decoders.open_image(file).shape


def read_image(path: Path) -> np.ndarray:
    """Read an image as a viewer shows it. The content tells the format, not the name.

    Parameters
    ----------
    path : pathlib.Path
        A JPEG, PNG, TIFF, BMP, WebP or DICOS file.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3)
        Grey or RGB at the file's own depth, turned as its EXIF orientation says. What is
        transparent becomes white, like air.

    Raises
    ------
    InputError
        If the file is no image, is damaged or incomplete, or holds several full-size pages.
    """
    with reading(path), path.open("rb") as file:
        return decoders.open_image(file).pixels()


def is_colour(path: Path) -> bool:
    """Whether `read_image` gives three channels, from the file's header alone."""
    with reading(path), path.open("rb") as file:
        return decoders.open_image(file).colour


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """A grey or RGB image as the content of a file of this type."""
    stored = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return cv2.imencode(suffix, stored)[1].tobytes()


def file_view(
    name: str,
    paths: Mapping[str, Path],
    objects: tuple[Annotation, ...] | None,
    full_scale: float | None = None,
    calibration: Calibration | None = None,
) -> View:
    """A view of these files, by band. Without a colour file, colour is computed."""
    bands = tuple({"colour": None} | dict(paths))
    absolute = {band: path.absolute() for band, path in paths.items()}  # for a cluster's workers
    load = partial(_load, absolute, full_scale, calibration)
    return View(name, load, bands, objects, full_scale, paths, calibration=calibration)


def _load(
    paths: Mapping[str, Path],
    full_scale: float | None,
    calibration: Calibration | None,
    bands: Collection[str],
) -> dict[str, np.ndarray]:
    stored = bands if "colour" in paths else ("low", "high")
    images = {band: read_image(paths[band]) for band in stored}
    if "colour" in bands and "colour" not in images:
        from xraybow import imaging  # it loads Numba, which reading a data set need not

        with reading(paths["low"]):
            images["colour"] = imaging.pseudo_colour(
                images["low"], images["high"], full_scale, calibration
            )
    return images
