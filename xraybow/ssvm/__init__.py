"""A structural SVM that knows nothing of boxes: it meets its task through `StructuredProblem`."""

from xraybow.ssvm.learner import NSlackSVM, StructuredProblem

__all__ = ["NSlackSVM", "StructuredProblem"]
