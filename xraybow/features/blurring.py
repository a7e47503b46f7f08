"""The Gaussian blur that every feature uses."""

import cv2
import numpy as np


def blur_radius(sigma: float) -> int:
    """How many pixels the blur reaches each way: it is cut off at three sigma."""
    return round(3 * sigma)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Blur `(height, width)` or `(height, width, channels)` pixels to float32. Edges repeat."""
    size = 2 * blur_radius(sigma) + 1
    pixels = np.asarray(image, np.float32)
    blurred = cv2.GaussianBlur(pixels, (size, size), sigma, borderType=cv2.BORDER_REPLICATE)
    return blurred.reshape(image.shape)
