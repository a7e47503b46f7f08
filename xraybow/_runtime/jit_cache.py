"""Where compiled code is kept: in a folder named after the source of the whole package.

Numba checks only a function's own file, but its machine code also holds the helpers and constants
of other files. So any change to the package starts a new folder, and the old one is deleted.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_DIGEST_LENGTH = 16


@cache
def source_digest() -> str:
    """Differs whenever any of the package's Python files does."""
    state = hashlib.sha256()
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py") and not name.startswith("."):  # editors keep locks as .#x.py
                state.update(name.encode() + Path(folder, name).read_bytes())
    return state.hexdigest()[:_DIGEST_LENGTH]


@cache
def cache_folder(numba_cache_dir: str) -> Path | None:
    """The folder for this source, or `None` if there is nowhere to write."""
    for root in _roots(numba_cache_dir):
        folder = root / source_digest()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        for other in root.glob("[0-9a-f]" * _DIGEST_LENGTH):
            if other != folder:
                shutil.rmtree(other, ignore_errors=True)
        return folder
    return None


def _roots(numba_cache_dir: str) -> Iterator[Path]:
    """Numba's own order of places. In shared ones, each installation has a root to itself."""
    installation = hashlib.sha256(os.fsencode(_PACKAGE)).hexdigest()[:_DIGEST_LENGTH]
    if numba_cache_dir:
        yield Path(numba_cache_dir, f"xraybow-{installation}").absolute()
    yield _PACKAGE / "__pycache__" / "numba"
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(user_cache):  # not for a user without a home
        yield Path(user_cache, "numba", f"xraybow-{installation}")
