"""Dense samplers, which also cover objects that have no texture.

Each takes the `spacing` of its points in pixels, and gives all of them one scale.
"""

import cv2
import numpy as np

from xraybow._runtime.jit import compiled, compiled_fastmath, inline
from xraybow._runtime.simd import LANES, add_lanes
from xraybow.core.errors import InputError
from xraybow.features.corners import harris_response
from xraybow.features.frames import Frames
from xraybow.features.picture import Picture
from xraybow.features.pyramid import level_sigma

SPACING = 8.0
_SCALE_PER_SPACING = 0.4
_SLIC_CELL = 5  # only centres are wanted, so superpixels need no more pixels across than this
_SLIC_ROUNDS = 10
_SLIC_COMPACTNESS = 20.0  # in CIELAB units
_CANNY_THRESHOLDS = (16, 40)  # of Sobel's response to 8-bit colour


def grid(picture: Picture, spacing: float = SPACING) -> tuple[Frames, None]:
    """The centres of a square grid's cells."""
    _require_spacing(spacing)
    ys, xs = (np.arange(min(spacing, side) / 2, side, spacing) - 0.5 for side in picture.shape)
    return _circles(np.dstack(np.meshgrid(xs, ys)), spacing), None


def superpixels(picture: Picture, spacing: float = SPACING) -> tuple[Frames, None]:
    """The centres of SLIC superpixels (Achanta et al., 2012)."""
    _require_spacing(spacing)
    cell = min(_SLIC_CELL, int(spacing))
    size = [max(round(side / spacing), 1) * cell for side in picture.shape[::-1]]
    colour = picture.colour
    octave = min(max(int(np.log2(spacing / cell)), 0), colour.octaves - 1)
    small = cv2.resize(colour.halving(octave), size, interpolation=cv2.INTER_LINEAR)
    lab = cv2.cvtColor(cv2.convertScaleAbs(small, alpha=255 * colour.gain), cv2.COLOR_RGB2Lab)
    # In units where a colour difference counts as much as the same distance in pixels.
    units = np.array([100 / 255, 1, 1], np.float32) * np.float32(cell / _SLIC_COMPACTNESS)
    planes = np.array(cv2.split(lab), np.float32) * units[:, None, None]
    centres = _slic(planes, cell)
    return _circles((centres + 0.5) * np.divide(picture.shape[::-1], size) - 0.5, spacing), None


def edge_points(picture: Picture, spacing: float = SPACING) -> tuple[Frames, np.ndarray]:
    """The best point of each segment of the colour Canny edges, and its strength.

    Edge pixels are ranked by colour Harris response plus colour edge strength. The best free
    one claims the edge within `spacing` steps, so points fall on corners first.
    """
    _require_spacing(spacing)
    smooth = picture.colour.level(0, 0)
    to_bytes = 255 / picture.contrast
    dx, dy = (cv2.Sobel(smooth, -1, *order, scale=to_bytes) for order in ((1, 0), (0, 1)))
    edges = cv2.Canny(
        *(d.clip(-4e3, 4e3).astype(np.int16) for d in (dx, dy)), *_CANNY_THRESHOLDS, L2gradient=True
    )
    y, x = np.divmod(np.flatnonzero(edges > 0), edges.shape[1])
    edge = np.sqrt((dx[y, x] ** 2 + dy[y, x] ** 2).sum(axis=1)) / 8
    corner = harris_response(smooth, level_sigma(0))[y, x].clip(0) ** 0.25 * to_bytes
    strength = (edge + 2 * corner).astype(np.float32)
    # A float's bits rise with it. Joined to the index, they sort stably in vector instructions.
    order = np.sort((-strength.view(np.int32).astype(np.int64) << 32) + np.arange(len(x))) % 2**32
    chosen = order[_claim_segments(np.pad(edges, 1), x[order] + 1, y[order] + 1, round(spacing))]
    return _circles(np.column_stack([x[chosen], y[chosen]]), spacing), strength[chosen]


def _require_spacing(spacing: float) -> None:
    if not spacing >= 1:
        raise InputError(f"spacing must be at least 1 pixel, not {spacing}")


def _circles(xy: np.ndarray, spacing: float) -> Frames:
    return Frames.circles(xy, _SCALE_PER_SPACING * spacing)


@compiled_fastmath
def _slic(planes: np.ndarray, cell: int) -> np.ndarray:
    """k-means on (L, a, b, x, y), where a pixel may join the 3x3 clusters around its cell."""
    _, height, width = planes.shape
    rows, columns = height // cell, width // cell
    # Pixels as whole vectors, (L, a, b, x, y, 1), so that one instruction adds one to a cluster.
    pixels = np.zeros((height, width, LANES), np.float32)
    labels = np.empty((height, width), np.int32)
    for y, x in np.ndindex(height, width):
        for axis in range(3):
            pixels[y, x, axis] = planes[axis, y, x]
        pixels[y, x, 3], pixels[y, x, 4], pixels[y, x, 5] = x, y, 1
        labels[y, x] = y // cell * columns + x // cell
    sums, centres = (
        np.empty((rows * columns, LANES), np.float32),
        np.empty((rows * columns, 5), "f4"),
    )
    # Each cluster is repeated over its cell's columns, so that whole rows of pixels vectorise.
    spread = np.full((rows, 5, width + 2 * cell), 1e9, np.float32)
    names = (np.arange(width + 2 * cell) // cell - 1).astype(np.int32)
    nearest, flat_sums, flat_pixels = np.empty(width, np.float32), sums.ravel(), pixels.ravel()
    for round_ in range(_SLIC_ROUNDS + 1):
        for y in range(height if round_ else 0):
            nearest[:] = 1e30
            for row in range(max(y // cell - 1, 0), min(y // cell + 2, rows)):
                for shift in range(0, 3 * cell, cell):
                    first = np.int32(row * columns)
                    _offer(planes, y, spread, row, np.uintp(shift), names, first, nearest, labels)
        flat_sums[:] = 0
        for y, phase in np.ndindex(height, cell):
            for x in range(phase, width, cell):  # neighbours would wait on the same cluster
                at = labels[y, np.uintp(x)] * LANES
                add_lanes(flat_sums, at, flat_pixels, (y * width + x) * LANES, np.float32(1))
        for row, axis, column in np.ndindex(rows, 5, columns):
            name = row * columns + column
            if sums[name, 5]:
                centres[name, axis] = sums[name, axis] / sums[name, 5]
            for x in range(cell):
                spread[row, axis, np.uintp((column + 1) * cell + x)] = centres[name, axis]
    return centres[sums[:, 5] > 0, 3:]


@inline
def _offer(
    planes: np.ndarray,
    y: int,
    spread: np.ndarray,
    row: int,
    shift: np.uintp,
    names: np.ndarray,
    first: np.int32,
    nearest: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Offer each pixel of a row the cluster that lies `shift` further along `spread[row]`."""
    for x in range(len(nearest)):
        at = np.uintp(x) + shift
        light, a = planes[0, y, x] - spread[row, 0, at], planes[1, y, x] - spread[row, 1, at]
        b = planes[2, y, x] - spread[row, 2, at]
        dx, dy = np.float32(np.int32(x)) - spread[row, 3, at], np.float32(y) - spread[row, 4, at]
        distance = light * light + a * a + b * b + dx * dx + dy * dy
        closer = np.int32(distance < nearest[x])
        labels[y, x] += closer * (first + names[at] - labels[y, x])
        nearest[x] = min(distance, nearest[x])


@compiled
def _claim_segments(free: np.ndarray, xs: np.ndarray, ys: np.ndarray, reach: int) -> np.ndarray:
    """Which of the ranked pixels start a segment. Clears `free`, which has an empty border."""
    chosen = np.zeros(len(xs), np.bool_)
    queue = np.empty((len(xs), 3), np.intp)
    for i in range(len(xs)):
        if not free[ys[i], xs[i]]:
            continue
        chosen[i], free[ys[i], xs[i]] = True, 0
        queue[0, 0], queue[0, 1], queue[0, 2] = xs[i], ys[i], 1
        head, tail = 0, 1
        while head < tail and queue[head, 2] < reach:
            x, y, steps = queue[head]
            head += 1
            for v in range(y - 1, y + 2):
                for u in range(x - 1, x + 2):
                    if free[v, u]:
                        free[v, u] = 0
                        queue[tail, 0], queue[tail, 1], queue[tail, 2] = u, v, steps + 1
                        tail += 1
    return chosen
