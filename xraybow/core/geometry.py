"""Where a point of the tunnel appears in each view of a line scanner.

The tunnel's cross-section is (x, y), in millimetres, and the belt runs along z. Each image
line is one slice, so position along the belt is linear in z and the same in every view, up
to an offset. Position across the belt, here called the column, is a perspective projection.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xraybow.core.errors import InputError

Point = tuple[float, float]


@dataclass(frozen=True)
class FanBeam:
    """A point source and a flat or L-shaped detector of `width` equal elements.

    `detector` lists the ends and corners of the array, from column 0 to column `width`.
    """

    source: Point
    detector: tuple[Point, ...]
    width: int

    def __post_init__(self) -> None:
        if np.shape(self.source) != (2,) or np.shape(self.detector)[1:] != (2,):
            raise InputError("'source' must be [x, y], and 'detector' a list of [x, y]")
        if self.width < 1 or len(self.detector) < 2 or not self._is_monotonic():
            raise InputError("the detector's points must run one way around the source")

    def _is_monotonic(self) -> bool:
        steps = np.diff(self._angles(np.array(self.detector)))
        return bool((steps > 0).all() or (steps < 0).all())

    def _angles(self, xy: np.ndarray) -> np.ndarray:
        ahead = np.mean(self.detector, axis=0) - self.source
        offset = xy - self.source
        return np.arctan2(offset @ [ahead[1], -ahead[0]], offset @ ahead)

    def elements(self, columns: ArrayLike) -> np.ndarray:
        """The (x, y) of these columns on the detector."""
        corners = np.array(self.detector, dtype=float)
        along = np.r_[0, np.hypot(*np.diff(corners, axis=0).T).cumsum()]
        distance = np.asarray(columns) * along[-1] / self.width
        return np.stack([np.interp(distance, along, axis) for axis in corners.T], axis=-1)

    def project(self, xy: ArrayLike) -> np.ndarray:
        """The column of each `(..., 2)` point, clipped to the detector."""
        columns = np.arange(self.width + 1.0)
        angles = self._angles(self.elements(columns))
        sign = np.sign(angles[-1] - angles[0])
        return np.interp(sign * self._angles(np.asarray(xy, dtype=float)), sign * angles, columns)

    def normals(self, columns: ArrayLike) -> np.ndarray:
        """A unit vector at right angles to each column's ray."""
        ray = self.elements(columns) - self.source
        return ray[..., ::-1] * [1, -1] / np.linalg.norm(ray, axis=-1, keepdims=True)

    def distances(self, columns: ArrayLike, xy: ArrayLike) -> np.ndarray:
        """The signed distance of one point from each column's ray, along `normals`."""
        return self.normals(columns) @ np.subtract(xy, self.source)


@dataclass(frozen=True)
class Projective:
    """A fitted view: with `(u, d) = projection @ (x, y, 1)`, the column is `u / d`."""

    projection: tuple[tuple[float, float, float], ...]

    def __post_init__(self) -> None:
        if np.shape(self.projection) != (2, 3) or np.linalg.matrix_rank(self.projection) < 2:
            raise InputError("'projection' must be a 2x3 matrix of rank 2")

    def project(self, xy: ArrayLike) -> np.ndarray:
        """The column of each `(..., 2)` point."""
        matrix = np.array(self.projection)
        mapped = np.asarray(xy, dtype=float) @ matrix[:, :2].T + matrix[:, 2]
        return mapped[..., 0] / mapped[..., 1]

    def _lines(self, columns: ArrayLike) -> np.ndarray:
        top, bottom = np.array(self.projection)
        lines = top - np.asarray(columns)[..., None] * bottom
        return lines / np.linalg.norm(lines[..., :2], axis=-1, keepdims=True)

    def normals(self, columns: ArrayLike) -> np.ndarray:
        """A unit vector at right angles to each column's ray."""
        return self._lines(columns)[..., :2]

    def distances(self, columns: ArrayLike, xy: ArrayLike) -> np.ndarray:
        """The signed distance of one point from each column's ray, along `normals`."""
        return self._lines(columns) @ np.append(xy, 1)


Projection = FanBeam | Projective


@dataclass(frozen=True)
class Geometry:
    """A scanner. The default knows only that image rows follow each other along the belt.

    Parameters
    ----------
    belt_axis : {"rows", "columns"}
        `rows` if position along the belt is the image's y, `columns` if it is x.
    mm_per_line : float, optional
        Belt travel per image line, if the belt's speed is known.
    tunnel : tuple of 4 floats, optional
        `(x0, y0, x1, y1)` in millimetres, the cross-section in which objects can lie.
    views : tuple of FanBeam or Projective, optional
        One projection per view, or none if they are unknown.
    offsets : tuple of float, optional
        For each view, the image line at which it sees z = 0; or none if all are 0.
    """

    belt_axis: str = "rows"
    mm_per_line: float | None = None
    tunnel: tuple[float, ...] = ()
    views: tuple[Projection, ...] = ()
    offsets: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.belt_axis not in ("rows", "columns"):
            raise InputError(f"'belt_axis' must be 'rows' or 'columns', not {self.belt_axis!r}")
        if self.mm_per_line is not None and not self.mm_per_line > 0:
            raise InputError("'mm_per_line' must be positive")
        if self.views and not (
            len(self.tunnel) == 4 and np.less(self.tunnel[:2], self.tunnel[2:]).all()
        ):
            raise InputError("'tunnel' must be [x0, y0, x1, y1], with x0 < x1 and y0 < y1")
        if self.views and self.offsets and len(self.views) != len(self.offsets):
            raise InputError(f"{len(self.views)} views, but {len(self.offsets)} offsets")

    def offset(self, view: int) -> float:
        """The image line at which this view sees z = 0."""
        return self.offsets[view] if self.offsets else 0.0

    def to_belt(self, coordinates: ArrayLike) -> np.ndarray:
        """Turn points or boxes from image (x, y) to (across, along the belt), or back."""
        values = np.asarray(coordinates, dtype=float)
        if self.belt_axis == "rows":
            return values
        return values[..., np.arange(values.shape[-1]) ^ 1]  # swaps each x with its y

    def on_belt(self, boxes: ArrayLike, view: int) -> np.ndarray:
        """`to_belt` for a view's boxes, with lines counted from z = 0 so that all views agree."""
        return self.to_belt(boxes) - self.offset(view) * np.array([0, 1, 0, 1])

    def in_image(self, boxes: ArrayLike, view: int) -> np.ndarray:
        """The reverse of `on_belt`."""
        return self.to_belt(boxes + self.offset(view) * np.array([0, 1, 0, 1]))

    def solid(self, section: Iterable[float], lines: Iterable[float]) -> tuple[float, ...]:
        """The 3D box of an `(x0, y0, x1, y1)` cross-section between two lines of `on_belt`."""
        x0, y0, x1, y1 = section
        z0, z1 = (line * (self.mm_per_line or 1) for line in lines)
        return tuple(map(float, (x0, y0, z0, x1, y1, z1)))

    def select_views(self, indices: Sequence[int]) -> Geometry:
        """Keep only some views.

        Parameters
        ----------
        indices : sequence of int
            The views, in their new order.

        Returns
        -------
        Geometry
            The scanner with only those.
        """
        return replace(
            self,
            views=tuple(self.views[i] for i in indices) if self.views else (),
            offsets=tuple(self.offsets[i] for i in indices) if self.offsets else (),
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of a geometry file."""
        return {"version": 1} | {name: value for name, value in asdict(self).items() if value}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Geometry:
        """Read the content of a geometry file."""
        fields = _frozen(content)
        if fields.pop("version", 1) != 1:
            raise InputError("written by a newer xraybow; upgrade to read it")
        if unknown := fields.keys() - cls.__dataclass_fields__.keys():
            raise InputError(f"unknown field {min(unknown)!r}")
        fields["views"] = tuple(
            Projective(view["projection"])
            if "projection" in view
            else FanBeam(view["source"], view["detector"], int(view["width"]))
            for view in fields.get("views", ())
        )
        return cls(**fields)


def _frozen(value: Any) -> Any:
    """JSON with tuples for lists, so that a geometry can be hashed."""
    if isinstance(value, Mapping):
        return {key: _frozen(item) for key, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
