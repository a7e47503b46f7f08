"""Every detector, by the name that the command line gives it."""

from typing import Any

from xraybow.core.errors import InputError
from xraybow.detection import Detector

CLASSICAL = ("cascade", "cascade-fast", "ess", "hog")
NETWORKS = ("ssd", "yolov3", "fcos", "fcos-light")


def make_detector(method: str, **settings: Any) -> Detector:
    """An unfitted detector. A network's name may end in a module's, as in `fcos+doam`."""
    name, _, module = method.lower().partition("+")
    detector: Detector
    if name in NETWORKS:
        from xraybow.baselines.detector import NetworkDetector

        detector = NetworkDetector(name, module or None)
        detector.check_names()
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
    for setting in settings.keys() - detector.get_params().keys():
        raise InputError(f"the method {name} has no setting {setting!r}")
    return detector.set_params(**settings)
