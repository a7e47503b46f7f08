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
from xraybow.report.plots import Plot


class Illustration(NamedTuple):
    """Pictures under one caption: 8-bit RGB arrays, or plots."""

    caption: str
    pictures: Sequence[np.ndarray | Plot]
    detail: str = ""


class Statistic(NamedTuple):
    """A figure that is shown large."""

    name: str
    value: str
    detail: str


class PageSection(NamedTuple):
    """The first row of `table` is its header. `shading` tints its other cells, from 0 to 1."""

    title: str
    text: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    figures: Sequence[Illustration] = ()
    statistics: Sequence[Statistic] = ()
    shading: Sequence[Sequence[float]] = ()
    footnotes: Sequence[str] = ()


def render(title: str, sections: Sequence[PageSection], settings: Mapping[str, Any]) -> str:
    """The page, which ends with the settings. A section with nothing but a title is left out."""
    versions = {"xraybow": __version__, "Python": platform.python_version()}
    versions |= {name: version(name) for name in ("numpy", "numba", "scikit-learn")}
    versions["OpenCV"] = cv2.__version__
    rows = [[name, str(value)] for name, value in {**settings, **versions}.items()]
    shown = [section for section in sections if any(section[1:])]
    shown.append(PageSection("Settings and versions", table=[["setting", "value"], *rows]))
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    environment.filters["data_url"] = _data_url
    return environment.get_template("page.html").render(title=title, sections=shown)


def _data_url(picture: np.ndarray | Plot) -> str:
    if isinstance(picture, Plot):
        kind, content = "svg+xml", picture.svg
    else:
        kind, content = "jpeg", encode_image(picture, ".jpg")
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
