"""Support vector machines on histograms."""

from xraybow.svm.kernel_svm import KernelSVM

__all__ = ["KernelSVM"]
