"""Bringing the header of an earlier release's model file up to today's format."""

from typing import Any

_FORMAT_1_TYPES = {"Chain": "CascadeModel", "Intake": "InputSpec", "StageRecipe": "StageConfig"}
_FORMAT_1_FIELDS = {
    "chain_": "cascade_",
    "intake_": "input_spec_",
    "unproven_": "unannotated_views_",
}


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
        for part in {"arguments", "fitted"} & value.keys():
            fields = value[part].items()
            value[part] = {_FORMAT_1_FIELDS.get(name, name): item for name, item in fields}
    return value
