"""What the names of files and folders say: a split, or that the bags are clean."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from xraybow.core.errors import InputError
from xraybow.core.scan import CLEAN_LABELS

_SPLITS = {
    "train": "train", "training": "train", "trainval": "train",
    "val": "val", "valid": "val", "validation": "val", "minival": "val", "eval": "val",
    "test": "test", "testing": "test", "holdout": "test",
}  # fmt: skip
_GENERIC_ENDING = re.compile(r"(?:data)?(?:set|data|images?|imgs?|list)$")
_CLEAN = re.compile(
    r"(?:class[ _-]?\d+[ _-]+)?"  # as STCray numbers its folders
    rf"(?:{'|'.join(CLEAN_LABELS)}|non?[ _-]?threat)s?"
)


def key(name: str) -> str:
    """Names that Windows or macOS would take for the same file have one key."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).lower()


def exact_split(name: str) -> str | None:
    """The split of a name such as `valid` or `train2017`."""
    return _SPLITS.get(name.strip().lower().rstrip("0123456789"))


@lru_cache(maxsize=1024)
def split_in(name: str) -> str | None:
    """The one split that a name mentions, as in `obj_valid_data` or `STCray_TestSet`.

    >>> [split_in(name) for name in ("instances_val2017", "train_val", "train_test", "contest")]
    ['val', 'train', None, None]
    """
    words = re.findall("[a-z]+", name.lower())
    found = {_SPLITS.get(_GENERIC_ENDING.sub("", word)) for word in words} - {None}
    if found == {"train", "val"}:
        return "train"
    return found.pop() if len(found) == 1 else None


def first_split(candidates: Iterable[str | None]) -> str | None:
    """The first that is a split."""
    return next(filter(None, candidates), None)


def checked_split(name: str | None) -> str | None:
    """The split that a record states, if it states one."""
    if name and not exact_split(name):
        raise InputError(f"unknown split {name!r}; choose from train, val, test")
    return exact_split(name or "")


def means_clean(name: str) -> bool:
    """Whether a folder or a tag of this name marks clean bags."""
    return bool(_CLEAN.fullmatch(name.strip().lower()))
