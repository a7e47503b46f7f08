"""Handguns: 48 fixed designs in six families, whole or field-stripped."""

import math
from random import Random

from xraybow.simulation.solids import BALL, BOX, DISC, ROD, SLAB, TAPER, Assembly

# Family: (action, frame material, range of overall length in millimetres).
FAMILIES = {
    "service pistol": ("slide", "steel", (190, 225)),
    "polymer pistol": ("slide", "nylon", (165, 205)),
    "pocket pistol": ("slide", "aluminium", (120, 155)),
    "revolver": ("cylinder", "steel", (200, 270)),
    "snub revolver": ("cylinder", "aluminium", (155, 185)),
    "derringer": ("break", "zinc", (110, 135)),
}
DESIGNS = 48
_STRIPPED_SHARE = 0.15


def handgun(rng: Random, design: int) -> Assembly:
    """One of the `DESIGNS`. `rng` decides whether it is loaded and whether it is stripped."""
    action, frame, lengths = list(FAMILIES.values())[design % len(FAMILIES)]
    maker = Random(design)
    length = maker.uniform(*lengths)
    stripped, loaded = rng.random() < _STRIPPED_SHARE, rng.random() < 0.6
    gun = Assembly()
    if action == "slide":
        _pistol(gun, maker, frame, length, stripped, loaded)
    else:
        _revolver(gun, maker, frame, length, action == "cylinder", stripped, loaded)
    # The trigger, its guard and the frame's pins.
    gun.ring(frame, (62, -29, 0), (maker.uniform(32, 42), 26), 4.5)
    gun.wire("steel", [(58, -14, 0), (56, -26, 0), (62, -35, 0)], 4)
    for _ in range(4):
        gun.add(DISC, "steel", (maker.uniform(10, 70), maker.uniform(-22, -10), 0), (3, 3, 20))
    return gun


def _cartridge(gun: Assembly, x: float, y: float, z: float, calibre: float) -> None:
    gun.shell(ROD, "brass", (x - 4, y, z), (18, calibre, calibre), 0.5)
    gun.add(TAPER, "lead", (x + 8, y, z), (11, calibre, calibre))


def _pistol(
    gun: Assembly, maker: Random, frame: str, length: float, stripped: bool, loaded: bool
) -> None:
    u = maker.uniform
    height, width, calibre = u(20, 28), u(20, 27), u(7, 11)
    lift = 24 if stripped else 0
    gun.shell(BOX, "steel", (length / 2, lift + 3, 0), (length, height, width), u(1.8, 3))
    gun.add(BOX, "steel", (28, lift + 4, 0), (u(35, 50), height - 9, width - 12))
    bore = (length * 0.68 + u(0, 9), 2 * lift + 5, 0)
    gun.shell(ROD, "steel", bore, (length * 0.62, calibre + 5, calibre + 5), 2.5)
    for x in (8, length - 7):
        gun.add(BOX, "steel", (x, lift + 5 + height / 2, 0), (6, 5, 4))
    for x in range(int(length * 0.55), int(length - 6), 5):
        gun.add(ROD, "steel", (x, lift - 12, 0), (1.2, 9, 9), density=0.5)
    wall = 4 if frame == "nylon" else 2.2
    gun.shell(BOX, frame, (length * 0.42, -13, 0), (length * u(0.75, 0.9), 13, width), wall)
    gun.add(BOX, "steel", (u(20, 30), -12, 0), (u(22, 36), 12, 5))
    gun.add(BOX, "steel", (-2, u(0, 10), 0), (16, 7, 5), angle=u(-1, -0.3))

    rake, grip = u(0.15, 0.42), length * u(0.44, 0.54)

    def down(distance: float) -> tuple[float, float, float]:
        return 30 - distance * math.sin(rake), -14 - distance * math.cos(rake), 0

    breadth = u(40, 52)
    gun.shell(SLAB, frame, down(grip / 2), (breadth, grip, width), wall, -rake)
    gun.add(SLAB, "abs", down(grip / 2), (breadth - 4, grip - 12, width + 8), -rake, 0.4)
    if stripped:
        return
    gun.shell(BOX, "steel", down(grip / 2), (31, grip + 4, 15), 0.7, -rake)
    gun.add(BOX, frame, down(grip + 2), (breadth, 4, width), -rake)
    rounds = int(grip / calibre * 0.7) if loaded else 0
    for k in range(rounds):
        _cartridge(gun, *down(6 + k * calibre), calibre)
    coils = [down(d) for d in range(int(8 + rounds * calibre), int(grip), 5)]
    gun.wire("steel", [(x + 10 * (-1) ** k, y, z) for k, (x, y, z) in enumerate(coils)], 1.2)


def _revolver(
    gun: Assembly,
    maker: Random,
    frame: str,
    length: float,
    has_cylinder: bool,
    stripped: bool,
    loaded: bool,
) -> None:
    u = maker.uniform
    calibre, drum = u(7, 10), u(32, 42)
    start = 92 if has_cylinder else 50
    barrel = max(length - start - 15, 45)
    for y in (10.0,) if has_cylinder else (10.0, -4.0):
        size = (barrel, calibre + 7, calibre + 7)
        gun.shell(ROD, "steel", (start + barrel / 2, y + 22 * stripped, 0), size, 3.2)
        if loaded and not has_cylinder:
            _cartridge(gun, start + 14, y + 22 * stripped, 0, calibre)
    gun.add(BOX, "steel", (start + barrel - 7, 21 + 22 * stripped, 0), (12, 6, 3))
    if has_cylinder:
        gun.add(ROD, "steel", (start + barrel * 0.3, -3, 0), (barrel * u(0.5, 0.7), 7, 7))
        gun.add(BOX, frame, (68, 0, 0), (56, drum + 12, 13))
        gun.add(BOX, frame, (68, 0, 0), (41, drum + 1, 13), density=-1)
        drop = -55 if stripped else 0
        gun.add(ROD, "steel", (68 - drop * 0.7, drop, 0), (39, drum, drum))
        for k in range(6):
            y, z = (0.3 * drum * f(k * math.pi / 3) for f in (math.cos, math.sin))
            chamber = (68 - drop * 0.7, drop + y, z)
            gun.add(ROD, "steel", chamber, (39, calibre, calibre), density=-1)
            if loaded:
                _cartridge(gun, *chamber, calibre)
    gun.add(SLAB, frame, (30, -4, 0), (u(34, 44), u(32, 42), 13), density=0.7)
    gun.add(BOX, "steel", (14, 18, 0), (26, 7, 6), angle=u(-0.9, -0.4))
    grip, sweep = min(length * u(0.42, 0.52), 100), u(14, 34)
    back = [(14, -8, 0), (2 - sweep / 2, -grip * 0.45, 0), (-sweep, -grip, 0)]
    front = [(32 - sweep, -grip, 0), (28 - sweep / 2, -grip * 0.5, 0), (40, -20, 0)]
    gun.wire(frame, back + front, 6.5)
    gun.wire("steel", [(24, -14, 0), (14 - sweep, 8 - grip, 0)], 4)
    stock = maker.choice(["cellulose", "rubber"])
    centre = (17 - sweep * 0.6, -grip * 0.6, 0)
    gun.add(BALL, stock, centre, (46, grip * 1.05, 32), -sweep / grip, 0.6)
