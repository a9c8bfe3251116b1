"""Writes and reads small video files with PyAV."""

from fractions import Fraction
from itertools import chain

import av
import numpy as np

from tests.video import clips

SIZE = 128, 72
TIME_BASE = Fraction(1, 1000)
LOCATION = "+48.8577+002.2950/"
SAMPLE_RATE = 48_000


def make_frames(frame_count=12, seed=0):
    """Return frames with a red ball near the right edge, and a green corner at the top left."""
    background = clips.make_background(SIZE, seed)
    background.paste((0, 200, 0), (0, 0, 16, 16))
    return list(clips.iter_frames(background, clips.make_ball(24), [96] * frame_count))


def write_video(
    path,
    frames=None,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    options=None,
    container_options=None,
    timestamps=None,
    audio_codec=None,
    configure=lambda container, stream: None,
):
    """`timestamps` are in milliseconds. `configure` may return packets to add."""
    frames = iter(make_frames() if frames is None else frames)
    first_frame = next(frames)
    with av.open(str(path), "w", container_options=container_options) as container:
        options = {"libx264": {"crf": "12"}}.get(codec) if options is None else options
        stream = container.add_stream(codec, clips.FRAME_RATE, options)
        stream.cctx.height, stream.cctx.width = first_frame.shape[:2]
        stream.cctx.pix_fmt = pixel_format
        if timestamps is not None:
            stream.cctx.time_base = stream.time_base = TIME_BASE
        audio = audio_codec and container.add_stream(audio_codec, SAMPLE_RATE, layout="mono")
        packets = configure(container, stream) or []
        for index, pixels in enumerate(chain([first_frame], frames)):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = 40 * index if timestamps is None else timestamps[index]
            frame.time_base = TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:
            samples = np.sin(np.arange(SAMPLE_RATE // 2, dtype=np.float32) / 10)
            sound = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            sound.sample_rate, sound.pts = SAMPLE_RATE, 0
            container.mux([*audio.encode(sound), *audio.encode(None)])
        container.mux(packets)
    return path


def decode_frames(path):
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


def read_pixels(path):
    return np.array([frame.to_ndarray(format="rgb24") for frame in decode_frames(path)], int)


def read_packets(path, stream_type):
    """Return the start in seconds, the duration and the data of each packet."""
    with av.open(str(path)) as container:
        return [
            (float(p.pts * p.time_base), float(p.duration * p.time_base), bytes(p))
            for p in container.demux(**{stream_type: 0})
            if p.size
        ]
