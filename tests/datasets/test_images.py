import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from xraybow import InputError
from xraybow.datasets.images import image_shape, is_colour, read_image


@pytest.fixture
def picture(rng):
    image = np.full((120, 150, 3), 250, np.uint8)
    image[10:110, 20:130] = cv2.resize(rng.integers(30, 220, (25, 27, 3), np.uint8), (110, 100))
    return image


def saved(image, kind, **options):
    file = io.BytesIO()
    if kind == "TIFF":  # with the header first, so that a part of the file can be opened
        tifffile.imwrite(file, image, **options)
    else:
        Image.fromarray(image).save(file, kind, **options)
    return file.getvalue()


def read(tmp_path, content):
    (tmp_path / "scan").write_bytes(content)
    image = read_image(tmp_path / "scan")
    assert image_shape(tmp_path / "scan") == image.shape[:2]
    return image


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_every_kind_of_pixel_reads_as_what_it_shows(picture, tmp_path, suffix):
    image, path = Image.fromarray(picture), tmp_path / f"x{suffix}"
    for mode in ("RGB", "L", "P", "RGBA"):
        image.convert(mode).save(path)
        shown = image.convert(mode).convert("L" if mode == "L" else "RGB")
        assert np.array_equal(read_image(path), shown)
        assert is_colour(path) == (mode != "L")
    if suffix != ".bmp":
        deep = picture.astype(np.uint16) * 200
        for stored in (deep, deep[..., 0]):
            cv2.imwrite(path, stored[..., ::-1] if stored.ndim == 3 else stored)
            assert np.array_equal(read_image(path), stored)
        Image.fromarray(np.array([[[0, 0, 0, 0], [9, 9, 9, 255]]], np.uint8)).save(path)
        assert read_image(path)[0, :, 0].tolist() == [255, 9]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_jpeg_reads_as_in_pillow(picture, tmp_path, mode, options):
    Image.fromarray(picture).convert(mode).save(tmp_path / "x.jfif", "JPEG", **options)
    shown = np.array(Image.open(tmp_path / "x.jfif").convert("L" if mode == "L" else "RGB"), int)
    assert np.abs(read_image(tmp_path / "x.jfif") - shown).max() <= 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_images_are_turned_as_a_viewer_turns_them(picture, tmp_path, kind):
    for orientation in range(1, 9):
        exif, file = Image.Exif(), io.BytesIO()
        exif[0x0112] = orientation
        Image.fromarray(picture).save(file, kind, exif=exif, lossless=True)
        shown = np.array(ImageOps.exif_transpose(Image.open(file)), int)
        assert np.abs(read(tmp_path, file.getvalue()) - shown).max() <= 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"quality": 98}),
        ("PNG", {}),
        ("BMP", {}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("TIFF", {}),
        ("TIFF", {"compression": "zlib", "rowsperstrip": 16}),
    ],
)
def test_a_part_of_a_file_is_refused_in_silence(picture, tmp_path, capfd, kind, options):
    content = saved(picture, kind, **options)
    assert read(tmp_path, content + bytes(4096)).shape == picture.shape  # padding is harmless
    for share in (0, 0.01, 0.3, 0.5, 0.8):
        part = content[: int(share * len(content))]
        for spoiled in (part, part.ljust(len(content), b"\0"), part + b"\xff\xd9"):
            with pytest.raises(InputError, match=r"scan: (damaged|not a readable image)"):
                read(tmp_path, spoiled)
    assert capfd.readouterr() == ("", "")


def test_a_jpeg_without_its_end_marker_is_whole(picture, tmp_path):
    content = saved(picture, "JPEG")
    assert np.array_equal(read(tmp_path, content[:-2]), read(tmp_path, content))


def test_a_progressive_jpeg_needs_all_its_passes(picture, tmp_path):
    content = saved(picture, "JPEG", progressive=True)
    with pytest.raises(InputError, match="incomplete"):
        read(tmp_path, content[: content.rindex(b"\xff\xc4")])


@pytest.mark.parametrize("kind", ["BMP", "TIFF", "WEBP"])
def test_black_borders_and_black_air_are_no_damage(picture, tmp_path, kind):
    bordered = np.pad(picture, [(20, 20), (0, 0), (0, 0)])
    options = {"lossless": True} if kind == "WEBP" else {}
    for image in (bordered, 250 - picture):
        assert np.array_equal(read(tmp_path, saved(image, kind, **options)), image)


def test_libpng_keeps_its_doubts_to_itself(picture, tmp_path, capfd):
    assert np.array_equal(read(tmp_path, saved(picture, "PNG", icc_profile=b"x" * 200)), picture)
    assert capfd.readouterr() == ("", "")


def test_a_tiff_gives_its_one_full_size_page(picture, tmp_path):
    def pages(*images):
        file = io.BytesIO()
        with tifffile.TiffWriter(file) as writer:
            for image in images:
                writer.write(image)
        return file.getvalue()

    thumbnail = picture[::4, ::4]
    for content in (pages(thumbnail, picture), pages(picture, thumbnail)):
        assert np.array_equal(read(tmp_path, content), picture)
    with pytest.raises(InputError, match="holds 2 full-size pages"):
        read(tmp_path, pages(picture, picture[::-1]))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_reads_as_it_shows(picture, tmp_path, dtype):
    grey = picture[..., 0].astype(dtype)
    assert np.array_equal(read(tmp_path, saved(~grey, "TIFF", photometric="miniswhite")), grey)


def test_a_git_lfs_pointer_is_named_as_one(tmp_path):
    with pytest.raises(InputError, match="Git LFS"):
        read(tmp_path, b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(picture, tmp_path, side):
    content = bytearray(saved(picture, "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(InputError, match="larger than the limit of 64,000,000 pixels"):
        read(tmp_path, content)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "WEBP", "TIFF"])
def test_a_scrambled_header_gives_an_image_or_an_input_error(picture, tmp_path, rng, capfd, kind):
    content, refused = np.frombuffer(saved(picture, kind), np.uint8), 0
    for _ in range(150):
        scrambled = content.copy()
        scrambled[rng.integers(0, 260, 4)] = rng.integers(0, 256, 4)
        (tmp_path / "scan").write_bytes(scrambled)
        try:
            assert read_image(tmp_path / "scan").ndim in (2, 3)
        except InputError:
            refused += 1
    assert refused and capfd.readouterr() == ("", "")
