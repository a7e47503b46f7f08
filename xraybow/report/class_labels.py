"""Class names in pictures. One that no installed font can write is shown by its number."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from matplotlib import font_manager

_LONGEST = 32


class Label(NamedTuple):
    """Text, and the path of a font that has its letters."""

    text: str
    font: str


def label_of(name: str, classes: Sequence[str]) -> Label:
    """The name itself, or `#1` for the first of `classes`, and so on."""
    if len(name) <= _LONGEST and (font := _font_for(name)):
        return Label(name, font)
    return Label(f"#{classes.index(name) + 1}" if name in classes else "?", default_font())


def legend(classes: Sequence[str]) -> str:
    """A sentence that explains the numbers, for the page or the terminal; empty if none is used."""
    shown = {name: label_of(name, classes).text for name in classes}
    numbered = [f"{text} is {name}" for name, text in shown.items() if text != name]
    return f"In the pictures, {', '.join(numbered)}." if numbered else ""


@cache
def default_font() -> str:
    """The font that comes with Matplotlib."""
    return str(font_manager.findfont("DejaVu Sans"))


@cache
def _font_for(name: str) -> str | None:
    if not name.isprintable() or any(map(_needs_shaping, name)):
        return None
    installed = sorted(
        (font.weight not in (400, "normal"), font.fname)
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and "Last Resort" not in font.name  # which draws placeholders
    )
    letters = set(map(ord, name + "0123456789.:()"))
    for path in (default_font(), *(path for _, path in installed)):
        try:
            if all(map(font_manager.get_font(path).get_char_index, letters)):
                return path
        except OSError, RuntimeError:  # removed since Matplotlib listed it
            continue
    return None


def _needs_shaping(letter: str) -> bool:
    """Not every build of Pillow or Matplotlib can join letters or write from right to left."""
    is_mark = unicodedata.category(letter).startswith("M")
    return is_mark or unicodedata.bidirectional(letter) in ("R", "AL")
