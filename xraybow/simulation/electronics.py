"""Laptops, and the other electrical things that people pack."""

import math
from random import Random

from xraybow.simulation.solids import BOX, DISC, ROD, SLAB, TAPER, Assembly, Vector


def _board(item: Assembly, rng: Random, centre: Vector, size: Vector, parts: int) -> None:
    u = rng.uniform
    item.add(BOX, "circuit_board", centre, (*size, 1.5))
    for _ in range(parts):
        at = (centre[0] + size[0] * u(-0.44, 0.44), centre[1] + size[1] * u(-0.44, 0.44), centre[2])
        side = min(2 + rng.expovariate(0.25), min(size) / 3)
        material, depth = rng.choice([("copper", 0.25), ("steel", 0.7), ("glass", 2.5)])
        item.add(BOX, material, at, (side, side * u(0.4, 1.6), depth * u(0.5, 1.5)))


def _cell(item: Assembly, centre: Vector, length: float, diameter: float) -> None:
    item.shell(ROD, "steel", centre, (length, diameter, diameter), 0.3)
    item.add(ROD, "lithium_cell", centre, (length - 4, diameter - 1, diameter - 1), density=0.8)


def _motor(item: Assembly, centre: Vector, length: float, diameter: float) -> None:
    item.shell(ROD, "steel", centre, (length, diameter, diameter), 1.5)
    item.add(ROD, "copper", centre, (length * 0.6, diameter * 0.65, diameter * 0.65), density=0.5)
    item.add(ROD, "steel", centre, (length * 1.5, 4, 4))


def _cord(item: Assembly, rng: Random, centre: Vector, reach: float) -> None:
    u = rng.uniform
    squash, drift, wobble = u(0.25, 0.9), u(0.05, 0.3), u(0, 6)
    path = []
    for k in range(rng.randint(30, 60)):
        angle, radius = k * 0.48, reach * (0.8 + 0.2 * math.sin(k * drift + wobble))
        x, y = (
            radius * math.cos(angle),
            radius * squash * math.sin(angle + 0.4 * math.sin(k * 0.11)),
        )
        path.append((centre[0] + x, centre[1] + y, centre[2] + 7 * math.sin(k * 0.17)))
    item.wire("copper", path, u(2, 3.5), density=0.2)
    item.add(BOX, "steel", path[-1], (14, 8, 3), angle=u(0, 3), density=0.4)


def laptop(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    width = u(270, 370)
    depth, height = width * u(0.64, 0.72), u(16, 30)
    case = rng.choice(["abs", "aluminium"])
    item.shell(SLAB, case, (0, 0, 0), (width, depth, height), 1.6 if case == "abs" else 0.9)
    item.add(BOX, "glass", (0, 0, height / 2 - 3), (width - 24, depth - 26, 1.4))
    item.add(BOX, "steel", (0, depth * 0.13, 2), (width - 36, depth * 0.46, 0.2))
    for column in range(13):
        for row in range(5):
            at = ((column - 6) * (width - 50) / 13, depth * (row * 0.085 - 0.04), 3)
            item.add(BOX, "abs", at, (15, 14, 2.5))
    side = rng.choice([-1, 1])
    _board(item, rng, (side * width * 0.1, depth * 0.2, -3), (width * u(0.5, 0.7), depth * 0.5), 70)
    fan = (-side * width * 0.35, depth * u(0.18, 0.28), -3)
    item.shell(DISC, "aluminium", fan, (58, 58, 9), 1.2)
    item.add(DISC, "steel", fan, (20, 20, 1.5))
    chip = (side * width * u(0, 0.2), depth * u(0.1, 0.3), -5)
    item.add(BOX, "copper", chip, (32, 32, 0.8))
    item.wire("copper", [chip, (0, depth * 0.42, -5), (fan[0], depth * 0.42, -5)], 6, density=0.2)
    cylindrical = height > 23
    for k in range(3):
        x = side * (k * width * 0.21 - width * 0.08)
        if cylindrical:
            for y in (-0.39 * depth, -0.39 * depth + 19):
                _cell(item, (x, y, -2), width * 0.2, 18)
        else:
            item.add(BOX, "lithium_cell", (x, -0.28 * depth, -3), (width * 0.2, depth * 0.34, 5))
    drive = (-side * width * 0.33, -depth * 0.23, -3)
    if rng.random() < 0.6:
        item.shell(BOX, "aluminium", drive, (68, 92, 9), 1.5)
        item.add(DISC, "glass", drive, (62, 62, 2))
        item.add(DISC, "steel", drive, (20, 20, 3))
        item.add(BOX, "steel", (drive[0] + 14, drive[1] - 34, -3), (32, 14, 3), angle=0.5)
    else:
        _board(item, rng, drive, (24, 80), 8)
    for x in (-0.38 * width, 0.38 * width):
        item.add(ROD, "steel", (x, depth / 2 - 6, 0), (u(25, 45), 6, 6))
    for _ in range(14):
        item.add(DISC, "steel", (width * u(-0.46, 0.46), depth * u(-0.45, 0.45), 0), (3, 3, 5))
    return item


def handheld(rng: Random) -> Assembly:
    """A phone or, less often, a tablet."""
    u, item = rng.uniform, Assembly()
    length = u(120, 160) if rng.random() < 0.7 else u(190, 250)
    width = length * (0.48 if length < 170 else 0.68)
    item.shell(SLAB, "aluminium", (0, 0, 0), (length, width, 8), 0.8)
    item.add(SLAB, "glass", (0, 0, 3), (length - 3, width - 3, 1.2))
    item.add(BOX, "lithium_cell", (-length * 0.12, 0, 0), (length * 0.55, width * 0.8, 3.5))
    _board(item, rng, (length * 0.33, 0, 0), (length * 0.26, width * 0.85), 22)
    return item


def camera(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    width, height, lens = u(95, 135), u(60, 90), u(35, 65)
    item.shell(SLAB, rng.choice(["abs", "aluminium"]), (0, 0, 0), (width, height, 40), 2)
    _board(item, rng, (0, 0, -12), (width - 12, height - 12), 25)
    item.shell(DISC, "aluminium", (8, 0, 30), (lens, lens, u(30, 70)), 2.5)
    item.add(DISC, "glass", (8, 0, 30), (lens - 12, lens - 12, 14))
    item.add(BOX, "lithium_cell", (16 - width / 2, 0, 0), (18, height * 0.6, 30))
    return item


def charger(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    length, width = u(45, 120), u(35, 55)
    item.shell(SLAB, "abs", (0, 0, 0), (length, width, 28), 2)
    _board(item, rng, (0, 0, -9), (length - 8, width - 8), 10)
    item.add(BOX, "steel", (length * u(-0.2, 0.2), 0, 0), (u(14, 24), u(14, 22), 14), density=0.55)
    _cord(item, rng, (length / 2 + 45, 0, 0), u(35, 60))
    return item


def cable(rng: Random) -> Assembly:
    item = Assembly()
    _cord(item, rng, (0, 0, 0), rng.uniform(40, 95))
    return item


def batteries(rng: Random) -> Assembly:
    """A power bank, or the cells of a torch or a toy."""
    item = Assembly()
    length, diameter = rng.choice([(65, 18), (50, 14), (44, 10)])
    count = rng.randint(2, 5)
    for k in range(count):
        _cell(item, (0, (k - (count - 1) / 2) * (diameter + 1), 0), length, diameter)
    item.shell(SLAB, "abs", (6, 0, 0), (length + 26, count * (diameter + 1) + 8, diameter + 5), 2)
    return item


def drill(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    length, bore, grip, rake = u(130, 180), u(42, 56), u(85, 115), u(0.1, 0.3)
    item.shell(ROD, "nylon", (length / 2, 0, 0), (length, bore, bore), 3)
    _motor(item, (length * 0.28, 0, 0), length * 0.34, bore * 0.62)
    item.add(ROD, "steel", (length * 0.7, 0, 0), (length * 0.25, 30, 30), density=0.4)
    item.add(TAPER, "steel", (length + 15, 0, 0), (38, 28, 28), density=0.7)
    item.add(ROD, "steel", (length + 45, 0, 0), (u(20, 50), 5, 5))
    x, foot = length * 0.33, length * 0.33 - grip * math.sin(rake)
    item.shell(SLAB, "nylon", ((x + foot) / 2, -grip / 2 - 15, 0), (42, grip, 34), 3, -rake)
    _board(item, rng, (x + 8, -42, 0), (26, 26), 6)
    item.wire("copper", [(x, -20, 0), (x - 9, -grip / 2, 3), (foot, -grip - 10, 0)], 2)
    for k in range(3):
        _cell(item, (foot + 10, -grip - 24, 19 * (k - 1)), 65, 18)
    return item


def hair_dryer(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    length, bore, grip = u(130, 200), u(58, 80), u(90, 125)
    item.shell(ROD, "abs", (length / 2, 0, 0), (length, bore, bore), 2.2)
    _motor(item, (length * 0.32, 0, 0), u(32, 48), u(24, 34))
    for x in range(int(length * 0.55), int(length * 0.92), 8):
        item.shell(ROD, "steel", (x, 0, 0), (2.5, bore * 0.65, bore * 0.65), 1.2, density=0.3)
    item.shell(SLAB, "abs", (length * 0.25, -bore / 2 - grip / 2 + 8, 0), (38, grip, 32), 2, -0.2)
    _board(item, rng, (length * 0.27, -bore / 2 - 25, 0), (20, 44), 7)
    _cord(item, rng, (length * 0.65, -bore / 2 - grip * 0.6, 0), u(35, 50))
    return item
