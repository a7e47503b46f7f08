"""Exact search for the box, or the linked boxes in several views, of the highest total weight."""

from xraybow.search.approximate import approximate_linked_boxes
from xraybow.search.grid import Points, SizeLimits
from xraybow.search.multi import Linked, best_linked_boxes
from xraybow.search.refinement import average_nearby
from xraybow.search.single import Found, best_box, best_boxes, loss_augmented_box

__all__ = [
    "Found",
    "Linked",
    "Points",
    "SizeLimits",
    "approximate_linked_boxes",
    "average_nearby",
    "best_box",
    "best_boxes",
    "best_linked_boxes",
    "loss_augmented_box",
]
