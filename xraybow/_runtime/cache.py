"""A bounded folder of results, each under a digest of everything that it was computed from.

Entries are written atomically and carry checksums, so runs can share the folder, and one that
is missing or damaged is simply computed again.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from xraybow._runtime.jit_cache import source_digest
from xraybow._runtime.model_files import load_model, pack, save_model
from xraybow.core.errors import InputError, reading
from xraybow.core.scan import View

MAX_BYTES = 4 * 2**30
_SHARDS = 16  # each is pruned on its own, so that no write has to list the whole cache
_PRUNE_EVERY = 64  # writes, on average
_LIBRARIES = ("numpy", "numba", "opencv-contrib-python-headless", "scikit-learn")


def digest(*parts: Any) -> str:
    """The SHA-256 of bytes as they are, and of anything else as its `repr`."""
    state = hashlib.sha256()
    for part in parts:
        encoded = part if isinstance(part, bytes) else repr(part).encode()
        state.update(hashlib.sha256(encoded).digest())
    return state.hexdigest()


def fingerprint(model: Any) -> str:
    """A digest of everything that a model file would hold of it."""
    arrays: dict[str, Any] = {}
    return digest(pack(model, arrays), *(array.tobytes() for array in arrays.values()))


@dataclass(frozen=True)
class KeyedLoader:
    """The `load` of a view that is computed, with a digest of all that its pixels follow from."""

    load: Callable[[Collection[str]], Mapping[str, Any]]
    key: str

    def __call__(self, bands: Collection[str]) -> Mapping[str, Any]:
        return self.load(bands)


def content(views: Iterable[View]) -> str | None:
    """A digest of the views' files or keys, or `None` if one has neither."""
    digests = []
    for view in views:
        if isinstance(view.load, KeyedLoader):
            digests.append(view.load.key)
        elif not view.files:
            return None
        for band, path in view.files.items():
            with reading(path):
                digests.append(digest(band, view.full_scale, view.calibration, path.read_bytes()))
    return digest(*digests)


def cached(folder: str | os.PathLike, key: str, compute: Callable[[], Any]) -> Any:
    """What is stored under `key`, or else the result of `compute`, which is then stored."""
    name = digest(_code_digest(), key)
    path = Path(folder, f"{int(name[:2], 16) % _SHARDS:x}", f"{name}.zip")
    with contextlib.suppress(InputError, OSError):
        value = load_model(path)
        os.utime(path)
        return value
    value = compute()
    with contextlib.suppress(OSError):  # a full or read-only disk only costs time
        Path(folder).mkdir(0o700, parents=True, exist_ok=True)
        save_model(value, path)
        if int(name[2:6], 16) % _PRUNE_EVERY == 0:
            _prune(path.parent)
    return value


def _prune(shard: Path) -> None:
    """Evict the least recently used entries."""
    entries = [(path.stat(), path) for path in shard.glob("?" * 64 + ".zip")]
    room = MAX_BYTES // _SHARDS
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)


@cache
def _code_digest() -> str:
    """Any change to this package or to the libraries beneath it starts a new set of entries."""
    return digest(source_digest(), *map(version, _LIBRARIES))
