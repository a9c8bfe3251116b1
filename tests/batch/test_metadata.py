"""Output files keep the creator, copyright and resolution, and no other metadata of the input."""

import io
from pathlib import Path

import pytest
from PIL import ExifTags, Image, ImageCms
from PIL.TiffImagePlugin import IFDRational

from colorsal._image import writing
from colorsal._outputs import stamps
from tests.support import make_blobs

Tag = ExifTags.Base
STAMP = str(stamps.Stamp("crop", "1" * 12, "2" * 16, "3" * 8, "4" * 8))
RESOLUTION_TAGS = {Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit}


def create_camera_exif(copyright_text):
    exif = Image.Exif()
    exif.update({Tag.Artist: "Zoë".encode(), Tag.Copyright: copyright_text.encode()})
    exif.update({Tag.Model: "secret camera", Tag.Orientation: 6})
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret location"
    return exif.tobytes()


def encode_with_info(file_format, info):
    image, file = Image.fromarray(make_blobs(40, 60)), io.BytesIO()
    image.info = dict(info)
    writing.encode_image(file, image, file_format, STAMP + stamps.CHECKSUM_PLACEHOLDER)
    stamps.write_stamp(file, STAMP)
    assert image.info.keys() == info.keys()
    return file.getvalue()


@pytest.mark.parametrize("copyright_text", ["© 2026", "x" * 60_000], ids=["short", "long"])
@pytest.mark.parametrize("file_format", writing.FORMATS)
def test_attribution_and_resolution_are_written_with_the_stamp(
    tmp_path, file_format, copyright_text
):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    info = {"exif": create_camera_exif(copyright_text), "dpi": (300, 150), "icc_profile": profile}
    data = encode_with_info(file_format, info | {"xmp": b"secret", "comment": b"secret"})
    (path := tmp_path / "a").write_bytes(data)
    assert stamps.read_stamp(path) == (STAMP, "valid")
    assert b"secret" not in data
    with Image.open(path) as image:
        exif = image.getexif()
        assert (image.size, image.info.get("icc_profile")) == ((60, 40), None)
        assert set(exif) == {Tag.Artist, Tag.Copyright} | RESOLUTION_TAGS
        assert exif[Tag.Artist].encode("latin-1").decode() == "Zoë"
        assert exif[Tag.Copyright].encode("latin-1").decode() == copyright_text


@pytest.mark.parametrize("file_format", writing.FORMATS)
def test_resolution_is_written_without_attribution(file_format):
    with Image.open(io.BytesIO(encode_with_info(file_format, {"dpi": (300, 150)}))) as image:
        exif = image.getexif()
        dpi = image.info.get("dpi") or (exif[Tag.XResolution], exif[Tag.YResolution])
    assert tuple(map(float, dpi)) == pytest.approx((300, 150), abs=0.02)


@pytest.mark.parametrize("dpi", [(0, 0), (IFDRational(0, 0),) * 2, (1e12, 1), 72, None])
@pytest.mark.parametrize("file_format", writing.FORMATS)
def test_invalid_metadata_is_ignored(file_format, dpi):
    info = {"dpi": dpi, "exif": b"Exif\0\0garbage"}
    assert encode_with_info(file_format, info) == encode_with_info(file_format, {})


@pytest.mark.parametrize("command", ["crop --size 0", "cut --background white", "map --overlay"])
def test_commands_write_no_location_or_camera_data(cli, command):
    Image.fromarray(make_blobs(40, 60)).save("a.jpg", exif=create_camera_exif("2026"))
    for file_format in writing.FORMATS:
        assert cli(*command.split(), "a.jpg", "-o", f"b.{file_format}", "--method", "hc")[0] == 0
        assert b"secret" not in Path(f"b.{file_format}").read_bytes()
