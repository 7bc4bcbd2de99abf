"""The formats and variants that Pillow alone cannot read."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import Base
from skimage.color import rgb2lab

from restorelab import PhotoError
from restorelab.photo import open_file, read_photo, read_trusted_photo
from restorelab.photo.decoders.base import DEPTH_MAP_NOTE, GAIN_MAP_NOTE
from tests.photo.builders import make_box, make_noise, serialize_tags
from tests.support import compute_psnr, make_small_photo, save_image

ARTIST_EXIF = serialize_tags({Base.Artist: "Ann"})
ROTATED_XMP = b'<x xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"/>'


@pytest.fixture
def read_bytes(tmp_path):
    def read_content(content):
        (tmp_path / "photo").write_bytes(content)
        return read_trusted_photo(tmp_path / "photo")

    return read_content


@pytest.mark.parametrize("codec", ["jpegxl", "jpeg2k"])
@pytest.mark.parametrize("bit_depth", [8, 12, 16])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_jpeg_xl_and_jpeg_2000_keep_every_bit(read_bytes, channel_count, bit_depth, codec):
    dtype = np.uint8 if bit_depth == 8 else np.uint16
    shift = -bit_depth % 8
    pixels = make_noise((20, 30, channel_count), dtype) >> shift
    photo = read_bytes(getattr(imagecodecs, f"{codec}_encode")(pixels, bitspersample=bit_depth))
    np.testing.assert_array_equal(photo.pixels >> shift, pixels, strict=True)
    assert (photo.profile, photo.notes, photo.texts) == (None, (), {})


@pytest.mark.parametrize("codec", ["jpegxl", "jpeg2k"])
def test_jpeg_xl_and_jpeg_2000_keep_their_profile(read_bytes, codec):
    profile = imagecodecs.cms_profile("adobergb")
    content = getattr(imagecodecs, f"{codec}_encode")(make_small_photo(), iccprofile=profile)
    assert read_bytes(content).profile == profile


def test_jpeg_2000_exif_is_read(read_bytes):
    box = make_box(b"uuid", b"JpgTiffExif->JP2" + ARTIST_EXIF)
    assert (
        read_bytes(imagecodecs.jpeg2k_encode(make_small_photo()) + box).exif[Base.Artist] == "Ann"
    )


@pytest.mark.parametrize("orientation", [1, 6])
def test_jpeg_xl_transcoded_from_jpeg_is_upright_with_its_exif(tmp_path, read_bytes, orientation):
    exif = b"Exif\0\0" + serialize_tags({Base.Artist: "Ann", Base.Orientation: orientation})
    path = save_image(tmp_path / "a.jpg", exif=exif, quality=95, subsampling=0)
    photo = read_bytes(imagecodecs.jpegxl_encode_jpeg(path.read_bytes()))
    assert compute_psnr(photo, path) > 45
    assert photo.exif[Base.Artist] == "Ann"


def test_animated_jpeg_xl_gives_its_first_frame(tmp_path, read_bytes):
    frames = make_noise((3, 16, 24, 3), np.uint8)
    photo = read_bytes(imagecodecs.jpegxl_encode(frames))
    np.testing.assert_array_equal(photo.pixels, frames[0])
    assert photo.notes == ("The file has 3 frames; only the first was used.",)
    with open_file(tmp_path / "photo") as header:
        assert (header.format, header.mode, header.size) == ("JPEGXL", "RGB", (24, 16))


@pytest.mark.parametrize("codec", ["jpegxl", "avif"])
def test_pq_is_rejected(read_bytes, codec):
    with pytest.raises(PhotoError, match="PQ and HLG"):
        read_bytes(getattr(imagecodecs, f"{codec}_encode")(make_small_photo(), transfer=16))


@pytest.mark.parametrize("max_value", [15, 255, 4095, 65535])
@pytest.mark.parametrize("magic", ["P2", "P3", "P5", "P6"])
def test_netpbm_is_scaled_by_its_max_value(read_bytes, magic, max_value):
    samples = make_noise((5, 7, 3 if magic in ("P3", "P6") else 1), np.uint16) & max_value
    body = samples.astype(">u2" if max_value > 255 else "u1").tobytes()
    if magic in ("P2", "P3"):
        body = " ".join(map(str, samples.flat)).encode()
    photo = read_bytes(f"{magic}\n# comment\n7 5\n{max_value}\n".encode() + body)
    full_scale = 65535 if max_value > 255 else 255
    np.testing.assert_array_equal(photo.pixels, np.rint(samples / max_value * full_scale))


@pytest.mark.parametrize(("alpha", "channel_count"), [(0, 3), (128, 4)])
def test_tga_alpha_is_kept_unless_it_is_zero_padding(tmp_path, alpha, channel_count):
    pixels = np.dstack([make_small_photo(), np.full((40, 56), alpha, np.uint8)])
    photo = read_photo(save_image(tmp_path / "a.tga", pixels))
    np.testing.assert_array_equal(photo.pixels, pixels[..., :channel_count])


def test_webp_compressed_tiff_is_read(tmp_path):
    options = {"compression": "webp", "compressionargs": {"lossless": True}}
    tifffile.imwrite(tmp_path / "a.tif", make_small_photo(), **options)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").pixels, make_small_photo())


@pytest.mark.parametrize(("photometric", "offset"), [("cielab", 0), ("icclab", 32768)])
def test_16_bit_lab_tiff_becomes_16_bit_srgb(tmp_path, photometric, offset):
    lab = rgb2lab(make_small_photo()) * (655.35, 256, 256) + (0, offset, offset)
    samples = np.rint(lab).astype(np.int32).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric=photometric)
    photo = read_photo(tmp_path / "a.tif")
    assert photo.colour.dtype == np.uint16
    assert compute_psnr(photo, make_small_photo()) > 40  # scikit-image's white point is D65.


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_cmyk_tiff_keeps_its_alpha(tmp_path, dtype):
    alpha = make_noise((40, 56, 1), np.uint8)
    cmyka = np.dstack([Image.fromarray(make_small_photo()).convert("CMYK"), alpha]).astype(dtype)
    cmyka *= np.iinfo(dtype).max // 255
    tifffile.imwrite(tmp_path / "a.tif", cmyka, photometric="separated", extrasamples=[2])
    expected = np.dstack([make_small_photo(), alpha])
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").pixels, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("subifds", [None, 1])
@pytest.mark.parametrize("is_page_tagged", [False, True])
def test_tiff_thumbnail_page_is_skipped(tmp_path, is_page_tagged, subifds, bigtiff, dtype):
    pixels = make_noise((20, 30, 3), dtype)
    rotation = (Base.Orientation, 3, 1, 6, True)
    with tifffile.TiffWriter(tmp_path / "a.tif", bigtiff=bigtiff) as file:
        tags = [rotation, (Base.Make, 2, 0, "Acme", True)]
        file.write(pixels[::4, ::4], subfiletype=1, subifds=subifds, extratags=tags)
        file.write(pixels, extratags=[rotation] * is_page_tagged)
    photo = read_photo(tmp_path / "a.tif")
    np.testing.assert_array_equal(photo.pixels, np.rot90(pixels, -1))
    assert (photo.exif[Base.Make], photo.notes) == ("Acme", ())


def test_tiff_without_a_width_is_reported_as_damaged(read_bytes):
    file = io.BytesIO()
    tifffile.imwrite(file, make_noise((4, 4, 3), np.uint16), byteorder="<", metadata=None)
    width_entry, unknown_entry = (struct.pack("<HH", tag, 4) for tag in (Base.ImageWidth, 1))
    with pytest.raises(PhotoError, match="damaged"):
        read_bytes(file.getvalue().replace(width_entry, unknown_entry, 1))


def encode_jpeg(variant):
    pixels = make_small_photo()
    if variant == "12-bit":
        return imagecodecs.jpeg_encode(pixels.astype(np.uint16) << 4, 95, bitspersample=12)
    file = io.BytesIO()
    options = {"progressive": variant == "progressive"}
    options["restart_marker_rows"] = int(variant == "restart markers")
    Image.fromarray(pixels).save(file, "JPEG", quality=50, **options)
    return file.getvalue()


def test_12_bit_jpeg_is_read_at_16_bits_with_its_exif(read_bytes):
    exif = b"Exif\0\0" + serialize_tags({Base.Artist: "Ann", Base.Orientation: 6})
    segment = b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif
    content = encode_jpeg("12-bit")
    photo = read_bytes(content[:2] + segment + content[2:])
    assert (photo.colour.dtype, photo.exif[Base.Artist]) == (np.uint16, "Ann")
    assert compute_psnr(photo, np.rot90(make_small_photo(), -1)) > 38


@pytest.mark.parametrize("variant", ["baseline", "progressive", "restart markers", "12-bit"])
def test_jpeg_may_lack_its_end_marker_but_no_data(read_bytes, variant):
    content = encode_jpeg(variant)
    for length in (-1, -2):
        np.testing.assert_array_equal(
            read_bytes(content[:length]).pixels, read_bytes(content).pixels
        )
    marker_offsets = [i for i in range(100, len(content) - 2) if content[i] == 0xFF]
    for length in (*marker_offsets, *range(100, len(content) - 4, 37), len(content) - 4):
        with pytest.raises(PhotoError, match="truncated"):
            read_bytes(content[:length])


@pytest.mark.parametrize("suffix", [".avif", ".jpg", ".webp", ".tif"])
def test_orientation_only_in_xmp_is_ignored(tmp_path, suffix):
    options = (
        {"tiffinfo": {Base.XMLPacket: ROTATED_XMP}} if suffix == ".tif" else {"xmp": ROTATED_XMP}
    )
    assert read_photo(save_image(tmp_path / f"a{suffix}", **options)).size == (40, 56)


@pytest.mark.parametrize(
    ("declaration", "note"),
    [
        ('hdrgm:Version="1.0"', GAIN_MAP_NOTE),
        ("urn:com:apple:photo:2020:aux:hdrgainmap", GAIN_MAP_NOTE),
        ("http://ns.google.com/photos/1.0/depthmap/", DEPTH_MAP_NOTE),
        ("http://ns.apple.com/depthData/1.0/", DEPTH_MAP_NOTE),
    ],
)
def test_jpeg_auxiliary_image_is_noted(tmp_path, declaration, note):
    xmp = f"<x>{declaration}</x>".encode()
    assert read_photo(save_image(tmp_path / "a.jpg", xmp=xmp)).notes == (note,)
    auxiliary = Image.new("L", (14, 10))
    auxiliary.encoderinfo = {"xmp": xmp}
    path = save_image(tmp_path / "a.mpo", save_all=True, append_images=[auxiliary])
    assert read_photo(path).notes == (note,)


def test_avif_depth_map_is_noted(read_bytes):
    content = imagecodecs.avif_encode(make_noise((16, 16, 4), np.uint8), speed=10)
    assert read_bytes(content).notes == ()
    photo = read_bytes(content.replace(b"auxiliary:alpha", b"auxiliary:depth"))
    assert (photo.alpha, photo.notes) == (None, (DEPTH_MAP_NOTE,))


def test_jpeg_xl_gain_map_is_noted(read_bytes):
    content = imagecodecs.jpegxl_encode(make_small_photo(), usecontainer=True)
    assert read_bytes(content + make_box(b"jhgm", bytes(8))).notes == (GAIN_MAP_NOTE,)
