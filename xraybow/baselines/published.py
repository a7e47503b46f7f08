"""Tables 3 to 7 of Wei et al., "Occluded Prohibited Items Detection" (ACM MM 2020)."""

from xraybow.datasets.layouts.opixray import CLASSES

CAVEAT = (
    "Rows marked as published were not measured here. Those networks were trained on all 7,109 "
    "training images and scored by the authors' code. The paper's GFLOPs count a multiplication "
    "and its addition as one; ours count two."
)
_BY_CLASS = {
    "SSD": (70.89, 76.91, 35.02, 93.41, 65.87, 83.27),
    "SSD+SE": (71.85, 77.17, 38.29, 92.03, 66.10, 85.67),
    "SSD+Non-local": (71.41, 77.55, 36.38, 95.26, 64.86, 82.98),
    "SSD+DA": (71.96, 79.68, 37.69, 93.38, 64.14, 84.90),
    "SSD+C": (72.32, 79.00, 36.46, 94.13, 68.85, 83.18),
    "SSD+E": (72.75, 80.26, 35.54, 94.81, 67.96, 85.19),
    "SSD+E+R without the gate": (73.12, 79.94, 38.58, 93.39, 69.40, 84.28),
    "SSD+DOAM": (74.01, 81.37, 41.50, 95.12, 68.21, 83.83),
    "YOLOv3": (78.21, 92.53, 36.02, 97.34, 70.81, 94.37),
    "YOLOv3+DOAM": (79.25, 90.23, 41.73, 96.96, 72.12, 95.23),
    "FCOS": (82.02, 86.41, 68.47, 90.22, 78.39, 86.60),
    "FCOS+DOAM": (82.41, 86.71, 68.58, 90.23, 78.84, 87.67),
}
_BY_LEVEL = {
    "SSD": (75.45, 69.54, 66.30),
    "SSD+SE": (76.02, 70.11, 67.53),
    "SSD+Non-local": (75.99, 70.17, 65.87),
    "SSD+DA": (77.41, 69.68, 66.93),
    "SSD+DOAM": (77.87, 72.45, 70.78),
}
COSTS = {
    "SSD": (24.2, 92.6, 30.65),
    "SSD+SE": (32.0, 122.1, 31.62),
    "SSD+Non-local": (30.9, 117.9, 32.66),
    "SSD+DA": (45.6, 174.1, 37.72),
    "SSD+DOAM": (24.3, 92.7, 32.84),
}
"""Millions of parameters, megabytes and GFLOPs."""


def rows() -> list[dict[str, str]]:
    """One row for each network, under the headings of the benchmark's table."""
    table = []
    for name, scores in _BY_CLASS.items():
        row = dict(zip(("mAP", *CLASSES), scores))
        row |= dict(zip(("OL1", "OL2", "OL3"), _BY_LEVEL.get(name, ())))
        row |= dict(zip(("parameters, M", "size, MB", "GFLOPs"), COSTS.get(name, ())))
        table.append({"method": f"{name} (published)"} | {k: f"{v:g}" for k, v in row.items()})
    return table
