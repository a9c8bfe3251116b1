import numpy as np
import pytest

from tests.support import make_blobs, write_image

NAMES = ["a", "b", "=c", "d[red]", "$e^$"]


def build_objects(directory, first_seed=0):
    for seed, name in enumerate(NAMES, first_seed):
        image, mask = make_blobs(60, 80, seed) // 2, np.zeros((60, 80), np.uint8)
        mask[15:45, 20 + seed : 55] = image[15:45, 20:55, 0] = 255
        write_image(directory / f"images/{name}.png", image)
        write_image(directory / f"masks/{name}.png", mask)
    return directory


@pytest.fixture
def mask_dataset(tmp_path):
    return build_objects(tmp_path / "set")
