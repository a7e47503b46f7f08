"""The one type that every detector returns and every descriptor takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from xraybow.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Frames:
    """Oriented ellipses in an image: keypoints with an affine shape, as in VLFeat.

    Parameters
    ----------
    xy : ndarray of shape (n, 2)
        Centres, kept as float32. As in OpenCV, the centre of the first pixel is (0, 0).
    shape : ndarray of shape (n, 2, 2)
        Maps the unit circle onto the frame. A round frame's radius is the sigma of the
        Gaussian at which it was found, and the first column points along its direction.

    Examples
    --------
    >>> frames = Frames.circles([(10, 20)], scale=3, angle=np.pi / 2)
    >>> len(frames), frames.scale.tolist(), (frames.shape[0] @ (1, 0)).round(3).tolist()
    (1, [3.0], [0.0, 3.0])
    """

    xy: np.ndarray
    shape: np.ndarray

    def __post_init__(self) -> None:
        xy, shape = (np.ascontiguousarray(a, np.float32) for a in (self.xy, self.shape))
        if xy.shape[1:] != (2,) or shape.shape != (len(xy), 2, 2):
            raise InputError(f"frames need (n, 2) and (n, 2, 2), not {xy.shape}, {shape.shape}")
        if not (np.isfinite(xy).all() and np.isfinite(shape).all()):
            raise InputError("the frames hold NaN or infinite values")
        object.__setattr__(self, "xy", xy)
        object.__setattr__(self, "shape", shape)

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, index: Any) -> Frames:
        return Frames(self.xy[index].reshape(-1, 2), self.shape[index].reshape(-1, 2, 2))

    @property
    def scale(self) -> np.ndarray:
        """The radius of a circle of each frame's area."""
        (a, b), (c, d) = self.shape.transpose(1, 2, 0)
        return np.sqrt(np.abs(a * d - b * c))

    @property
    def angle(self) -> np.ndarray:
        """Each frame's direction, in radians from the x axis towards the y axis."""
        return np.arctan2(self.shape[:, 1, 0], self.shape[:, 0, 0])

    @property
    def maps(self) -> np.ndarray:
        """`(n, 2, 3)` affine maps from each frame's own coordinates to the image's."""
        return np.dstack([self.shape, self.xy])

    @classmethod
    def circles(cls, xy: ArrayLike, scale: ArrayLike, angle: ArrayLike = 0.0) -> Frames:
        """Make round frames.

        Parameters
        ----------
        xy : array-like of shape (n, 2)
            Centres.
        scale : float or array-like of shape (n,)
            Radii, in pixels.
        angle : float or array-like of shape (n,)
            Directions, in radians from the x axis towards the y axis.

        Returns
        -------
        Frames
            One for each centre.
        """
        xy = np.asarray(xy, np.float32).reshape(-1, 2)
        shape = np.zeros((len(xy), 2, 2), np.float32)
        shape[:, 0, 0] = shape[:, 1, 1] = scale
        return cls(xy, shape).turned(angle) if np.any(angle) else cls(xy, shape)

    def turned(self, angle: ArrayLike) -> Frames:
        """The same ellipses, with each direction turned within its own frame."""
        cos, sin = np.reshape(np.cos(angle), (-1, 1)), np.reshape(np.sin(angle), (-1, 1))
        x_axis, y_axis = self.shape[..., 0], self.shape[..., 1]
        rotated = np.dstack([cos * x_axis + sin * y_axis, cos * y_axis - sin * x_axis])
        return Frames(self.xy, rotated)

    @classmethod
    def from_keypoints(cls, keypoints: Sequence[cv2.KeyPoint]) -> Frames:
        """Convert from OpenCV.

        Parameters
        ----------
        keypoints : sequence of cv2.KeyPoint
            Their size is twice the scale, and their angle is -1 if there is none.

        Returns
        -------
        Frames
            Round frames.
        """
        values = np.array([(*k.pt, k.size, max(k.angle, 0)) for k in keypoints]).reshape(-1, 4)
        return cls.circles(values[:, :2], values[:, 2] / 2, np.radians(values[:, 3]))

    def to_keypoints(self) -> list[cv2.KeyPoint]:
        """Convert to OpenCV, which has no ellipses.

        Returns
        -------
        list of cv2.KeyPoint
            Each frame as a circle of the same area.
        """
        values = np.column_stack([self.xy, 2 * self.scale, np.degrees(self.angle) % 360])
        return [cv2.KeyPoint(*row) for row in values.tolist()]
