"""Faces and panoramas through the whole pipeline, with drafts and zoom."""

import numpy as np
from skimage import data

import colorsal
from tests.support import INPUTS, make_blobs, write_image


def test_a_large_jpeg_panorama_is_decoded_large_enough_to_find_a_face(tmp_path):
    image = np.tile(make_blobs(512, 512, noise_level=40) // 2, (1, 20, 1))
    image[:, 7000:7512] = data.astronaut()
    write_image(tmp_path / "a.jpg", image)
    x, y = colorsal.analyze_image(tmp_path / "a.jpg").focal_point
    assert np.abs([x - 7225, y - 120]).max() < 25


def test_zoom_finds_the_subject_of_a_panorama():
    left, _, right, _ = colorsal.crop(INPUTS / "panorama_20_to_1.jpg", 1, zoom=True)
    assert 2540 < left <= 2574 < 2626 <= right < 2660


def test_zoom_does_not_choose_between_two_people_by_their_masks():
    portrait = data.astronaut()[:280, 85:365]
    image = np.hstack([portrait // 3, np.zeros_like(portrait), portrait])
    assert colorsal.crop(image, 1, zoom=True)[0] < 80
