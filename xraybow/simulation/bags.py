"""Simulated bags as scans. Each follows from its seed, split and index alone."""

import json
from collections.abc import Collection, Sequence
from functools import cache, partial
from importlib.resources import files
from random import Random

import numpy as np

from xraybow import imaging
from xraybow._runtime.cache import KeyedLoader, digest
from xraybow.core.errors import require_known
from xraybow.core.geometry import FanBeam, Geometry
from xraybow.core.scan import Annotation, Dataset, Scan, View
from xraybow.simulation import handguns, physics, rays
from xraybow.simulation.belongings import glass_bottle
from xraybow.simulation.electronics import laptop
from xraybow.simulation.packing import pack
from xraybow.simulation.solids import Assembly, Solids

CLASSES = ("bottle", "handgun", "laptop")
TRAIN_BAGS, TEST_BAGS = 150, 80
_SPLITS = ("train", "test")
_POSITIVE_SHARE = 0.4
_SECOND_ITEM_SHARE = 0.1
# Irrational strides give each class its share of any run of bags, independently of the others.
_STRIDES = {"laptop": 2**0.5, "bottle": 3**0.5, "handgun": (1 + 5**0.5) / 2}


@cache
def scanner() -> Geometry:
    """Give the simulated scanner's geometry.

    Returns
    -------
    Geometry
        Three views from below the belt, then one from the side.
    """
    return Geometry.from_dict(json.loads((files(__package__) / "scanner.json").read_text()))


def gun_designs(split: str) -> range:
    """Half of the handgun designs train, and the other half test."""
    half = handguns.DESIGNS // 2
    return range(half) if split == "train" else range(half, handguns.DESIGNS)


def simulate_dataset(train: int = TRAIN_BAGS, test: int = TEST_BAGS, seed: int = 0) -> Dataset:
    """Pack bags for training and testing. Their images are rendered whenever they are loaded.

    Parameters
    ----------
    train, test : int
        How many bags each split has.
    seed : int
        Another seed gives other bags.

    Returns
    -------
    Dataset
        Four-view scans with boxes of `CLASSES`. Each class is in 40% of the bags.
    """
    return Dataset(
        "simulated bags",
        CLASSES,
        tuple(simulate_scan(index, "train", seed) for index in range(train)),
        tuple(simulate_scan(index, "test", seed) for index in range(test)),
        simulated=True,
    )


def simulate_scan(index: int, split: str = "train", seed: int = 0) -> Scan:
    """Pack one bag. Every object but a handgun is drawn afresh, so no instance is seen twice.

    Parameters
    ----------
    index : int
        The bag's place in its split.
    split : {"train", "test"}
        The splits have different handgun designs.
    seed : int
        Another seed gives other bags.

    Returns
    -------
    Scan
        Four annotated views, each with the bands `colour`, `low` and `high`.
    """
    require_known("split", split, _SPLITS)
    name = f"{split}-{index:05d}"
    rng = Random(f"{seed} {name}")
    phase = Random(f"{seed} {split}")
    labels = []
    for label, stride in _STRIDES.items():
        if (phase.random() + index * stride) % 1 < _POSITIVE_SHARE:
            labels.append(label)
            if label != "laptop" and rng.random() < _SECOND_ITEM_SHARE:
                labels.append(label)
    return _scan(name, labels, split, seed, rng)


def simulate_clean(count: int, split: str = "train", seed: int = 0) -> tuple[Scan, ...]:
    """Pack bags with the usual clutter and no threat.

    Parameters
    ----------
    count : int
        How many bags.
    split : {"train", "test"}
        The splits share no bag, with each other or with `simulate_dataset`.
    seed : int
        Another seed gives other bags.

    Returns
    -------
    tuple of Scan
        Four-view scans, annotated as clean.
    """
    require_known("split", split, _SPLITS)
    names = (f"clean-{split}-{index:05d}" for index in range(count))
    return tuple(_scan(name, [], split, seed, Random(f"{seed} {name}")) for name in names)


def _scan(name: str, labels: Sequence[str], split: str, seed: int, rng: Random) -> Scan:
    geometry = scanner()
    bag = pack(rng, [_make_threat(label, rng, split) for label in labels], geometry.tunnel)
    surfaces = [item.surface() for item in bag.threats]
    pitch = geometry.mm_per_line or 1.0
    rows = round(bag.length_mm / pitch)

    views = []
    for number, beam in enumerate(geometry.views):
        assert isinstance(beam, FanBeam)
        shadows = (np.column_stack([beam.project(p[:, :2]), p[:, 2] / pitch]) for p in surfaces)
        objects = tuple(
            Annotation(label, _bounds(shadow), number=item)
            for item, (label, shadow) in enumerate(zip(labels, shadows))
        )
        render = partial(_render, bag.solids, beam, rows, pitch, rng.getrandbits(32))
        load, bands = KeyedLoader(render, digest(seed, name, number)), ("colour", "low", "high")
        views.append(View(f"{name}_{number}.png", load, bands, objects, physics.FULL_SCALE))
    return Scan(name, tuple(views), geometry, dict(enumerate(map(_bounds, surfaces))))


def _make_threat(label: str, rng: Random, split: str) -> Assembly:
    if label == "handgun":
        return handguns.handgun(rng, rng.choice(gun_designs(split)))
    return laptop(rng) if label == "laptop" else glass_bottle(rng)


def _bounds(points: np.ndarray) -> tuple[float, ...]:
    return tuple(np.r_[points.min(axis=0), points.max(axis=0)].round(1).tolist())


def _render(
    solids: Solids, beam: FanBeam, rows: int, pitch: float, seed: int, bands: Collection[str]
) -> dict[str, np.ndarray]:
    soft, hard = rays.cast(solids, beam, rows, pitch)
    low, high = physics.expose(soft, hard, seed)
    images = {"low": low, "high": high}
    if "colour" in bands:
        images["colour"] = imaging.pseudo_colour(low, high, physics.FULL_SCALE)
    return images
