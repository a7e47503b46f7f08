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
from xraybow.simulation.solids import Assembly, Solids

# What else is in a bag, and how many of each on average.
CLUTTER: dict[Callable[[Random], Assembly], float] = {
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
_RANDOM_POSE_SHARE = 0.5  # the others lie roughly flat, as things settle
# From the bag's (length, width, up) to the tunnel's (across, up, along the belt).
_TO_TUNNEL = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])


@dataclass(frozen=True)
class PackedBag:
    """Everything in tunnel coordinates; the `threats` again, each alone; its length of belt."""

    solids: Solids
    threats: list[Solids]
    length_mm: float


def pack(rng: Random, threats: Sequence[Assembly], tunnel: Sequence[float]) -> PackedBag:
    """A cluttered bag on the belt that holds all of `threats`."""
    while True:
        size = np.array([rng.uniform(380, 540), rng.uniform(280, 390), rng.uniform(140, 240)])
        angle = rng.uniform(0, 2 * math.pi)
        breadth = size[0] * abs(math.sin(angle)) + size[1] * abs(math.cos(angle))
        slack = tunnel[2] - tunnel[0] - breadth - 2 * _CLEARANCE_MM
        if slack < 0:
            continue
        occupied = np.zeros((size / _VOXEL_MM).astype(int) + 1, bool)
        attempts = (_place(rng, item, size, occupied, n_attempts=40) for item in threats)
        placed = [solids for solids in attempts if solids is not None]
        if len(placed) == len(threats):
            break
    contents = [luggage(rng, size.tolist()).solids(), *placed]
    clutter_level = rng.uniform(0.6, 1.6)
    for make, mean in CLUTTER.items():
        count = sum(rng.random() < mean * clutter_level / 4 for _ in range(4))  # binomial
        for _ in range(count):
            if solids := _place(rng, make(rng), size, occupied, n_attempts=5):
                contents.append(solids)

    rotation = _TO_TUNNEL @ _rotation([0, 0, angle])
    everything = Solids.join(contents)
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


def _random_rotation(rng: Random, any_pose: bool) -> np.ndarray:
    if any_pose:  # a normal quaternion is a uniform rotation
        w, *axis = (rng.gauss(0, 1) for _ in range(4))
        norm = math.hypot(*axis)
        return _rotation([part / norm * 2 * math.atan2(norm, w) for part in axis])
    tilt = _rotation([rng.gauss(0, 0.12) + rng.choice([0, math.pi]), rng.gauss(0, 0.1), 0])
    # Large things only fit squarely, so square n_attempts are drawn more often.
    angle = rng.choice([rng.uniform(0, 2 * math.pi), rng.randrange(4) * math.pi / 2])
    return _rotation([0, 0, angle + rng.gauss(0, 0.1)]) @ tilt


def _place(
    rng: Random, item: Assembly, size: np.ndarray, occupied: np.ndarray, n_attempts: int
) -> Solids | None:
    """The item in a free place of the bag, which is then marked as occupied."""
    solids = item.solids()
    start, stop = solids.extent()
    any_pose = rng.random() < _RANDOM_POSE_SHARE
    for attempt in range(n_attempts):
        rotation = _random_rotation(rng, any_pose and attempt < n_attempts / 2)
        axes = rotation * (stop - start) / 2
        room = size / 2 - np.abs(axes).sum(axis=1)
        for _ in range(6 if (room > 0).all() else 0):
            centre = room * [rng.uniform(-1, 1) for _ in range(3)]
            if _occupy_if_free(occupied, (centre + size / 2) / _VOXEL_MM, axes / _VOXEL_MM):
                return solids.moved(rotation, centre - rotation @ (start + stop) / 2)
    return None


@compiled
def _occupy_if_free(occupied: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> bool:
    """Mark the voxels of an oriented box, whose half axes are the columns, if all are free."""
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
                occupied[x, y, z] = True
            elif occupied[x, y, z]:
                return False
    return True
