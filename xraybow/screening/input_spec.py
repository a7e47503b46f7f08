"""What a model was trained on, so that it refuses a scan that it would misread."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from xraybow._runtime.parallel import parallel_map
from xraybow.core.errors import InputError
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Scan, View
from xraybow.features.picture import full_scale_of

_SAMPLED = 64
_LEAST_CHROMA, _BLANK = 0.02, 0.9  # shares of the full scale


class InputSpec(NamedTuple):
    """The `kinds` of image, the fewest and most `views` of a scan, the scanner, whether it
    gives `raw` energy images, and their full scale."""

    kinds: list[str]
    views: tuple[int, int]
    scanner: dict[str, Any]
    raw: bool
    full_scale: float | None

    @classmethod
    def of(cls, scans: Sequence[Scan], n_jobs: int = -1) -> "InputSpec":
        """From an even sample of the training scans."""
        views = [view for scan in scans for view in scan.views]
        sample = views[:: max(len(views) // _SAMPLED, 1)]
        kinds = parallel_map(lambda view: _kind(view.image()), sample, n_jobs)
        counts = [len(scan.views) for scan in scans]
        span = (min(counts), max(counts))
        return cls(
            sorted(set(filter(None, kinds))),
            span,
            scans[0].geometry.to_dict(),
            "low" in views[0].bands,
            views[0].full_scale,
        )

    @property
    def geometry(self) -> Geometry:
        return Geometry.from_dict(self.scanner)

    def validated(self, scan: Scan, scale: float | None = None) -> Scan:
        """The scan with its images decoded, at the model's full scale and resolution."""
        if self.views[1] > 1:
            self.require_views(scan)

        def loaded(view: View) -> View:
            images = dict(view.load(view.bands))
            kind = _kind(images["colour"])
            if kind and self.kinds and kind not in self.kinds:
                known = " or ".join(self.kinds)
                raise InputError(f"{view.file_name}: is {kind}, and the model knows {known}")
            if scale not in (None, 1):
                zoom = {"fx": 1 / (scale or 1), "fy": 1 / (scale or 1)}
                images = {band: cv2.resize(each, None, **zoom) for band, each in images.items()}
            return replace(view, load=lambda _: images, files={})

        return replace(scan, views=tuple(map(loaded, scan.views)))

    def extended(self, scans: Sequence[Scan], n_jobs: int = -1) -> "InputSpec":
        """The specification that also accepts scans like these."""
        return self

    def require_views(self, scan: Scan) -> None:
        """Refuse a scan with a view missing or to spare."""
        least, most = self.views
        if not least <= len(scan.views) <= most:
            needed = f"{least} to {most}" if least < most else least
            raise InputError(f"{scan.name}: has {len(scan.views)} of the model's {needed} views")


def _kind(image: np.ndarray) -> str | None:
    """`None` for an empty belt, which looks the same in grey and in colour."""
    image = np.asarray(image)
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "biuf":
        return None
    step = max(min(image.shape[:2]) // 64, 1)
    sample = image[::step, ::step]
    white = full_scale_of(sample)
    planes = np.atleast_3d(sample).T[:3].astype(np.float32, order="C")
    if planes.min() > _BLANK * white:
        return None
    coloured = (planes.max(axis=0) - planes.min(axis=0)).max() > _LEAST_CHROMA * white
    depth = "" if white in (1, 255) else f" with a full scale of up to {white:g}"
    return ("colour" if coloured else "grey") + depth
