"""The attention modules that the DOAM paper compares with. They go on the backbone's maps."""

from collections.abc import Callable

import torch
from timm.layers import NonLocalAttn
from torch import Tensor, nn
from torchvision.ops import SqueezeExcitation


class DualAttention(nn.Module):
    """The sum of attention over positions and over channels (Fu et al., 2019)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.positions = NonLocalAttn(channels, rd_ratio=1 / 8)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        flat = features.flatten(2)
        affinity = flat @ flat.mT / flat.shape[2]
        mixed = (affinity.softmax(dim=2) @ flat).reshape(features.shape)
        return self.positions(features) + self.gain * mixed


ATTENTION: dict[str, Callable[[int], nn.Module]] = {
    "se": lambda channels: SqueezeExcitation(channels, max(channels // 16, 1)),
    "non-local": lambda channels: NonLocalAttn(channels, rd_ratio=1 / 2),
    "da": DualAttention,
}
