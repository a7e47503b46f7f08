import cv2
import numpy as np
import pytest

from xraybow.features.blurring import blur
from xraybow.features.corners import harris_response

SHAPES = [(1, 1), (2, 63), (3, 64), (40, 65), (70, 5, 3), (33, 150, 3), (9, 40, 2)]


def opencv(image, sigma):
    size = (2 * round(3 * sigma) + 1,) * 2
    return cv2.GaussianBlur(image, size, sigma, borderType=cv2.BORDER_REPLICATE)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sigma", [0.5, 1.3, 3])
def test_blur_equals_opencv(rng, shape, sigma):
    image = rng.random(shape, np.float32)
    assert blur(image, sigma) == pytest.approx(opencv(image, sigma), abs=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_streamed_harris_response_equals_whole_images(rng, shape):
    image = np.atleast_3d(rng.random(shape, np.float32))
    dx, dy = np.zeros((2, *image.shape), np.float32)
    dx[1:-1, 1:-1] = (image[1:-1, 2:] - image[1:-1, :-2]) / 2
    dy[1:-1, 1:-1] = (image[2:, 1:-1] - image[:-2, 1:-1]) / 2
    xx, xy, yy = (opencv(each.sum(axis=2), 1.4 * 1.5) for each in (dx * dx, dx * dy, dy * dy))
    expected = xx * yy - xy**2 - 0.05 * (xx + yy) ** 2
    assert harris_response(image, 1.5) == pytest.approx(expected, abs=1e-7)
