"""Reads and writes the text fields, and reads the GPS position, in an XMP packet."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from PIL.ExifTags import GPS
from PIL.TiffImagePlugin import IFDRational

from restorelab.photo.metadata.fields import FIELDS, LocalizedText, TextFields, normalize_texts

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
}
LANGUAGE_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"
DEFAULT_LANGUAGE = "x-default"
PACKET_TEMPLATE = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{}<?xpacket end="w"?>'
# 48,51.5N and 48,51,30N are the standard's forms; some programs write signed degrees.
COORDINATE = re.compile(r"([+-]?)([\d.]+(?:,[\d.]+){0,2}) ?([NSEW]?)")


class XmpPacket:
    def __init__(self, content: bytes | str) -> None:
        content = content.encode() if isinstance(content, str) else content
        root = ElementTree.fromstring(content.strip(b"\0 \t\r\n") or b"<empty/>")
        # Nested descriptions refer to other resources, such as the sources of a composite.
        self.descriptions = [node for rdf in root.iter(_qualify_name("rdf:RDF")) for node in rdf]

    def get_values(self, name: str) -> tuple[LocalizedText, ...]:
        """Return the values of a prefixed property `name`, default language first."""
        for description in self.descriptions:
            if attribute := description.get(_qualify_name(name)):
                return normalize_texts([LocalizedText(attribute)])
            if (element := description.find(_qualify_name(name))) is not None:
                items = element.findall("*/rdf:li", NAMESPACES) or [element]
                texts = (
                    LocalizedText(
                        item.text or "",
                        item.get(LANGUAGE_ATTRIBUTE, "").removeprefix(DEFAULT_LANGUAGE),
                    )
                    for item in items
                )
                return normalize_texts(sorted(texts, key=lambda text: bool(text.language)))
        return ()

    def get_value(self, name: str) -> str:
        return next((text for text, _ in self.get_values(name)), "")

    def get_text_fields(self) -> TextFields:
        return {name: self.get_values(field.xmp) for name, field in FIELDS.items() if field.xmp}

    def get_gps_tags(self) -> dict[int, object]:
        """Return the position as tags of the EXIF GPS directory, or none if it is absent."""
        tags: dict[int, object] = {GPS.GPSVersionID: b"\2\3\0\0"}
        for tag, hemispheres in ((GPS.GPSLatitude, "NS"), (GPS.GPSLongitude, "EW")):
            if not (match := COORDINATE.fullmatch(self.get_value(f"exif:{tag.name}"))):
                return {}
            sign, numbers, hemisphere = match.groups()
            seconds = sum(float(n) * 60 ** (2 - i) for i, n in enumerate(numbers.split(",")))
            minutes, remainder = divmod(round(seconds * 10_000), 600_000)
            tags[tag] = (*map(IFDRational, divmod(minutes, 60)), IFDRational(remainder, 10_000))
            tags[GPS[f"{tag.name}Ref"]] = hemisphere or hemispheres[sign == "-"]
        if altitude := re.fullmatch(r"(\d+)/([1-9]\d*)", self.get_value("exif:GPSAltitude")):
            tags[GPS.GPSAltitude] = IFDRational(*map(int, altitude.groups()))
            tags[GPS.GPSAltitudeRef] = bytes([self.get_value("exif:GPSAltitudeRef") == "1"])
        return tags


def serialize_xmp(texts: TextFields) -> bytes:
    """Return an XMP packet, or nothing if no field of `texts` has an XMP name."""
    root = Element("x:xmpmeta", {f"xmlns:{prefix}": uri for prefix, uri in NAMESPACES.items()})
    description = SubElement(SubElement(root, "rdf:RDF"), "rdf:Description", {"rdf:about": ""})
    for name, values in texts.items():
        field = FIELDS[name]
        if field.xmp and field.array:
            array = SubElement(SubElement(description, field.xmp), f"rdf:{field.array}")
            for text, language in values:
                attributes = {} if field.is_list else {"xml:lang": language or DEFAULT_LANGUAGE}
                SubElement(array, "rdf:li", attributes).text = text
        elif field.xmp:
            SubElement(description, field.xmp).text = values[0].text
    if len(description) == 0:
        return b""
    return PACKET_TEMPLATE.format(ElementTree.tostring(root, "unicode")).encode()


def _qualify_name(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"
