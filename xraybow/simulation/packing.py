"""Choosing a bag's contents and packing them in 3D, so that rigid things do not intersect."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from xraybow._runtime.jit import compiled
from xraybow.simulation import belongings, electronics
from xraybow.simulation.luggage import luggage
from xraybow.simulation.solids import Sketch, Solids

# What else is in a bag, and how many of each on average.
CLUTTER: dict[Callable[[Random], Sketch], float] = {
    belongings.book: 0.9,
    belongings.shoe: 0.6,
    electronics.drill: 0.22,
    electronics.hair_dryer: 0.28,
    belongings.plastic_bottle: 0.8,
    belongings.umbrella: 0.25,
    electronics.handheld: 0.9,
    belongings.can: 0.8,
    electronics.camera: 0.3,
    belongings.crockery: 0.4,
    electronics.charger: 0.8,
    electronics.cable: 0.9,
    belongings.food: 0.6,
    belongings.toiletry: 1.3,
    belongings.hand_tool: 0.7,
    electronics.batteries: 0.6,
    belongings.trinkets: 1.6,
    belongings.pen: 1.2,
}
_VOXEL_MM = 10.0
_CLEARANCE_MM = 25  # between the bag and the tunnel's walls, and before and after it
_TUMBLED_SHARE = 0.5  # the others lie roughly flat, as things settle
# From the bag's (length, width, up) to the tunnel's (across, up, along the belt).
_TO_TUNNEL = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])


@dataclass(frozen=True)
class PackedBag:
    """Everything in tunnel coordinates; the `wanted` items again, alone; the belt it takes."""

    solids: Solids
    wanted: list[Solids]
    length_mm: float


def pack(rng: Random, wanted: Sequence[Sketch], tunnel: Sequence[float]) -> PackedBag:
    """A cluttered bag on the belt that holds all of `wanted`."""
    while True:
        size = np.array([rng.uniform(380, 540), rng.uniform(280, 390), rng.uniform(140, 240)])
        turn = rng.uniform(0, 2 * math.pi)
        breadth = size[0] * abs(math.sin(turn)) + size[1] * abs(math.cos(turn))
        slack = tunnel[2] - tunnel[0] - breadth - 2 * _CLEARANCE_MM
        if slack < 0:
            continue
        taken = np.zeros((size / _VOXEL_MM).astype(int) + 1, bool)
        placed = [found for item in wanted if (found := _place(rng, item, size, taken, 40))]
        if len(placed) == len(wanted):
            break
    foreground_box = [luggage(rng, size.tolist()).solids(), *placed]
    fullness = rng.uniform(0.6, 1.6)
    for make, mean in CLUTTER.items():
        for _ in range(sum(rng.random() < mean * fullness / 4 for _ in range(4))):
            if found := _place(rng, make(rng), size, taken, 5):
                foreground_box.append(found)

    rotation = _TO_TUNNEL @ _rotation([0, 0, turn])
    everything = Solids.join(foreground_box)
    start, stop = everything.moved(rotation, np.zeros(3)).extent()
    across = (tunnel[0] + tunnel[2]) / 2 + slack * rng.uniform(-0.5, 0.5)
    shift = np.array([across, tunnel[1] + size[2] / 2 + 8, _CLEARANCE_MM - start[2]])
    return PackedBag(
        everything.moved(rotation, shift),
        [item.moved(rotation, shift) for item in placed],
        stop[2] - start[2] + 2 * _CLEARANCE_MM,
    )


def _rotation(vector: Sequence[float]) -> np.ndarray:
    return cv2.Rodrigues(np.array(vector, dtype=float))[0]


def _pose(rng: Random, tumbled: bool) -> np.ndarray:
    if tumbled:  # a normal quaternion is a uniform rotation
        w, *axis = (rng.gauss(0, 1) for _ in range(4))
        norm = math.hypot(*axis)
        return _rotation([part / norm * 2 * math.atan2(norm, w) for part in axis])
    tilt = _rotation([rng.gauss(0, 0.12) + rng.choice([0, math.pi]), rng.gauss(0, 0.1), 0])
    # Large things only fit squarely, so square poses are drawn more often.
    turn = rng.choice([rng.uniform(0, 2 * math.pi), rng.randrange(4) * math.pi / 2])
    return _rotation([0, 0, turn + rng.gauss(0, 0.1)]) @ tilt


def _place(
    rng: Random, item: Sketch, size: np.ndarray, taken: np.ndarray, poses: int
) -> Solids | None:
    """The item in a free place of the bag, which is then marked as taken."""
    solids = item.solids()
    start, stop = solids.extent()
    tumbled = rng.random() < _TUMBLED_SHARE
    for attempt in range(poses):
        rotation = _pose(rng, tumbled and attempt < poses / 2)
        axes = rotation * (stop - start) / 2
        room = size / 2 - np.abs(axes).sum(axis=1)
        for _ in range(6 if (room > 0).all() else 0):
            centre = room * [rng.uniform(-1, 1) for _ in range(3)]
            if _claim(taken, (centre + size / 2) / _VOXEL_MM, axes / _VOXEL_MM):
                return solids.moved(rotation, centre - rotation @ (start + stop) / 2)
    return None


@compiled
def _claim(taken: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> bool:
    """Mark the voxels of a turned box, whose half axes are the columns, if all are free."""
    ni = int(3 * math.sqrt(axes[0, 0] ** 2 + axes[1, 0] ** 2 + axes[2, 0] ** 2)) + 1
    nj = int(3 * math.sqrt(axes[0, 1] ** 2 + axes[1, 1] ** 2 + axes[2, 1] ** 2)) + 1
    nk = int(3 * math.sqrt(axes[0, 2] ** 2 + axes[1, 2] ** 2 + axes[2, 2] ** 2)) + 1
    for marking in (False, True):
        for i, j, k in np.ndindex(ni, nj, nk):
            a, b, c = (2 * i + 1) / ni - 1, (2 * j + 1) / nj - 1, (2 * k + 1) / nk - 1
            x = int(centre[0] + a * axes[0, 0] + b * axes[0, 1] + c * axes[0, 2])
            y = int(centre[1] + a * axes[1, 0] + b * axes[1, 1] + c * axes[1, 2])
            z = int(centre[2] + a * axes[2, 0] + b * axes[2, 1] + c * axes[2, 2])
            if marking:
                taken[x, y, z] = True
            elif taken[x, y, z]:
                return False
    return True
