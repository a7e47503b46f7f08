"""Glass bottles, the containers that resemble them, and everyday clutter."""

import math
from random import Random

from xraybow.simulation.solids import BALL, BOX, DISC, ROD, SLAB, TAPER, Assembly


def _bottle(rng: Random, material: str, wall: float, base: float, fill: float) -> Assembly:
    u, item = rng.uniform, Assembly()
    length = u(150, 300)
    girth = min(length * u(0.24, 0.36), 88)
    depth = girth if rng.random() < 0.8 else girth * 0.55  # a flask
    body, shoulder = length * u(0.52, 0.68), length * u(0.12, 0.2)
    neck, mouth = length - body - shoulder, girth * 0.36
    for shape, start, span, across, through in (
        (ROD, 0, body, girth, depth),
        (TAPER, body, shoulder, girth, depth),
        (ROD, body + shoulder, neck, mouth, mouth),
    ):
        floor = base if start == 0 else 0
        item.add(shape, material, (start + span / 2, 0, 0), (span, across, through))
        centre = (start + (span + floor) / 2, 0, 0)
        hollow = (span - floor, across - 2 * wall, through - 2 * wall)
        item.add(shape, material, centre, hollow, density=-1)
        if start == 0 or (shape == TAPER and fill > 0.9):
            item.add(shape, "water", centre, hollow, density=fill)
    cap = rng.choice(["aluminium", "polyethylene", "steel"]) if wall > 1 else "polyethylene"
    thickness = 1.5 if cap == "polyethylene" else 0.25
    item.shell(ROD, cap, (length - 7, 0, 0), (16, mouth + 2, mouth + 2), thickness)
    return item


def glass_bottle(rng: Random) -> Assembly:
    fill = rng.choice([0, 0.5, 0.95, 1, 1])
    return _bottle(rng, "glass", rng.uniform(2.2, 4), rng.uniform(5, 11), fill)


def plastic_bottle(rng: Random) -> Assembly:
    material, wall = rng.choice([("polyethylene", 0.5), ("polyethylene", 0.9), ("pvc", 0.9)])
    return _bottle(rng, material, wall, 1.5, rng.choice([0.5, 1, 1]))


def can(rng: Random) -> Assembly:
    """A drink, a spray, a tin of food or a vacuum flask."""
    u, item = rng.uniform, Assembly()
    length, girth = u(90, 210), u(42, 72)
    metal, wall = rng.choice([("aluminium", 0.2), ("aluminium", 0.8), ("steel", 0.2)])
    item.shell(ROD, metal, (0, 0, 0), (length, girth, girth), wall)
    item.add(ROD, "water", (0, 0, 0), (length - 6, girth - 2, girth - 2), density=u(0.3, 1))
    for end in (-1, 1):
        item.shell(ROD, metal, (end * (length / 2 - 2), 0, 0), (3, girth, girth), 0.6)
    if rng.random() < 0.5:
        item.shell(TAPER, metal, (length / 2 + 9, 0, 0), (18, girth, girth), wall)
        item.add(ROD, "polyethylene", (length / 2 + 24, 0, 0), (14, 14, 14))
    return item


def crockery(rng: Random) -> Assembly:
    """A mug, or a jar of cream."""
    u, item = rng.uniform, Assembly()
    length, girth = u(40, 95), u(45, 85)
    item.shell(ROD, "glass", (0, 0, 0), (length, girth, girth), u(2.5, 4.5))
    if length > 70:
        item.ring("glass", (0, girth / 2 + 10, 0), (48, 36), 9)
    else:
        item.add(ROD, "water", (0, 0, 0), (length - 9, girth - 9, girth - 9))
    return item


def toiletry(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    length, girth = u(80, 170), u(25, 50)
    item.add(TAPER, "water", (0, 0, 0), (length, girth, girth * 0.7))
    item.add(TAPER, "chalk", (0, 0, 0), (length, girth, girth * 0.7), density=u(0, 0.2))
    item.shell(ROD, "polyethylene", (-length / 2 - 8, 0, 0), (18, girth * 0.7, girth * 0.7), 2)
    return item


def book(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    length, depth = u(170, 290), u(8, 38)
    size = (length, length * u(0.62, 0.75), depth)
    item.add(BOX, "cellulose", (0, 0, 0), size, density=0.5)
    item.add(BOX, "chalk", (0, 0, 0), size, density=u(0.01, 0.08))  # the paper's filler
    if rng.random() < 0.3:
        for x in range(int(-length / 2) + 6, int(length / 2), 9):
            item.add(DISC, "steel", (x, size[1] / 2, 0), (1.5, 10, 1))
    return item


def shoe(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    length = u(230, 290)
    item.add(BALL, "rubber", (length * 0.14, 0, -25), (length * 0.7, 98, u(14, 24)))
    item.add(DISC, "rubber", (-length * 0.32, 0, -22), (length * 0.34, 72, u(14, 28)))
    item.shell(BALL, "cellulose", (0, 0, 5), (length, 94, 75), 3, density=0.7)
    if rng.random() < 0.5:
        item.add(BOX, "steel", (-length * 0.1, 0, -18), (100, 14, 1))
    for k in range(10):
        item.add(DISC, "brass", (k // 2 * 15 - 10, 15 * (-1) ** k, 34), (5, 5, 0.7))
    return item


def umbrella(rng: Random) -> Assembly:
    u, item = rng.uniform, Assembly()
    length = u(200, 280)
    item.add(ROD, "nylon", (0, 0, 0), (length, 48, 48), density=0.25)
    item.shell(ROD, "steel", (10, 0, 0), (length + 20, 10, 10), 0.7)
    for _ in range(14):
        ends = [(end * length * u(0.42, 0.5), u(-17, 17), u(-17, 17)) for end in (-1, 1)]
        item.wire("steel", ends, 1.8)
    item.add(ROD, "abs", (length / 2 + 25, 0, 0), (45, 30, 30))
    return item


def hand_tool(rng: Random) -> Assembly:
    """A spanner, pliers, a screwdriver or a padlock."""
    u, item = rng.uniform, Assembly()
    length, kind = u(110, 210), rng.randrange(4)
    if kind == 0:
        item.add(BOX, "steel", (0, 0, 0), (length, u(11, 18), 5))
        for end in (-1, 1):
            item.ring("steel", (end * (length / 2 + 9), 0, 0), (22, 22), 7)
    elif kind == 1:
        for side in (-1, 1):
            jaw = [(length * 0.3, -3 * side, 0), (0, 0, 0), (-length * 0.3, 20 * side, 0)]
            item.wire("steel", [*jaw, (-length * 0.7, 24 * side, 0)], u(7, 9))
    elif kind == 2:
        item.add(ROD, "steel", (0, 0, 0), (length, 6, 6))
        item.add(ROD, "pvc", (-length * 0.4, 0, 0), (90, 26, 26))
    else:
        item.add(SLAB, "brass", (0, 0, 0), (u(25, 45), u(25, 40), 13))
        item.ring("steel", (22, 0, 0), (38, 22), 5)
    return item


def trinkets(rng: Random) -> Assembly:
    """Keys, coins, clips and a watch."""
    u, item = rng.uniform, Assembly()
    item.ring("steel", (0, 0, 0), (u(20, 45), u(20, 35)), u(1.5, 3))
    for _ in range(rng.randint(2, 7)):
        angle, reach = u(0, 6.3), u(15, 40)
        at = (reach * math.cos(angle), reach * math.sin(angle), u(-5, 5))
        metal = rng.choice(["brass", "steel", "aluminium"])
        if rng.random() < 0.5:
            item.add(BOX, metal, at, (u(25, 50), u(4, 8), 2), angle)
        else:
            diameter = u(12, 26)
            item.add(DISC, metal, at, (diameter, diameter, 1.8))
    return item


def pen(rng: Random) -> Assembly:
    item = Assembly()
    item.shell(ROD, rng.choice(["abs", "aluminium"]), (0, 0, 0), (135, 10, 10), 1.3)
    item.add(ROD, "brass", (60, 0, 0), (rng.uniform(12, 30), 3, 3))
    item.add(BOX, "steel", (-45, 6, 0), (38, 1, 4))
    return item


def food(rng: Random) -> Assembly:
    """Fruit, or a bag of sweets."""
    u, item = rng.uniform, Assembly()
    count = rng.choice([1, 2, 35])
    for k in range(count):
        size = u(60, 80) if count < 3 else u(12, 20)
        at = (k * 75, 0, 0) if count < 3 else (u(-55, 55), u(-40, 40), u(-12, 12))
        item.add(BALL, "water", at, (size * 1.1, size, size), u(0, 3))
    return item
