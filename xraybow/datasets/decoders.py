"""One decoder for each image format. Each refuses a file of which any part is missing.

Left to themselves, the libraries fill in what a cut or half-copied file lacks, and print a line.
JPEG therefore goes through libjpeg-turbo with its warnings as errors, PNG has its checksums
tested first, and the formats without checksums are searched for a tail of zeros.
"""

import logging
import struct
import warnings
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from xraybow.core.errors import InputError, library_call
from xraybow.datasets import dicos

MAX_PIXELS = 64_000_000
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS:,} pixels"
_UNREADABLE = "not a readable image"
_DAMAGED = "damaged or incomplete"
_ZERO_TAIL = f"{_DAMAGED}: it ends in zeros, like a half-copied file"
_LONGEST_COMPRESSED_ZEROS = 256  # bytes
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_END = b"\xff\xd9"
# For each EXIF orientation: whether to transpose, and then the steps down and across.
_ORIENTATIONS = {
    2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1),
    5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip

# A bad file gets our one message. Our limit on size is lower than that at which Pillow warns.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL")
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
logging.getLogger("tifffile").addHandler(logging.NullHandler())
getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # it moved between releases


class OpenImage(NamedTuple):
    """An image's (height, width) as a viewer shows it, whether it is in colour, and its decoder."""

    shape: tuple[int, int]
    colour: bool
    pixels: Callable[[], np.ndarray]


def open_image(file: BinaryIO) -> OpenImage:
    """Read the header of an image in any of the formats. The file must stay open for its pixels."""
    start = file.read(132)
    file.seek(0)
    if not start:
        raise InputError(f"{_UNREADABLE}: the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("a Git LFS pointer, not the image itself; run `git lfs pull`")
    if start.endswith(b"DICM"):
        image = _open_dicos(file)
    else:
        image = _open_tiff(file) if start.startswith(_TIFF_SIGNATURES) else _open_with_pillow(file)
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise InputError(_TOO_LARGE)
    return image


def _open_with_pillow(file: BinaryIO) -> OpenImage:
    with library_call(_DAMAGED):
        try:
            header = Image.open(file, formats=["JPEG", "PNG", "BMP", "WEBP"])
        except Image.DecompressionBombError:
            raise InputError(_TOO_LARGE) from None
        except Image.UnidentifiedImageError:
            raise InputError(_UNREADABLE) from None
    kind = "JPEG" if header.format == "MPO" else str(header.format)  # JPEG with a preview
    if kind != "JPEG" and getattr(header, "n_frames", 1) > 1:
        raise InputError("holds several frames; save each as a file of its own")
    orientation = _exif_orientation(header)
    decode = {"JPEG": _jpeg, "PNG": _png, "BMP": _bmp, "WEBP": _webp}[kind]

    def pixels() -> np.ndarray:
        return _upright(decode(_content(file), header), orientation)

    shape = _upright_shape(header.height, header.width, orientation)
    return OpenImage(shape, header.mode in ("RGB", "RGBA", "CMYK", "P"), pixels)


def _exif_orientation(header: Image.Image) -> Any:
    if "exif" not in header.info:
        return None
    exif = Image.Exif()  # `getexif` would decode a whole PNG
    try:
        exif.load(header.info["exif"])
        return exif.get(ExifTags.Base.Orientation)
    except SyntaxError, struct.error:  # viewers ignore a broken EXIF block too
        return None


def _upright_shape(height: int, width: int, orientation: Any) -> tuple[int, int]:
    transposed = orientation in _ORIENTATIONS and _ORIENTATIONS[orientation][0]
    return (width, height) if transposed else (height, width)


def _upright(image: np.ndarray, orientation: Any) -> np.ndarray:
    if orientation not in _ORIENTATIONS:
        return image
    transposed, down, across = _ORIENTATIONS[orientation]
    return np.ascontiguousarray((image.swapaxes(0, 1) if transposed else image)[::down, ::across])


def _content(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


def _jpeg(content: bytes, header: Image.Image) -> np.ndarray:
    # Some writers omit the end marker. With one added, the decoder tells whether pixels are lost.
    if not content.endswith(_JPEG_END):
        last_scan = content.rfind(b"\xff\xda")
        if content.rfind(_JPEG_END) < last_scan:
            _require_no_zero_tail(content)
            if header.info.get("progressive"):  # it may lack its finer passes
                raise InputError(f"{_DAMAGED}: its end is missing")
        content += _JPEG_END
    grey = header.mode == "L"
    with library_call(_DAMAGED):
        image = simplejpeg.decode_jpeg(content, "GRAY" if grey else "RGB", strict=True)
    return image[..., 0] if grey else image


def _png(content: bytes, _: Image.Image) -> np.ndarray:
    """Only the chunks that hold pixels are passed on: libpng prints its doubts about the rest."""
    data = memoryview(content)
    kept, start, name = [data[:8]], 8, b""
    while name != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        name = content[start + 4 : start + 8]
        if end > len(content):
            raise InputError(f"{_DAMAGED}: its end is missing")
        if name in _PNG_PIXEL_CHUNKS or not name.isalpha():
            if zlib.crc32(data[start + 4 : end - 4]) != int.from_bytes(data[end - 4 : end]):
                raise InputError(f"{_DAMAGED}: a checksum is wrong")
            kept.append(data[start:end])
        start = end
    return _with_opencv(b"".join(kept))


def _bmp(content: bytes, header: Image.Image) -> np.ndarray:
    codec, _, offset, layout = header.tile[0]  # type: ignore[attr-defined]
    if codec == "raw":
        row_bytes = layout[1]
        _require_no_zero_tail(content[offset:][: row_bytes * header.height], row_bytes)
    else:
        _require_no_zero_tail(content)
    return _with_opencv(content)


def _webp(content: bytes, _: Image.Image) -> np.ndarray:
    _require_no_zero_tail(content[: 8 + int.from_bytes(content[4:8], "little")])
    return _with_opencv(content)


def _open_tiff(file: BinaryIO) -> OpenImage:
    import tifffile

    with library_call(_DAMAGED):
        tiff = tifffile.TiffFile(file)
        pages: list[Any] = list(tiff.pages)
        areas = [int(page.imagelength * page.imagewidth) for page in pages]
    if not pages:
        raise InputError(f"{_DAMAGED}: its list of pages is missing")
    # Thumbnails, masks and the levels of a pyramid show nothing that the largest page does not.
    scans = [
        number
        for number, page in enumerate(pages)
        if areas[number] > 0.3 * max(areas) and not (page.is_reduced or page.is_mask)
    ]
    if len(scans) > 1:
        raise InputError(f"holds {len(scans)} full-size pages; save each as a file of its own")
    number = scans[0] if scans else int(np.argmax(areas))
    page = pages[number]

    def pixels() -> np.ndarray:
        content = _content(file)
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts)), default=0)
        if end > len(content):
            raise InputError(f"{_DAMAGED}: its end is missing")
        samples = page.samplesperpixel if page.planarconfig == 1 else 1
        row_bits = (page.tilewidth or page.imagewidth) * samples * np.max(page.bitspersample)
        row_bytes = -(-row_bits // 8) if page.compression == 1 else 0
        _require_no_zero_tail(content[min(page.dataoffsets, default=0) : end], row_bytes)
        image = _with_opencv(content, number)  # it applies the orientation
        white_is_zero = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
        return ~image if white_is_zero and image.dtype == np.uint16 else image  # 8 bits are done

    orientation = page.tags.valueof("Orientation")
    shape = _upright_shape(page.imagelength, page.imagewidth, orientation)
    return OpenImage(shape, page.samplesperpixel > 2 or page.colormap is not None, pixels)


def _open_dicos(file: BinaryIO) -> OpenImage:
    header = dicos.read_header(file)
    if header.shape is None:
        raise InputError("a DICOS file that holds no image")

    def pixels() -> np.ndarray:
        file.seek(0)
        return dicos.read_pixels(file, _require_no_zero_tail)

    return OpenImage(header.shape, header.colour, pixels)


def _require_no_zero_tail(data: bytes, row_bytes: int = 0) -> None:
    """Refuse compressed data, or plain rows of `row_bytes`, whose end was never written.

    Plain rows can be zero by right. But a black border starts with a row, and a black background
    continues the row above; a copy stops anywhere, beneath whatever there is.
    """
    if not data.endswith(bytes(row_bytes or _LONGEST_COMPRESSED_ZEROS)):
        return
    start = len(data.rstrip(b"\0"))
    if row_bytes and not 0 < start < row_bytes:
        rest_of_row = (len(data) - start) % row_bytes
        above = data[max(start - row_bytes, 0) :][:rest_of_row]
        if len(above) - above.count(0) <= max(rest_of_row / 2, 8):
            return
    raise InputError(_ZERO_TAIL)


def _with_opencv(content: bytes, page: int | None = None) -> np.ndarray:
    """Grey or RGB, with what is transparent as white."""
    buffer = np.frombuffer(content, np.uint8)
    with library_call(_DAMAGED):
        if page:
            _, images = cv2.imdecodemulti(buffer, cv2.IMREAD_UNCHANGED, range=(page, page + 1))
        else:
            images = [cv2.imdecode(buffer, cv2.IMREAD_UNCHANGED)]
    if not images or (image := images[0]) is None:
        raise InputError(f"{_UNREADABLE}: {_DAMAGED}, or of a rare kind")
    if image.ndim == 2:
        return image
    if image.shape[2] == 2 or image.dtype not in (np.uint8, np.uint16, np.float32):
        raise InputError(f"{_UNREADABLE}: it has {image.shape[2]} channels of {image.dtype}")
    colours = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    # An alpha channel that is zero throughout is only padding.
    if image.shape[2] == 4 and image.dtype.kind == "u" and image[..., 3].any():
        white = np.iinfo(image.dtype).max
        ink = (white - colours) * (image[..., 3:] / np.float32(white))
        colours = white - np.rint(ink).astype(image.dtype)
    return colours
