"""YOLOv3's neck, head and loss (Redmon and Farhadi, 2018), called like torchvision's detectors."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import ops

_STRIDES, _ANCHORS_PER_MAP = (8, 16, 32), 3
_IGNORE_THRESH, _NMS_THRESH = 0.5, 0.45
_SCORE_THRESH, _TOPK_CANDIDATES, _DETECTIONS_PER_IMAGE = 0.005, 1000, 100
_conv_block = partial(ops.Conv2dNormActivation, activation_layer=partial(nn.LeakyReLU, 0.1))


class YoloHead(nn.Module):
    """From three maps, finest first, to `(n, anchors, 5 + classes)` predictions."""

    def __init__(self, channels: Sequence[int], classes: int) -> None:
        super().__init__()
        self.towers, self.outputs, self.laterals = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        self.values, lateral = 5 + classes, 0
        for inputs, width in zip(channels[::-1], (512, 256, 128)):
            pairs = [
                (_conv_block(width, 2 * width, 3), _conv_block(2 * width, width, 1))
                for _ in range(2)
            ]
            self.towers.append(
                nn.Sequential(_conv_block(inputs + lateral, width, 1), *sum(pairs, ()))
            )
            last = nn.Conv2d(2 * width, _ANCHORS_PER_MAP * self.values, 1)
            nn.init.constant_(last.bias[4 :: self.values], -6)  # type: ignore[index]
            self.outputs.append(nn.Sequential(_conv_block(width, 2 * width, 3), last))
            lateral = width // 2
            if width > 128:
                self.laterals.append(_conv_block(width, lateral, 1))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        rows, above = list[Tensor](), maps[-1]
        for level, features in enumerate(maps[::-1]):
            if level:
                lateral = functional.interpolate(
                    self.laterals[level - 1](above), features.shape[2:]
                )
                features = torch.cat([lateral, features], dim=1)
            above = self.towers[level](features)
            predicted = self.outputs[level](above).permute(0, 2, 3, 1)
            rows.insert(0, predicted.reshape(len(features), -1, self.values))
        return torch.cat(rows, dim=1)


class YOLOv3(nn.Module):
    """`anchors` are nine widths and heights, smallest first. Labels count from 1."""

    def __init__(self, backbone: Any, anchors: Sequence[Sequence[float]], classes: int) -> None:
        super().__init__()
        self.backbone, self.head = backbone, YoloHead(backbone.channels, classes)
        self.anchors = nn.Buffer(torch.tensor(anchors, dtype=torch.float32), persistent=False)

    def forward(self, images: Sequence[Tensor], targets: Any = None) -> Any:
        maps = list(self.backbone(torch.stack(list(images))).values())
        raw = self.head(maps)  # by anchor: x, y, width, height, objectness, then the classes
        cells = self._cells([each.shape[2:] for each in maps])
        corner, stride, anchor = cells[:, :2], cells[:, 2:3], self.anchors[cells[:, 3].long()]
        centres = (corner + raw[..., :2].sigmoid()) * stride
        halves = anchor * raw[..., 2:4].clamp(max=6).exp() / 2
        corners = torch.cat([centres - halves, centres + halves], dim=2)
        if not self.training:
            return [_postprocess(*each) for each in zip(raw, corners)]
        losses = [self._loss(*each, cells) for each in zip(raw, corners.detach(), targets)]
        return {"all": torch.stack(losses).mean()}

    def _cells(self, shapes: Sequence[Sequence[int]]) -> Tensor:
        """Each prediction's column, row, stride and anchor."""
        levels = []
        for level, ((height, width), stride) in enumerate(zip(shapes, _STRIDES)):
            grid = torch.cartesian_prod(*map(torch.arange, (height, width, _ANCHORS_PER_MAP)))
            y, x, k = grid.T
            levels.append(torch.stack([x, y, 0 * x + stride, k + level * _ANCHORS_PER_MAP], dim=1))
        return torch.cat(levels).to(self.anchors)

    def _loss(self, raw: Tensor, corners: Tensor, target: Any, cells: Tensor) -> Tensor:
        bce = partial(functional.binary_cross_entropy_with_logits, reduction="sum")
        true_boxes, objectness = target["boxes"], torch.zeros_like(raw[:, 4])
        if not len(true_boxes):
            return bce(raw[:, 4], objectness)
        centres, sizes = (
            (true_boxes[:, :2] + true_boxes[:, 2:]) / 2,
            true_boxes[:, 2:] - true_boxes[:, :2],
        )
        intersection = torch.minimum(sizes[:, None], self.anchors).prod(dim=2)
        union = sizes.prod(dim=1)[:, None] + self.anchors.prod(dim=1) - intersection
        best_anchors = (intersection / union).argmax(1)
        # Each object belongs to its best anchor, in the cell that holds its centre.
        distances = (centres[:, None] / cells[:, 2:3] - cells[:, :2] - 0.5).abs().amax(dim=2)
        responsible = torch.where(
            cells[:, 3] == best_anchors[:, None], distances, torch.inf
        ).argmin(dim=1)
        objectness[responsible] = 1
        counted = (ops.box_iou(corners, true_boxes).amax(dim=1) < _IGNORE_THRESH) | (objectness > 0)
        own = raw[responsible]
        offsets = centres / cells[responsible, 2:3] - cells[responsible, :2]
        labels = functional.one_hot(target["labels"] - 1, raw.shape[1] - 5).float()
        return (
            bce(raw[counted, 4], objectness[counted])
            + bce(own[:, 5:], labels)
            + 2 * bce(own[:, :2], offsets.clamp(0, 1))
            + (own[:, 2:4] - (sizes / self.anchors[best_anchors]).log()).square().sum()
        )


def _postprocess(raw: Tensor, corners: Tensor) -> dict[str, Tensor]:
    probabilities = raw[:, 4:5].sigmoid() * raw[:, 5:].sigmoid()
    scores, flat = probabilities.flatten().topk(min(_TOPK_CANDIDATES, probabilities.numel()))
    scores, flat = scores[scores > _SCORE_THRESH], flat[scores > _SCORE_THRESH]
    found, labels = corners[flat // probabilities.shape[1]], flat % probabilities.shape[1] + 1
    kept = ops.batched_nms(found, scores, labels, _NMS_THRESH)[:_DETECTIONS_PER_IMAGE]
    return {"boxes": found[kept], "scores": scores[kept], "labels": labels[kept]}
