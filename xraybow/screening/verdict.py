"""From one scan to its verdict. Python, `predict` and the operating point all come through here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from xraybow.core.errors import InputError, require_known
from xraybow.core.scan import Detection, Scan, single_views
from xraybow.screening.opaque import DEFAULT_ALARM, OpaqueAlarm, densest_region
from xraybow.screening.thresholds import NO_SCORE

if TYPE_CHECKING:
    from xraybow.screening.model import ScanModel

FLAGGED, CLEAR, NOT_SCREENED, NO_THRESHOLD = "flagged", "clear", "not screened", "no threshold"
OPAQUE = "opaque"
"""The reason, and the label of the box, of a region too dense to see through."""

Thresholds = float | Mapping[str, float | None] | Sequence[float] | None
"""One for all classes, some by name, or one for each in order. The model's own fill the rest."""


@dataclass(frozen=True)
class Verdict:
    """What became of one bag.

    Parameters
    ----------
    name : str
        The scan's name.
    files : tuple of str
        The file name of each view.
    status : {"flagged", "clear", "not screened", "no threshold"}
        `clear` means that the whole scan was read, was of a kind that the model knows, and
        showed nothing.
    reason : str
        The `alarms`, why the bag was not screened, or the classes without a threshold.
    scores : dict of str to float or None
        The bag's score for each class; None where nothing was found. Empty if not screened.
    detections : list of Detection
        Every box, also those under the thresholds, in the pixels of the scan as it was given.
        A region that raised the opaque alarm is among them, with the label `opaque`.
    alarms : tuple of str
        The classes that score above their thresholds, and `opaque` if that alarm was raised.
    """

    name: str
    files: tuple[str, ...]
    status: str
    reason: str = ""
    scores: dict[str, float | None] = field(default_factory=dict)
    detections: list[Detection] = field(default_factory=list, repr=False)
    alarms: tuple[str, ...] = ()


class Findings(NamedTuple):
    """What a model saw in a scan, before any threshold. `densest` scores its opacity."""

    scores: np.ndarray
    detections: list[Detection]
    densest: Detection | None


def screen_scan(
    model: ScanModel, scan: Scan, thresholds: Thresholds = None, scale: float | None = None
) -> Verdict:
    """Check, search and judge one bag. Each image is decoded once.

    Parameters
    ----------
    model : ScanModel
        A fitted detector or classifier.
    scan : Scan
        The bag. One that cannot be read, or is unlike the training scans, is `not screened`.
    thresholds : float, dict or sequence, optional
        See `resolve_thresholds`.
    scale : float, optional
        The scan's resolution relative to the training scans'.

    Returns
    -------
    Verdict
        With the scan's scores and detections.
    """
    limits = resolve_thresholds(model, thresholds)
    files = tuple(view.file_name for view in scan.views)
    shield = opaque_alarm_of(model)
    try:
        scores, detections, densest = examine(model, scan, shield and shield.size, scale)
    except InputError as error:
        return Verdict(scan.name, files, NOT_SCREENED, str(error))
    by_class = dict(zip(model.classes_, scores.tolist()))
    alarms = [label for label, at in limits.items() if at is not None and by_class[label] > at]
    if shield and densest and densest.score > shield.threshold:
        alarms.append(OPAQUE)
        detections.append(densest)
    unjudged = [label for label, at in limits.items() if at is None]
    status = FLAGGED if alarms else NO_THRESHOLD if unjudged else CLEAR
    shown = {label: score if score > NO_SCORE else None for label, score in by_class.items()}
    reason = ", ".join(alarms or unjudged)
    return Verdict(scan.name, files, status, reason, shown, detections, tuple(alarms))


def examine(
    model: ScanModel, scan: Scan, opaque_size: float | None = None, scale: float | None = None
) -> Findings:
    """Check and search one bag. Raises `InputError` if the model cannot screen it."""
    if not scan.views:
        raise InputError(f"{scan.name}: has no image")
    checked = model.input_spec_.validated(scan, scale)
    by_view = model.input_spec_.views[1] == 1
    parts = [model.assess(part) for part in (single_views([checked]) if by_view else [checked])]
    scores = np.max([scores for scores, _ in parts], axis=0)
    if not np.isfinite(scores).all():
        raise InputError(f"{scan.name}: the model gives it a score that is not a number")
    detections = [
        _in_scan(detection, first_view, scale)
        for first_view, (_, found) in enumerate(parts)
        for detection in found
    ]
    if not opaque_size:
        return Findings(scores, detections, None)
    opacity, view, box = densest_region(checked, opaque_size)
    densest = Detection(scan.name, OPAQUE, float(opacity), {view: box})
    return Findings(scores, detections, _in_scan(densest, 0, scale))


def opaque_alarm_of(model: ScanModel) -> OpaqueAlarm | None:
    """The model's own, or for a model of pseudo-colour scans that has none, the usual one."""
    return model.opaque_alarm_ or (DEFAULT_ALARM if model.input_spec_.kinds == ["colour"] else None)


def resolve_thresholds(model: ScanModel, given: Thresholds = None) -> dict[str, float | None]:
    """Check thresholds, and fill in the model's own.

    Parameters
    ----------
    model : ScanModel
        A fitted detector or classifier.
    given : float, dict or sequence, optional
        One for all classes, some by name, or one for each of `model.classes_`.

    Returns
    -------
    dict of str to float or None
        For every class. None where the model has no threshold and none was given.

    Raises
    ------
    InputError
        If a threshold is not a number, or lies outside the model's scores.
    """
    classes = model.classes_
    limits: dict[str, float | None] = dict.fromkeys(classes)
    for label, alarm in zip(classes, getattr(model, "alarms_", None) or ()):
        limits[label] = alarm.threshold if alarm else None
    lowest, highest = model.score_range
    for label, value in _by_class(given, classes).items():
        if value is not None and value != limits[label] and not lowest <= value < highest:
            span = f"scores lie from {lowest:g} to {highest:g}"
            raise InputError(f"the threshold {value:g} for {label} is out of range: {span}")
        limits[label] = limits[label] if value is None else float(value)
    for label, value in limits.items():
        if value is not None and not (math.isfinite(value) and value <= highest):
            raise InputError(f"the threshold for {label} is {value}, which no score can exceed")
    return limits


def _by_class(given: Thresholds, classes: Sequence[str]) -> Mapping[str, float | None]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        for label in given:
            require_known("class", label, classes)
        named = dict(given)
    else:
        values = np.ravel(np.array(given, object)).tolist()
        if len(values) not in (1, len(classes)):
            raise InputError(f"give one threshold, or one for each of {', '.join(classes)}")
        named = dict(zip(classes, values * len(classes)))
    if wrong := [each for each in named.values() if not isinstance(each, Real | None)]:
        raise InputError(f"a threshold must be a number, not {wrong[0]!r}")
    return named


def _in_scan(detection: Detection, first_view: int, scale: float | None) -> Detection:
    """With the views numbered, and the pixels counted, as in the scan that was given."""
    if not first_view and scale in (None, 1):
        return detection
    boxes = {
        first_view + view: tuple(corner * (scale or 1) for corner in box)
        for view, box in detection.boxes.items()
    }
    return replace(detection, boxes=boxes)
