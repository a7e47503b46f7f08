"""Files that are written whole or not at all, and archives of JSON with NumPy arrays."""

import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from xraybow.core.errors import InputError, reading

MAX_ARCHIVE_BYTES = 8 * 2**30
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        yield temporary
        os.replace(temporary, path)
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename) == str(temporary)):
            error.filename, error.filename2 = str(path), None  # a full disk names no file
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    """Write a whole file."""
    with replacing(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def writing_text(path: Path) -> Iterator[TextIO]:
    """A UTF-8 file. A name that the system could not decode is written with escapes."""
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def write_text(path: Path, text: str) -> None:
    """Write UTF-8."""
    with writing_text(path) as file:
        file.write(text)


def write_json(path: Path, content: Any) -> None:
    """Write readable JSON."""
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_json_list(path: Path, entries: Iterable[Any]) -> None:
    """Write one entry to a line, in constant memory."""
    with writing_text(path) as file:
        encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
        file.write("[")
        for number, entry in enumerate(entries):
            file.write(f"{',' * bool(number)}\n{encode(entry)}")
        file.write("\n]\n")


def read_text(path: Path) -> str:
    """Read UTF-8, with or without a byte-order mark."""
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    """Read JSON."""
    text = read_text(path)
    with reading(f"{path}: not valid JSON", ValueError, RecursionError):
        return json.loads(text)


def write_archive(path: Path, header: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """A zip file of `header.json` and one `.npy` per array. Nothing is pickled."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: Path) -> tuple[Any, dict[str, np.ndarray]]:
    """The header and arrays of `write_archive`. The zip's checksums reveal any damage."""
    with reading(path):
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                    raise InputError(f"larger than the limit of {MAX_ARCHIVE_BYTES >> 30} GiB")
                names = (name for name in archive.namelist() if name.endswith(".npy"))
                arrays = {name[:-4]: np.lib.format.read_array(archive.open(name)) for name in names}
                return json.loads(archive.read("header.json")), arrays
        except InputError:
            raise
        except _DAMAGED_ARCHIVE as error:
            raise InputError(f"damaged, or not written by xraybow ({error})") from error
