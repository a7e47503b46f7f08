"""The de-occlusion attention module (Wei et al., 2020), which goes in front of any detector.

It joins the image and its edges, P, and weights that by an attention map M. An edge branch
(EIEM) and a region branch (RIAM) each give features, and a convolution of both gives M.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_EDGE_WIDTHS, _REGION_WIDTHS = (8, 16, 16, 8), (8, 16, 32, 16)
_REGION_CHANNELS = 8
_INITIAL_ATTENTION_LOGIT = 2.0  # lets nearly all through, which suits a pretrained backbone


class DOAM(nn.Module):
    """The de-occlusion attention module, for images of any size.

    It maps `(n, 3, h, w)` RGB between 0 and 1 to `(n, 4, h, w)`.

    Parameters
    ----------
    released : bool
        Follow the authors' code instead of their paper: edges of red alone, linear branches, a
        3x3 fusion, and a learned mix of P and M P. That code scales P over the batch; here each
        image is scaled alone.
    n1, n2 : int
        The convolutions in the edge branch and in the region branch.
    edges : bool
        Have an edge branch.
    regions : sequence of int
        The sides of the pooled regions. Several are joined by a gated convolution. With neither
        branch, the output is P.

    References
    ----------
    .. [1] Y. Wei et al., "Occluded prohibited items detection: an X-ray security inspection
           benchmark and de-occlusion attention module", ACM Multimedia, 2020.
    """

    def __init__(
        self,
        released: bool = False,
        n1: int = 5,
        n2: int = 5,
        edges: bool = True,
        regions: Sequence[int] = (5, 10, 15),
    ) -> None:
        super().__init__()
        self.released, self.regions = released, tuple(regions)
        sobel = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])
        self.sobel = nn.Buffer(torch.stack([sobel, sobel.T])[:, None], persistent=False)
        width = _REGION_CHANNELS
        self.eiem = _blocks(1, _EDGE_WIDTHS, 1, n1, released) if edges else None
        self.riam = _blocks(4, _REGION_WIDTHS, width, n2, released) if regions else None
        self.joins = nn.ModuleList(nn.Conv2d(2 * width, width, 3, padding=1) for _ in regions)
        self.gate = _GatedConv(width * len(regions), width) if len(regions) > 1 else nn.Identity()
        self.fuse = None
        if channels := edges + width * bool(regions):
            self.fuse = nn.Conv2d(channels, 1, 3 if released else 1, padding="same")
            nn.init.constant_(self.fuse.bias, 0 if released else _INITIAL_ATTENTION_LOGIT)  # type: ignore[arg-type]
        self.mix = nn.Parameter(torch.zeros(())) if released else None

    def forward(self, images: Tensor) -> Tensor:
        joined, attention = self.attend(images)
        mix = 1 if self.mix is None else self.mix
        return joined * (mix * attention + (1 - mix))

    def attend(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """P, and the `(n, 1, h, w)` attention map M."""
        plane = images[:, :1] if self.released else images.mean(dim=1, keepdim=True)
        padded = functional.pad(plane, (1, 1, 1, 1), "constant" if self.released else "replicate")
        gradients = functional.conv2d(padded, self.sobel).float()
        edge = gradients.square().sum(1, keepdim=True).sqrt()
        joined = torch.cat([images, edge], dim=1)
        if self.released:
            least, most = (f(joined, (1, 2, 3), keepdim=True) for f in (torch.amin, torch.amax))
            joined = (joined - least) / (most - least).clamp(min=1e-6)
        if self.fuse is None:
            return joined, torch.ones_like(edge)
        features = []
        if self.riam is not None:
            region_features = self.riam(joined.contiguous(memory_format=torch.channels_last))
            joined_regions = [
                join(torch.cat([region_features, _region_means(region_features, side)], dim=1))
                for join, side in zip(self.joins, self.regions)
            ]
            features.append(self.gate(torch.cat(joined_regions, dim=1)))
        if self.eiem is not None:
            features.append(self.eiem(edge))
        return joined, self.fuse(torch.cat(features, dim=1)).sigmoid()


class _GatedConv(nn.Module):
    """A gated convolution (Yu et al., 2019)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.both = nn.Conv2d(inputs, 2 * outputs, 3, padding=1)
        self.norm = nn.BatchNorm2d(outputs)
        nn.init.kaiming_normal_(self.both.weight)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(functional.glu(self.both(features), dim=1))


def _blocks(inputs: int, inner: Sequence[int], outputs: int, count: int, linear: bool) -> nn.Module:
    widths = [inputs, *(inner[min(k, len(inner) - 1)] for k in range(count - 1)), outputs]
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers.append(nn.Conv2d(before, after, 3, padding=1))
        layers += [] if linear else [nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _region_means(features: Tensor, side: int) -> Tensor:
    """Each value replaced by the mean of its block. Blocks at the far edges may be smaller."""
    height, width = features.shape[2:]
    means = functional.avg_pool2d(features, side, ceil_mode=True)
    return functional.interpolate(means, scale_factor=side)[:, :, :height, :width]
