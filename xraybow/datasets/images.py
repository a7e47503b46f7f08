"""Image files, and views that load from them."""

import warnings
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from xraybow.core.errors import InputError, reading
from xraybow.core.scan import Annotation, View

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 64_000_000
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS:,} pixels"
_UNREADABLE = "not a readable image"

# Our own limit is lower than the size at which Pillow warns.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")


def image_shape(path: Path) -> tuple[int, int]:
    """(height, width), from the file's header alone."""
    with reading(path):
        try:
            with Image.open(path, formats=["JPEG", "PNG", "TIFF", "BMP"]) as header:
                width, height = header.size
        except Image.DecompressionBombError:
            raise InputError(_TOO_LARGE) from None
        except Image.UnidentifiedImageError:
            raise InputError(_UNREADABLE) from None
        if width * height > MAX_PIXELS:
            raise InputError(_TOO_LARGE)
    return height, width


def read_image(path: Path) -> np.ndarray:
    """Grey or RGB, at the file's own depth and in its stored orientation.

    What is transparent becomes white, like air.
    """
    image = decode(path, cv2.IMREAD_UNCHANGED)
    if image.ndim == 2:
        return image
    colours = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    # An alpha channel that is zero throughout is only padding.
    if image.shape[2] == 4 and image.dtype.kind == "u" and image[..., 3].any():
        white = np.iinfo(image.dtype).max
        ink = (white - colours) * (image[..., 3:] / np.float32(white))
        colours = white - np.rint(ink).astype(image.dtype)
    return colours


def decode(path: Path, flags: int) -> np.ndarray:
    """The file as OpenCV reads it with these flags."""
    image_shape(path)
    with reading(path):
        try:
            image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        except cv2.error:
            image = None
        if image is None:
            raise InputError(_UNREADABLE)
    return image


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
    absolute = {band: path.absolute() for band, path in paths.items()}  # for a cluster's workers
    return View(name, partial(_load, absolute, full_scale), bands, objects, full_scale, paths)


def _load(
    paths: Mapping[str, Path], full_scale: float | None, bands: Collection[str]
) -> dict[str, np.ndarray]:
    stored = bands if "colour" in paths else ("low", "high")
    images = {band: read_image(paths[band]) for band in stored}
    if "colour" in bands and "colour" not in images:
        from xraybow import imaging  # it loads Numba, which reading a data set need not

        with reading(paths["low"]):
            images["colour"] = imaging.pseudo_colour(images["low"], images["high"], full_scale)
    return images
