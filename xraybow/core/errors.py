"""The error for input that the caller can correct."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

WRONG_STRUCTURE = (KeyError, IndexError, TypeError, AttributeError, ValueError)
"""What taking apart parsed JSON or YAML raises when it is not laid out as expected."""


class InputError(ValueError):
    """Bad data or options. The command line prints the message without a traceback."""


def choose[T](kind: str, name: str, table: Mapping[str, T]) -> T:
    """Look `name` up in `table`, or say which names exist."""
    require_known(kind, name, table)
    return table[name]


def require_known(kind: str, name: str, names: Collection[str]) -> None:
    """Refuse any other name, and say which exist."""
    if name not in names:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(names)}")


def require_positive(name: str, value: float | None) -> None:
    """Refuse a setting that is given and is not above 0."""
    if value is not None and not value > 0:
        raise InputError(f"{name} must be positive, not {value}")


@contextmanager
def reading(source: object | None, *rejections: type[Exception]) -> Iterator[None]:
    """Name `source` in the block's errors of input, and let every other error pass as a bug.

    Errors of input are `InputError`, `OSError`, text that is not UTF-8, and `rejections`: the
    errors by which the block's parser rejects a file. With broad ones, such as `WRONG_STRUCTURE`,
    keep the block to the lines that take the user's data apart.
    """
    prefix = "" if source is None else f"{source}: "
    rejected: tuple[type[Exception], ...] = (InputError, *rejections)
    try:
        yield
    except OSError as error:
        raise InputError(f"{prefix}{error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{prefix}not UTF-8 text; save it as UTF-8") from error
    except rejected as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{prefix}{cause}") from error


@contextmanager
def library_call(cause: str) -> Iterator[None]:
    """Around a library's own reading of the user's bytes, which fails with any type of error."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{cause} ({' '.join(str(error).split())})") from error


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional package into the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {error.name or 'more packages'}; in a clone of xraybow, run: "
            f'pip install ".[{extra}]"'
        ) from error
