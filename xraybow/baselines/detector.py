"""The DOAM paper's networks behind the interface of the other detectors."""

import threading
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import cv2
import joblib
import numpy as np

from xraybow._runtime.cache import digest
from xraybow.baselines.inputs import Framing
from xraybow.baselines.presets import DESIGNS, DOAM_FORMS, PRESETS, RIVALS, Preset
from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError, choose, needing_extra, require_known
from xraybow.core.scan import Detection, Scan, View
from xraybow.detection.canvas import Placement, Scales
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.detection.viewwise import ViewwiseDetector

with needing_extra("baselines", "a network"):
    import torch

    from xraybow.baselines import inference, networks, training

_LOCK = threading.RLock()  # for building a network, and for the hooks of Grad-CAM


class NetworkDetector(ViewwiseDetector):
    """SSD300, YOLOv3 or FCOS, with or without an attention module. CUDA is used if present.

    Parameters
    ----------
    design : `ssd`, `yolov3`, `fcos`, or `fcos-light`, which a CPU can train.
    module : `doam`, `doam-released`, `doam-c`, `doam-e`, `doam-er`, `se`, `non-local` or `da`.
    preset : `paper`, `cpu` or a `Preset`. By default `cpu` for `fcos-light`, otherwise `paper`.
    epochs : by default, the preset's.
    backbone : a timm model on Hugging Face, a folder that timm saved, or `none` for the
        design's own without pretraining.

    `ViewwiseDetector` describes the others.
    """

    def __init__(
        self,
        design: str = "fcos-light",
        module: str | None = None,
        preset: str | Preset | None = None,
        epochs: float | None = None,
        backbone: str | None = None,
        search: str = "exact",
        step_mm: float = 4.0,
        max_detections: int = 100,
        false_alarm_rate: float | None = None,
        classes: Sequence[str] | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(
            search, step_mm, max_detections, false_alarm_rate, classes, n_jobs, random_state
        )
        self.design = design
        self.module = module
        self.preset = preset
        self.epochs = epochs
        self.backbone = backbone

    def check_names(self) -> None:
        """Refuse an unknown design or module."""
        require_known("network", self.design, DESIGNS)
        if self.module is not None:
            require_known("module", self.module, [*DOAM_FORMS, *RIVALS])

    @property
    def network(self) -> Any:
        """The fitted `torch.nn.Module`."""
        with _LOCK:
            if vars(self).get("_network") is None:
                body = networks.load_backbone(self.design, self.architecture_, pretrained=False)
                built = self._build(body, self.weights_)
                built.load_state_dict({k: torch.tensor(v) for k, v in self.weights_.items()})
                self._network = built.to(
                    training.device(), memory_format=torch.channels_last
                ).eval()
        return self._network

    def attention_map(self, view: View) -> np.ndarray:
        """DOAM's attention, between 0 and 1, for each pixel of the view."""
        if self.module not in DOAM_FORMS:
            raise InputError("only a network with DOAM has an attention map")
        image, placement = self._framing.frame(view)
        return _in_image(inference.attention_map(self.network, image), placement)

    def explanations(self, scan: Scan, detection: Detection) -> dict[str, dict[int, np.ndarray]]:
        found = {"Grad-CAM": self.evidence(scan, detection)}
        if self.module in DOAM_FORMS:
            maps = {v: self.attention_map(scan.views[v]) for v in detection.boxes}
            found["DOAM's attention, about its mean"] = {v: _centred(m) for v, m in maps.items()}
        return found

    def cost(self, view: View) -> tuple[int, float]:
        operations = inference.operations(self.network, self._framing.frame(view)[0])
        return sum(each.numel() for each in self.network.parameters()), operations

    @property
    def _framing(self) -> Framing:
        return Framing(DESIGNS[self.design].side, DESIGNS[self.design].square, self.zoom_)

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        self.check_names()
        design = DESIGNS[self.design]
        named = self.preset or design.preset
        preset = choose("preset", named, PRESETS) if isinstance(named, str) else named
        preset = preset._replace(epochs=self.epochs or preset.epochs)
        views = [
            v for s in scans for v in s.views if v.objects is not None and not len(v.unboxed())
        ]
        self.zoom_ = Scales.of(views, self.classes_).zoom
        self.anchors_ = self._anchors(views) if self.design == "yolov3" else []
        pretrained = self.backbone != "none"
        with torch.random.fork_rng(), inference.threads(joblib.effective_n_jobs(self.n_jobs)):
            torch.manual_seed(seed)
            name = (self.backbone if pretrained else None) or design.backbone
            body: Any = networks.load_backbone(self.design, name, pretrained)
            self.architecture_, network = body.pretrained_cfg["architecture"], self._build(body)
            configuration: dict[str, Any] = {
                "design": self.design,
                "module": self.module,
                "backbone": self.backbone,
            }
            configuration |= {"classes": self.classes_, "seed": seed, **preset._asdict()}
            configuration["data"] = digest([(view.file_name, view.objects) for view in views])
            path = folder and folder / f"{self.design}.safetensors"
            training.train(
                network, views, self.classes_, self._framing, preset, seed, path, configuration
            )
        self.weights_ = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
        self._network = network

    def _search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        image, placement = self._framing.frame(view)
        corners, scores, labels = inference.find(self.network, image)
        corners = placement.to_image(corners - 0.5)
        numbers = range(1, len(self.classes_) + 1)
        return [
            ScoredBoxes(corners[labels == k], scores[labels == k]) for k in numbers
        ], placement.shape

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        image, placement = self._framing.frame(view)
        with _LOCK:
            heat = inference.grad_cam(
                self.network, image, label + 1, placement.to_canvas(np.array(box))
            )
        return _in_image(heat, placement)

    def _build(self, body: Any, weights: Collection[str] = ()) -> Any:
        classes = len(self.classes_)
        return networks.build(self.design, self.module, body, classes, self.anchors_, weights)

    def _anchors(self, views: Sequence[View]) -> list[list[float]]:
        """Nine usual box sizes: three shapes in each third of the areas."""
        sampled = views[:: max(len(views) // 300, 1)]
        sizes = boxes.sizes(
            np.vstack([self._framing.sample(v, self.classes_).boxes for v in sampled])
        )
        sizes = np.repeat(sizes[np.argsort(sizes.prod(axis=1))], 9, axis=0)
        thirds = (part[np.argsort(part[:, 0] / part[:, 1])] for part in np.split(sizes, 3))
        return [np.median(ninth, axis=0).tolist() for part in thirds for ninth in np.split(part, 3)]


def _centred(attention: np.ndarray) -> np.ndarray:
    seen = attention > 0  # the network is not shown the empty belt
    return seen * (attention - attention.sum() / max(seen.sum(), 1))


def _in_image(heat: np.ndarray, placement: Placement) -> np.ndarray:
    move = np.column_stack([np.diag(1 / placement.zoom), placement.to_image(np.zeros(2)) - 0.5])
    return cv2.warpAffine(heat, move, placement.shape[::-1])
