"""Repeatability and matching score under known warps of real scans, against VLFeat.

After Mikolajczyk et al. (2005). Two frames correspond if their ellipses overlap by 60%, once
the first is enlarged to a radius of 30 pixels and the second in proportion. Correspondences
are one to one. A match is a correspondence that is also the nearest SIFT descriptor. Both
figures are shares of the smaller number of frames in the part that the images share.
"""

import cv2
import numpy as np
from scipy.spatial import KDTree

from benchmarks import vlfeat
from benchmarks.common import header, real_data, row
from xraybow.datasets.images import read_image
from xraybow.features import Frames, Picture, describe, detect

_SIDE, _POINTS, _RADIUS = 640, 800, 30
_WARPS = {
    "rotation": [cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] for degrees in (25, 70)],
    "scale": [np.eye(2) * 0.7, np.eye(2) * 1.5],
    "shear": [np.array([[1, 0.3], [0, 1]]), np.array([[1, 0], [0.6, 1]])],
}
_DISC = np.array([p for p in np.mgrid[-1:1:17j, -1:1:17j].reshape(2, -1).T if p @ p <= 1]).T

Features = tuple[Frames, np.ndarray]


def scores(first: Features, second: Features, warp: np.ndarray) -> tuple[float, float]:
    """`warp` maps the first image to the second, about their centres."""
    middle, inverse = (_SIDE - 1) / 2, np.linalg.inv(warp)
    back = Frames((second[0].xy - middle) @ inverse.T + middle, inverse @ second[0].shape)

    def shared(frames: Frames) -> np.ndarray:
        offsets = frames.xy - middle
        return np.maximum(abs(offsets), abs(offsets @ warp.T)).max(axis=1) < middle - 20

    a, b = first[0][shared(first[0])], back[shared(back)]
    nearest = (first[1][shared(first[0])] @ second[1][shared(back)].T).argmax(axis=1)
    near = KDTree(a.xy).sparse_distance_matrix(KDTree(b.xy), _RADIUS, output_type="ndarray")
    i, j = near["i"], near["j"]
    zoom = (_RADIUS / a.scale[i])[:, None, None]
    inside_a = (a.xy[i] - b.xy[j])[..., None] + zoom * a.shape[i] @ _DISC
    common = ((np.linalg.inv(zoom * b.shape[j]) @ inside_a) ** 2).sum(axis=1) <= 1
    common = common.mean(axis=1)
    overlap = common / (1 + (b.scale[j] / a.scale[i]) ** 2 - common)
    good = np.flatnonzero(overlap >= 0.6)
    left, right = set(), set()
    for k in good[np.argsort(-overlap[good])]:
        if i[k] not in left and j[k] not in right:
            left.add(i[k])
            right.add(j[k])
    matched = len(set(j[good][nearest[i[good]] == j[good]]))
    return len(left) / min(len(a), len(b)), matched / min(len(a), len(b))


def theirs(grey: np.ndarray, name: str, factor: float) -> Features:
    detector = vlfeat.Covariant(grey, name.split("-")[0], factor)
    if name.endswith("affine"):
        detector.adapt()
    detector.orient()
    frames = detector.frames()
    sift = detector.sift(frames)[0]
    return frames, np.sqrt(sift / sift.sum(axis=1, keepdims=True).clip(1e-9))  # RootSIFT, as ours


def ours(grey: np.ndarray, name: str, count: int) -> Features:
    picture = Picture(grey)
    frames = detect(picture, name, max_points=count, threshold=0.004)
    return frames, describe(picture, frames)


def warped(image: np.ndarray, warp: np.ndarray) -> np.ndarray:
    shift = (_SIDE - 1) / 2 - warp @ (np.array(image.shape[::-1]) - 1) / 2
    matrix = np.column_stack([warp, shift])
    return cv2.warpAffine(image, matrix, (_SIDE, _SIDE), flags=cv2.INTER_CUBIC, borderValue=1)


def main() -> None:
    paths = sorted((real_data() / "clean-bags").glob("*.jpg"))[3::6]
    paths += sorted((real_data() / "sixray/JPEGImages").iterdir())[100::200]
    images = [cv2.cvtColor(read_image(p), cv2.COLOR_RGB2GRAY) / np.float32(255) for p in paths]
    header("detector", "warp", "repeatability %", "VLFeat's", "matching score %", "VLFeat's")
    for method in ("harris", "hessian"):
        factors = [vlfeat.matched(warped(image, np.eye(2)), method, _POINTS) for image in images]
        for name in (f"{method}-laplace", f"{method}-affine"):

            def both(grey: np.ndarray, factor: float, name: str = name) -> list[Features]:
                peer = theirs(grey, name, factor)
                return [ours(grey, name, len(peer[0])), peer]

            plain = [both(warped(im, np.eye(2)), factor) for im, factor in zip(images, factors)]
            for kind, warps in _WARPS.items():
                results = [
                    [scores(*pair, warp) for pair in zip(before, both(warped(image, warp), factor))]
                    for image, factor, before in zip(images, factors, plain)
                    for warp in warps
                ]
                row([name, kind, *(100 * np.mean(results, axis=0).T.reshape(-1))])


if __name__ == "__main__":
    main()
