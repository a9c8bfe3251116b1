"""The methods `subject`, `gaze` and `subject-dino`."""

from pathlib import Path

SHIPPED_PATH = Path(__file__).with_name("subject.onnx")
INPUT_NAME, OUTPUT_NAMES = "photos", ("subject", "gaze")  # of the ONNX graph
FACE_OUTPUT_NAME = "faces"  # an optional third output

DINO_MODEL_NAME = "subject-dino"
DINO_SHIPPED_PATH = Path(__file__).with_name(f"{DINO_MODEL_NAME}.safetensors")
DINO_GRID_SIZE = 24  # patches along each side
DINO_INPUT_SIZE = (14 * DINO_GRID_SIZE,) * 2
DETAIL_PIXELS_PER_PATCH = 16  # in the image that the head's detail branch takes
DETAIL_SIDE_LENGTH = DETAIL_PIXELS_PER_PATCH * DINO_GRID_SIZE
