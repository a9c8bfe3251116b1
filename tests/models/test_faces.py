"""The face output of the small network, and its training."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from skimage import data

import colorsal
from colorsal._models import subject
from colorsal._models.subject.faces import decode_faces
from colorsal._training import face_augmentation, face_targets, onnx_export
from colorsal._training.checkpoint_writer import write_checkpoint
from colorsal._training.face_augmentation import FaceExample
from colorsal._training.tasks.faces import read_face_labels
from tests.support import load_sample, make_blobs, write_image

ASTRONAUT_FACE = 178, 62, 272, 178
LABEL_HEADER = "image,left,top,right,bottom\n"


def find_faces(image, **options):
    faces = colorsal.analyze_image(image, **options)._crop_cues.faces
    return faces[faces[:, 4] > 0.55, :4]


@pytest.mark.parametrize("gain", [1, 0.4])
def test_the_shipped_network_finds_a_face_at_any_exposure(gain):
    faces = find_faces((data.astronaut() * gain).astype(np.uint8))
    np.testing.assert_allclose(faces, [ASTRONAUT_FACE], atol=20)
    assert len(find_faces((load_sample(600, 400) * gain).astype(np.uint8))) == 0


@pytest.mark.parametrize("gains", [(1, 0.5), (0.5, 1)])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_first_of_two_portraits_stays_whichever_is_darker(gains, axis):
    portrait = data.astronaut()[:280, 85:365]
    parts = portrait * gains[0], np.full(portrait.shape, 255), portrait * gains[1]
    assert colorsal.crop(np.concatenate(parts, axis).astype(np.uint8), 1)[1 - axis] < 80


@settings(max_examples=25)
@given(st.lists(st.floats(10, 70), min_size=2, max_size=2), st.floats(6, 60), st.floats(6, 60))
def test_decoding_inverts_the_targets(center, width, height):
    box = np.tile(center, 2) + np.array([-width, -height, width, height]) / 2
    boxes = np.array([box, (130, 120, 142, 136)])
    output = face_targets.encode_faces(boxes, 160)[:5]
    output[0] = torch.logit(output[0], 1e-6)
    decoded = np.unique((decode_faces(output.numpy())[:, :4] * 160).round(3), axis=0)
    distances = np.abs(decoded[:, None] - boxes).max(2)
    assert max(distances.min(0).max(), distances.min(1).max()) < 0.01


def test_augmented_boxes_stay_on_their_faces():
    image, box = Image.new("RGB", (200, 150)), (120, 30, 160, 80)
    ImageDraw.Draw(image).rectangle(box, "white")
    example, rng = FaceExample(image, np.array([box], float)), np.random.default_rng(0)
    views = [
        face_augmentation.render_random_view([lambda: example], [], 96, rng) for _ in range(30)
    ]
    centers = [
        view.image.getpixel(tuple(face.reshape(2, 2).mean(0).astype(int).tolist()))
        for view in views
        for face in view.boxes
    ]
    assert len(centers) > 30
    assert 0 < np.min(centers) < 120 < 250 < np.max(centers)


def test_a_checkpoint_without_faces_crops_and_can_be_given_them(tmp_path, cli):
    network = onnx_export.load_subject_network(subject.SHIPPED_PATH)
    write_checkpoint(
        old_path := tmp_path / "old.onnx", onnx_export.export_subject_network(network), {}
    )
    assert len(find_faces(data.astronaut(), checkpoint=old_path)) == 0
    assert colorsal.crop(data.astronaut(), "16:9", checkpoint=old_path)[1] < ASTRONAUT_FACE[1]

    for index in range(3):
        write_image(tmp_path / f"data/images/{index}.png", make_blobs(64, 96, index))
        write_image(tmp_path / f"data/masks/{index}.png", np.eye(64, 96, dtype=np.uint8) * 255)
    labels = tmp_path / "faces.csv"
    labels.write_text(LABEL_HEADER + "0.png,9,9,30,35\n")
    arguments = ["train", tmp_path / "data", "--faces", labels, "--model", "subject", "--epochs", 2]
    arguments = [*map(str, arguments), "--validation", "2", "2", "-o", str(tmp_path / "out")]
    assert "--faces requires --from" in cli(*arguments)[2]
    code, _, errors = cli(*arguments, "--from", str(old_path))
    assert code == 0, errors
    new_path = tmp_path / "out/checkpoint.onnx"
    assert b"face_head" in new_path.read_bytes()
    for method in ("subject", "gaze"):
        old, new = (
            colorsal.saliency(load_sample(), method, checkpoint=path)
            for path in (old_path, new_path)
        )
        np.testing.assert_array_equal(new, old)


@pytest.mark.parametrize(
    "row", ["a.jpg,1,2,3", "a.jpg,1,2,x,4", "a.jpg,5,2,3,4", "a.jpg,1,2,inf,4"]
)
def test_an_invalid_label_is_named(tmp_path, row):
    (tmp_path / "faces.csv").write_text(f"{LABEL_HEADER}a.jpg,1,2,3,4\n{row}\n")
    with pytest.raises(ValueError, match=r"faces\.csv, line 3"):
        read_face_labels(tmp_path / "faces.csv")
