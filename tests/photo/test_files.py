import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from restorelab import PhotoError
from restorelab.photo import Photo, SaveOptions, read_photo, read_trusted_photo, write_photo
from restorelab.photo.listing import scan_directory
from restorelab.photo.photo import get_max_value
from restorelab.photo.writing import FORMAT_BY_SUFFIX, check_output_format
from tests.photo.builders import make_noise
from tests.support import ROOT, compute_psnr, make_small_photo, save_image, write_png_with_size

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def make_camera_exif():
    exif = Image.Exif()
    exif.update({Base.Make: "Acme", Base.Artist: "Zoë".encode(), Base.Orientation: 6})
    exif[IFD.Exif] = {Base.FNumber: IFDRational(28, 10), Base.MakerNote: b"secret"}
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (48.0, 51.0, 30.0)}
    return exif


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@given(size=st.tuples(st.integers(1, 5), st.integers(1, 5)))
def test_lossless_formats_round_trip_exactly(tmp_path_factory, size, channels, dtype, suffix):
    pixels = make_noise((*size, channels), dtype)
    path = tmp_path_factory.mktemp("bits") / f"a{suffix}"
    write_photo(read_photo(pixels), path)
    stored = read_photo(path).pixels
    np.testing.assert_array_equal(stored, pixels, strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
def test_orientation_is_applied_and_its_tag_removed(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    stored = Image.fromarray(make_small_photo())
    stored.info["exif"] = exif.tobytes()
    options = {} if suffix == ".tif" else {"quality": 100}
    source = save_image(tmp_path / f"a{suffix}", exif=exif, **options)
    write_photo(read_photo(source), tmp_path / "out.png")
    assert compute_psnr(tmp_path / "out.png", np.asarray(ImageOps.exif_transpose(stored))) > 35
    assert Base.Orientation not in Image.open(tmp_path / "out.png").getexif()


@pytest.mark.parametrize(
    "options",
    [{"byteorder": ">"}, {"compression": "lzw"}, {"planarconfig": "separate"}, {"tile": (16, 16)}],
)
def test_16_bit_tiff_layouts_are_read_exactly_and_rotated(tmp_path, options):
    pixels = make_noise((20, 30, 3), np.uint16)
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels
    rotation = [(Base.Orientation, 3, 1, 6, True)]
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extratags=rotation, **options)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif").pixels, np.rot90(pixels, -1))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float32])
def test_white_is_zero_tiff_is_inverted(tmp_path, dtype):
    path = tmp_path / "a.tif"
    stored = np.array([[0, get_max_value(dtype)]], dtype)
    tifffile.imwrite(path, stored, photometric="miniswhite")
    for source in [path] if dtype == np.float16 else [path, Image.open(path)]:
        assert read_photo(source).to_rgb()[0, :, 0].tolist() == [1, 0]


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 1.8), (-0.5, 0.5), (0, 255)])
def test_out_of_range_floats_are_rejected_with_their_range(tmp_path, low, high):
    photo = make_small_photo(96, 96).astype(np.float32)
    for unit in ((photo - photo.min()) / np.ptp(photo), np.indices(photo.shape).sum(0) % 2):
        pixels = (low + unit * (high - low)).astype(np.float32)
        tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
        for source in (pixels, tmp_path / "a.tif"):
            with pytest.raises(PhotoError, match=f"range from {low} to {high}; rescale"):
                read_photo(source)


def test_overshoot_is_clipped_and_noted_unless_it_is_rounding():
    clean = make_small_photo(96, 96) / 255
    noisy = clean + np.random.default_rng(0).normal(0, 50 / 255, clean.shape)
    photo = read_photo(noisy)
    np.testing.assert_allclose(photo.pixels, noisy.clip(0, 1), atol=1e-6)
    assert "were clipped to 0..1" in photo.notes[0]
    assert read_photo(np.full((4, 4), 1.0001)).notes == ()
    assert "to 1.003," in read_photo(np.full((4, 4), 1.003)).notes[0]


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (np.full((4, 4), -5, np.int8), {}, "int8"),
        (np.full((4, 4, 4), [1.8, 1, 1, 1], np.float32), {"extrasamples": [1]}, "to 1.8"),
    ],
)
def test_tiffs_that_a_decoder_would_wrap_or_clip_are_rejected(tmp_path, pixels, options, cause):
    photometric = "rgb" if pixels.ndim == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric=photometric, **options)
    with pytest.raises(PhotoError, match=cause):
        read_photo(tmp_path / "a.tif")


@pytest.mark.parametrize(("primary_index", "expected"), [(0, "the first"), (1, "number 2")])
def test_multi_image_heic_notes_the_primary_image(tmp_path, primary_index, expected):
    file = pillow_heif.HeifFile()
    for level in (50, 200):
        file.add_from_pillow(Image.new("RGB", (16, 16), (level,) * 3))
    file.save(tmp_path / "a.heic", primary_index=primary_index)
    photo = read_photo(tmp_path / "a.heic")
    assert photo.notes == (f"The file has 2 frames; only {expected} was used.",)
    assert photo.colour.mean() == pytest.approx((50, 200)[primary_index], abs=3)


def test_stereo_jpeg_notes_the_unused_view(tmp_path):
    path = save_image(tmp_path / "a.mpo", save_all=True, append_images=[Image.new("RGB", (56, 40))])
    primary, disparity = (struct.pack("<L", image_type) for image_type in (0x030000, 0x020002))
    head, marker, tail = path.read_bytes().partition(b"MPF\0")
    start = tail.index(primary, 50)
    path.write_bytes(head + marker + tail[:start] + disparity + tail[start + 4 :])
    assert read_photo(path).notes == ("The file has 2 frames; only the first was used.",)


def test_10_bit_avif_keeps_its_bit_depth(tmp_path):
    pixels = make_noise((16, 16, 3), np.uint16) >> 6
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(pixels, 100, bitspersample=10))
    np.testing.assert_array_equal(read_photo(tmp_path / "a.avif").pixels >> 6, pixels)


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_high_bit_depth_animated_avif_gives_its_first_frame(tmp_path, channels, bits):
    frames = make_noise((3, 16, 24, channels), np.uint16) >> (16 - bits)
    content = imagecodecs.avif_encode(frames, 100, speed=10, bitspersample=bits)
    (tmp_path / "a.avif").write_bytes(content)
    photo = read_photo(tmp_path / "a.avif")
    np.testing.assert_array_equal(photo.pixels >> (16 - bits), frames[0], strict=True)
    assert photo.notes == ("The file has 3 frames; only the first was used.",)


def test_later_avif_frames_are_not_decoded(tmp_path):
    frames = make_noise((3, 16, 24, 3), np.uint16) >> 6
    content = imagecodecs.avif_encode(frames, 100, speed=10, bitspersample=10)
    (last,) = struct.unpack_from(">L", content, content.index(b"stsz") + 24)
    content = content[:-last] + b"\xff" * last
    with pytest.raises(imagecodecs.AvifError):
        imagecodecs.avif_decode(content)
    (tmp_path / "a.avif").write_bytes(content)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.avif").pixels >> 6, frames[0])


@pytest.mark.parametrize(("name", "dtype"), [("turned.heic", np.uint8), ("deep.heic", np.uint16)])
def test_heic_is_upright_at_its_bit_depth(name, dtype):
    photo = read_photo(ROOT / "tests/files" / name)
    assert photo.colour.dtype == dtype
    assert compute_psnr(photo, make_small_photo(64, 96)) > 33


@pytest.mark.parametrize(
    ("mode", "name", "channels"),
    [
        ("1", "a.png", 1),
        ("L", "a.jpg", 1),
        ("P", "a.gif", 3),
        ("P", "a.png", 3),
        ("CMYK", "a.jpg", 3),
        ("CMYK", "a.tif", 3),
        ("LAB", "a.tif", 3),
        ("RGB", "a.bmp", 3),
        ("1", "a.pbm", 1),
        ("L", "a.pgm", 1),
        ("RGB", "a.ppm", 3),
        ("L", "a.tga", 1),
        ("P", "a.tga", 3),
        ("RGB", "a.tga", 3),
        ("RGB", "a.j2k", 3),
        ("CMYK", "a.jp2", 3),
    ],
)
def test_pillow_modes_are_converted_to_grey_or_rgb(tmp_path, mode, name, channels):
    image = Image.fromarray(make_small_photo()).convert(mode)
    image.save(tmp_path / name)
    photo = read_photo(tmp_path / name)
    assert photo.colour.shape[2] == channels
    assert compute_psnr(photo, np.asarray(image.convert("RGB"))) > 30


def test_palette_transparency_becomes_alpha(tmp_path):
    image = Image.fromarray(make_small_photo()).quantize(8)
    image.save(tmp_path / "a.png", transparency=3)
    np.testing.assert_array_equal(
        read_photo(tmp_path / "a.png").alpha[..., 0] == 0, np.asarray(image) == 3
    )


@pytest.mark.parametrize(("name", "has_note"), [("a.gif", True), ("a.tif", True), ("a.mpo", False)])
def test_the_first_frame_is_used(tmp_path, name, has_note):
    path = save_image(tmp_path / name, save_all=True, append_images=[Image.new("RGB", (56, 40))])
    photo = read_photo(path)
    assert compute_psnr(photo, make_small_photo()) > 30
    assert any("only the first" in note for note in photo.notes) == has_note


def test_format_is_identified_by_content(tmp_path):
    assert (
        compute_psnr(save_image(tmp_path / "été, 1.JPG", format="PNG"), make_small_photo()) == 100
    )


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_profile_and_exif_are_preserved_without_gps(tmp_path, suffix):
    source = save_image(tmp_path / "a.jpg", exif=make_camera_exif(), icc_profile=PROFILE)
    result = tmp_path / f"b{suffix}"
    write_photo(read_photo(source), result)
    image = Image.open(result)
    exif = image.getexif()
    assert image.info["icc_profile"] == PROFILE
    assert exif[Base.Make] == "Acme"
    assert exif.get_ifd(IFD.Exif)[Base.FNumber] == 2.8
    assert not exif.get_ifd(IFD.GPSInfo)
    assert not exif.get_ifd(IFD.IFD1)
    assert "Zoë".encode() in result.read_bytes()
    assert b"secret" not in result.read_bytes()


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_gps_and_thumbnail_are_written_on_request(tmp_path, suffix):
    photo = read_photo(
        save_image(tmp_path / "a.jpg", make_small_photo(200, 320), exif=make_camera_exif())
    )
    write_photo(photo, tmp_path / f"b{suffix}", SaveOptions(keep_location=True, thumbnail=True))
    image = Image.open(tmp_path / f"b{suffix}")
    assert image.getexif().get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (48, 51, 30)
    start = 6 + image.getexif().get_ifd(IFD.IFD1)[Base.JpegIFOffset]
    assert Image.open(io.BytesIO(image.info["exif"][start:])).size == (100, 160)

    write_photo(read_photo(tmp_path / f"b{suffix}"), tmp_path / "c.jpg")
    assert not Image.open(tmp_path / "c.jpg").getexif().get_ifd(IFD.IFD1)


def test_damaged_exif_is_dropped_with_a_note(tmp_path):
    path = save_image(tmp_path / "a.png", exif=b"Exif\0\0not a directory")
    assert compute_psnr(path, make_small_photo()) == 100
    assert read_photo(path).notes == ("The file's camera data is damaged, and was left out.",)


def test_cicp_primaries_become_a_profile(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", struct.pack("4B", 12, 13, 0, 1))
    profile = read_photo(save_image(tmp_path / "a.png", pnginfo=chunks)).profile
    red = Image.new("RGB", (1, 1), (200, 80, 80))
    converted = ImageCms.profileToProfile(red, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    assert converted.getpixel((0, 0))[0] > 210  # Display P3 is more saturated than sRGB.
    assert read_photo(save_image(tmp_path / "b.png")).profile is None


def write_truncated(path):
    content = save_image(path, make_small_photo(200, 200)).read_bytes()
    path.write_bytes(content[: len(content) // 2])


@pytest.mark.parametrize(
    ("name", "write_file", "cause"),
    [
        ("missing.png", lambda path: None, "No such file"),
        ("empty.jpg", lambda path: path.touch(), "is empty"),
        ("text.png", lambda path: path.write_text("hello"), "not an image"),
        ("logo.png", lambda path: path.write_text('<?xml version="1.0"?><svg/>'), "SVG"),
        ("shot.NEF", lambda path: save_image(path, format="TIFF"), "camera raw"),
        ("cut.jpg", write_truncated, "truncated"),
        ("cut.png", write_truncated, "truncated"),
        ("cut.webp", write_truncated, "damaged"),
        *(
            (f"cut.{extension}", write_truncated, "truncated")
            for extension in ("tif", "ppm", "tga", "jp2", "avif")
        ),
        ("header.png", lambda path: path.write_bytes(b"\x89PNG"), "PNG header is truncated"),
        ("bomb.png", lambda path: write_png_with_size(path, 20000, 20000), "105 megapixels"),
        ("large.png", lambda path: write_png_with_size(path, 11000, 10000), "105 megapixels"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_invalid_files_raise_one_line_with_the_cause(tmp_path, name, write_file, cause):
    write_file(tmp_path / name)
    with pytest.raises(PhotoError, match=rf"^{name}: [^\n]*{cause}[^\n]*$"):
        read_photo(tmp_path / name)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((4, 4, 3), np.nan), "NaN"),
        (np.zeros((3, 8, 8)), "shape"),
        (np.zeros(9), "shape"),
        (np.zeros((0, 4, 3)), "no pixels"),
        (np.full((4, 4, 3), 200.0), r"0\.\.1"),
        (np.zeros((4, 4, 3), np.int64), "int64"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "megapixels"),
        ([[1, 2]], "not list"),
    ],
)
def test_invalid_arrays_raise_with_the_cause(array, cause):
    with pytest.raises(PhotoError, match=cause):
        read_photo(array)


def test_rejected_write_leaves_the_existing_file(tmp_path):
    path = save_image(tmp_path / "a.jpg")
    before = path.read_bytes()
    with pytest.raises(PhotoError, match="transparency"):
        write_photo(read_photo(make_noise((4, 4, 4), np.uint8)), path)
    exif = Image.Exif()
    exif[Base.ImageDescription] = "x" * 70000
    with pytest.raises(PhotoError, match="too long for JPEG"):
        write_photo(Photo(make_small_photo(), exif=exif), path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_colour_tiffs_are_read_with_their_tags(tmp_path, dtype):
    pixels = (make_small_photo() / 255).astype(dtype)
    path = tmp_path / "a.tif"
    tags = [(Base.Orientation, 3, 1, 6, True), (Base.Artist, 2, 0, "Someone", True)]
    tifffile.imwrite(path, pixels, photometric="rgb", extratags=tags)
    photo = read_photo(path)
    np.testing.assert_array_equal(photo.pixels, np.rot90(pixels, -1).astype(np.float32))
    assert photo.exif[Base.Artist] == "Someone"
    tifffile.imwrite(path, pixels * 255, photometric="rgb")
    with pytest.raises(PhotoError, match="floats must lie in"):
        read_photo(path)


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        (b"8BPS\0\1", "Photoshop (PSD)"),
        (b"%PDF-1.7", "PDF"),
        (b"v/1\x01", "OpenEXR"),
        (b"\0\0\0\x18ftypmp42", "MP4 or QuickTime video"),
    ],
)
def test_unsupported_format_is_named_with_the_supported_ones(tmp_path, content, format_name):
    (tmp_path / "a.jpg").write_bytes(content + bytes(100))
    with pytest.raises(PhotoError) as error:
        read_photo(tmp_path / "a.jpg")
    assert str(error.value).startswith(f"a.jpg: {format_name} is not supported; ")
    assert all(name in str(error.value) for name in ("JPEG", "PNG", "TIFF", "HEIC", "camera raw"))


def test_file_just_over_the_limit_reports_both_sizes_exactly(tmp_path):
    with (tmp_path / "a.tif").open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(PhotoError, match="1,000,000,001 bytes is over the limit of 1,000,000,000"):
        read_photo(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("function", "error"), [("cms_profile", ValueError), ("png_decode", TypeError)]
)
def test_wrong_library_call_is_not_reported_as_damage(tmp_path, monkeypatch, function, error):
    def reject_call(*arguments, **options):
        raise error("bad argument")

    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">L", 62500))
    path = save_image(tmp_path / "a.png", make_noise((4, 4), np.uint16), pnginfo=chunks)
    monkeypatch.setattr(imagecodecs, function, reject_call)
    with pytest.raises(
        PhotoError, match=rf"^a.png: internal error .*{error.__name__}: bad argument"
    ):
        read_trusted_photo(path)


@pytest.mark.parametrize(
    ("suffix", "max_size", "alternatives"),
    [(".png", 1_000_000, "TIFF"), (".jpg", 65_500, "PNG or TIFF")],
)
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2)])
def test_size_limit_is_checked_without_encoding(tmp_path, suffix, max_size, alternatives, axes):
    pixels = np.zeros((1, max_size + 1, 1), np.uint8)
    path = tmp_path / f"a{suffix}"
    with pytest.raises(PhotoError, match=rf"{max_size:,} px a side; choose {alternatives}\.$"):
        check_output_format(
            Photo(pixels.transpose(axes)), path, FORMAT_BY_SUFFIX[suffix], SaveOptions()
        )
    write_photo(Photo(pixels[:, 1:].transpose(axes)), path)
    assert max(read_photo(path).size) == max_size


def test_listing_finds_every_format_and_counts_the_other_files(tmp_path):
    photos = [f"a.{suffix}" for suffix in "CR3 apng dng jp2 jpg jxl mpo ppm tga".split()]
    for name in [
        *photos,
        "a.xmp",
        "sub/a.psd",
        ".DS_Store",
        ".git/a.png",
        "out/a.png",
        "out/b.txt",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert scan_directory(tmp_path, tmp_path / "out") == ([tmp_path / name for name in photos], 2)
    with pytest.raises(PhotoError, match=r"no photos .* unsupported extension: 1\.$"):
        scan_directory(tmp_path / "sub")
