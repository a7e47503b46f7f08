"""What a model was trained on, so that it refuses a scan that it would misread."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from xraybow import imaging
from xraybow._runtime.cache import KeyedLoader
from xraybow._runtime.parallel import parallel_map
from xraybow.core.dual_energy import Calibration
from xraybow.core.errors import InputError, reading, require_positive
from xraybow.core.geometry import Geometry
from xraybow.core.scan import Scan, View
from xraybow.datasets.decoders import MAX_PIXELS
from xraybow.datasets.images import file_view
from xraybow.features.picture import full_scale_of, grey_or_rgb
from xraybow.screening.alignment import ViewAlignment
from xraybow.screening.appearance import Appearance, ImageStatistics, is_blank, sample
from xraybow.screening.energies import EnergyLevels

_SAMPLED_VIEWS = 384
_LEAST_CHROMA, _EMPTY_BELT = 5, 230  # of 255
_OVERSHOOT = 1.05
_STATED_SCALE_MARGIN = 2.0  # a stated resolution is believed, unless it is far off
_UNKNOWN_SIZES_MARGIN = 3.0


class InputSpec(NamedTuple):
    """The scans that a model knows.

    Attributes
    ----------
    kinds : whether its images are colour or grey, and of what depth.
    views : the fewest and the most views of a scan.
    scanner : the content of its geometry file.
    raw : whether it gives low- and high-energy images.
    full_scale, calibration : those of the energy images, if they were stated.
    appearance, alignment, energies : the statistics of its images, of the views of one scan, and
        of its energy images. Models of xraybow 0.2 have none.
    """

    kinds: list[str]
    views: tuple[int, int]
    scanner: dict[str, Any]
    raw: bool
    full_scale: float | None
    calibration: Calibration | None = None
    appearance: Appearance | None = None
    alignment: ViewAlignment | None = None
    energies: EnergyLevels | None = None

    @classmethod
    def layout_of(cls, scans: Sequence[Scan]) -> InputSpec:
        """What the scans say of their views, bands and scanner, without a look at their images."""
        counts, first = [len(scan.views) for scan in scans], scans[0].views[0]
        return cls(
            kinds=[],
            views=(min(counts), max(counts)),
            scanner=scans[0].geometry.to_dict(),
            raw="low" in first.bands,
            full_scale=first.full_scale,
            calibration=first.calibration,
        )

    @classmethod
    def of(cls, scans: Sequence[Scan], n_jobs: int = -1) -> InputSpec:
        """From an even sample of the training scans, with threats and without."""
        return cls.layout_of(scans)._measured(scans, n_jobs)

    def extended(self, scans: Sequence[Scan], n_jobs: int = -1) -> InputSpec:
        """With the statistics of these scans, if it has none from its training.

        Statistics from training stay: scans in another palette do not become right by being many.
        """
        if self.appearance is not None:
            return self
        measured = self._measured(scans, n_jobs)
        # The bags that trained the model may have been much smaller or larger than these.
        seen = measured.appearance and measured.appearance.with_wider_sizes(_UNKNOWN_SIZES_MARGIN)
        return measured._replace(kinds=self.kinds, appearance=seen)

    @property
    def geometry(self) -> Geometry:
        """The scanner."""
        return Geometry.from_dict(self.scanner)

    def validated(self, scan: Scan, scale: float | None = None) -> Scan:
        """The scan with its images in memory, at the model's full scale and resolution.

        `scale` is the scan's resolution over that of the training scans. Raises `InputError`,
        with the cause, for a scan that is unreadable or unlike them.
        """
        require_positive("the scale", scale)
        self.require_views(scan)
        views, statistics = zip(*(self._validated_view(view, scale) for view in scan.views))
        geometry = scan.geometry
        if len(views) > 1 and self.views[1] > 1:
            if geometry == Geometry() and len(views) == self.views[1]:
                geometry = self.geometry
            alignment = self.alignment or ViewAlignment.from_geometry(self.geometry)
            _refuse(scan.name, alignment and alignment.fault(statistics, geometry))
        return replace(scan, views=views, geometry=geometry)

    def require_views(self, scan: Scan) -> None:
        """Refuse a scan with a view missing or to spare. A single-view model takes any number."""
        (least, most), count = self.views, len(scan.views)
        if count < least or count > most > 1:
            needed = f"{least} to {most}" if least < most else least
            raise InputError(f"{scan.name}: has {count} of the model's {needed} views")

    def _measured(self, scans: Sequence[Scan], n_jobs: int) -> InputSpec:
        def measure(scan: Scan) -> list[_Measured]:
            return [_measure(view.file_name, view.load(["colour"]))[1] for view in scan.views]

        by_scan = parallel_map(measure, _even_sample(scans, self.views[1]), n_jobs)
        views = [view for each in by_scan for view in each if not view.blank]
        pairs = [view.energies for view in views if view.energies]
        whole = [
            [view.statistics for view in each]
            for each in by_scan
            if len(each) == self.views[1] > 1 and not any(view.blank for view in each)
        ]
        return self._replace(
            kinds=sorted({view.kind for view in views if view.kind}),
            appearance=Appearance.of([view.statistics for view in views]) if views else None,
            alignment=ViewAlignment.of(whole, self.geometry),
            energies=EnergyLevels.typical(pairs) if pairs else None,
        )

    def _validated_view(self, view: View, scale: float | None) -> tuple[View, ImageStatistics]:
        view = self._with_own_settings(view)
        images = self._load(view, scale, ["colour"])
        image, measured = _measure(view.file_name, {"colour": images["colour"]})
        if measured.blank:
            raise InputError(f"{view.file_name}: is blank")
        if measured.kind and self.kinds and measured.kind not in self.kinds:
            known = " or ".join(self.kinds)
            raise InputError(f"{view.file_name}: is {measured.kind}, and the model knows {known}")
        if appearance := self.appearance:
            appearance = appearance.with_wider_sizes(_STATED_SCALE_MARGIN) if scale else appearance
            _refuse(view.file_name, appearance.fault(measured.statistics))
        # The feature cache takes a view's files, or its key, to stand for its pixels.
        as_stored = scale in (None, 1) and np.may_share_memory(image, images["colour"])
        images["colour"] = image
        load: Callable = partial(_from_memory, images, partial(self._load, view, scale))
        if as_stored and isinstance(view.load, KeyedLoader):
            load = KeyedLoader(load, view.load.key)
        return replace(view, load=load, files=view.files if as_stored else {}), measured.statistics

    def _with_own_settings(self, view: View) -> View:
        """Energy images on disk that state no full scale or calibration take the model's."""
        full_scale = view.full_scale or self.full_scale
        calibration = view.calibration or self.calibration
        settled = (full_scale, calibration) == (view.full_scale, view.calibration)
        if settled or "low" not in view.files:
            return view
        load = file_view(view.file_name, view.files, None, full_scale, calibration).load
        return replace(view, load=load, full_scale=full_scale, calibration=calibration)

    def _load(
        self, view: View, scale: float | None, bands: Collection[str]
    ) -> dict[str, np.ndarray]:
        """These bands, and any that come with them, at the model's resolution."""
        loaded = view.load(bands)
        with reading(view.file_name):
            images = {band: _resized(_as_image(each), scale) for band, each in loaded.items()}
            levels = _energy_levels(images)
        expected = self._expected_energies(view)
        _refuse(view.file_name, levels and levels.fault(expected, view.full_scale is None))
        return images

    def _expected_energies(self, view: View) -> EnergyLevels | None:
        if view.full_scale is None or (self.energies and view.full_scale == self.full_scale):
            return self.energies
        return EnergyLevels((view.full_scale,) * 2, self.energies and self.energies.ratio)


class _Measured(NamedTuple):
    """What is known of a view."""

    kind: str | None
    blank: bool
    statistics: ImageStatistics
    energies: EnergyLevels | None


def _measure(name: str, images: Mapping[str, np.ndarray]) -> tuple[np.ndarray, _Measured]:
    """The colour image without its stuck pixels, and its measurements."""
    with reading(name):
        image = _as_image(images["colour"])
        energies = _energy_levels(images)
    white = full_scale_of(image)
    if image.dtype != np.uint8 and image.max() > _OVERSHOOT * white:
        image = np.minimum(image, image.dtype.type(white))
    grid = sample(image, white)
    statistics = ImageStatistics.of(image, grid)
    return image, _Measured(_kind(grid, white), is_blank(image, grid, white), statistics, energies)


def _energy_levels(images: Mapping[str, np.ndarray]) -> EnergyLevels | None:
    if "low" not in images or "high" not in images:
        return None
    imaging.require_same_shape(images["low"], images["high"])
    return EnergyLevels.of(images["low"], images["high"])


def _even_sample(scans: Sequence[Scan], views: int) -> list[Scan]:
    """However many the clean bags are, the scans with threats have their half."""
    count = max(_SAMPLED_VIEWS // views, 2)
    with_threats = [any(view.objects for view in scan.views) for scan in scans]
    kinds = ([s for s, has in zip(scans, with_threats) if has == kind] for kind in (True, False))
    fewer, more = sorted(kinds, key=len)

    def spread(some: list[Scan], most: int) -> list[Scan]:
        return some if len(some) <= most else [some[k * len(some) // most] for k in range(most)]

    chosen = spread(fewer, count // 2)
    return chosen + spread(more, count - len(chosen))


def _as_image(array: np.ndarray) -> np.ndarray:
    """Grey or RGB, of a type that OpenCV takes."""
    image = grey_or_rgb(array)
    if image.dtype.kind in "iu" and image.itemsize == 2 and image.dtype != np.uint16:
        image = np.maximum(image, 0).astype(np.uint16)
    return np.ascontiguousarray(image, None if image.dtype in (np.uint8, np.uint16) else np.float32)


def _kind(grid: np.ndarray, white: float) -> str | None:
    """`None` for a nearly empty belt, which looks the same in grey and in colour."""
    if grid.min() >= _EMPTY_BELT:
        return None
    red, green, blue = cv2.split(grid)
    chroma = max(
        cv2.norm(*pair, cv2.NORM_INF) for pair in ((red, green), (red, blue), (green, blue))
    )
    depth = "" if white in (1, 255) else f" with a full scale of up to {white:g}"
    return ("colour" if chroma > _LEAST_CHROMA else "grey") + depth


def _resized(image: np.ndarray, scale: float | None) -> np.ndarray:
    if scale is None or scale == 1:
        return image
    width, height = (max(round(side / scale), 1) for side in image.shape[1::-1])
    if width * height > MAX_PIXELS:
        raise InputError(f"at a scale of {scale:g} it exceeds the limit of {MAX_PIXELS:,} pixels")
    method = cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=method)


def _from_memory(
    images: dict[str, np.ndarray],
    load: Callable[[Collection[str]], dict[str, np.ndarray]],
    bands: Collection[str],
) -> dict[str, np.ndarray]:
    """Energy images beside a colour image are decoded, and checked, only if a model needs them."""
    if missing := [band for band in bands if band not in images]:
        images.update(load(missing) | images)
    return images


def _refuse(name: str, fault: str | None) -> None:
    if fault:
        raise InputError(f"{name}: {fault}")
