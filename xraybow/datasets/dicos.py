"""DICOS, the security scanners' form of DICOM: reading DX images, through pydicom."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from xraybow.core.errors import InputError, library_call, needing_extra

SUFFIXES = (".dcs", ".dcm")
TDR_CLASS = "1.2.840.10008.5.1.4.1.1.501.3"
_DAMAGED = "a damaged or incomplete DICOS file"
_NO_IDS = ("", "unknown", "none", "n/a")
_ENERGY = re.compile(r"(LOW|HIGH)[ _]?ENERGY")

# Scanners write UIDs and other values that DICOM forbids, and that do no harm.
warnings.filterwarnings("ignore", category=UserWarning, module="pydicom")


class Header(NamedTuple):
    """What a file says of itself.

    Attributes
    ----------
    sop_class, sop_instance : the UIDs of its type and of the file itself.
    shape : (height, width), or `None` if it holds no image.
    colour : whether it is in colour.
    bag : the id of the object of inspection, if it has one.
    study : the UID of one pass of that object through the scanner.
    band : `low` or `high`, if it is the image of one energy.
    order : its series and instance numbers.
    """

    sop_class: str
    sop_instance: str
    shape: tuple[int, int] | None
    colour: bool
    bag: str | None
    study: str
    band: str | None
    order: tuple[int, int]


def library() -> ModuleType:
    """pydicom, or an error that says how to install it."""
    with needing_extra("dicos", "DICOS"):
        import pydicom
    return pydicom


def read_header(file: BinaryIO) -> Header:
    """Read all but the pixels."""
    pydicom = library()
    with library_call(_DAMAGED):
        tags = pydicom.dcmread(file, stop_before_pixels=True)
        values = {element.keyword: element.value for element in tags}
        order = int(values.get("SeriesNumber") or 0), int(values.get("InstanceNumber") or 0)
    rows, columns = values.get("Rows"), values.get("Columns")
    bag = str(values.get("PatientID") or "").strip()
    energy = _ENERGY.search(str(values.get("ImageType")).upper())
    return Header(
        sop_class=str(values.get("SOPClassUID", "")),
        sop_instance=str(values.get("SOPInstanceUID", "")),
        shape=(rows, columns) if isinstance(rows, int) and isinstance(columns, int) else None,
        colour=not str(values.get("PhotometricInterpretation")).startswith("MONOCHROME"),
        bag=None if bag.lower() in _NO_IDS else bag,
        study=str(values.get("StudyInstanceUID", "")),
        band=energy[1].lower() if energy else None,
        order=order,
    )


def header_of(path: Path) -> Header | None:
    """The header of a file that is named as DICOS and can be read as such."""
    if path.suffix.lower() in SUFFIXES and path.is_file():
        with suppress(InputError, OSError), path.open("rb") as file:
            return read_header(file)
    return None


def read_pixels(file: BinaryIO, check_rows: Callable[[bytes, int], None]) -> np.ndarray:
    """Grey with air bright, or RGB. `check_rows` sees uncompressed pixels and a row's length."""
    pydicom = library()
    with library_call(_DAMAGED):
        tags = pydicom.dcmread(file)
        if (frames := int(tags.get("NumberOfFrames") or 1)) > 1:
            raise InputError(f"holds {frames} frames; only DX images of one frame can be read")
        syntax = tags.file_meta.TransferSyntaxUID
        if not pydicom.pixels.get_decoder(syntax).is_available:
            raise InputError(f'its pixels are {syntax.name}; for a decoder, pip install ".[dicos]"')
        pixels = tags.pixel_array
        interpretation = tags.PhotometricInterpretation
        if interpretation == "PALETTE COLOR":
            colours = pydicom.pixels.apply_color_lut(pixels, tags)[..., :3]
        encoding = _Encoding.of(tags)
    if not syntax.is_compressed:
        check_rows(tags.PixelData[: pixels.nbytes], pixels[0].nbytes)
    if interpretation == "PALETTE COLOR":
        return colours if colours.max() <= 255 else (colours >> 8).astype(np.uint8)
    return pixels if pixels.ndim == 3 else encoding.with_bright_air(pixels)


class _Encoding(NamedTuple):
    """How a grey image's stored values stand for brightness."""

    inverted: bool
    largest: int
    slope: float
    intercept: float

    @classmethod
    def of(cls, tags: Any) -> _Encoding:
        # MONOCHROME1 shows high values dark; a negative sign says that they mean a weak beam.
        sign = tags.get("PixelIntensityRelationshipSign")
        shown_inverted = tags.PhotometricInterpretation == "MONOCHROME1"
        return cls(
            inverted=shown_inverted or sign == -1,
            largest=2 ** (tags.BitsStored - tags.get("PixelRepresentation", 0)) - 1,
            slope=float(tags.get("RescaleSlope") or 1),
            intercept=float(tags.get("RescaleIntercept") or 0),
        )

    def with_bright_air(self, stored: np.ndarray) -> np.ndarray:
        values = self.largest - stored if self.inverted else stored
        if (self.slope, self.intercept) == (1, 0):
            return values
        return values * np.float32(self.slope) + np.float32(self.intercept)
