"""Scans that show the same image, also after it was saved again in another format or size."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import scipy  # its subpackages load on first use, which screening never makes

from xraybow._runtime.parallel import parallel_map
from xraybow.core.errors import InputError
from xraybow.core.scan import Scan, View
from xraybow.datasets.images import decode

_SIDE, _BLOCKS = 48, 4
_TOLERANCE = 10  # of 255, in any pixel of a thumbnail
_BLOCK_TOLERANCE = 2.5


def survey(scans: Sequence[Scan], n_jobs: int = -1) -> tuple[np.ndarray, list[str]]:
    """Decode every image. Returns a number for each scan, which duplicates share, and a message
    for each file that could not be read."""
    views = [view for scan in scans for view in scan.views]
    owners = np.repeat(np.arange(len(scans)), [len(scan.views) for scan in scans])
    results = parallel_map(_thumbnail, views, n_jobs, "checking images")
    readable = [i for i, each in enumerate(results) if isinstance(each, np.ndarray)]
    thumbnails = np.array([results[i] for i in readable], np.uint8).reshape(-1, _SIDE**2)
    faults = [each for each in results if isinstance(each, str)]
    return linked_groups(owners[readable][_alike(thumbnails)], len(scans)), faults


def linked_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` items, shared by those that `(n, 2)` pairs link."""
    links = scipy.sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _thumbnail(view: View) -> np.ndarray | str:
    try:
        first, *_ = map(_grey, view.files.values())
    except InputError as error:
        return str(error)
    small = cv2.resize(first, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    gain = 255 / max(np.nanmax(small), 1e-6)
    return np.rint(np.nan_to_num(small).clip(0) * gain).astype(np.uint8)


def _grey(path: Path) -> np.ndarray:
    return decode(path, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)


def _alike(thumbnails: np.ndarray) -> np.ndarray:
    """`(n, 2)` indices that link each set of like thumbnails."""
    if not len(thumbnails):
        return np.empty((0, 2), np.intp)
    whole = thumbnails.view(f"V{_SIDE**2}")[:, 0]
    _, firsts, same_as = np.unique(whole, return_index=True, return_inverse=True)
    pairs = [np.column_stack([firsts[same_as], np.arange(len(whole))])]
    blocks = thumbnails[firsts].reshape(-1, _BLOCKS, _SIDE // _BLOCKS, _BLOCKS, _SIDE // _BLOCKS)
    means = blocks.mean(axis=(2, 4), dtype=np.float32).reshape(len(firsts), -1)
    tree = scipy.spatial.KDTree(means)
    near = firsts[tree.query_pairs(_BLOCK_TOLERANCE, np.inf, output_type="ndarray")]
    for start in range(0, len(near), 4096):
        part = near[start : start + 4096]
        differences = cv2.absdiff(thumbnails[part[:, 0]], thumbnails[part[:, 1]])
        pairs.append(part[differences.max(axis=1) <= _TOLERANCE])
    return np.vstack(pairs)
