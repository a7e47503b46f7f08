"""VLFeat's covariant detectors, SIFT and kernels, through ctypes."""

import ctypes as c
import ctypes.util
import time

import numpy as np

from xraybow.features import Frames

vl = c.CDLL(ctypes.util.find_library("vl") or "libvl.so")
for _name in (
    "vl_covdet_new",
    "vl_covdet_get_features",
    "vl_sift_new",
    "vl_get_vector_comparison_function_f",
):
    getattr(vl, _name).restype = c.c_void_p
vl.vl_set_num_threads(c.c_size_t(1))

_METHODS = {"hessian": 3, "harris": 4}
_KERNELS = {"intersection": 6, "chi-square": 8, "jensen-shannon": 10}
# The patch that VLFeat's own vl_covdet describes.
_RESOLUTION, _EXTENT = 15, 7.5


class _Ellipse(c.Structure):
    _fields_ = [(name, c.c_float) for name in ("x", "y", "a11", "a12", "a21", "a22")]


def _at(array: np.ndarray, offset: int = 0) -> c.c_void_p:
    return c.c_void_p(array.ctypes.data + offset)


class Covariant:
    """One detector on one grey image in [0, 1], from the first octave 0."""

    def __init__(self, grey: np.ndarray, method: str, threshold_factor: float = 1) -> None:
        self._state = c.c_void_p(vl.vl_covdet_new(_METHODS[method]))
        vl.vl_covdet_get_peak_threshold.restype = c.c_double
        threshold = vl.vl_covdet_get_peak_threshold(self._state) * threshold_factor
        vl.vl_covdet_set_peak_threshold(self._state, c.c_double(threshold))
        vl.vl_covdet_set_first_octave(self._state, c.c_ssize_t(0))
        vl.vl_covdet_set_max_num_orientations(self._state, c.c_size_t(1))
        vl.vl_covdet_put_image(self._state, _at(grey), *map(c.c_size_t, grey.shape[::-1]))
        vl.vl_covdet_detect(self._state)

    def __del__(self) -> None:
        vl.vl_covdet_delete(self._state)

    def __len__(self) -> int:
        return vl.vl_covdet_get_num_features(self._state)

    def adapt(self) -> None:
        vl.vl_covdet_extract_affine_shape(self._state)

    def orient(self) -> None:
        vl.vl_covdet_extract_orientations(self._state)

    def frames(self) -> Frames:
        start = c.cast(vl.vl_covdet_get_features(self._state), c.POINTER(c.c_float))
        rows = np.ctypeslib.as_array(start, (len(self), 10)).copy()
        return Frames(rows[:, :2], rows[:, 2:6].reshape(-1, 2, 2))

    def sift(self, frames: Frames) -> tuple[np.ndarray, float]:
        """Descriptors, and the milliseconds taken less the cost of calling through ctypes."""
        side, step = 2 * _RESOLUTION + 1, _EXTENT / _RESOLUTION
        sift = c.c_void_p(vl.vl_sift_new(16, 16, 1, 3, 0))
        patch, polar = np.empty((side, side), "f4"), np.empty((side, side, 2), "f4")
        out = np.empty((len(frames), 128), np.float32)
        rows = np.hstack([frames.xy, frames.shape.reshape(-1, 4)]).tolist()
        warp = (self._state, _at(patch), c.c_size_t(_RESOLUTION), *map(c.c_double, (_EXTENT, 1)))
        sizes = map(c.c_size_t, (2, 2 * side)), map(c.c_size_t, (side, side, side))
        gradient = (_at(polar), _at(polar, 4), *sizes[0], _at(patch), *sizes[1])
        where = (side, side, *map(c.c_double, (_RESOLUTION, _RESOLUTION, 1 / step, 0)))
        calls = [(_Ellipse(*row), _at(out, 512 * i)) for i, row in enumerate(rows)]

        def run(extract: c._CFuncPtr, differentiate: c._CFuncPtr, describe: c._CFuncPtr) -> float:
            start = time.perf_counter()
            for ellipse, target in calls:
                extract(*warp, ellipse)
                differentiate(*gradient)
                describe(sift, gradient[0], target, *where)
            return 1000 * (time.perf_counter() - start)

        real = run(
            vl.vl_covdet_extract_patch_for_frame,
            vl.vl_imgradient_polar_f,
            vl.vl_sift_calc_raw_descriptor,
        )
        idle = run(*[vl.vl_get_version_string] * 3)
        vl.vl_sift_delete(sift)
        return out, real - idle


def gram(X: np.ndarray, Y: np.ndarray, kernel: str) -> np.ndarray:
    out = np.empty((len(Y), len(X)), np.float32)
    compare = c.c_void_p(vl.vl_get_vector_comparison_function_f(_KERNELS[kernel]))
    size = c.c_size_t
    vl.vl_eval_vector_comparison_on_all_pairs_f(
        _at(out), size(X.shape[1]), _at(X), size(len(X)), _at(Y), size(len(Y)), compare
    )
    return out.T


def matched(grey: np.ndarray, method: str, wanted: int) -> float:
    """The factor on VLFeat's threshold that gives about `wanted` points."""
    low, high = 1e-4, 1e3
    for _ in range(9):
        middle = (low * high) ** 0.5
        count = len(Covariant(grey, method, middle))
        if abs(count - wanted) < 0.08 * wanted:
            break
        low, high = (middle, high) if count > wanted else (low, middle)
    return middle
