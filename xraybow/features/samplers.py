"""Dense samplers, which also cover objects that have no texture (Bastan et al., 2013).

Each takes the `spacing` of its points in pixels, and gives all of them one scale.
"""

import cv2
import numpy as np

from xraybow._runtime.jit import compiled
from xraybow.core.errors import InputError
from xraybow.features.frames import Frames
from xraybow.features.harris_hessian import harris_response
from xraybow.features.picture import Picture
from xraybow.features.scale_space import level_sigma
from xraybow.features.slic import slic_centres

SPACING = 8.0
_SCALE_PER_SPACING = 0.4
_SLIC_CELL = 5  # only centres are wanted, so superpixels need no more pixels across than this
_SLIC_COMPACTNESS = 20.0  # in CIELAB units
_CANNY_THRESHOLDS = (16, 40)  # of Sobel's response to 8-bit colour


def grid(picture: Picture, spacing: float = SPACING) -> tuple[Frames, None]:
    """The centres of a square grid's cells."""
    _require_spacing(spacing)
    ys, xs = (np.arange(min(spacing, side) / 2, side, spacing) - 0.5 for side in picture.shape)
    return _circles(np.dstack(np.meshgrid(xs, ys)), spacing), None


def superpixels(picture: Picture, spacing: float = SPACING) -> tuple[Frames, None]:
    """The centres of SLIC superpixels."""
    _require_spacing(spacing)
    cell = min(_SLIC_CELL, int(spacing))
    size = [max(round(side / spacing), 1) * cell for side in picture.shape[::-1]]
    colour = picture.colour
    octave = min(max(int(np.log2(spacing / cell)), 0), colour.n_octaves - 1)
    small = cv2.resize(colour.downsampled(octave), size, interpolation=cv2.INTER_LINEAR)
    lab = cv2.cvtColor(cv2.convertScaleAbs(small, alpha=255 * colour.gain), cv2.COLOR_RGB2Lab)
    # In units where a colour difference counts as much as the same distance in pixels.
    units = np.array([100 / 255, 1, 1], np.float32) * np.float32(cell / _SLIC_COMPACTNESS)
    planes = np.array(cv2.split(lab), np.float32) * units[:, None, None]
    zoom = np.divide(picture.shape[::-1], size)
    return _circles((slic_centres(planes, cell) + 0.5) * zoom - 0.5, spacing), None


def edge_points(picture: Picture, spacing: float = SPACING) -> tuple[Frames, np.ndarray]:
    """The best point of each segment of the colour Canny edges, and its response.

    Edge pixels are ranked by colour Harris response plus colour gradient magnitude. Each one that
    is kept suppresses the edge within `spacing` steps, so points fall on corners first.
    """
    _require_spacing(spacing)
    smoothed = picture.colour.level(0, 0)
    to_bytes = 255 / picture.contrast
    dx = cv2.Sobel(smoothed, -1, dx=1, dy=0, scale=to_bytes)
    dy = cv2.Sobel(smoothed, -1, dx=0, dy=1, scale=to_bytes)
    as_int16 = (derivative.clip(-4e3, 4e3).astype(np.int16) for derivative in (dx, dy))
    edges = cv2.Canny(*as_int16, *_CANNY_THRESHOLDS, L2gradient=True)
    y, x = np.divmod(np.flatnonzero(edges > 0), edges.shape[1])
    magnitude = np.sqrt((dx[y, x] ** 2 + dy[y, x] ** 2).sum(axis=1)) / 8
    cornerness = harris_response(smoothed, level_sigma(0))[y, x].clip(0) ** 0.25 * to_bytes
    responses = (magnitude + 2 * cornerness).astype(np.float32)
    order = _stable_descending_order(responses)
    survives = _suppress_along_edges(np.pad(edges, 1), x[order] + 1, y[order] + 1, round(spacing))
    kept = order[survives]
    return _circles(np.column_stack([x[kept], y[kept]]), spacing), responses[kept]


def _require_spacing(spacing: float) -> None:
    if not spacing >= 1:
        raise InputError(f"spacing must be at least 1 pixel, not {spacing}")


def _circles(xy: np.ndarray, spacing: float) -> Frames:
    return Frames.circles(xy, _SCALE_PER_SPACING * spacing)


def _stable_descending_order(values: np.ndarray) -> np.ndarray:
    """A stable argsort of non-negative float32, through NumPy's vectorised sort of integers."""
    keys = -values.view(np.int32).astype(np.int64)  # a positive float's bits rise with it
    return np.sort((keys << 32) + np.arange(len(values))) % 2**32


@compiled
def _suppress_along_edges(
    edges: np.ndarray, xs: np.ndarray, ys: np.ndarray, radius: int
) -> np.ndarray:
    """Which ranked pixels survive. Each survivor erases `edges` around it, breadth first.

    `edges` has an empty border.
    """
    survives = np.zeros(len(xs), np.bool_)
    queue = np.empty((len(xs), 3), np.intp)  # x, y and steps from the survivor
    for i in range(len(xs)):
        if not edges[ys[i], xs[i]]:
            continue
        survives[i] = True
        edges[ys[i], xs[i]] = 0
        queue[0, 0], queue[0, 1], queue[0, 2] = xs[i], ys[i], 1
        head, tail = 0, 1
        while head < tail and queue[head, 2] < radius:
            x, y, steps = queue[head]
            head += 1
            for row in range(y - 1, y + 2):
                for column in range(x - 1, x + 2):
                    if edges[row, column]:
                        edges[row, column] = 0
                        queue[tail, 0], queue[tail, 1], queue[tail, 2] = column, row, steps + 1
                        tail += 1
    return survives
