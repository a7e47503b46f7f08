"""Objects as sums of convex solids. Cavities are solids of negative density.

Every solid is an affine image of the cube [-1, 1]^3 cut by a quadric,
`qx x^2 + qy y^2 + qz z^2 + lx x <= 1`, so one ray caster handles them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from xraybow.simulation.physics import coefficients

Vector = Sequence[float]

BOX, ROD, DISC, BALL, TAPER, SLAB = range(6)
QUADRICS = np.array(
    [
        (0.3, 0.3, 0.3, 0),  # BOX: the sphere misses the cube
        (0, 1, 1, 0),  # ROD: a cylinder along x
        (1, 1, 0, 0),  # DISC: a cylinder along z
        (1, 1, 1, 0),  # BALL
        (0, 1 / 0.56, 1 / 0.56, 0.44 / 0.56),  # TAPER: narrows along x to a third
        (1 / 1.75, 1 / 1.75, 0, 0),  # SLAB: a box with rounded corners
    ]
)


@dataclass(frozen=True)
class Solids:
    """`n` solids: `(n,)` rows of `QUADRICS`, `(n, 3)` centres, `(n, 3, 3)` half axes as rows, and
    `(n, 2)` attenuation coefficients `mu` at the soft and the hard reference energy."""

    shapes: np.ndarray
    centres: np.ndarray
    axes: np.ndarray
    mu: np.ndarray

    def moved(self, rotation: np.ndarray, shift: np.ndarray) -> Solids:
        """Rotated about the origin, then shifted."""
        axes = (self.axes.reshape(-1, 3) @ rotation.T).reshape(-1, 3, 3)
        return Solids(self.shapes, self.centres @ rotation.T + shift, axes, self.mu)

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of an upright box around everything."""
        half_extent = np.abs(self.axes).sum(axis=1)
        return (self.centres - half_extent).min(axis=0), (self.centres + half_extent).max(axis=0)

    def surface(self) -> np.ndarray:
        """Points whose convex hull is the object's, to about a millimetre."""
        return (self.centres[:, None] + _HULLS[self.shapes] @ self.axes).reshape(-1, 3)

    @staticmethod
    def join(parts: Sequence[Solids]) -> Solids:
        """All the solids of `parts`."""
        by_field = zip(*(vars(part).values() for part in parts))
        return Solids(*map(np.concatenate, by_field))


def _hull(shape: int) -> np.ndarray:
    """32 extreme points of a unit solid."""
    angle = np.tile(np.arange(16) * np.pi / 8, 2)
    end = np.repeat([-1.0, 1.0], 16)
    if shape == BALL:
        points = np.resize([p for p in product((-1, 0, 1), repeat=3) if any(p)], (32, 3))
        return points / np.linalg.norm(points, axis=1, keepdims=True)
    radius = {BOX: 2, SLAB: 1.75**0.5, TAPER: np.sqrt(0.56 - 0.44 * end)}.get(shape, 1)
    ring = [(radius * np.cos(angle)).clip(-1, 1), (radius * np.sin(angle)).clip(-1, 1)]
    return np.column_stack([end, *ring] if shape in (ROD, TAPER) else [*ring, end])


_HULLS = np.array([_hull(shape) for shape in range(len(QUADRICS))])


class Assembly:
    """Collects the solids of one object, in millimetres. Objects lie flat, along x."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, ...]] = []

    def add(
        self,
        shape: int,
        material: str,
        centre: Vector,
        size: Vector,
        angle: float = 0.0,
        density: float = 1.0,
    ) -> None:
        """A solid of this full size, rotated about z, at a fraction of the material's density."""
        cos, sin = math.cos(angle) / 2, math.sin(angle) / 2
        x, y, z = size
        axes = (x * cos, x * sin, 0, -y * sin, y * cos, 0, 0, 0, z / 2)
        self._append(shape, material, centre, axes, density)

    def shell(
        self,
        shape: int,
        material: str,
        centre: Vector,
        size: Vector,
        wall: float,
        angle: float = 0.0,
        density: float = 1.0,
    ) -> None:
        """A hollow solid."""
        self.add(shape, material, centre, size, angle, density)
        self.add(shape, material, centre, [max(s - 2 * wall, 0.01) for s in size], angle, -density)

    def wire(
        self, material: str, path: Sequence[Vector], diameter: float, density: float = 1.0
    ) -> None:
        """A round wire through the points of `path`."""
        for start, stop in pairwise(path):
            x, y, z = ((b - a) / 2 for a, b in zip(start, stop))
            flat = math.hypot(x, y)
            cos, sin = (x / flat, y / flat) if flat else (1.0, 0.0)
            radius = diameter / 2
            scale = radius / math.hypot(flat, z)
            side = (-sin * radius, cos * radius, 0)
            up = (-cos * z * scale, -sin * z * scale, flat * scale)
            centre = (start[0] + x, start[1] + y, start[2] + z)
            self._append(ROD, material, centre, (x, y, z, *side, *up), density)

    def ring(self, material: str, centre: Vector, size: Vector, diameter: float) -> None:
        """An elliptical loop of wire in the plane of x and y."""
        x, y, z = centre
        angles = (k * math.pi / 5 for k in range(11))
        path = [(x + size[0] / 2 * math.cos(t), y + size[1] / 2 * math.sin(t), z) for t in angles]
        self.wire(material, path, diameter)

    def _append(
        self, shape: int, material: str, centre: Vector, axes: Vector, density: float
    ) -> None:
        soft, hard = coefficients(material)
        self._rows.append((shape, *centre, *axes, soft * density, hard * density))

    def solids(self) -> Solids:
        """Everything that has been added."""
        rows = np.array(self._rows)
        return Solids(
            shapes=rows[:, 0].astype(np.intp),
            centres=rows[:, 1:4],
            axes=rows[:, 4:13].reshape(-1, 3, 3),
            mu=rows[:, 13:],
        )
