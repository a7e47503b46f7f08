"""The centres of SLIC superpixels (Achanta et al., "SLIC superpixels", 2012).

SLIC is k-means on the pixels' `(L, a, b, x, y)`, started from a square grid. A pixel may join only
the 3x3 clusters that started around its grid cell, so an iteration is linear in the pixels.
"""

import numpy as np

from xraybow._runtime.jit import compiled_fastmath, inline
from xraybow._runtime.simd import LANES, add_lanes

_ITERATIONS = 10
_X, _Y, _COUNT = 3, 4, 5  # a pixel is the vector (L, a, b, x, y, 1)


@compiled_fastmath
def slic_centres(planes: np.ndarray, cell: int) -> np.ndarray:
    """The (x, y) of each non-empty cluster in `(3, height, width)` colours, of whole `cell`s."""
    _, height, width = planes.shape
    rows, columns = height // cell, width // cell
    # Padded to whole vectors, so that one instruction adds a pixel to its cluster.
    pixels = np.zeros((height, width, LANES), np.float32)
    labels = np.empty((height, width), np.int32)
    for y, x in np.ndindex(height, width):
        for axis in range(3):
            pixels[y, x, axis] = planes[axis, y, x]
        pixels[y, x, _X], pixels[y, x, _Y], pixels[y, x, _COUNT] = x, y, 1
        labels[y, x] = y // cell * columns + x // cell
    sums = np.empty((rows * columns, LANES), np.float32)
    centres = np.empty((rows * columns, 5), np.float32)
    # Each centre is repeated over its cell's columns, so that whole rows of pixels vectorise.
    tiled = np.full((rows, 5, width + 2 * cell), 1e9, np.float32)
    tiled_columns = (np.arange(width + 2 * cell) // cell - 1).astype(np.int32)
    distances = np.empty(width, np.float32)
    flat_sums, flat_pixels = sums.ravel(), pixels.ravel()
    for iteration in range(_ITERATIONS + 1):
        for y in range(height if iteration else 0):  # the first labels are the grid's
            distances[:] = 1e30
            for row in range(max(y // cell - 1, 0), min(y // cell + 2, rows)):
                first_label = np.int32(row * columns)
                for shift in range(0, 3 * cell, cell):
                    _assign_if_closer(
                        planes, y, tiled, row, np.uintp(shift), tiled_columns, first_label,
                        distances, labels,
                    )  # fmt: skip
        flat_sums[:] = 0
        for y, phase in np.ndindex(height, cell):
            for x in range(phase, width, cell):  # neighbours would wait on the same cluster
                target = labels[y, np.uintp(x)] * LANES
                add_lanes(flat_sums, target, flat_pixels, (y * width + x) * LANES, np.float32(1))
        for row, axis, column in np.ndindex(rows, 5, columns):
            label = row * columns + column
            if sums[label, _COUNT]:
                centres[label, axis] = sums[label, axis] / sums[label, _COUNT]
            for x in range(cell):
                tiled[row, axis, np.uintp((column + 1) * cell + x)] = centres[label, axis]
    return centres[sums[:, _COUNT] > 0, _X:]


@inline
def _assign_if_closer(
    planes: np.ndarray,
    y: int,
    tiled: np.ndarray,
    row: int,
    shift: np.uintp,
    tiled_columns: np.ndarray,
    first_label: np.int32,
    distances: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Compare each pixel of image row `y` with the centre `shift` further along `tiled[row]`."""
    for x in range(len(distances)):
        k = np.uintp(x) + shift
        dl = planes[0, y, x] - tiled[row, 0, k]
        da = planes[1, y, x] - tiled[row, 1, k]
        db = planes[2, y, x] - tiled[row, 2, k]
        dx = np.float32(np.int32(x)) - tiled[row, _X, k]
        dy = np.float32(y) - tiled[row, _Y, k]
        distance = dl * dl + da * da + db * db + dx * dx + dy * dy
        closer = np.int32(distance < distances[x])
        labels[y, x] += closer * (first_label + tiled_columns[k] - labels[y, x])
        distances[x] = min(distance, distances[x])
