"""Image files, and views that load from them."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from xraybow import imaging
from xraybow.errors import InputError, reading
from xraybow.scan import Annotation, View

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")


def read_image(path: Path) -> np.ndarray:
    """Grey or RGB, at the file's own depth and in its stored orientation."""
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    with reading(path):
        data = np.fromfile(path, np.uint8)
        try:
            image = cv2.imdecode(data, flags)
        except cv2.error:
            image = None
        if image is None:
            raise InputError("not a readable image")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """A grey or RGB image as the content of a file of this type."""
    stored = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return cv2.imencode(suffix, stored)[1].tobytes()


def file_view(
    name: str,
    paths: Mapping[str, Path],
    objects: tuple[Annotation, ...] | None,
    full_scale: float | None = None,
) -> View:
    """A view of these files, by band. Without a colour file, colour is computed."""
    bands = tuple({"colour": None} | dict(paths))
    return View(name, partial(_load, paths, full_scale), bands, objects, full_scale)


def _load(
    paths: Mapping[str, Path], full_scale: float | None, bands: Collection[str]
) -> dict[str, np.ndarray]:
    stored = bands if "colour" in paths else ("low", "high")
    images = {band: read_image(paths[band]) for band in stored}
    if "colour" in bands and "colour" not in images:
        with reading(paths["low"]):
            images["colour"] = imaging.pseudo_colour(images["low"], images["high"], full_scale)
    return images
