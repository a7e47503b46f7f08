"""Data sets on disk. `load_dataset` recognises the layout."""

from xraybow.datasets.loading import inspect_dataset, load_dataset

__all__ = ["inspect_dataset", "load_dataset"]
