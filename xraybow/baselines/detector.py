"""The DOAM paper's networks behind the interface of the other detectors."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import joblib
import numpy as np

from xraybow._runtime.cache import digest
from xraybow.baselines.presets import ATTENTION_MODULES, DESIGNS, DOAM_FORMS, PRESETS, Preset
from xraybow.baselines.transforms import InputTransform
from xraybow.core import boxes
from xraybow.core.boxes import Box
from xraybow.core.errors import InputError, needing_extra, require_known, require_positive
from xraybow.core.scan import Detection, Scan, View
from xraybow.detection.view_fusion import ScoredBoxes
from xraybow.detection.viewwise import ViewwiseDetector
from xraybow.encoding.voting.canvas import Placement, Scales

with needing_extra("baselines", "a network"):
    import torch

    from xraybow.baselines import inference, networks, training

_LOCK = threading.RLock()  # for building a network, and for the hooks of Grad-CAM
_ROUGH_EPOCH_SHARE = 0.25  # for the model that only ranks clean bags


class NetworkDetector(ViewwiseDetector):
    """SSD300, YOLOv3 or FCOS, with or without an attention module. CUDA is used if present.

    Parameters
    ----------
    design : {"ssd", "yolov3", "fcos", "fcos-light"}
        The network. A CPU can train `fcos-light`.
    module : str, optional
        `doam`, `doam-released`, `doam-c`, `doam-e`, `doam-er`, `se`, `non-local` or `da`.
    preset : {"paper", "cpu"} or Preset, optional
        By default `cpu` for `fcos-light`, otherwise `paper`.
    epochs : float, optional
        By default, the preset's.
    backbone : str, optional
        A timm model on Hugging Face, a folder that timm saved, or `none` for the design's own
        without pretraining.
    search, step_mm, max_detections, false_alarm_rate, classes, n_jobs, random_state : optional
        As for `ViewwiseDetector`.

    References
    ----------
    .. [1] Y. Wei et al., "Occluded prohibited items detection: an X-ray security inspection
           benchmark and de-occlusion attention module", ACM Multimedia, 2020.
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
            search=search,
            step_mm=step_mm,
            max_detections=max_detections,
            false_alarm_rate=false_alarm_rate,
            classes=classes,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.design = design
        self.module = module
        self.preset = preset
        self.epochs = epochs
        self.backbone = backbone

    def _check_settings(self) -> None:
        super()._check_settings()
        require_known("network", self.design, DESIGNS)
        if self.module is not None:
            require_known("module", self.module, [*DOAM_FORMS, *ATTENTION_MODULES])
        if not isinstance(self.preset, Preset | None):
            require_known("preset", self.preset, PRESETS)
        require_positive("epochs", self.epochs)

    @property
    def network(self) -> Any:
        """The fitted `torch.nn.Module`."""
        with _LOCK:
            if vars(self).get("_network") is None:
                self._network = self._restored()
        return self._network

    def attention_map(self, view: View) -> np.ndarray:
        """Show where DOAM attends.

        Parameters
        ----------
        view : View
            One view of a scan.

        Returns
        -------
        ndarray of shape (height, width), float32
            The attention map, between 0 and 1.
        """
        if self.module not in DOAM_FORMS:
            raise InputError("only a network with DOAM has an attention map")
        image, placement = self._transform.resize(view)
        return _in_image(inference.attention_map(self.network, image), placement)

    def explanations(self, scan: Scan, detection: Detection) -> dict[str, dict[int, np.ndarray]]:
        """Grad-CAM and, with DOAM, its attention map."""
        found = {"Grad-CAM": self.evidence(scan, detection)}
        if self.module in DOAM_FORMS:
            maps = {v: self.attention_map(scan.views[v]) for v in detection.boxes}
            found["DOAM's attention, about its mean"] = {v: _centred(m) for v, m in maps.items()}
        return found

    def cost(self, view: View) -> tuple[int, float]:
        """Its parameters, and its floating-point operations on this view."""
        operations = inference.operations(self.network, self._transform.resize(view)[0])
        return sum(each.numel() for each in self.network.parameters()), operations

    @property
    def _transform(self) -> InputTransform:
        design = DESIGNS[self.design]
        return InputTransform(design.side, design.square, self.zoom_)

    @property
    def _preset(self) -> Preset:
        named = self.preset or DESIGNS[self.design].preset
        preset = PRESETS[named] if isinstance(named, str) else named
        return preset._replace(epochs=self.epochs or preset.epochs)

    def _learn(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        design, preset = DESIGNS[self.design], self._preset
        annotated = (view for scan in scans for view in scan.views if view.objects is not None)
        views = [view for view in annotated if not len(view.unboxed())]
        self.zoom_ = Scales.of(views, self.classes_).zoom
        self.anchors_ = self._anchors(views) if self.design == "yolov3" else []
        pretrained = self.backbone != "none"
        backbone = (self.backbone if pretrained else None) or design.backbone
        checkpoint = folder and folder / f"{self.design}.safetensors"
        configuration = {
            "design": self.design,
            "module": self.module,
            "backbone": self.backbone,
            "classes": self.classes_,
            "seed": seed,
            **preset._asdict(),
            "data": digest([(view.file_name, view.objects) for view in views]),
        }
        with torch.random.fork_rng(), inference.threads(joblib.effective_n_jobs(self.n_jobs)):
            torch.manual_seed(seed)
            body: Any = networks.load_backbone(self.design, backbone, pretrained)
            self.architecture_ = body.pretrained_cfg["architecture"]
            network = self._build(body)
            training.train(
                network, views, self.classes_, self._transform, preset, seed, checkpoint,
                configuration,
            )  # fmt: skip
        self.weights_ = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
        self._network = network

    def _learn_roughly(self, scans: Sequence[Scan], seed: int, folder: Path | None) -> None:
        self.epochs = self._preset.epochs * _ROUGH_EPOCH_SHARE
        self._learn(scans, seed, folder)

    def _search(self, view: View) -> tuple[list[ScoredBoxes], tuple[int, int]]:
        image, placement = self._transform.resize(view)
        corners, scores, labels = inference.predict(self.network, image)
        corners = placement.to_image(corners - 0.5)
        by_class = (labels == number for number in range(1, len(self.classes_) + 1))
        return [ScoredBoxes(corners[own], scores[own]) for own in by_class], placement.shape

    def _explain(self, view: View, label: int, box: Box) -> np.ndarray:
        image, placement = self._transform.resize(view)
        with _LOCK:
            heat_map = inference.grad_cam(
                self.network, image, label + 1, placement.to_canvas(np.array(box))
            )
        return _in_image(heat_map, placement)

    def _build(self, body: Any) -> Any:
        return networks.build(self.design, self.module, body, len(self.classes_), self.anchors_)

    def _restored(self) -> Any:
        body = networks.load_backbone(self.design, self.architecture_, pretrained=False)
        network = self._build(body)
        if network.state_dict().keys() != self.weights_.keys():
            raise InputError(f"the model's weights do not fit {self.design}; train it again")
        network.load_state_dict({name: torch.tensor(each) for name, each in self.weights_.items()})
        return network.to(training.device(), memory_format=torch.channels_last).eval()

    def _anchors(self, views: Sequence[View]) -> list[list[float]]:
        """Nine usual box sizes: three shapes in each third of the areas."""
        with_boxes = [view for view in views if any(len(view.boxes(c)) for c in self.classes_)]
        sampled = with_boxes[:: max(len(with_boxes) // 300, 1)]
        true_boxes = [self._transform.sample(view, self.classes_).boxes for view in sampled]
        sizes = boxes.sizes(np.vstack(true_boxes))
        by_area = np.repeat(sizes[np.argsort(sizes.prod(axis=1))], 9, axis=0)  # splits evenly
        anchors = []
        for third in np.split(by_area, 3):
            by_aspect = third[np.argsort(third[:, 0] / third[:, 1])]
            anchors += [np.median(ninth, axis=0).tolist() for ninth in np.split(by_aspect, 3)]
        return anchors


def _centred(attention: np.ndarray) -> np.ndarray:
    seen = attention > 0  # the network is not shown the empty belt
    return seen * (attention - attention.sum() / max(seen.sum(), 1))


def _in_image(heat_map: np.ndarray, placement: Placement) -> np.ndarray:
    warp = np.column_stack([np.diag(1 / placement.zoom), placement.to_image(np.zeros(2)) - 0.5])
    return cv2.warpAffine(heat_map, warp, placement.shape[::-1])
