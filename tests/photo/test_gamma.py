"""Files that declare a transfer function other than sRGB's."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

import restorelab
from restorelab.photo import read_photo, write_photo
from restorelab.photo.photo import decode_srgb, from_float
from tests.photo.builders import make_noise
from tests.support import EXAMPLE, compute_psnr, make_small_photo

LINEAR_PROFILE = imagecodecs.cms_profile("linearrgb")


def write_png(path, pixels, chunk_type=b"gAMA", payload=None):
    """Write a PNG with one extra chunk, by default a gamma of 1."""
    chunk = io.BytesIO()
    PngImagePlugin.putchunk(chunk, chunk_type, payload or struct.pack(">L", 100_000))
    content = imagecodecs.png_encode(pixels)
    path.write_bytes(content[:33] + chunk.getvalue() + content[33:])
    return path


@pytest.mark.parametrize("gamma", [0.7, 1.6, 2.8])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_png_gamma_becomes_a_profile(tmp_path, mode, gamma):
    image = Image.new(mode, (4, 4), "#808080")
    payload = struct.pack(">L", round(100_000 / gamma))
    photo = read_photo(write_png(tmp_path / "a.png", np.asarray(image), payload=payload))
    np.testing.assert_array_equal(photo.colour, np.atleast_3d(image), strict=True)
    srgb = ImageCms.createProfile("sRGB")
    converted = ImageCms.profileToProfile(image, io.BytesIO(photo.profile), srgb, outputMode="RGB")
    assert decode_srgb(np.asarray(converted)) == pytest.approx((128 / 255) ** gamma, abs=0.01)


@pytest.mark.parametrize(
    "write_file",
    [
        write_png,
        lambda path, pixels: write_png(path, pixels, b"cICP", bytes([1, 8, 0, 1])),
        lambda path, pixels: tifffile.imwrite(path, pixels, iccprofile=LINEAR_PROFILE),
        lambda path, pixels: path.write_bytes(imagecodecs.jpegxl_encode(pixels, transfer=8)),
    ],
    ids=["gAMA", "cICP", "ICC", "JPEG XL"],
)
def test_linear_file_is_gamma_encoded_for_processing(tmp_path, write_file):
    linear = from_float(decode_srgb(make_small_photo()), np.uint16)
    write_file(tmp_path / "a", linear)
    photo = read_photo(tmp_path / "a")
    np.testing.assert_array_equal(from_float(photo.to_rgb(), np.uint8), make_small_photo())
    np.testing.assert_array_equal(photo.pixels, linear, strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_linear_file_is_written_back_exactly(tmp_path, channel_count, dtype, suffix):
    pixels = make_noise((100, 100, channel_count), dtype)
    photo = read_photo(write_png(tmp_path / "a.png", pixels))
    write_photo(photo, tmp_path / f"b{suffix}")
    written = imagecodecs.imread(tmp_path / f"b{suffix}")
    np.testing.assert_array_equal(np.atleast_3d(written), pixels, strict=True)
    assert read_photo(tmp_path / f"b{suffix}").linear_dtype == dtype


def test_linear_file_is_restored_like_its_srgb_equivalent(tmp_path):
    srgb = read_photo(EXAMPLE["noise"].degraded).colour[:192, :192]
    linear = from_float(decode_srgb(srgb), np.uint16)
    expected = restorelab.restore(srgb, "dasl")
    result = restorelab.restore(write_png(tmp_path / "a.png", linear), "dasl")
    assert result.found == expected.found
    assert result.pixels.dtype == np.uint16
    assert compute_psnr(result.pixels, decode_srgb(expected.pixels)) > 45
    result.save(tmp_path / "b.jpg")
    assert compute_psnr(tmp_path / "b.jpg", expected.photo) > 30
