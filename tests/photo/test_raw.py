"""Camera raw files, as generated DNGs."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from PIL.ExifTags import GPS, IFD, Base

from restorelab import PhotoError
from restorelab.photo import open_file, read_photo, read_trusted_photo, validation, write_photo
from restorelab.photo.decoders import raw
from restorelab.photo.metadata.exif import filter_exif
from restorelab.photo.photo import decode_srgb
from tests.photo.builders import make_box, serialize_tags
from tests.support import compute_psnr, make_small_photo

SCENE = make_small_photo(64, 96)
XYZ_TO_SRGB = (32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570)  # In 1/10000.
NEUTRAL = (0.5, 1, 0.7)  # The sensor's response to white.
BLACK_LEVEL = 512
WHITE_LEVEL = 16383
D65_ILLUMINANT = 21


def to_rationals(values):
    return tuple(part for value in values for part in (round(value), 10000))


def write_dng(path, orientation=1, exposure=1):
    """Write `SCENE` as a 14-bit RGGB mosaic in a SubIFD, behind a preview page."""
    linear = decode_srgb(SCENE) * NEUTRAL * exposure
    rows, columns = np.indices(SCENE.shape[:2])
    mosaic = linear[rows, columns, rows % 2 + columns % 2]
    camera_tags = [
        (Base.DNGVersion, "B", 4, (1, 4, 0, 0)),
        (Base.Make, "s", 0, "Acme"),
        (Base.Model, "s", 0, "One"),
        (Base.Artist, "s", 0, "Ann"),
        (Base.CameraSerialNumber, "s", 0, "SECRET"),
        (Base.Orientation, "H", 1, orientation),
        (Base.FNumber, "2I", 1, (28, 10)),
        (Base.ColorMatrix1, "2i", 9, to_rationals(XYZ_TO_SRGB)),
        (Base.CalibrationIlluminant1, "H", 1, D65_ILLUMINANT),
        (Base.AsShotNeutral, "2I", 3, to_rationals(np.multiply(NEUTRAL, 10000))),
    ]
    sensor_tags = [
        (Base.CFARepeatPatternDim, "H", 2, (2, 2)),
        (tifffile.TIFF.TAGS["CFAPattern"], "B", 4, (0, 1, 1, 2)),
        (Base.BlackLevel, "H", 1, BLACK_LEVEL),
        (Base.WhiteLevel, "H", 1, WHITE_LEVEL),
    ]
    samples = np.rint(BLACK_LEVEL + mosaic * (WHITE_LEVEL - BLACK_LEVEL)).astype(np.uint16)
    with tifffile.TiffWriter(path) as file:
        file.write(SCENE[::8, ::8], subfiletype=1, subifds=1, extratags=camera_tags, metadata=None)
        file.write(samples, photometric="cfa", extratags=sensor_tags, metadata=None)
    return path


@pytest.mark.parametrize("orientation", range(1, 9))
def test_dng_is_white_balanced_upright_and_16_bit(tmp_path, orientation):
    expected = Image.fromarray(SCENE)
    expected.getexif()[Base.Orientation] = orientation
    photo = read_photo(write_dng(tmp_path / "a.dng", orientation))
    assert photo.colour.dtype == np.uint16
    assert compute_psnr(photo, ImageOps.exif_transpose(expected)) > 30


def test_exposure_is_not_normalised(tmp_path):
    photo = read_photo(write_dng(tmp_path / "a.dng", exposure=0.1))
    assert decode_srgb(photo.colour).mean() == pytest.approx(0.1 * decode_srgb(SCENE).mean(), 0.03)


@pytest.mark.parametrize("name", ["a.DNG", "a.nef", "a.tif", "été"])
def test_raw_is_identified_by_content_and_never_read_as_its_preview(tmp_path, name):
    with open_file(write_dng(tmp_path / name)) as header:
        assert (header.format, header.size, header.getexif()[Base.Make]) == (
            "RAW",
            (96, 64),
            "Acme",
        )
    assert read_photo(tmp_path / name).size == (64, 96)


def test_allowlisted_metadata_reaches_the_output(tmp_path):
    write_photo(read_photo(write_dng(tmp_path / "a.dng", 6)), tmp_path / "a.jpg")
    exif = Image.open(tmp_path / "a.jpg").getexif()
    assert (exif[Base.Make], exif[Base.Model], exif[Base.Artist]) == ("Acme", "One", "Ann")
    assert exif.get_ifd(IFD.Exif)[Base.FNumber] == 2.8
    assert Base.Orientation not in exif
    assert b"SECRET" not in (tmp_path / "a.jpg").read_bytes()


def test_cr3_exif_directories_are_combined():
    directories = {
        b"CMT1": {Base.Make: "Canon"},
        b"CMT2": {Base.ISOSpeedRatings: 400, Base.BodySerialNumber: "SECRET"},
        b"CMT4": {GPS.GPSLatitudeRef: "N"},
    }
    boxes = b"".join(make_box(name, serialize_tags(tags)) for name, tags in directories.items())
    assert dict(filter_exif(raw._read_cr3_exif(memoryview(boxes)))) == {
        Base.Make: "Canon",
        IFD.Exif: {Base.ISOSpeedRatings: 400},
        IFD.GPSInfo: {GPS.GPSLatitudeRef: "N"},
    }


def test_truncated_raw_is_rejected(tmp_path):
    path = write_dng(tmp_path / "a.dng")
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(PhotoError, match=r"^a.dng: the image is truncated or damaged"):
        read_photo(path)


def test_text_with_a_raw_extension_is_rejected(tmp_path):
    path = tmp_path / "a.nef"
    path.write_text("not a photo")
    with pytest.raises(PhotoError, match="not a camera raw file"):
        read_photo(path)


def test_pixel_limit_is_checked_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "MAX_PIXELS", 64 * 96 - 1)
    monkeypatch.setattr(raw.RawDecoder, "decode", None)
    with pytest.raises(PhotoError, match="96×64 is over the limit"):
        read_trusted_photo(write_dng(tmp_path / "a.dng"))
