"""The run's one self-contained HTML page."""

import base64
from collections.abc import Mapping
from typing import Any

import jinja2


def render(
    title: str,
    table: list[list[str]],
    plots: Mapping[str, bytes],
    scans: Mapping[str, bytes],
    settings: Mapping[str, Any],
) -> str:
    """`plots` are PNG and `scans` are JPEG, each under its caption."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.get_template("page.html")
    return template.render(title=title, table=table, plots=plots, scans=scans, settings=settings)
