"""Detectors, samplers and descriptors against their peers, on one thread.

Our times start from the 8-bit colour image. Peers are given their grey or Lab input for free.
"""

import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import pyhesaff
from fast_slic.avx2 import SlicAvx2
from skimage.segmentation import slic

from benchmarks import vlfeat
from benchmarks.common import header, parts, real_data, row, timed
from xraybow._runtime.parallel import parallel_map, single_threaded_libraries
from xraybow.datasets.images import read_image
from xraybow.features import Frames, Picture, adapt_affine, describe, describe_many, detect


def compare(size: str, stage: str, ours: Callable[[], Any], peers: dict[str, tuple]) -> None:
    """`peers` holds each one's milliseconds and number of points."""
    ours()
    ms, found = timed(ours, 9)
    for peer, (theirs, count) in sorted(peers.items(), key=lambda item: item[1][0]):
        row([size, stage, len(found), ms, peer, count, theirs, f"{theirs / ms:.1f}x"])


def run(work: Callable[[], Any]) -> tuple[float, int]:
    ms, found = timed(work)
    return ms, found if isinstance(found, int) else len(found)


def stages(image: np.ndarray) -> None:
    size = f"{image.shape[1]}x{image.shape[0]}"
    grey_bytes = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    grey = grey_bytes.astype(np.float32) / 255

    def points(name: str, count: int) -> Callable[[], Frames]:
        return lambda: detect(image, name, max_points=count, oriented=False)

    def covariant(method: str, count: int) -> Callable[[], vlfeat.Covariant]:
        factor = vlfeat.matched(grey, method, count)
        return lambda: vlfeat.Covariant(grey, method, factor)

    count = len(points("harris", 5000)())
    harris = run(
        lambda: cv2.goodFeaturesToTrack(grey_bytes, count, 1e-6, 1, useHarrisDetector=True)
    )
    compare(size, "Harris", points("harris", count), {"OpenCV": harris})
    opencv = run(lambda: cv2.xfeatures2d.HarrisLaplaceFeatureDetector.create().detect(grey_bytes))
    count = opencv[1]
    peers = {"OpenCV": opencv, "VLFeat": run(covariant("harris", count))}
    compare(size, "Harris-Laplace", points("harris-laplace", count), peers)
    hessian = covariant("hessian", count)
    compare(size, "Hessian-Laplace", points("hessian-laplace", count), {"VLFeat": run(hessian)})

    # Later stages work on the same frames, with both pyramids already built.
    detectors, picture = [hessian() for _ in range(3)], Picture(image)
    frames = detectors[0].frames()
    times = []
    for each in detectors:
        start = time.perf_counter()
        each.adapt()
        times.append(1000 * (time.perf_counter() - start))
    peers = {"VLFeat": (min(times), len(frames))}
    compare(size, "affine adaptation", lambda: adapt_affine(picture, frames), peers)
    peers = {"VLFeat": (min(each.sift(frames)[1] for each in detectors), len(frames))}
    compare(size, "SIFT, pyramid given", lambda: describe(picture, frames), peers)

    # OpenCV is fastest on small points; from scratch, both sides build their pyramids.
    small = Frames.circles(points("harris", 5000)().xy, 2)
    keypoints, sift = small.to_keypoints(), cv2.SIFT.create()
    peers = {"OpenCV": run(lambda: sift.compute(grey_bytes, keypoints)[1])}
    compare(size, "SIFT, size 4", lambda: describe(image, small), peers)
    own = cv2.xfeatures2d.HarrisLaplaceFeatureDetector.create().detect(grey_bytes)
    theirs = Frames.from_keypoints(own)
    peers = {"OpenCV": run(lambda: sift.compute(grey_bytes, own)[1])}
    compare(size, "SIFT, OpenCV's points", lambda: describe(image, theirs), peers)
    peers = {"our SIFT": run(lambda: describe(image, frames))}
    compare(size, "CSPIN", lambda: describe(image, frames, "cspin"), peers)

    hesaff = run(lambda: pyhesaff.detect_feats_in_image(image, rotation_invariance=True)[0])

    def affine_sift() -> np.ndarray:
        fresh = Picture(image)
        return describe(
            fresh, detect(fresh, "hessian-affine", max_points=hesaff[1], threshold=0.01)
        )

    compare(size, "Hessian-affine and SIFT", affine_sift, {"pyhesaff": hesaff})
    superpixels(size, image)


def superpixels(size: str, image: np.ndarray) -> None:
    count = min(2000, image[..., 0].size // 150)
    spacing = (image[..., 0].size / count) ** 0.5
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)

    def opencv() -> int:
        pieces = cv2.ximgproc.createSuperpixelSLIC(lab, cv2.ximgproc.SLIC, round(spacing))
        pieces.iterate(10)
        return pieces.getNumberOfSuperpixels()

    peers = {
        "OpenCV": run(opencv),
        "fast-slic": run(lambda: int(SlicAvx2(count, num_threads=1).iterate(image).max()) + 1),
        "scikit-image": run(lambda: int(slic(image, count).max())),
    }
    compare(size, "SLIC", lambda: detect(image, "super", spacing=spacing, oriented=False), peers)


def peers() -> None:
    large = read_image(real_data() / "clean-bags/N0000011.jpg")
    other = read_image(real_data() / "clean-bags/N0000004.jpg")
    header("image", "stage", "points", "ms", "peer", "its points", "its ms", "ratio")
    with single_threaded_libraries():
        stages(cv2.resize(other, (400, 400), interpolation=cv2.INTER_AREA))
        stages(large)


def cores() -> None:
    images = [read_image(path) for path in sorted((real_data() / "clean-bags").glob("*.jpg"))]

    def work(image: np.ndarray) -> int:
        picture = Picture(image)
        return len(describe_many(picture, detect(picture, "hessian-affine"), ["sift", "cspin"]))

    work(images[0])
    one, two = (timed(lambda n=n: parallel_map(work, images, n), 3, 12)[0] for n in (1, 2))
    header("Hessian-affine, SIFT and CSPIN", "one thread, ms", "two, ms", "ratio")
    row([f"{len(images)} images", one, two, f"{one / two:.2f}x"])


if __name__ == "__main__":
    parts({"peers": peers, "cores": cores})
