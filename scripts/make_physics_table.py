"""Regenerate xraybow/simulation/physics.csv. Needs `pip install ".[tables]"`.

Attenuation coefficients come from xraydb (the tables of Elam, Ravel and Sieber), and the
tube spectrum from SpekPy.
"""

from pathlib import Path

import numpy as np
import spekpy
import xraydb

TUBE_KV = 150
STEP_KEV = 4
# Name: (formula, density in g/cm3).
MATERIALS = {
    "water": ("H2O", 1.0),
    "cellulose": ("C6H10O5", 1.5),
    "polyethylene": ("C2H4", 0.94),
    "abs": ("C15H17N", 1.05),
    "nylon": ("C6H11NO", 1.14),
    "pvc": ("C2H3Cl", 1.35),
    "rubber": ("C50H80S1Ca1.5Si1.5O7Zn0.3", 1.2),
    "chalk": ("CaCO3", 2.7),
    "glass": ("Si1.2Na0.45Ca0.18O2.81", 2.5),
    "circuit_board": ("Si5O13Ca1.5Al1.5C20H22Br0.5Cu1.2", 2.0),
    "lithium_cell": ("Li1Co1O3C4Al0.3Cu0.3F0.3", 2.5),
    "aluminium": ("Al", 2.7),
    "steel": ("Fe", 7.85),
    "copper": ("Cu", 8.96),
    "brass": ("Cu2Zn", 8.5),
    "zinc": ("Zn", 7.1),
    "lead": ("Pb", 11.35),
    "zinc_selenide": ("ZnSe", 5.27),
    "caesium_iodide": ("CsI", 4.51),
}

tube = spekpy.Spek(kvp=TUBE_KV, th=20, dk=STEP_KEV).filter("Al", 2.5)
energies, photons = tube.get_spectrum()
useful = energies > 18
energies, photons = energies[useful], photons[useful]
columns = {"kev": energies, "photons": photons / photons.sum()}
for name, (formula, density) in MATERIALS.items():
    columns[name] = xraydb.material_mu(formula, energies * 1000, density=density) / 10  # per mm
np.savetxt(
    Path(__file__).parents[1] / "xraybow/simulation/physics.csv",
    np.column_stack(list(columns.values())),
    fmt="%.5g",
    delimiter=",",
    header=",".join(columns),
    comments="",
)
