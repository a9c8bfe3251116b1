"""Colors are converted from whichever color space the file declares."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from colorsal._image import color_spaces, containers, reading
from tests.image.support import encode_image, insert_png_chunks
from tests.support import INPUTS, make_noise, read_pixels

Tag = ExifTags.Base
NOISE = make_noise(24, 32)
NOISE_PNG = encode_image(NOISE, "PNG")
SRGB_CHROMATICITIES = 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000
ADOBE_CHROMATICITIES = 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000
# Published matrices from linear RGB to linear sRGB.
ADOBE_TO_SRGB = np.array([[1.3984, -0.3984, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
BT709_TO_BT2020 = np.array(
    [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
)
with Image.open(INPUTS / "p3_named_srgb.png") as image:
    P3_PROFILE = image.info["icc_profile"]


def decode_srgb(levels):
    signal = levels / 255
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def encode_srgb(linear):
    linear = linear.clip(0, 1)
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def encode_pq(linear):
    power = (linear * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_hlg(linear):
    scene = linear * 0.26496
    highlights = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), highlights)


def pack_gamma(gamma):
    return struct.pack(">4sI", b"gAMA", round(gamma * 100_000))


def pack_chromaticities(values):
    return struct.pack(">4s8I", b"cHRM", *values)


def pack_cicp(primaries, transfer, is_full_range=True):
    return b"cICP" + bytes([primaries, transfer, 0, is_full_range])


def encode_with_cicp(values, file_format, primaries, transfer):
    if file_format == "PNG":
        return insert_png_chunks(encode_image(values, "PNG"), pack_cicp(primaries, transfer))
    if file_format == "HEIF":
        codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
        return encode_image(values, "HEIF", quality=-1, chroma=444, matrix_coefficients=0, **codes)
    data = encode_image(values, "AVIF", quality=100, subsampling="4:4:4", speed=10)
    assert data.count(b"nclx\0\1\0\x0d") == 1
    return data.replace(b"nclx\0\1\0\x0d", struct.pack(">4sHH", b"nclx", primaries, transfer))


@pytest.mark.parametrize("name", ["hdr_pq.avif", "hdr_pq.heic"])
def test_ten_bit_pq_is_tone_mapped(name):
    rgb = reading.load_rgb(INPUTS / name)
    assert rgb[0, 0].min() >= 225
    np.testing.assert_allclose(rgb[-1, -1].astype(int), (200, 40, 40), atol=6)


@pytest.mark.parametrize(("transfer", "encode"), [(16, encode_pq), (18, encode_hlg)])
@pytest.mark.parametrize("file_format", ["PNG", "HEIF"])
def test_hdr_preserves_midtones_and_compresses_highlights(file_format, transfer, encode):
    def round_trip(linear):
        levels = np.rint(255 * encode(linear @ BT709_TO_BT2020.T)).astype(np.uint8)
        return reading.load_rgb(encode_with_cicp(levels, file_format, 9, transfer)).astype(int)

    midtones = NOISE // 2 + 70
    assert np.abs(round_trip(decode_srgb(midtones)) - midtones).mean() < 1.5
    grays = round_trip(np.array([0, 0.5, 1, 1.5, 3.7])[None, :, None] * np.ones((8, 1, 3)))[0, :, 1]
    assert (grays[0], grays[2] >= 225, grays[-1] >= 248) == (0, True, True)
    assert (np.diff(grays) > 0).all()


def test_hdr_code_points_in_an_icc_profile_are_tone_mapped():
    profile = bytearray(P3_PROFILE + bytes(-len(P3_PROFILE) % 4))
    struct.pack_into(">4sII", profile, profile.index(b"desc"), b"cicp", len(profile), 12)
    data = encode_image(NOISE, "PNG", icc_profile=bytes(profile) + b"cicp\0\0\0\0\x09\x10\0\1")
    expected = reading.load_rgb(encode_with_cicp(NOISE, "PNG", 9, 16))
    np.testing.assert_array_equal(reading.load_rgb(data), expected)


@pytest.mark.parametrize("file_format", ["PNG", "HEIF"])
def test_display_p3_code_points(file_format):
    values = NOISE // 4 + 100
    actual = reading.load_rgb(encode_with_cicp(values, file_format, 12, 13))
    expected = encode_srgb(decode_srgb(values) @ P3_TO_SRGB.T)
    np.testing.assert_allclose(actual, expected, atol=1)


@pytest.mark.parametrize("codes", [(9, 16), (9, 18), (12, 13), (1, 8)])
def test_avif_code_points_match_png_code_points(codes):
    data = encode_with_cicp(NOISE, "AVIF", *codes)
    expected = reading.load_rgb(encode_with_cicp(read_pixels(io.BytesIO(data)), "PNG", *codes))
    np.testing.assert_array_equal(reading.load_rgb(data), expected)


@pytest.mark.parametrize("file_format", ["PNG", "AVIF"])
def test_opened_pillow_image_matches_its_file(tmp_path, file_format):
    data = encode_with_cicp(NOISE, file_format, 9, 16)
    (path := tmp_path / "image").write_bytes(data)
    with Image.open(path) as from_path, Image.open(io.BytesIO(data)) as from_memory:
        for source in (from_memory, from_path, from_path):
            np.testing.assert_array_equal(reading.load_rgb(source), reading.load_rgb(data))


def test_only_the_primary_avif_item_declares_the_color_space():
    def pack_box(box_type, *payloads):
        return struct.pack(">I4s", 8 + sum(map(len, payloads)), box_type) + b"".join(payloads)

    boxes = [
        pack_box(b"colr", struct.pack(">4s3HB", b"nclx", 9, code, 9, 128)) for code in (16, 13)
    ]
    associations = pack_box(b"ipma", struct.pack(">4xIHBBHBB", 2, 1, 1, 1, 2, 1, 0x82))
    properties = pack_box(b"iprp", pack_box(b"ipco", *boxes), associations)
    meta = pack_box(b"meta", bytes(4), pack_box(b"pitm", struct.pack(">4xH", 2)), properties)
    assert containers.read_cicp(io.BytesIO(meta), "AVIF") == (9, 13, True)


def test_avif_sequence_without_a_still_item_declares_its_color_space():
    frames = [Image.fromarray(NOISE), Image.fromarray(255 - NOISE)]
    data = encode_image(frames[0], "AVIF", append_images=frames[1:], speed=10)
    data = data.replace(b"meta", b"free").replace(b"nclx\0\1\0\x0d", b"nclx\0\x09\0\x12")
    assert containers.read_cicp(io.BytesIO(data), "AVIF") == (9, 18, True)


def test_camera_adobe_rgb_jpeg():
    rgb = reading.load_rgb(INPUTS / "adobe_rgb_exif.jpg").astype(int)
    np.testing.assert_allclose(rgb[0, 0], (30, 170, 70), atol=3)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("declaration", ["interop", "code", "chromaticities", "stale interop"])
def test_adobe_rgb_in_exif(file_format, declaration):
    exif = Image.Exif()
    color_space = {"code": 2, "stale interop": 1}.get(declaration, 0xFFFF)
    exif[ExifTags.IFD.Exif] = sub_ifd = {Tag.ColorSpace: color_space}
    if "interop" in declaration:
        sub_ifd[ExifTags.IFD.Interop] = {Tag.InteropIndex: "R03"}
    if declaration == "chromaticities":
        values = tuple(value / 100_000 for value in ADOBE_CHROMATICITIES)
        exif[Tag.WhitePoint], exif[Tag.PrimaryChromaticities] = values[:2], values[2:]
        sub_ifd[Tag.Gamma] = 2.2
    options = {"tiffinfo": dict(exif)} if file_format == "TIFF" else {"exif": exif.tobytes()}
    actual = reading.load_rgb(encode_image(NOISE, file_format, lossless=True, **options))
    expected = encode_srgb((NOISE / 255) ** 2.2 @ ADOBE_TO_SRGB.T)
    np.testing.assert_allclose(
        actual, NOISE if declaration == "stale interop" else expected, atol=1.5
    )


def test_linear_png():
    assert reading.load_rgb(INPUTS / "gamma_1.png")[0, 0].tolist() == [128] * 3


@settings(max_examples=20)
@given(st.floats(0.5, 1.2) | st.floats(0.3, 0.43), st.sampled_from(["RGB", "L", "P", "LA"]))
def test_png_gamma(gamma, mode):
    image = Image.fromarray(NOISE).convert(mode)
    actual = reading.load_rgb(insert_png_chunks(encode_image(image, "PNG"), pack_gamma(gamma)))
    expected = encode_srgb((np.asarray(image.convert("RGB")) / 255) ** (1 / gamma))
    np.testing.assert_allclose(actual, expected, atol=1)


@pytest.mark.parametrize("corrupt_chunks", [[], [b"zTXtkey\0\7"]])
def test_png_chromaticities(corrupt_chunks):
    chunks = pack_gamma(1), pack_chromaticities(ADOBE_CHROMATICITIES), *corrupt_chunks
    actual = reading.load_rgb(insert_png_chunks(NOISE_PNG, *chunks))
    np.testing.assert_allclose(actual, encode_srgb(NOISE / 255 @ ADOBE_TO_SRGB.T), atol=1.5)


def test_narrow_range_png():
    actual = reading.load_rgb(insert_png_chunks(NOISE_PNG, pack_cicp(1, 13, False)))
    np.testing.assert_allclose(actual, ((NOISE - 16.0) * 255 / 219).clip(0, 255), atol=1)


@pytest.mark.parametrize(
    "chunks",
    [
        [pack_gamma(1 / 2.2)],
        [pack_gamma(1 / 2.2), pack_chromaticities(SRGB_CHROMATICITIES)],
        [b"sRGB\0", pack_gamma(1)],
        [pack_cicp(1, 13), pack_gamma(1)],
        [pack_cicp(1, 1)],
        [pack_gamma(0)],
        [pack_chromaticities([0] * 8)],
        [b"tEXtgamma\x001.0", b"tEXtchromaticity\0text"],
    ],
)
def test_srgb_and_invalid_declarations_leave_pixels_unchanged(chunks):
    np.testing.assert_array_equal(reading.load_rgb(insert_png_chunks(NOISE_PNG, *chunks)), NOISE)


def test_png_precedence_is_cicp_then_icc_then_gamma():
    data = encode_image(NOISE, "PNG", icc_profile=P3_PROFILE)
    with_gamma, with_cicp = (
        reading.load_rgb(insert_png_chunks(data, chunk))
        for chunk in (pack_gamma(1), pack_cicp(1, 13))
    )
    np.testing.assert_array_equal(with_gamma, reading.load_rgb(data))
    np.testing.assert_array_equal(with_cicp, NOISE)


@pytest.mark.parametrize("primaries", color_spaces._CHROMATICITIES_BY_CODE)
def test_grays_stay_neutral_under_all_primaries(primaries):
    ramp = np.arange(256, dtype=np.uint8)[None].repeat(3).reshape(1, 256, 3)
    actual = reading.load_rgb(encode_with_cicp(ramp, "PNG", primaries, 13))
    np.testing.assert_allclose(actual.astype(int), ramp, atol=1)


@settings(max_examples=30)
@given(st.lists(st.integers(0, 2**32 - 1) | st.integers(0, 100_000), min_size=9, max_size=9))
def test_arbitrary_declarations_decode(values):
    chunks = struct.pack(">4sI", b"gAMA", values[0]), pack_chromaticities(values[1:])
    assert reading.load_rgb(insert_png_chunks(NOISE_PNG, *chunks)).shape == NOISE.shape
