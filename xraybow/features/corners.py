"""Harris corners and Hessian blobs, with the Laplacian's choice of scale.

After Mikolajczyk and Schmid (2004): a point is a spatial maximum of the scale-normalised
response, and is kept at the scale where the normalised Laplacian peaks. Responses are taken
to the power that makes them a contrast, so `threshold` is a share of the image's for both.
"""

from collections.abc import Callable

import numpy as np

from xraybow._runtime.jit import compiled, compiled_fastmath, inline
from xraybow.features.blurring import blur_rows, pair_weights
from xraybow.features.frames import Frames
from xraybow.features.picture import Picture
from xraybow.features.pyramid import LEVELS_PER_OCTAVE, level_sigma

HARRIS_THRESHOLD = 0.008
HESSIAN_THRESHOLD = 0.025
_HARRIS_KAPPA = 0.05
_INTEGRATION = 1.4  # the window's sigma, over the derivatives'
_BORDER = 2
_BAND = 8  # rows of Harris moments that are blurred together


def harris(picture: Picture, threshold: float = HARRIS_THRESHOLD) -> tuple[Frames, np.ndarray]:
    """Corners at the finest scale, and their strengths."""
    image, sigma = picture.grey.level(0, 0), level_sigma(0)
    found = _maxima(harris_response(image, sigma), (threshold * picture.contrast / sigma) ** 4)
    return Frames.circles(found[:, :2], _INTEGRATION * sigma), found[:, 2]


def harris_laplace(
    picture: Picture, threshold: float = HARRIS_THRESHOLD
) -> tuple[Frames, np.ndarray]:
    """Corners at their own scales, and their strengths."""
    return _across_scales(picture, threshold, harris_response, 1)


def hessian_laplace(
    picture: Picture, threshold: float = HESSIAN_THRESHOLD
) -> tuple[Frames, np.ndarray]:
    """Blobs at their own scales, and their strengths."""
    return _across_scales(picture, threshold, lambda image, _: _hessian(image[..., 0]), 0)


def harris_response(image: np.ndarray, sigma: float) -> np.ndarray:
    """`det - kappa trace^2` of the second-moment matrix, summed over the image's channels."""
    response = np.empty(image.shape[:2], np.float32)
    planes = np.ascontiguousarray(image.transpose(2, 0, 1))
    _cornerness(planes, pair_weights(_INTEGRATION * sigma), response)
    return response


def _across_scales(
    picture: Picture, threshold: float, respond: Callable[..., np.ndarray], finer: int
) -> tuple[Frames, np.ndarray]:
    """`finer` is 1 for first derivatives, which are taken a level below the point's scale."""
    pyramid, power = picture.grey, 2 + 2 * finer
    found = []
    for octave in range(pyramid.octaves):
        for level in range(1, LEVELS_PER_OCTAVE + 1):
            sigma = level_sigma(level - finer)
            to_contrast = sigma ** (2 - finer) / picture.contrast
            response = respond(pyramid.level(octave, level - finer), sigma)
            points = _maxima(response, (threshold / to_contrast) ** power)
            before, here, after = (
                _laplacian(pyramid.level(octave, k)[..., 0], points) * level_sigma(k) ** 2
                for k in (level - 1, level, level + 1)
            )
            bend = 2 * here - before - after
            peaked = np.abs(after - before) < bend
            shift = (after - before)[peaked] / (2 * bend[peaked])
            x, y, strength = points[peaked].T
            position = np.column_stack([x, y, level_sigma(level + shift)]) * 2**octave
            found.append(np.column_stack([position, strength ** (1 / power) * to_contrast]))
    x_y_scale_strength = np.concatenate(found)
    xy, (scale, strength) = x_y_scale_strength[:, :2], x_y_scale_strength[:, 2:].T
    return Frames.circles(xy, scale), strength


@inline
def _gradient_products(planes: np.ndarray, y: int, moments: np.ndarray) -> None:
    """Put row `y` of xx, xy and yy into their rings. They are 0 on the image's outline."""
    at = y % moments.shape[1]
    xx, xy, yy = moments[0, at], moments[1, at], moments[2, at]
    for x in range(len(xx)):
        xx[x] = xy[x] = yy[x] = 0
    for channel in range(len(planes) if 0 < y < planes.shape[1] - 1 else 0):
        above, row, below = planes[channel, y - 1], planes[channel, y], planes[channel, y + 1]
        for x in range(len(row) - 2):
            dx = np.float32(0.5) * (row[x + 2] - row[x])
            dy = np.float32(0.5) * (below[x + 1] - above[x + 1])
            xx[x + 1] += dx * dx
            xy[x + 1] += dx * dy
            yy[x + 1] += dy * dy


@compiled_fastmath
def _cornerness(planes: np.ndarray, weights: np.ndarray, response: np.ndarray) -> None:
    (height, width), reach = response.shape, len(weights) - 1
    moments, made = np.empty((3, 2 * reach + _BAND, width), np.float32), 0
    sums = np.empty((3, _BAND, width), np.float32)
    for top in range(0, height, _BAND):
        count = min(_BAND, height - top)
        while made < min(top + count + reach, height):
            _gradient_products(planes, made, moments)
            made += 1
        for k in range(3):
            blur_rows(moments[k], top, height, 1, weights, sums[k, :count])
        xx, xy, yy = sums[0].reshape(-1), sums[1].reshape(-1), sums[2].reshape(-1)
        out = response[top : top + count].reshape(-1)
        for i in range(len(out)):
            trace = xx[i] + yy[i]
            out[i] = xx[i] * yy[i] - xy[i] * xy[i] - np.float32(_HARRIS_KAPPA) * trace * trace


@compiled_fastmath
def _hessian(image: np.ndarray) -> np.ndarray:
    response = np.zeros(image.shape, np.float32)
    pixels = np.ascontiguousarray(image)
    for y in range(1, len(image) - 1):
        above, row, below, out = pixels[y - 1], pixels[y], pixels[y + 1], response[y, 1:]
        for x in range(len(row) - 2):
            twice = row[x + 1] + row[x + 1]
            xx, yy = row[x] + row[x + 2] - twice, above[x + 1] + below[x + 1] - twice
            xy = np.float32(0.25) * (below[x + 2] - below[x] - above[x + 2] + above[x])
            out[x] = xx * yy - xy * xy
    return response


@compiled
def _maxima(response: np.ndarray, threshold: float) -> np.ndarray:
    """`(x, y, value)` of each local maximum, placed by a quadratic fit."""
    height, width = response.shape
    found, count = np.empty((height * width // 4 + 1, 3), np.float32), 0
    flags = np.zeros(max(width - 2 * _BORDER, 0), np.bool_)
    columns, floor = np.empty(width, np.intp), np.float32(threshold)
    for y in range(_BORDER, height - _BORDER):
        start = _BORDER - 1
        above, row, below = response[y - 1, start:], response[y, start:], response[y + 1, start:]
        for x in range(len(flags)):
            # Strict on one side only, so that a plateau gives one point.
            earlier = max(above[x], above[x + 1], above[x + 2], row[x], floor)
            later = max(row[x + 2], below[x], below[x + 1], below[x + 2])
            flags[x] = (row[x + 1] > earlier) & (row[x + 1] >= later)
        peaks = 0
        for x in range(len(flags)):  # without a branch, which the peaks would not predict
            columns[np.uintp(peaks)] = x
            peaks += flags[x]
        for x in columns[:peaks]:
            peak = np.float64(row[x + 1])
            dx, dy = (row[x + 2] - row[x]) / 2, (below[x + 1] - above[x + 1]) / 2
            xx, yy = row[x] + row[x + 2] - 2 * peak, above[x + 1] + below[x + 1] - 2 * peak
            xy = (below[x + 2] - below[x] - above[x + 2] + above[x]) / 4
            determinant = xx * yy - xy * xy
            u, v = (xy * dy - yy * dx) / determinant, (xy * dx - xx * dy) / determinant
            if not (determinant > 0 and abs(u) < 1 and abs(v) < 1):
                u, v = -dx / xx, -dy / yy
            found[count, 0], found[count, 1] = x + _BORDER + u, y + v
            found[count, 2] = peak + (u * dx + v * dy) / 2
            count += 1
    return found[:count].copy()


@compiled
def _laplacian(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Its magnitude at each point, interpolated."""
    values = np.empty(len(points))
    for i in range(len(points)):
        left = min(max(int(points[i, 0]), 1), image.shape[1] - 3)
        top = min(max(int(points[i, 1]), 1), image.shape[0] - 3)
        total = 0.0
        for y in (top, top + 1):
            for x in (left, left + 1):
                around = image[y, x - 1] + image[y, x + 1] + image[y - 1, x] + image[y + 1, x]
                share = (1 - abs(points[i, 0] - x)) * (1 - abs(points[i, 1] - y))
                total += share * (around - 4 * image[y, x])
        values[i] = abs(total)
    return values
