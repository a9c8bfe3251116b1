"""`DecodedImage.metadata` has the creator, the copyright and the resolution, and nothing else."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, TiffImagePlugin

import colorsal
from colorsal._image import metadata, reading
from tests.image.support import encode_image, insert_png_chunks
from tests.support import make_blobs

Tag = ExifTags.Base
RGB = make_blobs(24, 32)
ARTIST, COPYRIGHT = "Zoë".encode(), "© Example 写真".encode()
ATTRIBUTION = {Tag.Artist: ARTIST, Tag.Copyright: COPYRIGHT}
IPTC = b"".join(
    struct.pack(">BBBH", 0x1C, 2, dataset, len(text)) + text
    for dataset, text in [(90, b"secret city"), (80, ARTIST), (116, COPYRIGHT)]
)


def make_xmp(content="", attributes=""):
    return f"""<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Model="secret" {attributes}>{content}
</rdf:Description></rdf:RDF></x:xmpmeta>  <?xpacket end="w"?>""".encode()


XMP = make_xmp(
    f"""<dc:creator><rdf:Seq> <rdf:li>{ARTIST.decode()}</rdf:li> </rdf:Seq></dc:creator>
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">{COPYRIGHT.decode()}</rdf:li>
<rdf:li xml:lang="de">Beispiel</rdf:li></rdf:Alt></dc:rights>"""
)


def make_exif(tags):
    exif = Image.Exif()
    exif.update({Tag.Model: "secret camera", **tags})
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret location"
    return exif.tobytes()


def read_output_tags(source):
    data = reading.read_image(source).metadata.get("exif", b"")
    assert b"secret" not in data
    exif = Image.Exif()
    exif.load(data)
    return {tag: value.encode("latin-1") for tag, value in exif.items()}


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "HEIF", "JXL"])
@pytest.mark.parametrize("standard", ["exif", "xmp"])
def test_attribution_in_exif_or_xmp(file_format, standard):
    options = {"exif": make_exif(ATTRIBUTION)} if standard == "exif" else {"xmp": XMP}
    if file_format == "TIFF":
        options = {"tiffinfo": ATTRIBUTION if standard == "exif" else {Tag.XMLPacket: XMP}}
    data = encode_image(RGB, file_format, **options)
    if (file_format, standard) == ("PNG", "xmp"):
        data = insert_png_chunks(data, b"iTXtXML:com.adobe.xmp\0\0\0\0\0" + XMP)
    assert read_output_tags(data) == ATTRIBUTION
    if file_format not in ("HEIF", "JXL"):
        with Image.open(io.BytesIO(data)) as image:
            assert read_output_tags(image) == read_output_tags(image) == ATTRIBUTION


def test_attribution_in_iptc():
    segment = b"Photoshop 3.0\08BIM\4\4\0\0" + struct.pack(">I", len(IPTC)) + IPTC + b"\0"
    extra = b"\xff\xed" + struct.pack(">H", len(segment) + 2) + segment
    blank_exif = make_exif({Tag.Artist: "   ", Tag.Copyright: ""})
    assert read_output_tags(encode_image(RGB, "JPEG", extra=extra, exif=blank_exif)) == ATTRIBUTION
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.tagtype[Tag.IPTCNAA] = 7
    tags[Tag.IPTCNAA] = IPTC
    assert read_output_tags(encode_image(RGB, "TIFF", tiffinfo=tags)) == ATTRIBUTION


@pytest.mark.parametrize("corrupt_chunks", [[], [b"zTXtkey\0\7"]])
def test_attribution_in_png_text(corrupt_chunks):
    chunks = b"tEXtAuthor\0Zo\xeb", b"iTXtCopyright\0\0\0\0\0" + COPYRIGHT, *corrupt_chunks
    assert read_output_tags(insert_png_chunks(encode_image(RGB, "PNG"), *chunks)) == ATTRIBUTION


def test_attribution_in_imagemagick_raw_profile():
    exif = make_exif(ATTRIBUTION)
    chunk = f"tEXtRaw profile type exif\0\nexif\n{len(exif)}\n{exif.hex()}\n".encode()
    assert read_output_tags(insert_png_chunks(encode_image(RGB, "PNG"), chunk)) == ATTRIBUTION


def test_windows_author_and_multiple_creators():
    exif = make_exif({Tag.XPAuthor: "Zoë\0".encode("utf-16-le")})
    assert read_output_tags(encode_image(RGB, "JPEG", exif=exif)) == {Tag.Artist: ARTIST}
    xmp = make_xmp(
        "<dc:creator><rdf:Seq><rdf:li>A</rdf:li><rdf:li>B</rdf:li></rdf:Seq></dc:creator>"
    )
    assert read_output_tags(encode_image(RGB, "JPEG", xmp=xmp)) == {Tag.Artist: b"A; B"}


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize(("orientation", "expected"), [(3, (300, 150)), (6, (150, 300))])
def test_dpi_follows_orientation(file_format, orientation, expected):
    tags = {Tag.XResolution: 300, Tag.YResolution: 150, Tag.Orientation: orientation}
    data = encode_image(RGB, file_format, exif=make_exif(tags))
    assert reading.read_image(data).metadata == {"dpi": expected}


@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        *((file_format, {"dpi": (254, 127)}) for file_format in ("JPEG", "PNG", "TIFF", "BMP")),
        ("JPEG", {"exif": make_exif({282: 100, 283: 50, Tag.ResolutionUnit: 3})}),
        ("WEBP", {"xmp": make_xmp("", 'tiff:XResolution="508/2" tiff:YResolution="127"')}),
    ],
)
def test_dpi_sources(file_format, options):
    dpi = reading.read_image(encode_image(RGB, file_format, **options)).metadata["dpi"]
    assert dpi == pytest.approx((254, 127), abs=0.02)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_undeclared_metadata_is_not_invented(file_format):
    assert reading.read_image(encode_image(RGB, file_format, exif=make_exif({}))).metadata == {}


def test_metadata_reaches_returned_images():
    data = encode_image(RGB, "JPEG", exif=make_exif(ATTRIBUTION), dpi=(300, 300), xmp=XMP)
    for output in (
        colorsal.cutout(data, method="hc"),
        colorsal.thumbnail(data, (8, 8), method="hc"),
    ):
        assert (set(output.info), output.info["dpi"]) == ({"dpi", "exif"}, (300, 300))
        assert read_output_tags(output) == ATTRIBUTION


@pytest.mark.parametrize(("file_format", "shape"), [("AVIF", (24, 32)), ("JPEG", (32, 24))])
def test_xmp_orientation_does_not_apply_to_avif(file_format, shape):
    data = encode_image(RGB, file_format, xmp=make_xmp("", 'tiff:Orientation="6"'))
    assert reading.load_rgb(data).shape[:2] == reading.read_displayed_shape(data) == shape
    with Image.open(io.BytesIO(data)) as image:
        assert reading.read_image(image).shape == shape


@pytest.mark.parametrize("file_format", ["AVIF", "HEIF"])
def test_container_rotation_is_applied_once(file_format):
    data = encode_image(RGB, file_format, exif=make_exif({Tag.Orientation: 6}), quality=95)
    assert reading.read_displayed_shape(data) == (32, 24)
    assert np.abs(reading.load_rgb(data).astype(int) - np.rot90(RGB, -1)).mean() < 12


@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), max_size=8))
def test_corrupt_metadata_never_raises(edits):
    exif = make_exif(ATTRIBUTION | {Tag.XResolution: 300})
    exif, xmp, iptc = buffers = [bytearray(data) for data in (exif, XMP, IPTC)]
    for buffer in buffers:
        for offset, value in edits:
            buffer[offset % len(buffer)] = value
    info = {"exif": bytes(exif), "xmp": bytes(xmp), "photoshop": {0x0404: bytes(iptc)}}
    extracted = metadata.extract_output_metadata(info, metadata.read_exif_tags(info), False)
    assert set(extracted) <= {"dpi", "exif"}
