"""Fitted estimators on disk: their parameters and fitted attributes, and never code."""

import dataclasses
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from xraybow import __version__, storage
from xraybow.additive import Tables
from xraybow.classification import BagClassifier
from xraybow.detection import SubwindowDetector
from xraybow.detection.alarm import Alarm
from xraybow.detection.training import ClassModel
from xraybow.encoding import BagOfWords
from xraybow.errors import InputError, reading
from xraybow.search import SizeLimits
from xraybow.svm import Expansion, KernelSVM
from xraybow.vocabulary import Vocabulary

FORMAT = 1
_ESTIMATORS = (BagClassifier, BagOfWords, KernelSVM, SubwindowDetector, Vocabulary)
_RECORDS = (Alarm, ClassModel, Expansion, SizeLimits, Tables)
_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (*_ESTIMATORS, *_RECORDS)}


def save_model(model: BaseEstimator, path: str | PathLike[str]) -> None:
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
    if type(value) in _ESTIMATORS:
        fitted = {name: item for name, item in vars(value).items() if name.endswith("_")}
        arguments = each(value.get_params(deep=False))
        return {"type": type(value).__name__, "arguments": arguments, "fitted": each(fitted)}
    if type(value) in _RECORDS:
        fields = vars(value) if dataclasses.is_dataclass(value) else value._asdict()
        return {"type": type(value).__name__, "arguments": each(fields)}
    if isinstance(value, list | tuple):
        items = [_pack(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"a model file cannot hold a {type(value).__name__}")


def _unpack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "tuple" in value:
        return tuple(_unpack(value["tuple"], arrays))
    arguments = {name: _unpack(item, arrays) for name, item in value["arguments"].items()}
    built = _TYPES[value["type"]](**arguments)
    for name, item in value.get("fitted", {}).items():
        vars(built)[name] = _unpack(item, arrays)
    return built
