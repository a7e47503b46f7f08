"""How one scanner's two energies respond to materials. `imaging` turns that into colour."""

import math
from dataclasses import dataclass
from numbers import Real

from xraybow.core.errors import InputError


@dataclass(frozen=True)
class Calibration:
    """The low/high attenuation ratio of two reference materials, as they thicken.

    Each curve is `(thin, thick, half)`: at high-energy attenuation `a` the ratio is
    `thick + (thin - thick) / (1 + a / half)`. The defaults are fitted to the physics of a
    150 kV tube and a two-layer detector.

    Parameters
    ----------
    organic : tuple of 3 float
        The curve of water or plastic.
    steel : tuple of 3 float
        The curve of steel, which starts above that of `organic`.
    """

    organic: tuple[float, float, float] = (1.224, 1.064, 5.624)
    steel: tuple[float, float, float] = (2.831, 1.051, 1.041)

    def __post_init__(self) -> None:
        for material in ("organic", "steel"):
            given = getattr(self, material)
            curve = tuple(given) if hasattr(given, "__iter__") else ()
            usable = (isinstance(value, Real) and 0 < float(value) < math.inf for value in curve)
            if len(curve) != 3 or not all(usable):
                raise InputError(
                    f"the calibration of {material} must be three positive numbers "
                    f"(thin, thick, half), not {given!r}"
                )
            object.__setattr__(self, material, tuple(map(float, curve)))
        if self.steel[0] <= self.organic[0]:
            raise InputError("in a calibration, thin steel must have a higher ratio than organic")
