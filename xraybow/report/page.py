"""A self-contained HTML page of tables and pictures."""

import base64
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import cv2
import jinja2
import numpy as np

from xraybow import __version__
from xraybow.datasets.images import encode_image

_WIDEST = 1600


class Figure(NamedTuple):
    """Pictures under one caption: RGB arrays, or the content of PNG files."""

    caption: str
    pictures: Sequence[np.ndarray | bytes]


class Section(NamedTuple):
    """The first row of `table` is its header."""

    title: str
    text: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    figures: Sequence[Figure] = ()


def render(title: str, sections: Sequence[Section], settings: Mapping[str, Any]) -> str:
    """Sections with nothing but a title and text are kept only if they have text."""
    versions = {"xraybow": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "numba", "scikit-learn")}
    versions["OpenCV"] = cv2.__version__
    rows = [["setting", "value"], *([k, str(v)] for k, v in {**settings, **versions}.items())]
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    environment.filters["address"] = _address
    shown = [*(s for s in sections if any(s[1:])), Section("Settings and versions", table=rows)]
    return environment.get_template("page.html").render(title=title, sections=shown)


def _address(picture: np.ndarray | bytes) -> str:
    kind = "png"
    if isinstance(picture, np.ndarray):
        zoom = min(_WIDEST / max(picture.shape), 1)
        size = [max(round(side * zoom), 1) for side in picture.shape[1::-1]]
        small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        kind, picture = "jpeg", encode_image(small, ".jpg")
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
