"""Copies of one scan: the same image in another format or size, or Roboflow's augmentations.

Images are compared as 48x48 thumbnails. A k-d tree over their block means proposes a few
candidates for each, so that memory grows with the number of images and not with their pairs.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import scipy  # its subpackages load on first use, which screening never makes

from xraybow._runtime.parallel import parallel_stream
from xraybow.core.errors import InputError
from xraybow.core.scan import Scan, View
from xraybow.datasets.images import read_image

_SIDE, _BLOCKS = 48, 4
_PIXEL_TOLERANCE = 16  # of 255, in any pixel of a thumbnail; a bag scanned twice is often within it
_BLOCK_TOLERANCE = 2.5
_CANDIDATES = 16  # for each image
_CHUNK = 256  # images whose candidates are compared at once
_ROBOFLOW_MARK = ".rf."  # follows the name of the source image


class Survey(NamedTuple):
    """A number for each scan, which its copies share, and why a scan could not be decoded."""

    copies: np.ndarray
    faults: dict[int, InputError]


def survey(scans: Sequence[Scan], n_jobs: int = -1) -> Survey:
    """Decode every image, to find the copies and the files that cannot be read."""
    views = [view for scan in scans for view in scan.views]
    owners = np.repeat(np.arange(len(scans)), [len(scan.views) for scan in scans])
    thumbnails = np.empty((len(views), _SIDE, _SIDE), np.uint8)
    readable: list[int] = []
    faults = {}
    for owner, result in zip(owners, parallel_stream(_thumbnail, views, n_jobs, "checking images")):
        if isinstance(result, InputError):
            faults[int(owner)] = result
        else:
            thumbnails[len(readable)] = result
            readable.append(int(owner))
    alike = np.array(readable, np.intp)[_alike(thumbnails[: len(readable)])]
    return Survey(_components(np.vstack([alike, _named_alike(scans)]), len(scans)), faults)


def copies_by_name(scans: Sequence[Scan]) -> np.ndarray:
    """`Survey.copies`, as far as the files' names tell. Nothing is decoded."""
    return _components(_named_alike(scans), len(scans))


def with_groups(scans: Sequence[Scan], copies: np.ndarray) -> list[Scan]:
    """The scans, with groups joined wherever they share a number in `copies`."""
    links = np.vstack([_equal_pairs(copies.tolist()), _equal_pairs(scan.group for scan in scans)])
    components = _components(links, len(scans)).tolist()
    sizes = np.bincount(components, minlength=1)
    names: dict[int, str] = {}
    return [
        replace(scan, group=names.setdefault(component, scan.group or scan.name))
        if sizes[component] > 1
        else scan
        for scan, component in zip(scans, components)
    ]


def _named_alike(scans: Sequence[Scan]) -> np.ndarray:
    """Pairs of scans that Roboflow made from one source image."""

    def source(scan: Scan) -> str | None:
        name = scan.views[0].file_name.rpartition("/")[2] if scan.views else ""
        return name.partition(_ROBOFLOW_MARK)[0] if _ROBOFLOW_MARK in name else None

    return _equal_pairs(map(source, scans))


def _equal_pairs(keys: Iterable[Hashable | None]) -> np.ndarray:
    """`(n, 2)` indices that link each repeated key to its first occurrence."""
    firsts: dict[Hashable, int] = {}
    pairs = [(firsts.setdefault(key, at), at) for at, key in enumerate(keys) if key is not None]
    return np.array([pair for pair in pairs if pair[0] != pair[1]], np.intp).reshape(-1, 2)


def _components(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` items, shared by those that `(n, 2)` pairs link."""
    if not len(pairs):
        return np.arange(count)
    links = scipy.sparse.coo_array((np.ones(len(pairs)), pairs.T), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _thumbnail(view: View) -> np.ndarray | InputError:
    try:
        stored = [read_image(path) for path in view.files.values()]
        image = stored[0] if stored else np.asarray(view.image())
    except InputError as error:
        return InputError(str(error))  # without its traceback, which holds the file's content
    if not image.size or image.ndim not in (2, 3):
        return InputError(f"{view.file_name}: not an image, but of shape {image.shape}")
    if image.dtype not in (np.uint8, np.uint16):
        image = image.astype(np.float32)
    if image.ndim == 3:
        image = (
            cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.shape[2] in (3, 4) else image[..., 0]
        )
    small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    small = np.nan_to_num(small, posinf=0).clip(0)
    return np.rint(small * (255 / max(small.max(), 1e-6))).astype(np.uint8)


def _alike(thumbnails: np.ndarray) -> np.ndarray:
    """`(n, 2)` indices that link each set of like thumbnails."""
    # Exact repeats would fill each other's lists of candidates.
    repeats = _equal_pairs(hash(thumbnail.tobytes()) for thumbnail in thumbnails)
    distinct = np.setdiff1d(np.arange(len(thumbnails)), repeats[:, 1])
    flat = thumbnails.reshape(len(thumbnails), _SIDE**2)
    pairs = [repeats]
    for candidates in _candidates(thumbnails, distinct):
        differences = cv2.absdiff(flat[candidates[:, 0]], flat[candidates[:, 1]])
        pairs.append(candidates[differences.max(axis=1) <= _PIXEL_TOLERANCE])
    return np.vstack(pairs)


def _candidates(thumbnails: np.ndarray, among: np.ndarray) -> Iterator[np.ndarray]:
    """Chunks of `(n, 2)` indices of thumbnails whose block means are nearest, and close."""
    block = _SIDE // _BLOCKS
    blocks = thumbnails.reshape(-1, _BLOCKS, block, _BLOCKS, block)
    means = blocks.mean(axis=(2, 4), dtype=np.float32).reshape(-1, _BLOCKS**2)[among]
    tree = scipy.spatial.KDTree(means)
    for start in range(0, len(means), _CHUNK):
        distances, nearest = tree.query(
            means[start : start + _CHUNK],
            k=_CANDIDATES + 1,
            p=np.inf,
            distance_upper_bound=_BLOCK_TOLERANCE,
        )
        rows, ranks = np.nonzero(np.isfinite(distances))
        pairs = among[np.column_stack([start + rows, nearest[rows, ranks]])]
        if len(others := pairs[pairs[:, 0] != pairs[:, 1]]):
            yield others
