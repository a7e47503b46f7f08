"""Every detector, by the name that the command line gives it."""

from typing import Any

from xraybow.core.errors import InputError
from xraybow.detection import Detector

CLASSICAL = ("cascade", "cascade-fast", "ess", "hog")
NETWORKS = ("ssd", "yolov3", "fcos", "fcos-light")


def make_detector(method: str, **settings: Any) -> Detector:
    """Make an unfitted detector.

    Parameters
    ----------
    method : str
        `cascade`, `cascade-fast`, `ess`, `hog`, or a network: `ssd`, `yolov3`, `fcos` or
        `fcos-light`. A network's name may end in a module's, as in `fcos+doam`.
    **settings : dict
        Arguments of that detector's constructor.

    Returns
    -------
    Detector
        With `fit`, `screen`, `predict` and `score`.
    """
    name, _, module = method.lower().partition("+")
    detector: Detector
    if name in NETWORKS:
        from xraybow.baselines.detector import NetworkDetector

        detector = NetworkDetector(name, module or None)
    elif module or name not in CLASSICAL:
        raise InputError(
            f"unknown method {method!r}; choose from {', '.join(CLASSICAL + NETWORKS)}, "
            "or a network and a module, such as fcos+doam"
        )
    elif name == "hog":
        from xraybow.baselines.hog import HogDetector

        detector = HogDetector()
    elif name == "ess":
        from xraybow.detection import SubwindowDetector

        detector = SubwindowDetector()
    else:
        from xraybow.detection import CascadeDetector

        detector = CascadeDetector("fast" if name == "cascade-fast" else "default")
    return detector.set_params(**settings)
