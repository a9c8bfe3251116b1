"""Frame counts, loop counts and frames of animations."""

import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from colorsal._image import reading
from tests.image.support import encode_image

FORMATS = ["GIF", "PNG", "WEBP", "AVIF"]
DURATIONS = [40, 120, 70]


def make_frames(background=(0, 0, 255, 255)):
    """Return RGBA frames of a moving red square."""
    frames = np.full((3, 16, 48, 4), background, np.uint8)
    for index, frame in enumerate(frames):
        frame[4:12, 16 * index + 4 : 16 * index + 12] = 255, 0, 0, 255
    return frames


def encode_animation(frames, file_format, **options):
    first, *others = map(Image.fromarray, frames)
    options = {"duration": DURATIONS, "lossless": True, "subsampling": "4:4:4"} | options
    return encode_image(first, file_format, append_images=others, quality=100, **options)


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("background", [(0, 0, 255, 255), (0, 0, 0, 0)])
def test_frames_match_the_encoded_frames(file_format, background):
    expected = make_frames(background)
    data = encode_animation(expected, file_format, loop=0, disposal=2 * (file_format == "GIF"))
    assert reading.read_image(data).frame_count == 3
    frames = list(reading.iter_frames(data))
    assert [frame.duration_ms for frame in frames] == pytest.approx(DURATIONS)
    for (image, _), pixels in zip(frames, expected, strict=True):
        assert (image.animation, image.shape) == ((file_format, 3, 0), (16, 48))
        assert (image.alpha is None) == (background[3] == 255)
        np.testing.assert_allclose(image.get_rgb().astype(int), reading.load_rgb(pixels), atol=2)


@pytest.mark.parametrize("file_format", FORMATS)
def test_editing_a_frame_does_not_affect_later_frames(file_format):
    frames = reading.iter_frames(encode_animation(make_frames()[..., :3], file_format))
    for (image, _), expected in zip(frames, make_frames()[..., :3], strict=True):
        np.testing.assert_allclose(image.get_rgb().astype(int), expected, atol=2)
        image.take_image().paste(0, (0, 0, 48, 16))


@pytest.mark.parametrize(
    ("file_format", "options", "play_count"),
    [("GIF", {}, 1), ("GIF", {"loop": 2}, 3), ("PNG", {"loop": 2}, 2), ("WEBP", {"loop": 2}, 2)],
)
def test_loop_count_is_the_number_of_plays(file_format, options, play_count):
    data = encode_animation(make_frames(), file_format, **options)
    assert reading.read_image(data).animation.loop_count == play_count


def test_finite_avif_loop_count():
    data = bytearray(encode_animation(make_frames()[..., :3], "AVIF"))
    struct.pack_into(">Q", data, data.index(b"tkhd") + 32, 4 * sum(DURATIONS))
    assert reading.read_image(data).animation.loop_count == 4
    data[data.index(b"elst") + 7] = 0
    assert reading.read_image(data).animation.loop_count == 1


def test_apng_default_image_is_not_a_frame():
    expected = make_frames((0, 0, 0, 0))
    default_image = np.full_like(expected[0], 255)
    data = encode_animation([default_image, *expected], "PNG", default_image=True, blend=1)
    frames = list(reading.iter_frames(data))
    assert reading.read_image(data).frame_count == len(frames) == 3
    np.testing.assert_array_equal(frames[0].image.get_image(), expected[0])


@pytest.mark.parametrize("file_format", ["PNG", "WEBP", "AVIF"])
def test_orientation_applies_to_every_frame(file_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pixels = make_frames()[..., :3]
    frames = reading.iter_frames(encode_animation(pixels, file_format, exif=exif.tobytes()))
    actual = np.array([frame.image.get_rgb() for frame in frames], int)
    np.testing.assert_allclose(actual, np.rot90(pixels, -1, (1, 2)), atol=2)


def test_stills_and_multi_image_files_have_one_frame():
    first, second, _ = (Image.fromarray(frame[..., :3]) for frame in make_frames())
    sources = [encode_image(first, name) for name in (*FORMATS, "JPEG", "JXL")]
    sources += [
        encode_image(first, name, append_images=[second.copy()]) for name in ("MPO", "TIFF", "HEIF")
    ]
    with Image.open(io.BytesIO(encode_animation(make_frames(), "GIF"))) as pillow_image:
        for source in (*sources, pillow_image, np.asarray(first)):
            ((image, duration_ms),) = reading.iter_frames(source)
            assert (image.frame_count, image.animation, duration_ms) == (1, None, 0)
            assert image.get_rgb()[8, 8, 0] > 200


@pytest.mark.parametrize("file_format", ["GIF", "PNG"])
def test_truncated_animation_error_names_the_file(tmp_path, file_format):
    data = encode_animation(make_frames(), file_format)
    (path := tmp_path / "a").write_bytes(data[: -8 if file_format == "GIF" else -40])
    assert reading.read_image(path).frame_count == 3
    with pytest.raises(OSError, match=r"a: .*truncated"):
        list(reading.iter_frames(path))
