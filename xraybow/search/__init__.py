"""Exact search for the box, or the linked boxes in several views, of the highest total weight."""

from xraybow.search.approximate import approximate_linked_boxes
from xraybow.search.grid import Points, SizeLimits
from xraybow.search.multi import LinkedBoxes, best_linked_boxes
from xraybow.search.refinement import soft_argmax_boxes
from xraybow.search.single import ScoredBox, best_box, best_boxes, loss_augmented_box

__all__ = [
    "LinkedBoxes",
    "Points",
    "ScoredBox",
    "SizeLimits",
    "approximate_linked_boxes",
    "best_box",
    "best_boxes",
    "best_linked_boxes",
    "loss_augmented_box",
    "soft_argmax_boxes",
]
