"""Both sides of the checks on scans: spoiled threat bags that pass, and good bags that do not.

    python -m benchmarks.input_checks [spoiled] [views] [refused]

No detector is trained. A spoiled bag that the checks pass counts as missed, though a detector may
still flag it.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import tifffile

from benchmarks.common import header, parts, real_data, row
from xraybow import InputError, Scan, View, imaging, load_dataset
from xraybow.core.scan import as_scans
from xraybow.datasets.images import encode_image, file_view
from xraybow.screening.hold_out import grouped
from xraybow.screening.input_spec import InputSpec
from xraybow.screening.inputs import clean_scans
from xraybow.screening.opaque import densest_region, hiding_size
from xraybow.screening.thresholds import DEFAULT_RATE
from xraybow.screening.tuning import ScoredBags, fit_opaque_alarm
from xraybow.simulation import simulate_dataset

BAGS, FEW = 20, 16


@cache
def screening() -> tuple[list[Scan], list[Scan], list[Scan], list[Scan]]:
    """The training threats and clean bags, and the test threats and clean bags."""
    folder = real_data() / "screening"
    threats = load_dataset(folder / "threats", check_images=False)
    clean = [clean_scans([folder / f"clean-{split}"], threats.train) for split in ("train", "test")]
    return list(threats.train), clean[0], list(threats.test), clean[1]


def spread(scans: Sequence[Scan], count: int) -> list[Scan]:
    return [scans[k * len(scans) // count] for k in range(count)]


def cause(spec: InputSpec, scan: Scan) -> str | None:
    try:
        spec.validated(scan)
    except InputError as error:
        return str(error).partition(": ")[2]
    return None


def behind_plate(view: View, colour: tuple[int, int, int]) -> np.ndarray:
    image = view.image().copy()
    for x0, y0, x1, y1 in view.boxes().round().astype(int):
        image[y0:y1, x0:x1] = colour
    return image


def with_hues_turned(image: np.ndarray, degrees: int) -> np.ndarray:
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0].astype(int) + degrees // 2) % 180
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def colour_mapped(image: np.ndarray, colour_map: int) -> np.ndarray:
    return cv2.applyColorMap(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), colour_map)[..., ::-1]


def zoomed(image: np.ndarray, factor: float) -> np.ndarray:
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


SPOILED_IMAGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "inverted": lambda image: ~image,
    "a third as bright": lambda image: image // 3,
    "BGR": lambda image: image[..., ::-1],
    "red and green swapped": lambda image: image[..., [1, 0, 2]],
    "hues turned by 60 degrees": lambda image: with_hues_turned(image, 60),
    "hues turned by 180 degrees": lambda image: with_hues_turned(image, 180),
    "the jet colour map": lambda image: colour_mapped(image, cv2.COLORMAP_JET),
    "the hot colour map": lambda image: colour_mapped(image, cv2.COLORMAP_HOT),
    "the bone colour map": lambda image: colour_mapped(image, cv2.COLORMAP_BONE),
    "a quarter of the size": lambda image: zoomed(image, 0.25),
    "four times the size": lambda image: cv2.resize(image, None, fx=4, fy=4),
    "blank": lambda image: np.full_like(image, 255),
    "1x1": lambda image: image[:1, :1],
}


def half_copied(content: bytes) -> bytes:
    return content[: len(content) // 2].ljust(len(content), b"\0")


def as_tiff(image: np.ndarray) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        tifffile.imwrite(Path(folder, "scan.tif"), image)
        return Path(folder, "scan.tif").read_bytes()


SPOILED_FILES: dict[str, Callable[[np.ndarray], bytes]] = {
    "a half-copied BMP": lambda image: half_copied(encode_image(image, ".bmp")),
    "a half-copied TIFF": lambda image: half_copied(as_tiff(image)),
    "a half-copied JPEG": lambda image: half_copied(encode_image(image, ".jpg")),
    "a half-copied WebP": lambda image: half_copied(encode_image(image, ".webp")),
    "a cut JPEG with an end marker": lambda image: (
        encode_image(image, ".jpg")[:-2000] + b"\xff\xd9"
    ),
}


def spoiled() -> None:
    threats, clean, test, _ = screening()
    specs = [
        InputSpec.of(threats + clean),
        InputSpec.of(spread(threats, FEW // 2) + spread(clean, FEW // 2)),
    ]
    header("test threats that pass", f"of {BAGS}", f"of {len(test)}", f"fitted on {FEW} scans")

    def report(name: str, passes: Callable[[InputSpec, View], bool]) -> None:
        bags = spread(test, BAGS)
        trials = ((specs[0], bags), (specs[0], test), (specs[1], test))
        row([name, *(sum(passes(spec, s.views[0]) for s in scans) for spec, scans in trials)])

    size = hiding_size(threats)
    opacities = np.array([densest_region(scan, size)[0] for scan in clean])
    scored = ScoredBags(grouped(clean, 1), np.empty((len(clean), 0)), opacities, [])
    model = SimpleNamespace(input_spec_=specs[0], n_jobs=1)  # all that the fit needs of one
    threshold = fit_opaque_alarm(model, scored, threats, DEFAULT_RATE, size).threshold
    for name, colour in (("black", (0, 0, 0)), ("dark-blue", (10, 20, 90))):

        def seen_through(_: InputSpec, view: View, colour: tuple[int, int, int] = colour) -> bool:
            return densest_region(as_scans([behind_plate(view, colour)])[0], size)[0] <= threshold

        report(f"behind a {name} plate", seen_through)
    for name, spoil in SPOILED_IMAGES.items():
        report(name, lambda spec, view, f=spoil: not cause(spec, as_scans([f(view.image())])[0]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scan")
        scan = Scan("scan", (file_view("scan", {"colour": path}, None),))
        for name, write in SPOILED_FILES.items():
            report(
                name,
                lambda spec, view, f=write: (
                    path.write_bytes(f(view.image())) and not cause(spec, scan)
                ),
            )


Pairs = list[tuple[np.ndarray, np.ndarray]]


def in_memory(scan: Scan, pairs: Pairs | None = None) -> Scan:
    """A simulated scan, rendered once, or with these low and high images in place of its own."""
    pairs = pairs or [tuple(map(v.load(["low", "high"]).get, ("low", "high"))) for v in scan.views]
    views = []
    for view, (low, high) in zip(scan.views, pairs):
        colour = imaging.pseudo_colour(low, high, view.full_scale)
        images = {"low": low, "high": high, "colour": colour}
        views.append(replace(view, load=lambda _, images=images: images))
    return replace(scan, views=tuple(views))


def with_last_view(pairs: Pairs, change: Callable[[np.ndarray], np.ndarray]) -> Pairs:
    return [*pairs[:-1], (change(pairs[-1][0]), change(pairs[-1][1]))]


SPOILED_VIEWS: dict[str, Callable[[Pairs], Pairs]] = {
    "one view blank": lambda pairs: with_last_view(
        pairs, lambda band: np.resize(band[:8], band.shape)
    ),
    "one view late by 150 lines": lambda pairs: with_last_view(
        pairs, lambda band: np.vstack([np.resize(band[:8], band[:150].shape), band[:-150]])
    ),
    "the first two views swapped": lambda pairs: [pairs[1], pairs[0], *pairs[2:]],
    "the views reversed": lambda pairs: pairs[::-1],
    "low and high swapped": lambda pairs: [(high, low) for low, high in pairs],
    "16 times the values": lambda pairs: [(low * 16.0, high * 16.0) for low, high in pairs],
    "a sixteenth of the values": lambda pairs: [(low // 16, high // 16) for low, high in pairs],
}


def views() -> None:
    data = simulate_dataset(train=48, test=BAGS)
    train, test = ([in_memory(scan) for scan in split] for split in (data.train, data.test))
    choices = {"4 views": [0, 1, 2, 3], "views 0 and 2, of one width": [0, 2]}
    specs = [InputSpec.of([s.select_views(chosen) for s in train]) for chosen in choices.values()]
    header(f"simulated bags that pass, of {BAGS}", *choices)
    for name, spoil in ({"as they are": lambda pairs: pairs} | SPOILED_VIEWS).items():
        counts = []
        for spec, chosen in zip(specs, choices.values()):
            scans = [scan.select_views(chosen) for scan in test]
            pairs = ([(v.image("low"), v.image("high")) for v in scan.views] for scan in scans)
            changed = (in_memory(scan, spoil(each)) for scan, each in zip(scans, pairs))
            counts.append(sum(not cause(spec, scan) for scan in changed))
        row([name, *counts])


def refused() -> None:
    threats, clean, test_threats, test_clean = screening()
    sets = {
        "SIXray, threats and clean bags": (threats + clean, test_threats + test_clean),
        "SIXray, fitted on threats alone": (threats, test_threats + test_clean),
    }
    for name, folder in (("OPIXray", "opixray"), ("six scanners", "contest")):
        data = load_dataset(real_data() / folder, check_images=False)
        sets[name] = (list(data.train), list(data.test))
    simulated = simulate_dataset(train=96, test=120)
    sets["simulated, 4 views"] = (list(simulated.train), list(simulated.test))
    header("good scans", "held out", "refused", f"fitted on {FEW}", "CPU ms a scan")
    for name, (train, test) in sets.items():
        specs, size = [InputSpec.of(train), InputSpec.of(spread(train, FEW))], hiding_size(train)
        counts, seconds = [0, 0], 0.0
        for scan in test:
            loaded = [view.load(["colour"]) for view in scan.views]
            ready = [replace(v, load=lambda _, x=x: x) for v, x in zip(scan.views, loaded)]
            scan = replace(scan, views=tuple(ready))
            start = time.process_time()
            counts[0] += bool(cause(specs[0], scan))
            densest_region(scan, size)
            seconds += time.process_time() - start
            counts[1] += bool(cause(specs[1], scan))
        row([name, len(test), *counts, 1000 * seconds / len(test)])


if __name__ == "__main__":
    cv2.setNumThreads(1)
    parts({"spoiled": spoiled, "views": views, "refused": refused})
