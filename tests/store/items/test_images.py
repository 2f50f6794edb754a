import io
import os
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from birchlog.store.items.images import UnreadableImageError, decode_image


def encode_image(image, image_format, **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("image_format", ["JPEG", "TIFF", "WEBP", "PNG", "HEIF"])
def test_the_exif_orientation_is_applied(image_format):
    rotated = Image.new("RGB", (64, 32), "black")
    rotated.paste("white", (0, 0, 32, 32))
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn it clockwise: the left side is the top.
    upright = np.asarray(decode_image(encode_image(rotated, image_format, exif=exif.tobytes())))
    assert upright.shape == (64, 32, 3)
    assert upright[:28].min() > 200 and upright[36:].max() < 50


@pytest.mark.parametrize(
    ("image_format", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("TIFF", "f4")]
)
def test_high_bit_depth_grey_is_scaled_to_the_full_range(image_format, dtype):
    ramp = np.linspace(300, 4095, 256).astype(dtype)[None]
    decoded = np.asarray(decode_image(encode_image(Image.fromarray(ramp), image_format)))[0, :, 0]
    assert np.abs(decoded - np.arange(256)).max() <= 1


PIXELS = np.random.default_rng(0).integers(0, 256, (80, 96, 3))


def encode_tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize(
    ("dtype", "region", "outlier"),
    [
        ("u2", np.s_[0, :5], 65535),
        ("i2", np.s_[:30], -9999),
        ("f4", np.s_[:30], -3.4e38),
        ("f8", np.s_[:30], np.nan),
    ],
)
def test_outliers_and_no_data_values_do_not_change_the_contrast(dtype, region, outlier):
    values = (2 * PIXELS[..., 0]).astype(dtype)
    values[region] = outlier
    decoded = np.asarray(decode_image(encode_tiff(values)))[..., 0]
    assert np.abs(decoded - PIXELS[..., 0])[30:].max() <= 1


@pytest.mark.parametrize(
    "file",
    [
        encode_tiff((16 * PIXELS).astype("u2"), photometric="rgb", compression="lzw"),
        encode_tiff((257 * PIXELS).astype("u2"), photometric="rgb"),
        encode_tiff(PIXELS / 255, photometric="rgb"),
        encode_tiff(PIXELS.astype("f4").transpose(2, 0, 1), photometric="rgb", planarconfig=2),
        encode_tiff(np.tile(PIXELS, 2).astype("u1"), photometric="minisblack", planarconfig=1),
        encode_tiff(np.tile(PIXELS, 2).astype("u2"), photometric="minisblack"),
        io.BytesIO(imagecodecs.png_encode((4 * PIXELS).astype("u2"))),
    ],
    ids=["12 bits", "16 bits", "float64", "planar", "6 bands", "row per page", "png"],
)
def test_high_bit_depth_and_multi_band_images_keep_their_colours(file):
    assert np.abs(np.asarray(decode_image(file)) - PIXELS).max() <= 1


def test_odd_metadata_neither_stops_decoding_nor_loses_the_orientation():
    image, info = Image.new("RGB", (64, 32)), PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", "x" * 1_200_000, zip=True)
    assert decode_image(encode_image(image, "PNG", pnginfo=info)).size == (64, 32)
    assert decode_image(encode_image(image, "PNG", exif=b"not EXIF")).size == (64, 32)
    orientation = bytes.fromhex("0112 0003 00000001 00060000")
    resolution_as_text = bytes.fromhex("011a 0002 00000003") + b"72\0\0"
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + orientation + resolution_as_text + bytes(4)
    assert decode_image(encode_image(image, "JPEG", exif=exif)).size == (32, 64)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("foreground", [0, 255])
def test_a_shape_on_a_transparent_background_is_visible(mode, foreground):
    shape = Image.new("RGBA", (20, 20), (foreground, foreground, foreground, 0))
    shape.paste((foreground, foreground, foreground, 255), (5, 5, 15, 15))
    decoded = decode_image(encode_image(shape.convert(mode), "PNG"))
    assert abs(decoded.getpixel((10, 10))[0] - decoded.getpixel((0, 0))[0]) > 150


@pytest.mark.parametrize(
    ("mode", "image_format"),
    [
        ("CMYK", "JPEG"),
        ("P", "GIF"),
        ("L", "JPEG"),
        ("RGB", "WEBP"),
        ("RGB", "HEIF"),
        ("RGB", "BMP"),
    ],
)
def test_each_mode_and_format_keeps_its_colour(mode, image_format):
    image = Image.new("RGB", (32, 32), (204, 102, 51)).convert(mode)
    expected = image.convert("RGB").getpixel((9, 9))
    assert decode_image(encode_image(image, image_format)).getpixel((9, 9)) == pytest.approx(
        expected, abs=6
    )


def test_bad_files_give_their_reason(tmp_path, write_photo):
    jpeg_bytes = write_photo(tmp_path / "whole.jpg").read_bytes()
    (tmp_path / "half.jpg").write_bytes(jpeg_bytes[: len(jpeg_bytes) * 2 // 3])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "script.jpg").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    os.mkfifo(tmp_path / "pipe.jpg")
    reasons = {"half": "truncated", "empty": "empty", "script": "known format", "pipe": "no such"}
    for name, reason in reasons.items():
        with pytest.raises(UnreadableImageError, match=reason):
            decode_image(tmp_path / f"{name}.jpg")
    # Only the JPEG frame header claims this size, so the limit must apply before decoding.
    oversized = bytearray(jpeg_bytes[: len(jpeg_bytes) * 2 // 3])
    struct.pack_into(">HH", oversized, oversized.index(b"\xff\xc0") + 5, 16_000, 16_000)
    with (
        pytest.warns(Image.DecompressionBombWarning),
        pytest.raises(UnreadableImageError, match="more than 250,000,000 pixels"),
    ):
        decode_image(io.BytesIO(oversized))
