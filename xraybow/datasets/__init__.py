"""Data sets on disk. `load_dataset` recognises the layout."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xraybow.datasets.loading import inspect_dataset, load_dataset

__all__ = ["inspect_dataset", "load_dataset"]


def __getattr__(name: str) -> Any:
    # The readers load on first use, because screening needs only `images`.
    if name in __all__:
        from xraybow.datasets import loading

        return getattr(loading, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
