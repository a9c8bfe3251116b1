"""Inference for `subject` and `gaze`, on ONNX Runtime."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import Any

import numpy as np
from PIL import Image

from colorsal._image import resizing, validation
from colorsal._models import checkpoints, runtime
from colorsal._models.cache import FileVersion, ModelCache
from colorsal._models.checkpoints import OptionalPath
from colorsal._models.subject import FACE_OUTPUT_NAME, INPUT_NAME, OUTPUT_NAMES, SHIPPED_PATH
from colorsal._models.subject.faces import decode_faces
from colorsal._util import parallel, parameters
from colorsal._util.types import Array, Map

DEFAULT_SIZE = 256
CROP_SIZE = 160  # a crop box needs less resolution than a mask
_VALID_SIZES = range(96, 321, 32)
_GPU_BATCH_SIZE = 64
# The head is trained on blurred fixations. This exponent maximizes OSIE's validation likelihood.
_GAZE_EXPONENT = 1.2

_thread_cache = threading.local()  # the output that this thread's last call did not use


class SubjectPredictor:
    """Predicts one output of the small network: "subject" or "gaze".

    Parameters
    ----------
    size
        The image is resized to this width and height, a multiple of 32 from 96 to 320. The
        default is 256, and 160 for a crop.
    checkpoint
        A file from `colorsal train --model subject`.
    backend
        "cuda" requires onnxruntime-gpu. "auto" selects the CPU.
    """

    def __init__(
        self,
        output_name: str,
        *,
        size: int | None = None,
        checkpoint: OptionalPath = None,
        backend: str = "auto",
    ) -> None:
        if size is not None and parameters.validate_integer("size", size, 1) not in _VALID_SIZES:
            raise ValueError(f"size must be a multiple of 32 from 96 to 320, got {size}")
        self._output_name, self._size, self._use_gpu = output_name, size, backend == "cuda"
        self._path = checkpoint or SHIPPED_PATH
        self._render_map = render_gaze_map if output_name == "gaze" else render_subject_map
        if checkpoint or self._use_gpu:  # fail before any image is read
            self._get_session(DEFAULT_SIZE)

    def __call__(self, image: Array) -> Map:
        rgb, session = validation.validate_rgb(image), self._get_session(DEFAULT_SIZE)
        inputs = session.preprocess([rgb])
        key, cached_inputs, logits = vars(_thread_cache).pop("entry", (None, None, None))
        if key != (session, self._output_name) or not np.array_equal(inputs, cached_inputs):
            outputs = session.run(inputs)
            logits, (unused_name, unused_logits) = outputs.pop(self._output_name), outputs.popitem()
            _thread_cache.entry = (session, unused_name), inputs, unused_logits
        return self._render_map(logits[0], rgb.shape)

    def predict_many(self, images: Iterable[Array], workers: int | None) -> Iterator[Map]:
        batches = batched(images, _GPU_BATCH_SIZE if self._use_gpu else 1)
        return chain.from_iterable(parallel.map_ordered(self._predict_batch, batches, workers))

    def predict_crop_cues(self, image: Array) -> tuple[Map, Map, Array]:
        """Return both maps as squares at the network's resolution, and the faces, for a crop."""
        session = self._get_session(CROP_SIZE)
        outputs = session.run_all_outputs(session.preprocess([validation.validate_rgb(image)]))
        subject_logits, gaze_logits = outputs["subject"][0, 0], outputs["gaze"][0, 0]
        shape = subject_logits.shape
        has_faces = FACE_OUTPUT_NAME in outputs
        faces = decode_faces(outputs[FACE_OUTPUT_NAME][0]) if has_faces else np.zeros((0, 5))
        return render_subject_map(subject_logits, shape), render_gaze_map(gaze_logits, shape), faces

    def _predict_batch(self, images: Iterable[Array]) -> list[Map]:
        rgbs = [validation.validate_rgb(image) for image in images]
        session = self._get_session(DEFAULT_SIZE)
        outputs = session.run(session.preprocess(rgbs))[self._output_name]
        return [self._render_map(*pair) for pair in zip(outputs, map(np.shape, rgbs), strict=True)]

    def _get_session(self, default_size: int) -> "SubjectSession":
        checkpoint = FileVersion.from_path(self._path)
        return load_session(checkpoint, self._size or default_size, self._use_gpu)


class SubjectSession:
    """The small network at one input size."""

    def __init__(self, checkpoint: FileVersion, size: int, use_gpu: bool) -> None:
        if use_gpu:
            runtime.load_cuda_libraries()
        self._size, path = size, checkpoint.path
        graph, dimensions = path.read_bytes(), {"size": size} | ({} if use_gpu else {"count": 1})
        try:
            self._session = runtime.create_session(graph, dimensions, use_gpu)
            if use_gpu:  # cuDNN is loaded by the first inference
                self._session.run(None, {INPUT_NAME: np.zeros((1, size, size, 3), np.uint8)})
        except Exception as error:  # ONNX Runtime's errors have no common base class
            if use_gpu:
                SubjectSession(checkpoint, size, use_gpu=False)  # raises if the file is invalid
                raise OSError(f"the cuda backend cannot run: {error}") from error
            raise ValueError(f"{path}: not a checkpoint of subject and gaze") from error
        properties = self._session.get_modelmeta().custom_metadata_map
        checkpoints.parse_metadata(path, properties.get(checkpoints.METADATA_KEY))
        if use_gpu and self._session.get_providers()[0] != runtime.CUDA_PROVIDER:
            raise OSError("the cuda backend cannot run: ONNX Runtime finds no GPU, CUDA or cuDNN")

    def preprocess(self, images: Sequence[Array]) -> Array:
        return np.stack([resizing.resize_bilinear(rgb, self._size, self._size) for rgb in images])

    def run(self, inputs: Array) -> dict[str, Array]:
        """Return the logits (N, h, w) by output name."""
        outputs = self._session.run(OUTPUT_NAMES, {INPUT_NAME: inputs})
        return {name: logits[:, 0] for name, logits in zip(OUTPUT_NAMES, outputs, strict=True)}

    def run_all_outputs(self, inputs: Array) -> dict[str, Array]:
        """Return the outputs (N, C, h, w) by name, with the faces if the checkpoint has them."""
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, {INPUT_NAME: inputs}), strict=True))


load_session = ModelCache(SubjectSession)


def render_subject_map(logits: Array, shape: tuple[int, ...]) -> Map:
    """Upsample `logits` to `shape` before the sigmoid, which keeps the boundary sharp."""
    probabilities: Any = np.tanh(resizing.resize_map(logits * np.float32(0.5), shape))
    probabilities += 1
    probabilities *= 0.5
    return np.asarray(probabilities)


def render_gaze_map(logits: Array, shape: tuple[int, ...]) -> Map:
    """Return the fixation density at `shape`, divided by its maximum."""
    size = shape[1], shape[0]
    log_density = np.asarray(Image.fromarray(logits).resize(size, Image.Resampling.BICUBIC))
    return np.asarray(np.exp(_GAZE_EXPONENT * (log_density - log_density.max())))
