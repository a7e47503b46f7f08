"""Harris corners and Hessian blobs, with the Laplacian's choice of scale.

On the image `L` blurred to `sigma`, the two responses are

    Harris:   det(M) - kappa trace(M)^2,  M = G(1.4 sigma) * [[Lx Lx, Lx Ly], [Lx Ly, Ly Ly]]
    Hessian:  Lxx Lyy - Lxy^2

A keypoint is a spatial maximum of its response, and is kept at the scale where the normalised
Laplacian `sigma^2 |Lxx + Lyy|` peaks (Mikolajczyk and Schmid, "Scale and affine invariant interest
point detectors", 2004). The responses are of degree 4 and 2 in the image. Their scale-normalised
roots are contrasts, so `threshold` is a share of the image's contrast for both.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xraybow._runtime.jit import compiled, compiled_fastmath
from xraybow.features.blurring import blur, blur_radius
from xraybow.features.frames import Frames
from xraybow.features.picture import Picture
from xraybow.features.scale_space import LEVELS_PER_OCTAVE, ScaleSpace, level_sigma

HARRIS_THRESHOLD = 0.008
HESSIAN_THRESHOLD = 0.025
_HARRIS_KAPPA = 0.05
_INTEGRATION_SCALE = 1.4  # the window's sigma, over the derivatives'
_BORDER = 2
_BAND_PIXELS = 2**17  # Harris works on bands of about this size, which stay in cache


class _Response(NamedTuple):
    """A response of `degree` in the image's derivatives of `order`.

    They are taken `levels_below` the level that gives the keypoint its scale.
    """

    compute: Callable[[np.ndarray, float], np.ndarray]
    order: int
    degree: int
    levels_below: int


def harris(picture: Picture, threshold: float = HARRIS_THRESHOLD) -> tuple[Frames, np.ndarray]:
    """Corners at the finest scale, and their responses."""
    sigma = level_sigma(0)
    response = harris_response(picture.grey.level(0, 0), sigma)
    maxima = _local_maxima(response, (threshold * picture.contrast / sigma) ** 4)
    return Frames.circles(maxima[:, :2], _INTEGRATION_SCALE * sigma), maxima[:, 2]


def harris_laplace(
    picture: Picture, threshold: float = HARRIS_THRESHOLD
) -> tuple[Frames, np.ndarray]:
    """Corners at their characteristic scales, and their responses."""
    response = _Response(harris_response, order=1, degree=4, levels_below=1)
    return _multiscale(picture, threshold, response)


def hessian_laplace(
    picture: Picture, threshold: float = HESSIAN_THRESHOLD
) -> tuple[Frames, np.ndarray]:
    """Blobs at their characteristic scales, and their responses."""
    response = _Response(
        lambda image, _: _hessian_determinant(image[..., 0]), order=2, degree=2, levels_below=0
    )
    return _multiscale(picture, threshold, response)


def harris_response(image: np.ndarray, sigma: float) -> np.ndarray:
    """The response of `(height, width, channels)` pixels, with `M` summed over the channels."""
    height, width = image.shape[:2]
    planes = np.ascontiguousarray(image.transpose(2, 0, 1))
    window_sigma = _INTEGRATION_SCALE * sigma
    margin = blur_radius(window_sigma)
    band = max(_BAND_PIXELS // width, 8 * margin)
    response = np.empty((height, width), np.float32)
    for top in range(0, height, band):
        bottom = min(top + band, height)
        first, stop = max(top - margin, 0), min(bottom + margin, height)
        products = _gradient_products(planes, first, stop)
        xx, xy, yy = (blur(each, window_sigma)[top - first : bottom - first] for each in products)
        _cornerness(xx.ravel(), xy.ravel(), yy.ravel(), response[top:bottom].ravel())
    return response


def _multiscale(
    picture: Picture, threshold: float, response: _Response
) -> tuple[Frames, np.ndarray]:
    scale_space = picture.grey
    centres, scales, contrasts = [], [], []
    for octave in range(scale_space.n_octaves):
        for level in range(1, LEVELS_PER_OCTAVE + 1):
            derivative_level = level - response.levels_below
            sigma = level_sigma(derivative_level)
            to_contrast = sigma**response.order / picture.contrast
            values = response.compute(scale_space.level(octave, derivative_level), sigma)
            maxima = _local_maxima(values, (threshold / to_contrast) ** response.degree)
            kept, offsets = _select_scale(scale_space, octave, level, maxima)
            centres.append(maxima[kept, :2] * 2**octave)
            scales.append(level_sigma(level + offsets) * 2**octave)
            contrasts.append(maxima[kept, 2] ** (1 / response.degree) * to_contrast)
    frames = Frames.circles(np.concatenate(centres), np.concatenate(scales))
    return frames, np.concatenate(contrasts)


def _select_scale(
    scale_space: ScaleSpace, octave: int, level: int, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whose Laplacian peaks within half a level of this one, and those peaks' offsets from it."""
    finer, here, coarser = (
        _laplacian(scale_space.level(octave, k)[..., 0], points) * level_sigma(k) ** 2
        for k in (level - 1, level, level + 1)
    )
    rise, curvature = coarser - finer, 2 * here - finer - coarser
    kept = np.abs(rise) < curvature
    return kept, rise[kept] / (2 * curvature[kept])


@compiled_fastmath
def _gradient_products(planes: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Rows `first` to `stop` of `Lx Lx`, `Lx Ly` and `Ly Ly`. They are 0 on the image's outline."""
    channels, height, width = planes.shape
    products = np.zeros((3, stop - first, width), np.float32)
    for y in range(max(first, 1), min(stop, height - 1)):
        xx, xy, yy = products[0, y - first], products[1, y - first], products[2, y - first]
        for channel in range(channels):
            above, row, below = planes[channel, y - 1], planes[channel, y], planes[channel, y + 1]
            for x in range(width - 2):
                dx = np.float32(0.5) * (row[x + 2] - row[x])
                dy = np.float32(0.5) * (below[x + 1] - above[x + 1])
                xx[x + 1] += dx * dx
                xy[x + 1] += dx * dy
                yy[x + 1] += dy * dy
    return products


@compiled_fastmath
def _cornerness(xx: np.ndarray, xy: np.ndarray, yy: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        trace = xx[i] + yy[i]
        out[i] = xx[i] * yy[i] - xy[i] * xy[i] - np.float32(_HARRIS_KAPPA) * trace * trace


@compiled_fastmath
def _hessian_determinant(image: np.ndarray) -> np.ndarray:
    response = np.zeros(image.shape, np.float32)
    pixels = np.ascontiguousarray(image)
    for y in range(1, len(image) - 1):
        above, row, below = pixels[y - 1], pixels[y], pixels[y + 1]
        out = response[y, 1:]
        for x in range(len(row) - 2):
            twice = row[x + 1] + row[x + 1]
            xx = row[x] + row[x + 2] - twice
            yy = above[x + 1] + below[x + 1] - twice
            xy = np.float32(0.25) * (below[x + 2] - below[x] - above[x + 2] + above[x])
            out[x] = xx * yy - xy * xy
    return response


@compiled
def _local_maxima(response: np.ndarray, threshold: float) -> np.ndarray:
    """`(x, y, value)` of each 3x3 maximum, refined to subpixels by a quadratic fit."""
    height, width = response.shape
    maxima, count = np.empty((height * width // 4 + 1, 3), np.float32), 0
    is_peak = np.zeros(max(width - 2 * _BORDER, 0), np.bool_)
    peak_columns = np.empty(width, np.intp)
    floor = np.float32(threshold)
    for y in range(_BORDER, height - _BORDER):
        start = _BORDER - 1
        above, row, below = response[y - 1, start:], response[y, start:], response[y + 1, start:]
        for x in range(len(is_peak)):
            # Strict on one side only, so that a plateau gives one point.
            earlier = max(above[x], above[x + 1], above[x + 2], row[x], floor)
            later = max(row[x + 2], below[x], below[x + 1], below[x + 2])
            is_peak[x] = (row[x + 1] > earlier) & (row[x + 1] >= later)
        n_peaks = 0
        for x in range(len(is_peak)):  # without a branch, which the CPU could not predict
            peak_columns[np.uintp(n_peaks)] = x
            n_peaks += is_peak[x]
        for x in peak_columns[:n_peaks]:
            peak = np.float64(row[x + 1])
            dx = (row[x + 2] - row[x]) / 2
            dy = (below[x + 1] - above[x + 1]) / 2
            xx = row[x] + row[x + 2] - 2 * peak
            yy = above[x + 1] + below[x + 1] - 2 * peak
            xy = (below[x + 2] - below[x] - above[x + 2] + above[x]) / 4
            determinant = xx * yy - xy * xy
            u = (xy * dy - yy * dx) / determinant
            v = (xy * dx - xx * dy) / determinant
            if not (determinant > 0 and abs(u) < 1 and abs(v) < 1):  # fit each axis alone
                u, v = -dx / xx, -dy / yy
            maxima[count, 0], maxima[count, 1] = x + _BORDER + u, y + v
            maxima[count, 2] = peak + (u * dx + v * dy) / 2
            count += 1
    return maxima[:count].copy()


@compiled
def _laplacian(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Its magnitude at each point, interpolated bilinearly."""
    values = np.empty(len(points))
    for i in range(len(points)):
        left = min(max(int(points[i, 0]), 1), image.shape[1] - 3)
        top = min(max(int(points[i, 1]), 1), image.shape[0] - 3)
        total = 0.0
        for y in (top, top + 1):
            for x in (left, left + 1):
                neighbours = image[y, x - 1] + image[y, x + 1] + image[y - 1, x] + image[y + 1, x]
                weight = (1 - abs(points[i, 0] - x)) * (1 - abs(points[i, 1] - y))
                total += weight * (neighbours - 4 * image[y, x])
        values[i] = abs(total)
    return values
