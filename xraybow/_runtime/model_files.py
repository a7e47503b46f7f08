"""Fitted estimators on disk: their parameters and fitted attributes, and never code."""

import importlib
import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from xraybow import __version__
from xraybow._runtime import storage
from xraybow._runtime.migrations import migrate
from xraybow.core.errors import InputError

FORMAT = 2
_TYPES = {
    "baselines.detector": ["NetworkDetector"],
    "baselines.hog": ["HogDetector", "Template"],
    "baselines.presets": ["Preset"],
    "classification": ["BagClassifier"],
    "core.dual_energy": ["Calibration"],
    "detection.cascade.box_stage": ["BoxStage"],
    "detection.cascade.config": ["BoxStageConfig"],
    "detection.cascade.detector": ["CascadeDetector"],
    "detection.cascade.model": ["CascadeModel"],
    "detection.ess.detector": ["SubwindowDetector"],
    "detection.ess.training": ["ClassModel"],
    "encoding.bag_of_words": ["BagOfWords"],
    "encoding.part_words": ["PartWords"],
    "encoding.soft_words": ["SoftWords"],
    "encoding.voting.canvas": ["Scales"],
    "encoding.voting.config": ["StageConfig"],
    "encoding.voting.keypoints": ["KeypointDetector"],
    "encoding.voting.model": ["VotingModel"],
    "encoding.voting.stage": ["Stage"],
    "encoding.word_model": ["GridLayout", "WordModel"],
    "features.strips": ["Axis", "Strip"],
    "screening.alignment": ["ViewAlignment"],
    "screening.appearance": ["Appearance"],
    "screening.energies": ["EnergyLevels"],
    "screening.histograms": ["HistogramTest"],
    "screening.input_spec": ["InputSpec"],
    "screening.opaque": ["OpaqueAlarm"],
    "screening.thresholds": ["Alarm", "ThresholdReport"],
    "search": ["SizeLimits"],
    "svm.additive": ["Tables"],
    "svm.kernel_svm": ["Expansion", "KernelSVM"],
    "vocabulary": ["Vocabulary"],
}
"""All that a file can hold, by module. Only the modules that it needs are imported."""
_HOMES = {name: f"xraybow.{module}" for module, names in _TYPES.items() for name in names}
_OF_THIS_MACHINE = ("n_jobs", "cache")


def save_model(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted estimator to one file, atomically.

    Parameters
    ----------
    model : estimator
        Any of xraybow's.
    path : str or path-like
        The file, a zip of JSON and arrays. By convention it ends in `.xbow`.
    """
    arrays: dict[str, np.ndarray] = {}
    header = {"format": FORMAT, "xraybow": __version__, "model": pack(model, arrays)}
    storage.write_archive(Path(path), header, arrays)


def load_model(path: str | PathLike[str]) -> Any:
    """Read an estimator that `save_model` or the command line wrote.

    Parameters
    ----------
    path : str or path-like
        A model file of this or any earlier release.

    Returns
    -------
    estimator
        The fitted model.

    Raises
    ------
    InputError
        If the file is damaged, holds NaN, or comes from a later release.
    """
    header, arrays = storage.read_archive(Path(path))
    try:
        if header["format"] > FORMAT:
            raise InputError(f"written by xraybow {header['xraybow']}; upgrade to read it")
        return _unpack(migrate(header["model"], header["format"]), arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:  # the header names what is not there
        raise InputError(f"{path}: damaged, or not a model ({error!r})") from error


def pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The value as JSON, with its arrays put in `arrays`."""

    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: pack(item, arrays) for name, item in items.items()}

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
        names = getattr(value, "_fields", None) or value.__dataclass_fields__
        return {"type": kind, "arguments": each({name: getattr(value, name) for name in names})}
    if isinstance(value, dict):
        return {"dict": each(value)}
    if isinstance(value, list | tuple):
        items = [pack(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"a model file cannot hold a {kind}")


def _unpack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, arrays) for item in value]
    if isinstance(value, float) and math.isnan(value):
        raise InputError("damaged: it holds NaN")
    if not isinstance(value, dict):
        return value
    if "array" in value:
        array = arrays[value["array"]]
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise InputError("damaged: its weights hold NaN or infinity")
        return array
    if "tuple" in value:
        return tuple(_unpack(value["tuple"], arrays))
    if "dict" in value:
        return {name: _unpack(item, arrays) for name, item in value["dict"].items()}
    arguments = {name: _unpack(item, arrays) for name, item in value["arguments"].items()}
    built = getattr(importlib.import_module(_HOMES[value["type"]]), value["type"])(**arguments)
    for name, item in value.get("fitted", {}).items():
        vars(built)[name] = _unpack(item, arrays)
    return built
