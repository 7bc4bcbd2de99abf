import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from restorelab import PhotoError
from restorelab.photo import SaveOptions, read_photo, read_trusted_photo, write_photo
from restorelab.photo.metadata.fields import LocalizedText
from tests.photo.builders import make_exif
from tests.support import compute_psnr, make_small_photo, save_image

AUTHOR = "Zoë Ann"
RIGHTS = "© Zoë <1952>"
CAPTION = "Grandma & 猫"
for_each_output_format = pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])


def make_xmp(properties="", attributes=""):
    return f"""<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
    <rdf:Description xmlns:d="http://purl.org/dc/elements/1.1/"
      xmlns:ps="http://ns.adobe.com/photoshop/1.0/" xmlns:t="http://ns.adobe.com/tiff/1.0/"
      xmlns:e="http://ns.adobe.com/exif/1.0/" xmlns:other="urn:other" {attributes}>
    {properties}</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>\0""".encode()


XMP = make_xmp(
    f"""<d:creator><rdf:Seq><rdf:li>{AUTHOR}</rdf:li></rdf:Seq></d:creator>
    <d:rights><rdf:Alt><rdf:li xml:lang="x-default">© Zoë &lt;1952></rdf:li></rdf:Alt></d:rights>
    <d:description><rdf:Alt><rdf:li xml:lang="de">Oma</rdf:li>
    <rdf:li xml:lang="x-default">Grandma &amp; 猫</rdf:li></rdf:Alt></d:description>"""
)


def make_iptc(values, encoding="utf-8"):
    encoded = ((number, text.encode(encoding)) for number, text in values.items())
    return b"".join(struct.pack(">3BH", 28, 2, n, len(value)) + value for n, value in encoded)


def make_photoshop_resources(block):
    return b"8BIM\4\4\0\0" + struct.pack(">L", len(block)) + block + bytes(len(block) % 2)


def make_app13_segment(block):
    content = b"Photoshop 3.0\0" + make_photoshop_resources(block)
    return b"\xff\xed" + struct.pack(">H", len(content) + 2) + content


def make_png_text(texts):
    chunks = PngImagePlugin.PngInfo()
    for keyword, text in texts.items():
        chunks.add_text(keyword, text)
    return chunks


def make_raw_profile(name, block):
    return make_png_text({f"Raw profile type {name}": f"\n{name}\n{len(block):8}\n{block.hex()}\n"})


def encode_utf16(text):
    return f"{text}\0".encode("utf-16-le")


IPTC = make_iptc({80: AUTHOR, 116: RIGHTS, 120: CAPTION})
EXIF = {
    Base.Artist: AUTHOR.encode("cp1252"),
    Base.Copyright: RIGHTS.encode(),
    Base.ImageDescription: CAPTION.encode(),
}
CREDITED_FILES = {
    "exif.jpg": {"exif": make_exif(EXIF)},
    "iptc.jpg": {"extra": make_app13_segment(IPTC)},
    "iptc.tif": {"tiffinfo": {Base.IPTCNAA: IPTC}},
    "photoshop.tif": {"tiffinfo": {Base.ImageResources: make_photoshop_resources(IPTC)}},
    "iptc.png": {"pnginfo": make_raw_profile("iptc", make_photoshop_resources(IPTC))},
    "text.png": {
        "pnginfo": make_png_text({"Author": AUTHOR, "copyright": RIGHTS, "Description": CAPTION})
    },
    "xmp.png": {"pnginfo": make_png_text({"XML:com.adobe.xmp": XMP.decode()})},
    "raw-xmp.png": {"pnginfo": make_raw_profile("xmp", XMP)},
    "xmp.tif": {"tiffinfo": {Base.XMLPacket: XMP}},
    **{f"xmp.{extension}": {"xmp": XMP} for extension in ("jpg", "webp", "avif")},
}


def write_and_reopen(source, suffix, options=SaveOptions()):
    path = source.with_name(f"result{suffix}")
    write_photo(read_trusted_photo(source), path, options)
    return Image.open(io.BytesIO(path.read_bytes()))


@pytest.mark.parametrize("name", CREDITED_FILES)
def test_author_rights_and_caption_are_read_from_every_standard(tmp_path, name):
    photo = read_photo(save_image(tmp_path / name, **CREDITED_FILES[name]))
    texts = {field: values[0].text for field, values in photo.texts.items()}
    assert (texts, photo.notes) == ({"author": AUTHOR, "rights": RIGHTS, "caption": CAPTION}, ())


@for_each_output_format
def test_text_fields_are_written_to_every_standard(tmp_path, suffix):
    blank = make_exif({Base.ImageDescription: "      "})
    source = save_image(tmp_path / "a.jpg", xmp=XMP, exif=blank)
    image = write_and_reopen(source, suffix)
    expected = [AUTHOR, RIGHTS, CAPTION]
    assert [image.getexif()[tag].encode("latin-1").decode() for tag in EXIF] == expected
    assert image.getexif()[Base.XPAuthor] == encode_utf16(AUTHOR)
    assert f"<dc:creator><rdf:Seq><rdf:li>{AUTHOR}<".encode() in image.info["xmp"]
    if suffix == ".png":
        assert [image.text[key] for key in ("Author", "Copyright", "Description")] == expected
    else:
        stored = IptcImagePlugin.getiptcinfo(Image.open(tmp_path / f"result{suffix}"))
        assert [stored[2, number].decode() for number in (80, 116, 120)] == expected
        assert stored[1, 90] == b"\x1b%G"
    reread = read_photo(tmp_path / f"result{suffix}")
    assert reread.texts == read_photo(source).texts
    assert reread.texts["caption"] == (LocalizedText(CAPTION), LocalizedText("Oma", "de"))


def make_user_comment(encoding, endian):
    return make_exif(
        {IFD.Exif: {Base.UserComment: b"UNICODE\0" + CAPTION.encode(encoding)}}, endian
    )


@for_each_output_format
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"comment": CAPTION}),
        ("a.gif", {"comment": CAPTION}),
        ("a.png", {"pnginfo": make_png_text({"Comment": CAPTION})}),
        ("a.jpg", {"exif": make_exif({Base.XPComment: encode_utf16(CAPTION)})}),
        ("a.jpg", {"exif": make_user_comment("utf-16-be", ">")}),
        ("a.jpg", {"exif": make_user_comment("utf-16-le", ">")}),
    ],
)
def test_comment_is_preserved(tmp_path, name, options, suffix):
    image = write_and_reopen(save_image(tmp_path / name, **options), suffix)
    stored = image.getexif().get_ifd(IFD.Exif)[Base.UserComment]
    assert stored == b"UNICODE\0" + CAPTION.encode("utf-16-le")
    assert image.getexif()[Base.XPComment] == encode_utf16(CAPTION)
    if suffix != ".tif":
        assert (image.info.get("Comment") or image.info["comment"].decode()) == CAPTION


def test_conflicting_sources_are_merged(tmp_path):
    exif = make_exif(
        {
            Base.ImageDescription: "DIGITAL CAMERA",
            Base.XPAuthor: encode_utf16("Ann;Bo"),
            Base.XPComment: encode_utf16("One"),
        }
    )
    caption = make_app13_segment(make_iptc({120: "Grandma’s"}, "cp1252"))
    source = save_image(tmp_path / "a.jpg", exif=exif, comment="Two", extra=caption)
    image = write_and_reopen(source, ".png")
    assert [image.text[key] for key in ("Author", "Description", "Comment")] == [
        "Ann; Bo",
        "Grandma’s",
        "One\nTwo",
    ]
    assert image.getexif()[Base.ImageDescription] == "DIGITAL CAMERA"
    assert not read_photo(save_image(tmp_path / "b.jpg", comment=b"\1\2 debug")).texts


def test_text_after_the_pixels_of_a_16_bit_png_is_read(tmp_path):
    path = tmp_path / "a.png"
    chunk = io.BytesIO()
    write_photo(
        read_photo(make_small_photo().astype(np.uint16)), path, SaveOptions(cache_key="any EXIF")
    )
    PngImagePlugin.putchunk(chunk, b"tEXt", b"Author\0Ann")
    content = path.read_bytes()
    path.write_bytes(content[:-12] + chunk.getvalue() + content[-12:])
    assert read_photo(path).texts == {"author": (LocalizedText("Ann"),)}


def make_resolution_tags(x, y, unit=2):
    return {Base.XResolution: x, Base.YResolution: y, Base.ResolutionUnit: unit}


ROTATED = {Base.Orientation: 6}


@for_each_output_format
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"a.{extension}", {"dpi": (600, 300)}) for extension in ("jpg", "png", "tif", "bmp")),
        ("a.jpg", {"dpi": (600, 300), "exif": make_exif(make_resolution_tags(72, 72))}),
        ("a.jpg", {"dpi": (96, 96), "exif": make_exif(make_resolution_tags(600, 300))}),
        ("a.jpg", {"exif": make_exif(make_resolution_tags(236.22, 118.11, 3))}),
        ("a.jpg", {"exif": make_exif({Base.XResolution: 600, Base.YResolution: 300})}),
        ("a.webp", {"xmp": make_xmp(attributes='t:XResolution="600/1" t:YResolution="300/1"')}),
        ("a.jpg", {"dpi": (300, 600), "exif": make_exif(ROTATED)}),
        *(
            (f"a.{extension}", {"exif": make_exif(ROTATED | make_resolution_tags(300, 600))})
            for extension in ("tif", "avif")
        ),
    ],
)
def test_resolution_is_preserved_and_follows_the_orientation(tmp_path, name, options, suffix):
    image = write_and_reopen(save_image(tmp_path / name, **options), suffix)
    assert image.info["dpi"] == pytest.approx((600, 300), abs=0.02)
    assert suffix != ".jpg" or image.info["jfif_density"] == (600, 300)


@for_each_output_format
@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_missing_resolution_stays_missing(tmp_path, name, suffix):
    image = write_and_reopen(
        save_image(tmp_path / name, exif=make_exif({Base.Make: "Acme"})), suffix
    )
    assert image.getexif().get(Base.ResolutionUnit, 1) == 1
    assert not image.info.get("jfif_unit")
    assert suffix == ".jpg" or "dpi" not in image.info


@for_each_output_format
@pytest.mark.parametrize(
    ("north", "east"), [("48,51.5N", "2,15W"), ("48,51,30N", "2,15,0W"), ("48.85833333", "-2.25")]
)
def test_xmp_location_requires_keep_location(tmp_path, suffix, north, east):
    packet = make_xmp(
        "<other:Home>Secret</other:Home><d:subject><rdf:Bag><rdf:li>Louvre</rdf:li></rdf:Bag>"
        "</d:subject><d:creator><rdf:Seq><rdf:li>Ann</rdf:li></rdf:Seq></d:creator>",
        f'ps:City="Paris" e:GPSLatitude="{north}" e:GPSLongitude="{east}" e:GPSAltitude="71/2"',
    )
    source = save_image(
        tmp_path / "a.jpg", xmp=packet, extra=make_app13_segment(make_iptc({101: "France"}))
    )
    for keep_location in (False, True):
        position = (
            write_and_reopen(source, suffix, SaveOptions(keep_location))
            .getexif()
            .get_ifd(IFD.GPSInfo)
        )
        content = (tmp_path / f"result{suffix}").read_bytes().replace(b"\0", b"")
        assert [word in content for word in (b"Paris", b"France", b"Louvre")] == [keep_location] * 3
        assert (b"Ann" in content, b"Secret" in content, bool(position)) == (
            True,
            False,
            keep_location,
        )
    tags = range(GPS.GPSLatitudeRef, GPS.GPSLongitude + 1)
    assert [position[tag] for tag in tags] == ["N", (48, 51, 30), "W", (2, 15, 0)]
    assert position[GPS.GPSAltitude] == 35.5


@pytest.mark.parametrize(
    ("options", "block_name"),
    [({"xmp": XMP[:300]}, "XMP"), ({"extra": make_app13_segment(b"garbage")}, "IPTC data")],
)
def test_damaged_block_does_not_affect_the_others(tmp_path, options, block_name):
    photo = read_photo(save_image(tmp_path / "a.jpg", comment="Kept", **options))
    assert photo.notes == (f"The file's {block_name} is damaged, and was left out.",)
    assert photo.texts == {"comment": (LocalizedText("Kept"),)}


def test_long_text_is_rejected_for_jpeg_and_kept_in_tiff(tmp_path):
    source = save_image(tmp_path / "a.png", pnginfo=make_png_text({"Description": "é" * 40_000}))
    with pytest.raises(PhotoError, match="too long for JPEG"):
        write_and_reopen(source, ".jpg")
    write_and_reopen(source, ".tif")
    assert read_photo(tmp_path / "result.tif").texts["caption"] == (LocalizedText("é" * 40_000),)


def test_multi_strip_tiff_with_metadata_keeps_its_pixels(tmp_path):
    source = save_image(
        tmp_path / "a.png", make_small_photo(400, 320), **CREDITED_FILES["text.png"]
    )
    assert compute_psnr(write_and_reopen(source, ".tif"), source) == 100
    with tifffile.TiffFile(tmp_path / "result.tif") as file:
        assert len(file.pages) == 1 < len(file.pages.first.dataoffsets)
        np.testing.assert_array_equal(file.asarray(), make_small_photo(400, 320))


@for_each_output_format
@pytest.mark.parametrize("keep_location", [False, True])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.avif"])
def test_only_allowlisted_metadata_is_written(tmp_path, name, keep_location, suffix):
    unknown_tags = {0xABCD: "SECRET text", 0xFDE9: b"SECRET bytes"}
    identifiers = (
        Base.BodySerialNumber,
        Base.LensSerialNumber,
        Base.CameraOwnerName,
        Base.ImageUniqueID,
    )
    camera_tags = {Base.FNumber: IFDRational(28, 10), Base.LensModel: "50mm"}
    gps_tags = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (48.0, 51.0, 30.0)}
    hidden_tags = {Base.MakerNote: b"SECRET", Base.UserComment: b"VENDOR\0\0SECRET"}
    exif = make_exif(
        {
            Base.Make: "Acme",
            Base.HostComputer: "SECRET",
            Base.CameraSerialNumber: "SECRET",
            **unknown_tags,
            IFD.Exif: camera_tags
            | hidden_tags
            | unknown_tags
            | dict.fromkeys(identifiers, "SECRET"),
            IFD.GPSInfo: gps_tags | unknown_tags | {GPS.GPSAreaInformation: b"SECRET"},
        }
    )
    packet = make_xmp("<other:Serial>SECRET</other:Serial>", 'e:ImageUniqueID="SECRET"')
    source = save_image(
        tmp_path / name,
        exif=exif,
        xmp=packet,
        extra=make_app13_segment(make_iptc({118: "SECRET", 231: "SECRET"})),
        pnginfo=make_png_text({"Serial": "SECRET", "XML:com.adobe.xmp": packet.decode()}),
    )
    written = write_and_reopen(source, suffix, SaveOptions(keep_location)).getexif()
    assert written[Base.Make] == "Acme"
    assert written.get_ifd(IFD.Exif) == camera_tags
    assert written.get_ifd(IFD.GPSInfo) == (gps_tags if keep_location else {})
    assert b"SECRET" not in (tmp_path / f"result{suffix}").read_bytes().replace(b"\0", b"")
