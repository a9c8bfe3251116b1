"""Unusual but valid files, and sources other than paths."""

import io
import os
import struct
import threading
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

import colorsal
from colorsal import _core
from colorsal._image import containers, reading, resizing
from tests.image.support import encode_image
from tests.support import INPUTS, load_sample, make_noise, read_pixels, run_on_instruction_sets

RGB = load_sample(90, 60)


def test_profile_is_identified_by_its_transform_not_its_name():
    path = INPUTS / "p3_named_srgb.png"
    assert reading.load_rgb(path)[0, 0].tolist() == [255, 0, 0]
    with Image.open(path) as image:
        with_alpha = np.dstack([image, np.full(image.size[::-1], 255, np.uint8)])
        rgba_file = encode_image(with_alpha, "PNG", icc_profile=image.info["icc_profile"])
        assert reading.load_rgb(image)[0, 0].tolist() == reading.load_rgb(rgba_file)[0, 0].tolist()
        assert image.getpixel((0, 0)) == (234, 51, 35)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("exif_neg_rational.jpg", (160, 120)),
        ("exif_res_text.jpg", (160, 120)),
        ("exif_unreadable.png", (120, 160)),
        ("large_metadata.png", (120, 160)),
        ("no_end_marker.jpg", (120, 160)),
    ],
)
def test_invalid_metadata_does_not_prevent_decoding(name, shape):
    expected = read_pixels(INPUTS / "mixed_folder/a.jpg").astype(int)
    assert reading.read_displayed_shape(INPUTS / name) == shape
    actual = reading.load_rgb(INPUTS / name)
    assert np.abs(actual - (expected if shape == (120, 160) else np.rot90(expected, -1))).mean() < 2


def test_orientation_after_corrupt_tag_is_applied():
    tags = struct.pack("<HHIIHHIHxx", 271, 2, 40, 9999, 274, 3, 1, 6)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert reading.load_rgb(encode_image(RGB, "JPEG", exif=exif)).shape == (90, 60, 3)


def test_invalid_png_chunks_are_skipped():
    text = PngImagePlugin.PngInfo()
    text.add_text("note", "hello")
    data = encode_image(RGB, "PNG", pnginfo=text)
    large = b"zTXtk\0\0" + zlib.compress(bytes(2**21))
    chunk = struct.pack(">I", len(large) - 4) + large + struct.pack(">I", zlib.crc32(large))
    for invalid in (data.replace(b"hello", b"jello"), data[:-12] + chunk + data[-12:]):
        np.testing.assert_array_equal(reading.load_rgb(invalid), RGB)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_jpeg_without_end_marker_decodes_only_if_complete(options):
    data = encode_image(make_noise(48, 64), "JPEG", **options)
    for missing_byte_count in (1, 2):
        np.testing.assert_array_equal(
            reading.load_rgb(data[:-missing_byte_count]), reading.load_rgb(data)
        )
    restart = data.find(b"\xff\xd1", data.index(b"\xff\xda"))
    for end in (-10, -200, len(data) // 2, *[restart] * (restart > 0)):
        with pytest.raises(OSError, match="truncated"):
            reading.load_rgb(data[:end])


@pytest.mark.parametrize(
    "name", ["cmyk_alpha", "gray16_alpha", "rgb_float32", "rgb16_planar", "gray_signed8"]
)
def test_unsupported_tiff_is_rejected(name):
    with pytest.raises(OSError, match=rf"{name}\.tif: unsupported TIFF variant"):
        reading.load_rgb(INPUTS / f"{name}.tif")


def test_twelve_bit_tiff_is_scaled():
    assert reading.load_rgb(INPUTS / "gray_12bit.tif")[0, 0].tolist() == [108] * 3


@pytest.mark.parametrize("dtype", ["u1", "u2", "i1", "i2", "f4"])
@pytest.mark.parametrize("photometric", ["rgb", "minisblack", "miniswhite"])
@pytest.mark.parametrize("options", [{}, {"planarconfig": "separate"}, {"tile": (16, 16)}])
def test_tiff_decodes_correctly_or_is_rejected(dtype, photometric, options):
    displayed = RGB if photometric == "rgb" else RGB[..., 1]
    intensities = 1 - displayed / 255 if photometric == "miniswhite" else displayed / 255
    values = intensities if dtype == "f4" else np.rint(intensities * np.iinfo(dtype).max)
    if "planarconfig" in options and photometric == "rgb":
        values = np.moveaxis(values, 2, 0)
    buffer, options = io.BytesIO(), options if photometric == "rgb" else {}
    tifffile.imwrite(buffer, values.astype(dtype), photometric=photometric, **options)
    try:
        actual, message = reading.load_rgb(buffer), "unsupported TIFF variant"
        np.testing.assert_allclose(actual.astype(int), np.atleast_3d(displayed) + 0 * RGB, atol=1)
    except OSError as error:
        message = str(error) * (dtype != "u1")
    assert "unsupported TIFF variant" in message


def test_other_threads_keep_host_pixel_limit_during_decoding(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    data, observed_limits = encode_image(RGB, "PNG"), []

    def open_in_host():
        with pytest.raises(Image.DecompressionBombError):
            Image.open(io.BytesIO(data))
        observed_limits.append(Image.MAX_IMAGE_PIXELS)

    class InterleavingFile(io.BytesIO):
        def read(self, *size):
            thread = threading.Thread(target=open_in_host)
            thread.start(), thread.join()
            return super().read(*size)

    assert colorsal.cutout(InterleavingFile(data)).size == (90, 60)
    assert set(observed_limits) == {100}


@pytest.mark.parametrize("has_alpha", [False, True])
def test_all_source_types_match_path_result(tmp_path, has_alpha):
    values = np.dstack([load_sample(600, 400), make_noise(400, 600)[..., :has_alpha] | 1])
    path, data = tmp_path / "a.png", encode_image(values, "PNG")
    path.write_bytes(data)

    def compute_results(source):
        functions = colorsal.saliency, colorsal.cut, colorsal.cutout
        return [*(function(source) for function in functions), colorsal.thumbnail(source, (50, 20))]

    expected = compute_results(path)
    with path.open("rb") as file:
        for source in (data, file, values):
            for actual, reference in zip(compute_results(source), expected, strict=True):
                np.testing.assert_array_equal(actual, reference)


@pytest.mark.parametrize("has_alpha", [False, True])
def test_tensor_matches_array_result(has_alpha):
    torch = pytest.importorskip("torch")
    values = np.dstack([load_sample(600, 400), make_noise(400, 600)[..., :has_alpha] | 1])
    tensor = torch.tensor(values / 255, requires_grad=True)
    for function in (colorsal.saliency, colorsal.cut, colorsal.cutout):
        np.testing.assert_array_equal(function(tensor), function(values))
    assert colorsal.thumbnail(tensor, (50, 20)) == colorsal.thumbnail(values, (50, 20))
    with pytest.raises(ValueError, match=r"got \(3, 40, 50\): transpose it to channels-last"):
        colorsal.saliency(torch.zeros(3, 40, 50))


def test_non_seekable_stream_is_buffered():
    data, (read_end, write_end) = (
        encode_image(load_sample(1600, 1200) // 64 * 64, "JPEG", quality=5),
        os.pipe(),
    )
    writer = threading.Thread(target=lambda: (os.write(write_end, data), os.close(write_end)))
    writer.start()
    with os.fdopen(read_end, "rb") as pipe:
        assert colorsal.thumbnail(pipe, (1000, 1000)) == colorsal.thumbnail(data, (1000, 1000))
    writer.join()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((3, 40, 50)), r"got \(3, 40, 50\): transpose it to channels-last"),
        (io.StringIO("a"), "binary mode"),
        (b"text", "<bytes>: not an image"),
        ([[1, 2]], "got list"),
    ],
)
def test_invalid_source_error_states_cause(source, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        colorsal.saliency(source)


@pytest.mark.parametrize("method", ["itti", "gbvs", "learned", "subject"])
def test_max_side_is_applied(method):
    small = colorsal.saliency(load_sample(300, 200), method, max_side=64)
    assert np.abs(small - colorsal.saliency(load_sample(300, 200), method)).max() > 0.05


@given(st.integers(1, 130), st.integers(1, 130), st.integers(1, 64), st.sampled_from([1, 3, 4]))
def test_resizing_is_exact_in_every_instruction_set(height, width, block_size, channels):
    values = np.random.default_rng(block_size).integers(0, 256, (height, width, channels), np.uint8)
    sums, counts = values.astype(int), np.ones(values.shape, int)
    for axis, length in enumerate((height, width)):
        sums, counts = (
            np.add.reduceat(a, range(0, length, block_size), axis) for a in (sums, counts)
        )
    for means in run_on_instruction_sets(lambda: _core.compute_block_means(values, block_size)):
        np.testing.assert_array_equal(means, (sums + counts // 2) // counts)

    def upsample_map():
        saliency, shape = values[..., 0] / np.float32(255), (height + block_size, 2 * width)
        return tuple(
            resizing.resize_map(saliency, shape, as_bytes).tobytes() for as_bytes in (False, True)
        )

    assert len(set(run_on_instruction_sets(upsample_map))) == 1


@given(*[st.integers(1, 90)] * 4, st.booleans())
def test_bilinear_resize_matches_pillow(height, width, new_height, new_width, gray):
    values = make_noise(height, width)[..., 0 if gray else slice(None)]
    expected = Image.fromarray(values).resize((new_width, new_height), Image.BILINEAR)
    actual = resizing.resize_bilinear(values, new_height, new_width)
    np.testing.assert_allclose(actual.astype(int), expected, atol=1)
    for other in run_on_instruction_sets(
        lambda: resizing.resize_bilinear(values, *actual.shape[:2])
    ):
        np.testing.assert_array_equal(other, actual)


STILL_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "GIF", "BMP"]


@pytest.mark.parametrize("file_format", STILL_FORMATS)
def test_host_pixel_limit_neither_applies_nor_changes(monkeypatch, file_format):
    data = encode_image(load_sample(600, 400), file_format)
    expected = reading.load_rgb(data)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    np.testing.assert_array_equal(reading.load_rgb(data), expected)
    assert reading.read_image(data).get_rgb(100).shape == (67, 100, 3)
    assert Image.MAX_IMAGE_PIXELS == 100


@pytest.mark.parametrize("file_format", [*STILL_FORMATS, "HEIF", "JXL"])
def test_truncated_file_is_rejected_even_if_the_host_allows_it(monkeypatch, file_format):
    data = encode_image(make_noise(48, 64), file_format)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises((OSError, ValueError), match="<bytes>: "):
        reading.load_rgb(data[:-200])
    assert ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("file_format", [*STILL_FORMATS, "HEIF", "JXL"])
def test_take_image_returns_a_plain_image_without_metadata(file_format):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    data = encode_image(RGB, file_format, exif=exif.tobytes())
    image = reading.read_image(data).take_image()
    assert (type(image), image.format, image.info, dict(image.getexif())) == (
        Image.Image,
        None,
        {},
        {},
    )
    image.putalpha(7)
    np.testing.assert_array_equal(image, np.dstack([reading.load_rgb(data), np.full((60, 90), 7)]))


def test_take_image_copies_only_borrowed_pixels():
    decoded = reading.read_image(encode_image(RGB, "JPEG"))
    assert decoded.get_image() is decoded.take_image()
    with Image.open(io.BytesIO(encode_image(RGB, "PNG", dpi=(300, 300)))) as source:
        reading.read_image(source).take_image().paste(0, (0, 0, 90, 60))
        np.testing.assert_array_equal(source, RGB)
        assert "dpi" in source.info


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("seed", range(5))
def test_jpeg_with_a_video_in_place_of_its_end_marker(options, seed):
    data = encode_image(make_noise(48, 64), "JPEG", **options)
    video = b"\0\0\0\x18ftypmp42" + np.random.default_rng(seed).bytes(4000)
    np.testing.assert_array_equal(reading.load_rgb(data[:-2] + video), reading.load_rgb(data))


def test_progressive_jpeg_without_its_last_scan_is_rejected():
    data = encode_image(make_noise(48, 64), "JPEG", progressive=True)
    for end_offset in (data.rindex(b"\xff\xc4"), data.rindex(b"\xff\xda") + 5):
        with pytest.raises(OSError, match="truncated"):
            reading.load_rgb(data[:end_offset])


def test_avif_is_subject_to_colorsal_pixel_limit_only():
    data = (INPUTS / "large_8064x6048.avif").read_bytes()
    assert reading.read_image(data).shape == (6048, 8064)
    oversized = data.replace(struct.pack(">II", 8064, 6048), struct.pack(">II", 16385, 16384))
    with pytest.raises(ValueError, match="16385×16384 pixels exceeds the limit"):
        reading.read_image(oversized)


def test_jpeg_xl():
    rgb = reading.load_rgb(INPUTS / "jpeg_xl.jxl")
    assert (rgb[0, 0].tolist(), rgb[-1, -1].tolist()) == ([200, 40, 40], [40, 160, 80])
    for mode in ("RGB", "L", "RGBA", "LA"):
        image = Image.fromarray(np.dstack([RGB, RGB[..., 0]])).convert(mode)
        actual = reading.load_rgb(encode_image(image, "JXL"))
        np.testing.assert_array_equal(actual, reading.load_rgb(image))


def test_recompressed_jpeg_in_jpeg_xl_matches_the_jpeg():
    path = INPUTS / "recompressed_jpeg.jxl"
    expected = reading.load_rgb(INPUTS / "exif_res_text.jpg")
    np.testing.assert_array_equal(reading.load_rgb(path), expected)
    assert reading.read_displayed_shape(path) == (160, 120)


def test_gray_jpeg_xl_with_more_than_8_bits():
    image = reading.read_image(INPUTS / "gray16_alpha.jxl").get_image()
    assert image.getcolors() == [(16, (51, 51, 51, 204))]
    step_edge = reading.load_rgb(INPUTS / "gray_float32.jxl")[0, :, 0].astype(int)
    np.testing.assert_allclose(step_edge, [0] * 7 + [255] * 9, atol=12)


@pytest.mark.parametrize("size", [(8, 8), (64, 48), (160, 90), (33, 7), (600, 9), (3, 9000)])
@pytest.mark.parametrize("options", [{}, {"xmp": b"<x/>"}])
def test_jpeg_xl_size_header(size, options):
    data = encode_image(Image.new("L", size), "JXL", **options)
    assert containers.read_jxl_size(io.BytesIO(data)) == size


def test_oversized_jpeg_xl_is_rejected_from_header():
    size_header = 0b10 << 1 | 19_999 << 3 | 1 << 21  # an 18-bit height, and the ratio 1:1
    with pytest.raises(ValueError, match="20000×20000 pixels exceeds the limit"):
        reading.read_image(b"\xff\x0a" + size_header.to_bytes(9, "little"))


def test_jpeg_xl_without_the_extra_states_the_install_command(monkeypatch):
    monkeypatch.setattr("colorsal._util.optional_dependencies.find_spec", lambda module: None)
    with pytest.raises(OSError, match=r"jpeg_xl\.jxl: .* install .*colorsal\[jxl\]"):
        reading.validate_header(INPUTS / "jpeg_xl.jxl")


def test_opaque_alpha_is_removed():
    image = Image.fromarray(RGB)
    sources = [encode_image(image.convert(mode), "PNG") for mode in ("RGBA", "LA")]
    sources.append(encode_image(image.quantize(16), "GIF", transparency=20, optimize=False))
    for source in (*sources, image.convert("RGBA"), np.asarray(image.convert("RGBA"))):
        assert colorsal.thumbnail(source, (20, 10), method="hc").mode == "RGB"
    translucent = np.array(image.convert("RGBA"))
    translucent[-1, -1, 3] = 254
    assert reading.read_image(translucent).get_image().mode == "RGBA"
