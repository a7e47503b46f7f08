"""From descriptors to visual words: by k-means, or learned from labels."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xraybow.encoding.bag_of_words import BagOfWords, Words

__all__ = ["BagOfWords", "Words"]


def __getattr__(name: str) -> Any:
    """`bag_of_words` loads on first use: it imports scikit-learn, which the cascade does not."""
    if name in __all__:
        from xraybow.encoding import bag_of_words

        return getattr(bag_of_words, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
