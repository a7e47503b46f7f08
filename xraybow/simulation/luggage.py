"""Suitcases and soft bags, with their fittings and the clothes that fill them."""

import math
from random import Random

from xraybow.simulation.solids import BALL, BOX, DISC, ROD, SLAB, Assembly, Vector


def _rim(size: Vector, height: float, steps: int, sag: float = 0.0) -> list[Vector]:
    """A rounded rectangle around the bag."""
    path: list[Vector] = []
    for k in range(steps + 1):
        angle = 2 * math.pi * k / steps
        cos, sin = math.cos(angle), math.sin(angle)
        radius = (cos**12 + sin**12) ** (-1 / 12) / 2
        z = height + sag * math.sin(3 * angle + height)
        path.append((size[0] * radius * cos, size[1] * radius * sin, z))
    return path


def luggage(rng: Random, size: Vector) -> Assembly:
    """A bag of this inner size, centred on the origin, with z up, holding only clothes."""
    u, bag = rng.uniform, Assembly()
    length, width, height = size
    hard = rng.random() < 0.55
    fabric = rng.choice(["abs", "nylon", "pvc"]) if hard else "nylon"
    bag.shell(SLAB, fabric, (0, 0, 0), [s + 6 for s in size], u(1.2, 2.2), density=0.8)
    sag = 0 if hard else u(3, 9)
    for level in (-0.47, 0.47):
        piping = ("steel", u(1.3, 2.4)) if rng.random() < 0.55 else ("pvc", 4.5)
        bag.wire(piping[0], _rim(size, level * height, 48, sag), piping[1])
    teeth = rng.choice(["brass", "aluminium", "nylon"])
    for x, y, z in _rim(size, height * u(0.1, 0.35), 200, sag):
        bag.add(BOX, teeth, (x, y, z), (3, 3, 1.2 if teeth == "brass" else 4))
    for x, y, z in rng.sample(_rim(size, height * u(-0.3, 0.4), 60), rng.randint(6, 16)):
        if rng.random() < 0.5:
            bag.add(SLAB, "zinc", (x, y, z), (u(14, 30), u(6, 10), 2.5), u(0, 3))
        else:
            bag.add(DISC, "steel", (x * 0.92, y * 0.92, z), (7, 7, 3))
    if hard:
        _trolley(bag, rng, size)
    else:
        for side in (-1, 1):
            y = side * width * u(0.15, 0.3)
            strap = [(length * (k / 7 - 0.5), y + u(-12, 12), height / 2) for k in range(8)]
            bag.wire("nylon", strap, 14, density=0.35)
            bag.ring("steel", strap[rng.randrange(8)], (30, 18), 3)
    _clothes(bag, rng, size)
    return bag


def _trolley(bag: Assembly, rng: Random, size: Vector) -> None:
    length, width, height = size
    gauge, floor = rng.uniform(55, 90), 9 - height / 2
    metal, wall = rng.choice([("aluminium", 1.2), ("steel", 0.5)])
    for side in (-1, 1):
        bag.shell(ROD, metal, (0, side * gauge, floor), (length, 18, 14), wall)
        bag.shell(ROD, metal, (length * 0.1, side * gauge, floor), (length * 0.8, 13, 10), wall)
        wheel = (-length / 2 - 6, side * (width / 2 - 35), floor + 16)
        bag.add(ROD, "rubber", wheel, (20, 48, 48), math.pi / 2)
        bag.add(ROD, "steel", wheel, (38, 6, 6), math.pi / 2)
        for x in (-0.47, -0.4, 0.45):
            bag.add(DISC, "steel", (x * length, side * (gauge + 16), floor), (5, 5, 11))
    bag.add(SLAB, "abs", (length / 2 + 6, 0, floor), (24, 2 * gauge + 30, 16), density=0.7)


def _clothes(bag: Assembly, rng: Random, size: Vector) -> None:
    u = rng.uniform
    length, width, height = size
    for _ in range(rng.randint(5, 12)):
        extent = (length * u(0.3, 0.6), width * u(0.3, 0.6), height * u(0.2, 0.5))
        x, y, z = ((whole - part) * 0.45 * math.sin(u(-2, 2)) for whole, part in zip(size, extent))
        angle = u(-0.2, 0.2)
        bag.add(
            rng.choice([BALL, BALL, SLAB]), "cellulose", (x, y, z), extent, angle, u(0.06, 0.14)
        )
        for _ in range(rng.randint(3, 7)):
            fold = (x + extent[0] * u(-0.2, 0.2), y + extent[1] * u(-0.35, 0.35), z + u(-12, 12))
            crease = (extent[0] * u(0.4, 0.8), u(6, 26), u(10, 30))
            bag.add(BALL, "cellulose", fold, crease, angle + u(-0.6, 0.6), u(0.08, 0.2))
        if rng.random() < 0.4:
            metal = rng.choice(["brass", "steel", "aluminium"])
            for k in range(rng.randint(2, 6)):
                button = (x + 28 * (k - 3) * math.cos(angle), y + 28 * (k - 3) * math.sin(angle), z)
                bag.add(DISC, metal, button, (10, 10, 1.2))
