"""Bringing the header of an earlier release's model file up to today's format.

A header holds each object as its `type`, its `arguments` and, for an estimator, what was `fitted`.
"""

from collections.abc import Callable
from typing import Any

Packed = dict[str, Any]

_FORMAT_1_TYPES = {"Chain": "CascadeModel", "Intake": "InputSpec", "StageRecipe": "StageConfig"}
_FORMAT_1_FITTED = {"intake_": "input_spec_", "unproven_": "unannotated_views_"}
_FORMAT_1_KEYPOINT_SPACING = 4


def migrate(packed: Any, version: int) -> Any:
    """A packed model of format `version`, in the present format."""
    return _from_format_1(packed) if version == 1 else packed


def _from_format_1(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_format_1(item) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: _from_format_1(item) for key, item in value.items()}
    if isinstance(value.get("type"), str) and "arguments" in value:
        value["type"] = _FORMAT_1_TYPES.get(value["type"], value["type"])
        if value["type"] in _FORMAT_1_ARGUMENTS:
            value["arguments"] = _FORMAT_1_ARGUMENTS[value["type"]](**value["arguments"])
        if "intake_" in value.get("fitted", ()):
            value["fitted"] = _scan_model(value["fitted"])
    return value


def _scan_model(fitted: Packed) -> Packed:
    fitted = {_FORMAT_1_FITTED.get(name, name): item for name, item in fitted.items()}
    classes = fitted["classes_"]
    fitted["class_ids_"] = {"dict": {name: n for n, name in enumerate(classes["tuple"], 1)}}
    if "chain_" in fitted:
        fitted["cascades_"] = [{"tuple": [fitted.pop("chain_"), classes]}]
    return fitted


def _alarm(threshold: float, **_rate_on_the_same_bags: Any) -> Packed:
    return {"threshold": threshold}


def _stage(recipe: Packed, words: Packed) -> Packed:
    return {"config": recipe, "words": {"type": "WordModel", "arguments": {"head": words}}}


def _cascade(scales: Packed, floor: float, stages: list[Packed]) -> Packed:
    levels, spacing = scales["arguments"]["levels"], _FORMAT_1_KEYPOINT_SPACING
    arguments = {"levels": levels, "spacing": spacing, "min_salience": floor}
    keypoints = {"type": "KeypointDetector", "arguments": arguments}
    return {"scales": scales, "keypoints": keypoints, "stages": stages}


_FORMAT_1_ARGUMENTS: dict[str, Callable[..., Packed]] = {
    "Alarm": _alarm,
    "CascadeModel": _cascade,
    "Stage": _stage,
}
