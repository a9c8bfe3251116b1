"""An image with a profile or an orientation gives the same result as its preconverted copy."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

import colorsal
from colorsal._image import icc, reading
from tests.support import INPUTS, load_sample, make_noise, run_on_instruction_sets

with Image.open(INPUTS / "p3_named_srgb.png") as image:
    P3 = image.info["icc_profile"]


def make_profile(curve):
    """Return the Display P3 profile with another tone curve."""
    profile = bytearray(P3 + bytes(-len(P3) % 4))
    for name in (b"rTRC", b"gTRC", b"bTRC"):
        struct.pack_into(">II", profile, profile.index(name) + 4, len(profile), len(curve))
    struct.pack_into(">I", profile, 0, len(profile) + len(curve))
    return bytes(profile) + curve


def pack_table_curve(*values):
    return struct.pack(f">4s4xI{len(values)}H", b"curv", len(values), *map(round, values))


def pack_parametric_curve(function_type, *values):
    return struct.pack(
        f">4s4xH2x{len(values)}i",
        b"para",
        function_type,
        *(round(value * 2**16) for value in values),
    )


PROFILES = {
    "Display P3": P3,
    "linear": make_profile(pack_table_curve()),
    "Adobe RGB gamma": make_profile(pack_table_curve(563)),
    "table": make_profile(pack_table_curve(*65535 * np.linspace(0, 1, 1024) ** 2.3)),
    "ProPhoto gamma": make_profile(pack_parametric_curve(0, 1.8)),
    "shifted power": make_profile(pack_parametric_curve(1, 2.2, 1.1, -0.1)),
    "black offset": make_profile(pack_parametric_curve(2, 2.2, 1.05, -0.1, 0.02)),
    "Rec. 709": make_profile(
        pack_parametric_curve(3, 1 / 0.45, 1 / 1.099, 0.099 / 1.099, 1 / 4.5, 0.081)
    ),
    "seven parameters": make_profile(
        pack_parametric_curve(4, 2.4, 0.9, 0.05, 0.08, 0.04, 0.01, 0.01)
    ),
    "overflowing curve": make_profile(pack_parametric_curve(4, 9, 2000, 0, 0, 0, 0, 0)),
}


def convert_with_little_cms(image, profile):
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    return np.asarray(ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB")))


@pytest.mark.parametrize("name", PROFILES)
def test_conversion_matches_little_cms(name):
    image = Image.fromarray(make_noise(500, 700))
    image.info["icc_profile"] = PROFILES[name]
    expected = convert_with_little_cms(image, PROFILES[name])
    for actual in run_on_instruction_sets(lambda: reading.load_rgb(image)):
        np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(image, make_noise(500, 700))


@pytest.mark.parametrize("name", ["Display P3", "Adobe RGB gamma", "table", "ProPhoto gamma"])
def test_camera_profiles_use_lookup_tables(name):
    assert icc.build_srgb_conversion(PROFILES[name], "RGB").lookup_tables is not None


def encode_with_reference(values, orientation, profile):
    """Return a PNG file, and its displayed pixels as computed by Pillow and LittleCMS."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(values).save(file, "PNG", exif=exif, icc_profile=profile, compress_level=0)
    with Image.open(file) as image:
        oriented = ImageOps.exif_transpose(image)
    return file.getvalue(), convert_with_little_cms(oriented, profile) if profile else np.asarray(
        oriented
    )


@settings(max_examples=150)
@given(
    st.tuples(st.integers(1, 90), st.integers(1, 90)),
    st.integers(1, 8),
    st.sampled_from([None, P3]),
    st.integers(1, 40),
    st.booleans(),
)
def test_deferred_transforms_match_preconverted_image(
    shape, orientation, profile, max_side, has_alpha
):
    values = np.dstack([make_noise(*shape), make_noise(*shape, seed=1)[..., :has_alpha]])
    file, reference = encode_with_reference(values, orientation, profile)
    decoded, expected = reading.read_image(file), reading.read_image(reference)
    assert decoded.shape == expected.shape
    np.testing.assert_array_equal(decoded.get_rgb(max_side), expected.get_rgb(max_side))
    np.testing.assert_array_equal(
        decoded.get_image().convert("RGBA"), Image.fromarray(reference).convert("RGBA")
    )
    np.testing.assert_array_equal(decoded.get_rgb(max_side + 1), expected.get_rgb(max_side + 1))


def test_rotated_p3_image_matches_preconverted_image():
    file, reference = encode_with_reference(load_sample(1703, 1201), 6, P3)
    np.testing.assert_array_equal(colorsal.saliency(file), colorsal.saliency(reference))
