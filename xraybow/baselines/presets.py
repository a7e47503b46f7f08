"""The networks' names and training settings. This needs no PyTorch."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    """How a network is trained.

    Parameters
    ----------
    epochs : float
        Passes over the training views.
    batch : int
        The batch size.
    rate : float
        The peak learning rate.
    decay : float
        The weight decay.
    modern : bool
        AdamW with a warm-up and a linear decay, and bfloat16 where the device has it. Otherwise
        SGD at a fixed rate.
    distort : bool
        Augment the images: flip, zoom and shift them at random.
    """

    epochs: float
    batch: int
    rate: float
    decay: float
    modern: bool
    distort: bool


PRESETS = {
    "paper": Preset(epochs=80, batch=24, rate=1e-4, decay=5e-4, modern=False, distort=False),
    "cpu": Preset(epochs=30, batch=16, rate=1.5e-3, decay=0.05, modern=True, distort=True),
}


class Design(NamedTuple):
    """A detector's timm backbone, its usual preset, and the side of its input.

    A `square` one stretches each image to that side, and the others scale its shorter side to
    it. Without a side, the objects' size sets the scale, and only the bag is looked at.
    """

    backbone: str
    preset: str
    side: int | None
    square: bool = False


DESIGNS = {
    "ssd": Design("vgg16.tv_in1k", preset="paper", side=300, square=True),
    "yolov3": Design("darknet53.c2ns_in1k", preset="paper", side=416, square=True),
    "fcos": Design("resnet50.a1_in1k", preset="paper", side=800),
    "fcos-light": Design("resnet18.a1_in1k", preset="cpu", side=None),
}

DOAM_FORMS: dict[str, dict[str, Any]] = {
    "doam": {},
    "doam-released": {"released": True},
    "doam-c": {"edges": False, "regions": ()},
    "doam-e": {"regions": ()},
    "doam-er": {"regions": (10,)},
}
"""The paper's form, the authors' code's, and the ablations of the paper's Table 6."""
ATTENTION_MODULES = ("se", "non-local", "da")
