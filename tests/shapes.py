"""Drawn scans, on which learned words train in seconds."""

import cv2
import numpy as np

from xraybow.core.scan import Annotation, Scan, View
from xraybow.evaluation import rank_detections


def draw(rng, count, sizes=(45, 60), side=260, rows=None):
    """Grey rings and crossed bars, among plain bars and discs."""
    image, objects = np.full((side, side), 255.0), []
    kinds = (
        [*rng.choice(["ring", "cross"], count), *["bar", "disc"] * 2]
        if rows is None
        else [*rows, "bar", "disc"]
    )
    per_row = int(np.ceil(len(kinds) ** 0.5))
    for k, (kind, cell) in enumerate(zip(kinds, rng.permutation(per_row**2))):
        layer, size = np.zeros(image.shape, np.uint8), int(rng.uniform(*sizes))
        at = ((np.array(divmod(cell, per_row)) + rng.uniform(0.4, 0.6, 2)) * side / per_row).astype(
            int
        )
        if rows and k < len(rows):
            at[1] = rows[kind]
        along = np.exp(1j * rng.uniform(0, 7)) * size / 2
        if kind in ("ring", "disc"):
            cv2.circle(layer, at, size // 3, 1, size // 10 if kind == "ring" else -1)
        for arm in {"bar": [along], "cross": [along, 0.6j * along]}.get(kind, []):
            reach = np.array([arm.real, arm.imag]).astype(int)
            cv2.line(layer, at - reach, at + reach, 1, size // 8)
        image *= 1 - layer * rng.uniform(0.4, 0.7)
        if kind in ("ring", "cross"):
            x, y, width, height = cv2.boundingRect(layer)
            objects.append(Annotation(str(kind), (x, y, x + width, y + height)))
    pixels = (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
    return View("drawn", lambda _: {"colour": pixels}, objects=tuple(objects))


def bags(seed, count, objects=1, **settings):
    rng = np.random.default_rng(seed)
    return [Scan(f"{seed}-{i}", (draw(rng, objects, **settings),)) for i in range(count)]


def mean_ap(model, scans, criterion="area"):
    found = model.predict(scans)
    return np.mean(
        [rank_detections(scans, found, c, criterion).average_precision() for c in model.classes_]
    )
