"""The saved models that commands are given."""

from pathlib import Path
from typing import Any

from xraybow._runtime.model_files import load_model
from xraybow.core.errors import InputError


def open_model(path: Path) -> Any:
    """A saved detector or classifier."""
    model = load_model(path)
    if not hasattr(model, "input_spec_"):
        raise InputError(f"{path}: holds a {type(model).__name__}, which takes no scans")
    return model
