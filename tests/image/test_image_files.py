"""colorsal.saliency on common image files."""

import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import colorsal
from colorsal import fast
from colorsal._image import reading, resizing, validation, writing
from colorsal.methods import METHODS
from tests.support import load_sample, make_noise, read_pixels

RGB = load_sample(90, 60)


def save_image(tmp_path, image, name="image.png", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(tmp_path / name, **options)
    return tmp_path / name


def test_import_loads_no_heavy_modules():
    code = "import colorsal, sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "torch", "cupy", "matplotlib"} & set(modules)


def test_contrast_methods_and_baselines_do_not_import_numba():
    code = """import colorsal, numpy, sys
for method in ("rncw", "rc", "hc", "ft", "lc", "sr"):
    colorsal.saliency(numpy.eye(40), method)
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "colorsal.fast._cpu" in modules
    assert "numba" not in modules


@pytest.mark.parametrize("method", ["rncw", "rc", "hc"])
@pytest.mark.parametrize("rgb", [RGB, load_sample(600, 400)], ids=["small", "large"])
def test_all_input_types_give_equal_maps(tmp_path, method, rgb):
    expected = colorsal.saliency(rgb, method)
    assert (expected.shape, expected.dtype) == (rgb.shape[:2], np.float32)
    assert 0 <= expected.min() < 0.9 < expected.max() <= 1
    path = save_image(tmp_path, rgb)
    for source in (path, str(path), Image.fromarray(rgb), rgb / 255, rgb.astype(np.uint16) * 257):
        np.testing.assert_array_equal(colorsal.saliency(source, method), expected)


@given(st.integers(1, 700), st.integers(1, 300), st.integers(1, 60), st.booleans())
def test_arrays_and_images_downsample_identically(height, width, max_side, gray):
    values = make_noise(height, width)[..., 0 if gray else slice(None)]
    expected = resizing.downsample_image(Image.fromarray(values), max_side)
    assert max(expected.shape[:2]) == min(max(height, width), max_side)
    np.testing.assert_array_equal(resizing.downsample_image(values, max_side), expected)
    np.testing.assert_allclose(expected.mean(), values.mean(), atol=2 + 200 / max(height, width))


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize("shape", [(1, 1), (512, 3), (513, 1), (1300, 70)])
def test_written_png_is_readable_by_pillow_and_opencv(tmp_path, shape, channels):
    values = np.random.default_rng(0).integers(0, 256, shape + channels, np.uint8)[:, ::-1]
    writing.save_image(tmp_path / "a.png", values, "abc")
    with Image.open(tmp_path / "a.png") as image:
        np.testing.assert_array_equal(image, values)
        assert image.info["Software"].split() == ["colorsal", "abc"]
    bgr = cv2.imread(tmp_path / "a.png", cv2.IMREAD_COLOR)
    np.testing.assert_array_equal(bgr[..., 2], np.atleast_3d(values)[..., 0])


def test_large_images_are_analyzed_at_max_side():
    large = np.kron(RGB, np.ones((3, 3, 1), np.uint8))
    np.testing.assert_allclose(
        colorsal.saliency(large, max_side=90)[1::3, 1::3], fast.rncw(RGB), atol=1e-6
    )
    np.testing.assert_array_equal(colorsal.saliency(large, max_side=None), fast.rncw(large))
    np.testing.assert_array_equal(colorsal.saliency(RGB, k=10), fast.rncw(RGB, k=10))


@pytest.mark.parametrize("shape", [(1, 5000), (5000, 1), (1, 1), (2, 3)])
@pytest.mark.parametrize(
    "method", [name for name, entry in METHODS.items() if not entry.needs_torch]
)
def test_degenerate_shapes(shape, method):
    saliency = colorsal.saliency(make_noise(*shape), method)
    assert saliency.shape == colorsal.cut(make_noise(*shape), method=method).shape == shape
    assert 0 <= saliency.min() <= saliency.max() <= 1


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 99), st.integers(0, 99))
def test_map_upsampling_matches_pillow(height, width, extra_rows, extra_columns):
    small, shape = (
        make_noise(height, width)[..., 0] / np.float32(255),
        (height + extra_rows, width + extra_columns),
    )
    large = resizing.resize_map(small, shape)
    expected = Image.fromarray(small).resize(shape[::-1], Image.BILINEAR)
    np.testing.assert_allclose(large, expected, atol=1e-6)
    np.testing.assert_array_equal(
        resizing.resize_map(small, shape, True), validation.convert_to_uint8(large)
    )


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(tmp_path, orientation, suffix):
    transposed = RGB.transpose(1, 0, 2)
    stored = [RGB, RGB[:, ::-1], RGB[::-1, ::-1], RGB[::-1]]
    stored += [transposed, transposed[::-1], transposed[::-1, ::-1], transposed[:, ::-1]]
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save_image(
        tmp_path, stored[orientation - 1], f"image.{suffix}", exif=exif, lossless=True
    )
    np.testing.assert_array_equal(reading.load_rgb(path), RGB)
    assert reading.read_image(path).shape == reading.read_displayed_shape(path) == RGB.shape[:2]
    with Image.open(path) as image:
        np.testing.assert_array_equal(reading.load_rgb(image), RGB)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_large_progressive_jpeg_matches_its_decoded_array(tmp_path, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.fromarray(load_sample(1200, 800)).convert(mode)
    path = save_image(tmp_path, image, "image.jpg", exif=exif, progressive=True)
    reference = np.rot90(read_pixels(path), -1)
    np.testing.assert_array_equal(colorsal.saliency(path), colorsal.saliency(reference))
    np.testing.assert_array_equal(colorsal.cut(path), colorsal.cut(reference))


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about corrupt metadata
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "gif", "avif"])
def test_corrupt_file_decodes_or_error_names_the_file(tmp_path, suffix):
    exif, rng = Image.Exif(), np.random.default_rng(0)
    exif[0x0112] = 6
    path = save_image(tmp_path, RGB[:16, :16], f"image.{suffix}", exif=exif)
    original, messages = np.frombuffer(path.read_bytes(), np.uint8), []
    for _ in range(300):
        corrupt = original[: rng.choice([len(original), rng.integers(1, len(original))])].copy()
        corrupt[rng.integers(min(len(corrupt), 200), size=2)] = rng.choice([0, 1, 2, 5, 255], 2)
        path.write_bytes(corrupt)
        try:
            if np.prod(reading.read_displayed_shape(path)) < 1e6:
                assert reading.load_rgb(path).shape[2] == 3
        except (OSError, ValueError) as error:
            messages.append(str(error))
    assert messages
    assert [message for message in messages if not message.startswith(f"{path}: ")] == []


def test_color_modes(tmp_path):
    gray = RGB[..., 1]
    indexed = Image.fromarray(RGB).quantize(64)
    for image, name, expected in [
        (gray, "gray.png", np.dstack([gray] * 3)),
        (Image.fromarray(gray).convert("LA"), "alpha.png", np.dstack([gray] * 3)),
        (gray.astype(np.uint16) * 257, "gray16.png", np.dstack([gray] * 3)),
        (gray / np.float32(255), "float.tif", np.dstack([gray] * 3)),
        (indexed, "palette.gif", np.asarray(indexed.convert("RGB"))),
        (Image.fromarray(RGB).convert("CMYK"), "cmyk.tif", RGB),
        (RGB, "Café crème.BMP", RGB),
    ]:
        np.testing.assert_array_equal(
            reading.load_rgb(save_image(tmp_path, image, name)), expected, name
        )


def test_color_of_transparent_pixels_is_ignored(tmp_path):
    is_transparent = np.zeros((60, 90, 1), bool)
    is_transparent[:20] = True
    rgba = np.dstack(
        [
            np.where(is_transparent, make_noise(60, 90), RGB),
            np.where(is_transparent, 0, 255).astype("u1"),
        ]
    )
    np.testing.assert_array_equal(
        reading.load_rgb(save_image(tmp_path, rgba)), np.where(is_transparent, 255, RGB)
    )


def test_color_profiles(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, b"broken"):
        np.testing.assert_array_equal(
            reading.load_rgb(save_image(tmp_path, RGB, icc_profile=profile)), RGB
        )
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    actual = reading.load_rgb(save_image(tmp_path, RGB[..., ::-1], icc_profile=swapped))
    np.testing.assert_allclose(actual.astype(int), RGB, atol=1)


@pytest.mark.parametrize(
    ("byte_count", "cause"), [(0, "empty"), (2, "not an image"), (1500, "truncated")]
)
def test_invalid_file_error_names_file_and_cause(tmp_path, byte_count, cause):
    path = save_image(tmp_path, RGB, "image.jpg", quality=95)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(OSError, match=rf"image\.jpg: .*{cause}"):
        colorsal.saliency(path)


def test_oversized_file_is_rejected_from_header(tmp_path):
    path = save_image(tmp_path, RGB)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(ValueError, match=r"image\.png: 20000×20000 .* limit"):
        colorsal.saliency(path)


def test_oversized_gif_is_rejected_before_allocation(tmp_path):
    path = save_image(tmp_path, RGB, "image.gif", disposal=2)
    path.write_bytes(path.read_bytes().replace(struct.pack("<HH", 90, 60), b"\xff" * 4))
    allocation_count = Image.core.get_stats()["new_count"]
    with pytest.raises(ValueError, match=r"image\.gif: .* limit of 268,435,456"):
        colorsal.saliency(path)
    assert Image.core.get_stats()["new_count"] == allocation_count


@pytest.mark.parametrize("options", [{"method": "best"}, {"max_side": 0}, {"backend": "tpu"}])
def test_invalid_option_is_named_in_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        colorsal.saliency(RGB, **options)
