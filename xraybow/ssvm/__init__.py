"""A structural SVM that knows nothing of boxes: it meets its problem through `Problem`."""

from xraybow.ssvm.learner import NSlackSVM, Problem

__all__ = ["NSlackSVM", "Problem"]
