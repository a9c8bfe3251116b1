"""Parse EXIF tags, and extract the metadata that outputs keep: creator, copyright, resolution."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

Info = dict[Any, Any]  # `Image.info`
Tags = dict[int, Any]  # text as bytes, a single number as a scalar, several numbers as a tuple

_SUB_IFD_TAGS = IFD.Exif, IFD.Interop
# Tags that affect the pixels. They are parsed for every image.
_PIXEL_TAGS = frozenset(
    {Tag.Orientation, Tag.ColorSpace, Tag.InteropIndex, *_SUB_IFD_TAGS}
    | {Tag.WhitePoint, Tag.PrimaryChromaticities, Tag.Gamma}
)
# Tags that outputs keep. They are parsed on demand.
_OUTPUT_TAGS = frozenset(
    {Tag.Artist, Tag.Copyright, Tag.XPAuthor, Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit}
)
_TIFF_TAGS = _PIXEL_TAGS | _OUTPUT_TAGS | {Tag.BitsPerSample, Tag.SampleFormat, Tag.IPTCNAA}
# The `struct` code of each numeric field type. A rational is two integers.
_NUMBER_CODES = {3: "H", 4: "I", 5: "I", 8: "h", 9: "i", 10: "i", 11: "f", 12: "d", 13: "I"}
_BYTE_TYPE, _UNDEFINED_TYPE, _RATIONAL_TYPES = 1, 7, (5, 10)
_MAX_VALUE_COUNT = 6

_XMP_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
}
_XMP_PROPERTIES = {
    Tag.Artist: "dc:creator",
    Tag.Copyright: "dc:rights",
    Tag.XResolution: "tiff:XResolution",
    Tag.YResolution: "tiff:YResolution",
    Tag.ResolutionUnit: "tiff:ResolutionUnit",
}
_IPTC_DATASETS = {(2, 80): Tag.Artist, (2, 116): Tag.Copyright}
_PHOTOSHOP_IPTC_RESOURCE = 0x0404
_PNG_KEYWORDS = {Tag.Artist: "Author", Tag.Copyright: "Copyright"}
_UNITS_PER_INCH = {2: 1, 3: 2.54}  # by ResolutionUnit
_MAX_TEXT_SIZE = 32_000  # both texts must fit in one JPEG segment


def read_exif_tags(info: Info, requested: frozenset[int] = _PIXEL_TAGS) -> Tags:
    """Return those of the `requested` EXIF tags that are present and valid.

    Pillow's parser is slower, and drops all tags that follow a corrupt one.
    """
    tags: Tags = {}
    if not (data := info.get("exif") or _decode_raw_profile(info, "exif")):
        return tags
    with suppress(struct.error, KeyError, TypeError, ValueError):
        data = data.removeprefix(b"Exif\0\0")
        byte_order = {b"II": "<", b"MM": ">"}[data[:2]]
        (offset,) = struct.unpack_from(f"{byte_order}I", data, 4)
        _parse_ifd(data, byte_order, offset, requested, tags)
        for pointer_tag in _SUB_IFD_TAGS:
            if pointer_tag in tags:
                _parse_ifd(data, byte_order, tags[pointer_tag], requested, tags)
    return tags


def read_tiff_tags(image: Any) -> Tags:
    """Like `read_exif_tags` for a TIFF. Call it before `load`, which deletes the orientation."""
    if image.format != "TIFF":
        return {}
    if Tag.IPTCNAA in image.tag_v2:
        image.tag_v2.tagtype[Tag.IPTCNAA] = _UNDEFINED_TYPE  # bytes, often declared as integers
    tags = {tag: image.tag_v2[tag] for tag in _TIFF_TAGS if tag in image.tag_v2}
    if IFD.Exif in image.tag_v2:
        with suppress(Exception):  # Pillow raises many exception types for corrupt EXIF data
            for pointer_tag in _SUB_IFD_TAGS:
                sub_ifd = image.getexif().get_ifd(pointer_tag)
                tags |= {tag: sub_ifd[tag] for tag in _PIXEL_TAGS if tag in sub_ifd}
    return {
        tag: value.encode("latin-1", "replace") if isinstance(value, str) else value
        for tag, value in tags.items()
    }


def extract_output_metadata(info: Info, tags: Tags, is_transposed: bool) -> dict[str, object]:
    """Return the "dpi" and "exif" entries for an output. "exif" has only Artist and Copyright."""
    tags, xmp_tags = read_exif_tags(info, _OUTPUT_TAGS) | tags, _parse_xmp(info)
    metadata: dict[str, object] = {}
    dpi = _validate_dpi(info.get("dpi")) or _compute_dpi(tags) or _compute_dpi(xmp_tags)
    if dpi:
        metadata["dpi"] = dpi[::-1] if is_transposed else dpi
    sources = tags, xmp_tags, _parse_iptc(info, tags), _get_text_fields(info, tags)
    exif = Image.Exif()
    for tag in (Tag.Artist, Tag.Copyright):
        texts = (source.get(tag) for source in sources)
        stripped = (text.strip(b"\0 \t\r\n") for text in texts if isinstance(text, bytes))
        if text := next(filter(None, stripped), None):  # cameras write blank fields
            exif[tag] = text[:_MAX_TEXT_SIZE]
    if exif:
        metadata["exif"] = exif.tobytes()
    return metadata


def _parse_ifd(
    data: bytes, byte_order: str, offset: int, requested: frozenset[int], tags: Tags
) -> None:
    """Add the requested entries of one image file directory to `tags`."""
    (entry_count,) = struct.unpack_from(f"{byte_order}H", data, offset)
    entries = data[offset + 2 : offset + 2 + 12 * entry_count]
    entries = entries[: len(entries) // 12 * 12]
    for tag, field_type, count, inline in struct.iter_unpack(f"{byte_order}HHI4s", entries):
        if tag not in requested or tag in tags:
            continue
        code = _NUMBER_CODES.get(field_type, "s")
        if code != "s" and count > _MAX_VALUE_COUNT:
            continue
        code = "B" if (field_type, count) == (_BYTE_TYPE, 1) else code
        layout = f"{byte_order}{count * (1 + (field_type in _RATIONAL_TYPES))}{code}"
        with suppress(struct.error, ZeroDivisionError):
            if struct.calcsize(layout) <= 4:
                values = struct.unpack_from(layout, inline)
            else:
                values = struct.unpack_from(layout, data, *struct.unpack(f"{byte_order}I", inline))
            if field_type in _RATIONAL_TYPES:
                values = tuple(a / b for a, b in zip(values[::2], values[1::2], strict=True))
            elif code == "s" and field_type != _BYTE_TYPE:
                values = (values[0].rstrip(b"\0"),)
            tags[tag] = values[0] if len(values) == 1 else values


def _decode_raw_profile(info: Info, name: str) -> bytes:
    """Return metadata that ImageMagick stored as hexadecimal digits in a PNG text chunk."""
    if text := info.get(f"Raw profile type {name}"):
        with suppress(IndexError, ValueError):
            return bytes.fromhex(text.split("\n", 3)[3])
    return b""


def _validate_dpi(dpi: Any) -> tuple[float, float] | None:
    """Return None for an invalid value, or for a placeholder such as 0 or 1."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        x_dpi, y_dpi = map(float, dpi)
        if 1 < x_dpi <= 65535 and 1 < y_dpi <= 65535:
            return x_dpi, y_dpi
    return None


def _compute_dpi(tags: Tags) -> tuple[float, float] | None:
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        scale = _UNITS_PER_INCH[tags.get(Tag.ResolutionUnit, 2)]
        y_tag = Tag.YResolution if Tag.YResolution in tags else Tag.XResolution
        return _validate_dpi((float(tags[Tag.XResolution]) * scale, float(tags[y_tag]) * scale))
    return None


def _parse_xmp(info: Info) -> Tags:
    packet = info.get("xmp") or _decode_raw_profile(info, "xmp")
    # XMP has no DTD, so a packet that declares entities is ignored instead of expanded.
    if not packet or not isinstance(packet, bytes) or b"<!DOCTYPE" in packet:
        return {}
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \t\r\n"))
    except (ElementTree.ParseError, LookupError, ValueError):
        return {}
    tags: Tags = {}
    for tag, name in _XMP_PROPERTIES.items():
        if not (texts := list(_iter_xmp_texts(root, name))):
            continue
        if tag in (Tag.Artist, Tag.Copyright):
            # The items of dc:rights are translations, of which the first is the default.
            tags[tag] = "; ".join(texts if tag == Tag.Artist else texts[:1]).encode()
            continue
        with suppress(ValueError, ArithmeticError):
            numerator, _, denominator = texts[0].partition("/")
            tags[tag] = float(numerator) / float(denominator or 1)
    return tags


def _iter_xmp_texts(root: Any, name: str) -> Iterator[str]:
    """Yield the values of a top-level property, whether it is an attribute, a text or a list."""
    prefix, local_name = name.split(":")
    qualified_name = f"{{{_XMP_NAMESPACES[prefix]}}}{local_name}"
    rdf = next(root.iter(f"{{{_XMP_NAMESPACES['rdf']}}}RDF"), ())
    for description in rdf:
        texts = [description.get(qualified_name, "")]
        for element in description.iterfind(qualified_name):
            texts += element.itertext()
        yield from filter(None, map(str.strip, texts))


def _parse_iptc(info: Info, tags: Tags) -> Tags:
    resources = info.get("photoshop")
    data = resources.get(_PHOTOSHOP_IPTC_RESOURCE) if isinstance(resources, dict) else None
    data = data or tags.get(Tag.IPTCNAA)
    values: dict[int, list[bytes]] = {}
    offset = 0
    while isinstance(data, bytes) and data.startswith(b"\x1c", offset) and offset + 5 <= len(data):
        record, dataset, length = struct.unpack_from(">xBBH", data, offset)
        if tag := _IPTC_DATASETS.get((record, dataset)):
            values.setdefault(tag, []).append(data[offset + 5 : offset + 5 + length])
        offset += 5 + length
    return {tag: b"; ".join(texts) for tag, texts in values.items()}


def _get_text_fields(info: Info, tags: Tags) -> Tags:
    """Return the PNG text chunks and the author field of Windows, as UTF-8."""
    texts = {tag: info.get(keyword) for tag, keyword in _PNG_KEYWORDS.items()}
    if isinstance(author := tags.get(Tag.XPAuthor), bytes):
        texts[Tag.Artist] = texts[Tag.Artist] or author.decode("utf-16-le", "ignore")
    return {
        tag: text.encode(errors="replace") for tag, text in texts.items() if isinstance(text, str)
    }
