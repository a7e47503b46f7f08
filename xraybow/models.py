"""Fitted estimators on disk: their parameters and fitted attributes, and never code."""

import dataclasses
import importlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from xraybow import __version__, storage
from xraybow.errors import InputError, reading

FORMAT = 1
_TYPES = {
    "additive": ["Tables"],
    "baselines.detector": ["NetworkDetector"],
    "baselines.hog": ["HogDetector", "Template"],
    "baselines.presets": ["Preset"],
    "cascade.canvas": ["Scales"],
    "cascade.chain": ["Chain"],
    "cascade.recipe": ["StageRecipe"],
    "cascade.stage": ["Stage"],
    "classification": ["BagClassifier"],
    "alarm": ["Alarm"],
    "detection.cascade": ["CascadeDetector"],
    "detection.subwindow": ["SubwindowDetector"],
    "detection.training": ["ClassModel"],
    "encoding": ["BagOfWords"],
    "features.strips": ["Axis", "Strip"],
    "intake": ["Intake"],
    "search": ["SizeLimits"],
    "softwords": ["SoftWords"],
    "svm": ["Expansion", "KernelSVM"],
    "vocabulary": ["Vocabulary"],
}
"""All that a file can hold, by module. Only the modules that it needs are imported."""
_HOMES = {name: f"xraybow.{module}" for module, names in _TYPES.items() for name in names}
_OF_THIS_MACHINE = ("n_jobs", "cache")


def save_model(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted xraybow estimator to one file, atomically."""
    arrays: dict[str, np.ndarray] = {}
    header = {"format": FORMAT, "xraybow": __version__, "model": _pack(model, arrays)}
    storage.write_archive(Path(path), header, arrays)


def load_model(path: str | PathLike[str]) -> Any:
    """Read an estimator that `save_model` or the command line wrote."""
    header, arrays = storage.read_archive(Path(path))
    with reading(path):
        if header["format"] > FORMAT:
            raise InputError(f"written by xraybow {header['xraybow']}; upgrade to read it")
        return _unpack(header["model"], arrays)


def _pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _pack(item, arrays) for name, item in items.items()}

    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.array(value.tolist()) if value.dtype == object else value
        return {"array": name}
    kind = type(value).__name__
    if kind in _HOMES and hasattr(value, "get_params"):
        fitted = {name: item for name, item in vars(value).items() if name.endswith("_")}
        given = value.get_params(deep=False).items()
        arguments = each({name: item for name, item in given if name not in _OF_THIS_MACHINE})
        return {"type": kind, "arguments": arguments, "fitted": each(fitted)}
    if kind in _HOMES:
        fields = vars(value) if dataclasses.is_dataclass(value) else value._asdict()
        return {"type": kind, "arguments": each(fields)}
    if isinstance(value, dict):
        return {"dict": each(value)}
    if isinstance(value, list | tuple):
        items = [_pack(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"a model file cannot hold a {kind}")


def _unpack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "tuple" in value:
        return tuple(_unpack(value["tuple"], arrays))
    if "dict" in value:
        return {name: _unpack(item, arrays) for name, item in value["dict"].items()}
    arguments = {name: _unpack(item, arrays) for name, item in value["arguments"].items()}
    built = getattr(importlib.import_module(_HOMES[value["type"]]), value["type"])(**arguments)
    for name, item in value.get("fitted", {}).items():
        vars(built)[name] = _unpack(item, arrays)
    return built
