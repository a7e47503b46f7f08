"""Running a trained network on one image, and pictures of what it attends to."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from xraybow.baselines.training import as_tensor
from xraybow.core import boxes


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let PyTorch use this many."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def predict(network: Any, image: np.ndarray) -> tuple[np.ndarray, ...]:
    """Boxes, scores and labels, best first. Scans, not layers, are what runs in parallel."""
    with threads(1), torch.inference_mode():
        (found,) = network([as_tensor(image)])
    return tuple(found[name].cpu().numpy() for name in ("boxes", "scores", "labels"))


def operations(network: Any, image: np.ndarray) -> float:
    """The multiplications and additions of the convolutions and matrix products."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network([as_tensor(image)])
    return counter.get_total_flops()


def attention_map(network: Any, image: np.ndarray) -> np.ndarray:
    """DOAM's M."""
    with torch.inference_mode():
        return network.backbone.doam.attend(as_tensor(image)[None])[1][0, 0].cpu().numpy()


def grad_cam(network: Any, image: np.ndarray, label: int, box: np.ndarray) -> np.ndarray:
    """Grad-CAM (Selvaraju et al., 2017) on the head's input, for the detection nearest `box`."""
    maps: list[torch.Tensor] = []
    with network.backbone.register_forward_hook(lambda _, __, out: maps.extend(out.values())):
        (found,) = network([as_tensor(image)])
    of_class = (found["labels"] == label).cpu().numpy()
    overlaps = boxes.iou(found["boxes"].detach().cpu(), box) * of_class
    heat_map = np.zeros(image.shape[:2], np.float32)
    if overlaps.any():
        score = found["scores"][overlaps.argmax()]
        gradients = torch.autograd.grad(score, maps, materialize_grads=True)
        for features, gradient in zip(maps, gradients):
            # FCOS takes a root of its scores, whose gradient is NaN where one has underflowed to 0.
            weights = gradient.nan_to_num().mean(dim=(2, 3), keepdim=True)
            level = (features * weights).sum(dim=1)[0].relu()
            heat_map += cv2.resize(level.detach().cpu().numpy(), heat_map.shape[::-1])
    return heat_map
