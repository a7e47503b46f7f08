"""Assembling a detector from a backbone, a module and a head."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.fcos import FCOS, FCOSHead
from torchvision.models.detection.ssd import SSD, SSDFeatureExtractorVGG
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelP6P7

from xraybow.baselines.attention import ATTENTION
from xraybow.baselines.doam import DOAM
from xraybow.baselines.presets import DOAM_FORMS
from xraybow.baselines.yolo import YOLOv3
from xraybow.core.errors import InputError

_MEAN, _STD = (0.485, 0.456, 0.406, 0.0), (0.229, 0.224, 0.225, 0.5)  # ImageNet's, and edges
_SSD_CHANNELS = (512, 1024, 512, 256, 256, 256)
_LIGHT_WIDTH, _LIGHT_DEPTH = 96, 2


class Backbone(nn.Module):
    """From images between 0 and 1 to named feature maps, with the module in its place."""

    def __init__(self, body: nn.Module, channels: Sequence[int], module: str | None) -> None:
        super().__init__()
        self.body, self.channels = body, list(channels)
        self.out_channels: Any = self.channels
        self.doam = DOAM(**DOAM_FORMS[module]) if module in DOAM_FORMS else None
        attend = ATTENTION.get(module or "", nn.Identity)
        # SSD's coarser maps have too few positions to attend over.
        kinds = [attend] * 3 + [nn.Identity] * 3
        self.attention = nn.ModuleList(kind(count) for kind, count in zip(kinds, channels))
        self.neck: nn.Module = nn.Identity()
        inputs = 4 if self.doam else 3
        self.mean = nn.Buffer(torch.tensor(_MEAN[:inputs]).reshape(-1, 1, 1), persistent=False)
        self.std = nn.Buffer(torch.tensor(_STD[:inputs]).reshape(-1, 1, 1), persistent=False)
        if self.doam:  # the new channel starts at zero, so pretrained weights keep their worth
            stem = next(layer for layer in body.modules() if isinstance(layer, nn.Conv2d))
            stem.weight = nn.Parameter(torch.cat([stem.weight, 0 * stem.weight[:, :1]], dim=1))
            stem.in_channels = inputs

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = (self.doam(images) if self.doam else images) - self.mean
        maps = self.body((images / self.std).contiguous(memory_format=torch.channels_last))
        maps = maps.values() if isinstance(maps, dict) else maps
        attended = (attend(features) for attend, features in zip(self.attention, maps))
        return self.neck({str(level): features for level, features in enumerate(attended)})


class _IdentityTransform(GeneralizedRCNNTransform):
    """Images arrive at their working size, and the backbone normalises them."""

    def __init__(self) -> None:
        super().__init__(
            min_size=1, max_size=1, image_mean=[0, 0, 0], image_std=[1, 1, 1], size_divisible=1
        )

    def resize(self, image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
        return image, target


def load_backbone(design: str, name: str, pretrained: bool) -> nn.Module:
    """A timm model, by its name on Hugging Face or from a folder that timm saved."""
    source = (
        f"local-dir:{name}" if pretrained and Path(name).is_dir() else name.removeprefix("timm/")
    )
    wanted: Any = {} if design == "ssd" else {"out_indices": (-3, -2, -1)}
    try:
        return timm.create_model(source, pretrained=pretrained, features_only=True, **wanted)
    except Exception as error:  # the hub's client raises many kinds
        raise InputError(
            f"cannot load the backbone {name!r} ({str(error).splitlines()[0]}); "
            "give another name, a folder, or `none` to train from scratch"
        ) from error


def build(
    design: str,
    module: str | None,
    body: Any,
    n_classes: int,
    anchors: Sequence[Sequence[float]],
) -> Any:
    """A detector that is called like torchvision's. Labels count from 1."""
    if design == "yolov3":
        return YOLOv3(Backbone(body, body.feature_info.channels(), module), anchors, n_classes)
    if design == "ssd":
        layers = nn.Sequential(*body.children())
        if sum(isinstance(layer, nn.Conv2d) for layer in layers) != 13:
            raise InputError("ssd needs a VGG16 backbone")
        backbone = Backbone(SSDFeatureExtractorVGG(layers, highres=False), _SSD_CHANNELS, module)
        default_boxes = DefaultBoxGenerator(
            [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
            scales=[size / 300 for size in (30, 60, 111, 162, 213, 264, 315)],
            steps=[8, 16, 32, 64, 100, 300],
        )
        network = SSD(backbone, default_boxes, (300, 300), n_classes + 1)
    else:
        light = design == "fcos-light"
        backbone = Backbone(body, body.feature_info.channels(), module)
        width = backbone.out_channels = _LIGHT_WIDTH if light else 256
        extra_blocks = None if light else LastLevelP6P7(width, width)
        backbone.neck = FeaturePyramidNetwork(backbone.channels, width, extra_blocks)
        sizes = tuple((8 << level,) for level in range(3 if light else 5))
        network = FCOS(
            backbone,
            n_classes + 1,
            anchor_generator=AnchorGenerator(sizes, ((1.0,),) * len(sizes)),
            head=FCOSHead(
                width,
                num_anchors=1,
                num_classes=n_classes + 1,
                num_convs=_LIGHT_DEPTH if light else 4,
            ),
            score_thresh=0.05,
            nms_thresh=0.5,
        )
        if light:
            # GroupNorm goes: statistics over a training crop need not hold for a whole bag.
            for branch in network.head.children():
                for index in range(1, len(branch.conv), 3):
                    branch.conv[index] = nn.Identity()
        # At 0, half of the sides start behind a ReLU and never learn.
        nn.init.constant_(network.head.regression_head.bbox_reg.bias, 2)
    network.transform = _IdentityTransform()
    return network
