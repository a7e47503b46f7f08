"""The blur and the two responses, against scikit-image."""

import numpy as np
import pytest
from skimage import feature, filters

from xraybow.features import harris_hessian
from xraybow.features.blurring import blur

SHAPES = [(1, 1), (2, 63), (40, 65), (70, 5, 3), (150, 33, 3), (9, 40, 2), (9, 9, 1)]


def gaussian(image, sigma):
    sigmas = (sigma, sigma, 0)[: image.ndim]
    return filters.gaussian(image, sigmas, mode="nearest", truncate=round(3 * sigma) / sigma)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sigma", [0.5, 1.3, 3])
def test_blur_equals_scikit_image(rng, shape, sigma):
    image = rng.random(shape, np.float32)
    assert blur(image, sigma) == pytest.approx(gaussian(image, sigma), abs=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_harris_response_in_bands_equals_that_of_whole_images(rng, shape, monkeypatch):
    monkeypatch.setattr(harris_hessian, "_BAND_PIXELS", 1)
    image = np.atleast_3d(rng.random(shape, np.float32))
    dx, dy = np.zeros((2, *image.shape), np.float32)
    dx[1:-1, 1:-1] = (image[1:-1, 2:] - image[1:-1, :-2]) / 2
    dy[1:-1, 1:-1] = (image[2:, 1:-1] - image[:-2, 1:-1]) / 2
    xx, xy, yy = (gaussian(each.sum(axis=2), 1.4 * 1.5) for each in (dx * dx, dx * dy, dy * dy))
    expected = xx * yy - xy**2 - 0.05 * (xx + yy) ** 2
    assert harris_hessian.harris_response(image, 1.5) == pytest.approx(expected, abs=1e-7)


def test_both_responses_follow_scikit_images(rng):
    image, inner = blur(rng.random((90, 90)), 3), np.s_[12:-12, 12:-12]
    harris = harris_hessian.harris_response(image[..., None], 1.5)
    theirs = feature.corner_harris(image, k=0.05, sigma=1.4 * 1.5) / 8**4  # of Sobel's gain
    assert np.std((harris - theirs)[inner]) < 0.15 * np.std(harris[inner])
    hessian = harris_hessian._hessian_determinant(image)
    yy, xy, xx = feature.hessian_matrix(image, sigma=0, use_gaussian_derivatives=False)
    assert np.corrcoef(hessian[inner].ravel(), (xx * yy - xy**2)[inner].ravel())[0, 1] > 0.99


def test_local_maxima_are_scikit_images(rng):
    response = blur(rng.random((60, 70)), 1.5)
    expected = feature.peak_local_max(response, threshold_abs=0.5, exclude_border=2)
    expected = expected[np.lexsort(expected.T[::-1])]
    found = harris_hessian._local_maxima(response, 0.5)
    assert len(found) == len(expected) > 10
    assert abs(found[:, 1::-1] - expected).max() < 1
