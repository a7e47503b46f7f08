"""Annotations for plain images, from the `y` of `fit` and `score`."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from xraybow.core.errors import InputError
from xraybow.core.scan import ANYWHERE, CLEAN_LABELS, Annotation, Scan


def with_labels(scans: Sequence[Scan], y: Any) -> list[Scan]:
    """The scans, annotated by `y` where they have no annotation of their own.

    Each item of `y` is a list of `(label, box)`, a label, or a list of labels; for a bag of
    several views it may also be one such list for each view.
    """
    if y is None:
        return list(scans)
    if isinstance(y, str) or not hasattr(y, "__len__"):
        raise InputError("y must be a list, with the labels or objects of each image")
    if len(y) != len(scans):
        raise InputError(f"there are {len(scans):,} images, but labels for {len(y):,}")
    return [scan if scan.annotated else _annotated(scan, entry) for scan, entry in zip(scans, y)]


def as_clean(scan: Scan) -> Scan:
    """The scan, annotated as holding nothing."""
    if held := [item.label for view in scan.views for item in view.objects or ()]:
        raise InputError(f"{scan.name}: was given as a clean bag, but holds {held[0]!r}")
    return replace(scan, views=tuple(replace(view, objects=()) for view in scan.views))


def _annotated(scan: Scan, entry: Any) -> Scan:
    count = len(scan.views)
    by_view = count > 1 and _is_list(entry) and len(entry) == count
    by_view = by_view and all(_is_list(each) and not _is_object(each) for each in entry)
    objects = [_objects(scan.name, each) for each in (entry if by_view else [entry] * count)]
    if count > 1 and not by_view and any(item.boxed for item in objects[0]):
        raise InputError(f"{scan.name}: has {count} views; give a list of objects for each")
    views = (replace(view, objects=each) for view, each in zip(scan.views, objects))
    return replace(scan, views=tuple(views))


def _objects(name: str, entry: Any) -> tuple[Annotation, ...]:
    items = list(entry) if _is_list(entry) and not _is_object(entry) else [entry]
    if len(items) > 1 and all(isinstance(each, Real | np.bool_) for each in items):
        raise InputError(f"{name}: give its classes by name, and each box as (label, box)")
    objects = (_object(name, each) for each in items)
    return tuple(item for item in objects if item is not None)


def _object(name: str, item: Any) -> Annotation | None:
    if isinstance(item, Annotation):
        return item
    if _is_object(item):
        return Annotation(str(item[0]), _box(name, item[1]))
    if isinstance(item, Integral | np.bool_) or (isinstance(item, float) and item.is_integer()):
        item = str(int(item)) if int(item) > 0 else None  # 0, -1 and False are the negative class
    if item is not None and not isinstance(item, str):
        raise InputError(f"{name}: {item!r} is neither a label nor (label, (x0, y0, x1, y1))")
    if not item or item.casefold() in CLEAN_LABELS:
        return None
    return Annotation(str(item), ANYWHERE, boxed=False)


def _box(name: str, corners: Sequence[float]) -> tuple[float, ...]:
    box = tuple(map(float, corners))
    if len(box) != 4 or not (np.isfinite(box).all() and box[0] < box[2] and box[1] < box[3]):
        raise InputError(f"{name}: the box {box} is not (x0, y0, x1, y1) with x0 < x1, y0 < y1")
    if max(box) <= 1:
        raise InputError(f"{name}: the box {box} must be in pixels, not in shares of the image")
    return box


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)


def _is_object(value: Any) -> bool:
    """Whether it has the form `(label, box)`."""
    if not isinstance(value, list | tuple) or len(value) != 2 or _is_list(value[0]):
        return False
    return _is_list(value[1]) and all(isinstance(corner, Real) for corner in value[1])
