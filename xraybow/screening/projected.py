"""Clean bags with threats projected into them, as scans that load on demand.

In one view, an object is cut out and put anywhere on the bag, at any angle. In several views it
only moves along the belt, which a line scanner images exactly, so the views still show one solid.
A threat that cannot be cut out, for want of a box of its own in every view, keeps its scan, and
the whole clean bag is projected onto that.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xraybow import imaging
from xraybow._runtime.cache import KeyedLoader, content, digest
from xraybow._runtime.parallel import parallel_map
from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError
from xraybow.core.scan import Annotation, Scan, View
from xraybow.features.picture import Picture
from xraybow.projection import cut_threat, project_threat

PROJECTED = "projected"
"""The subset that these scans are in."""
_BAGS_TRIED, _PLACES_TRIED = 4, 64
_PROBES = np.mgrid[-1:2, -1:2].reshape(2, -1).T * 0.35  # in box sizes, from the centre
_LEAST_COVER = 0.75  # the share of the probes that must lie on the bag
_MOST_SHARED = 0.25  # of another object's box, which would come along without its label
_ENERGIES = ("low", "high")


class _Threat(NamedTuple):
    """An object with its box in each view, or with neither a whole threat bag."""

    scan: Scan
    label: str | None = None
    boxes: np.ndarray | None = None


class _Projection(NamedTuple):
    """The `box` of `source`, or all of it, goes to `centre` in `target`, or to its middle."""

    target: View
    source: View
    box: Box | None = None
    centre: tuple[float, float] | None = None
    angle: float = 0.0
    mirrored: bool = False
    computed_colour: bool = False

    def view(self, name: str, objects: tuple[Annotation, ...] | None) -> View:
        """The result, which is rendered whenever it is loaded."""
        load: Callable = self._images
        if sources := content([self.target, self.source]):
            load = KeyedLoader(load, digest(sources, self[2:]))
        return replace(self.target, file_name=name, load=load, objects=objects, files={})

    def _images(self, bands: Collection[str]) -> dict[str, np.ndarray]:
        return self.render(bands)[0]

    def render(self, bands: Collection[str]) -> tuple[dict[str, np.ndarray], Box]:
        """The images of these bands, and the box around what was projected."""
        raw = self.computed_colour or not set(bands).isdisjoint(_ENERGIES)
        colour = "colour" in bands and not self.computed_colour
        stored = [*_ENERGIES * raw, *["colour"] * colour]
        target, source, images = self.target.load(stored), self.source.load(stored), {}
        if raw:
            pairs = (np.dstack([each[band] for band in _ENERGIES]) for each in (target, source))
            pair, box = self._project(*pairs)
            images = {band: pair[..., k].copy() for k, band in enumerate(_ENERGIES)}
        if colour:
            images["colour"], box = self._project(target["colour"], source["colour"])
        elif "colour" in bands:
            images["colour"] = _pseudo_colour(self.target, images["low"], images["high"])
        return images, box

    def _project(self, target: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, Box]:
        if self.box is None:
            air = np.percentile(source[::3, ::3], 98, axis=(0, 1)).clip(1e-6)
            patch = np.minimum(source / air.astype(np.float32), 1)
        else:
            patch = cut_threat(np.ascontiguousarray(source), self.box)
        patch = np.ascontiguousarray(patch[::-1] if self.mirrored else patch)
        centre = self.centre or (target.shape[1] / 2, target.shape[0] / 2)
        return project_threat(target, patch, centre, self.angle)


def project_threats(
    threats: Sequence[Scan],
    clean: Sequence[Scan],
    classes: Sequence[str],
    count: int,
    seed: int = 0,
    n_jobs: int = -1,
    decoy_share: float = 0.0,
) -> list[Scan]:
    """Project threats into clean bags. The objects take turns, and so do the bags.

    Parameters
    ----------
    threats : sequence of Scan
        Annotated scans.
    clean : sequence of Scan
        Clean bags from the same scanner.
    classes : sequence of str
        The classes to project.
    count : int
        The scans to make. There are fewer if some threats fit none of the bags tried.
    seed : int
        Draws the pairs, places and angles.
    n_jobs : int
        Threads; -1 is one per core.
    decoy_share : float
        The share of the scans that get a part of another clean bag in place of the threat, so
        that a model cannot learn the marks of projection as a sign of one.

    Returns
    -------
    list of Scan
        Annotated, in the subset `projected`, and in the `group` of their threat.
    """
    random = np.random.default_rng(seed)
    sources = [threat for scan in threats for threat in _threats_in(scan, classes)]
    if not sources or not clean:
        return []
    source_order, bag_order = random.permutation(len(sources)), random.permutation(len(clean))

    def make(number: int) -> Scan | None:
        threat = sources[source_order[number % len(sources)]]
        random = np.random.default_rng([seed, number])
        decoy = random.random() < decoy_share
        for index in (bag_order[number % len(clean)], *random.choice(len(clean), _BAGS_TRIED - 1)):
            bag = clean[index]
            donor = clean[int(random.integers(len(clean)))] if decoy else None
            if _alike(bag, threat.scan) and _alike(bag, donor or bag):
                try:
                    scan = _projected_scan(number, threat, bag, donor, random)
                except InputError:  # such as a grey threat and a colour bag
                    continue
                if scan is not None:
                    return scan
        return None

    return [scan for scan in parallel_map(make, range(count), n_jobs, "projecting") if scan]


def _threats_in(scan: Scan, classes: Sequence[str]) -> list[_Threat]:
    """Each object that can be cut out of every view, or else the whole bag."""
    found = []
    for item in scan.views[0].objects or ():
        if item.label in classes and item.boxed and not item.difficult:
            corners = list(_own_boxes(scan, item))
            if len(corners) == len(scan.views):
                found.append(_Threat(scan, item.label, np.array(corners, float)))
    return found or [_Threat(scan)] * any(map(scan.holds, classes))


def _own_boxes(scan: Scan, item: Annotation) -> Iterator[Box]:
    """The object's box in each view in which it is known, and holds no other object."""
    for number, view in enumerate(scan.views):
        objects = view.objects or ()
        same = [each for each in objects if (each.label, each.number) == (item.label, item.number)]
        same = [item] if number == 0 else same
        if len(same) == 1 and same[0].boxed:
            others = (each.box for each in objects if each is not same[0] and each.boxed)
            if all(_share_within(other, same[0].box) <= _MOST_SHARED for other in others):
                yield same[0].box


def _share_within(box: Box, outer: Box) -> float:
    return float(boxes.intersection(box, outer) / max(boxes.sizes(box).prod(), 1))


def _alike(first: Scan, second: Scan) -> bool:
    return [set(view.bands) for view in first.views] == [set(view.bands) for view in second.views]


def _projected_scan(
    number: int, threat: _Threat, bag: Scan, donor: Scan | None, random: np.random.Generator
) -> Scan | None:
    """The threat in the bag; or with a `donor`, as much of that clean bag. None if it won't fit."""
    source = donor or threat.scan
    name = f"{source.name} in {bag.name} (projected {number})"
    loaded = bag.in_memory()
    pictures, computed_colour = _pictures(loaded), _has_computed_colour(loaded.views[0])
    if threat.boxes is None:
        base = source
        projections = [_Projection(*views) for views in zip(source.views, bag.views)]
    else:
        base, corners = bag, threat.boxes
        if donor:
            if not (taken := _place(corners, _pictures(donor), donor, random, turn=False)):
                return None
            corners = corners + np.tile(taken[0] - boxes.centres(corners), 2)
        turn = len(bag.views) == 1
        if not (place := _place(corners, pictures, bag, random, turn)):
            return None
        (centres, angle), mirrored = place, turn and random.random() < 0.5
        projections = [
            _Projection(target, view, tuple(box), tuple(centre), angle, mirrored)
            for target, view, box, centre in zip(bag.views, source.views, corners, centres)
        ]
    views = []
    for index, projection in enumerate(projections):
        projection = projection._replace(computed_colour=computed_colour)
        trial = projection._replace(target=loaded.views[index]) if base is bag else projection
        box = trial.render(_ENERGIES if computed_colour else ["colour"])[1]
        objects = projection.target.objects
        if threat.label and not donor:
            if not boxes.sizes(box).all():
                return None
            objects = (Annotation(threat.label, box, number=0),)
        views.append(projection.view(f"{name}, view {index}", objects))
    return Scan(name, tuple(views), base.geometry, {}, frozenset([PROJECTED]), source.group)


def _pictures(bag: Scan) -> list[Picture]:
    return [Picture(view.image()) for view in bag.views]


def _has_computed_colour(view: View) -> bool:
    """Whether its colours are those that we compute from its raw energies."""
    return "low" in view.bands and np.array_equal(
        view.image(), _pseudo_colour(view, view.image("low"), view.image("high"))
    )


def _pseudo_colour(view: View, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return imaging.pseudo_colour(low, high, view.full_scale, view.calibration)


def _place(
    corners: np.ndarray,
    pictures: Sequence[Picture],
    bag: Scan,
    random: np.random.Generator,
    turn: bool,
) -> tuple[np.ndarray, float] | None:
    """A centre in each view, and an angle, that put these boxes on the bag."""
    extents = np.array([picture.shape[::-1] for picture in pictures])
    angles = random.uniform(0, 2 * np.pi, _PLACES_TRIED) * turn
    centres = random.random((_PLACES_TRIED, 1, 2)) * extents[0]
    if len(pictures) > 1:
        along_belt = bag.geometry.to_belt([0, 1])
        own = boxes.centres(corners)
        centres = own + (centres - own[0]) * along_belt
    cos, sin = np.cos(angles), np.sin(angles)
    rotations = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
    covers = np.ones(_PLACES_TRIED)
    for view, (picture, size) in enumerate(zip(pictures, boxes.sizes(corners))):
        centre, reach = centres[:, view], size / 2 @ np.abs(rotations)
        within = ((centre >= reach) & (centre + reach <= extents[view])).all(axis=1)
        probes = centre[:, None] + (_PROBES * size) @ rotations
        on_bag = picture.is_foreground(probes.reshape(-1, 2)).reshape(_PLACES_TRIED, -1)
        covers = np.minimum(covers, on_bag.mean(axis=1) * within)
    best = covers.argmax()
    return (centres[best], float(angles[best])) if covers[best] >= _LEAST_COVER else None
