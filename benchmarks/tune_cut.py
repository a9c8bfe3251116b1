"""Search for `refining.Tuning`: python -m benchmarks.tune_cut DUTS-TR METHOD..."""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from colorsal import datasets, fast
from colorsal._editing import refining
from colorsal._image import resizing
from colorsal._util import parallel
from tests.support import compute_iou

IMAGE_COUNT, GENERATION_COUNT, POPULATION_SIZE, PARENT_COUNT = 800, 18, 14, 5


def generate_examples(items, methods):
    """Cycle through the methods, and include some blurred ground-truth masks as inputs."""
    for index, item in enumerate(items):
        rgb, true_mask = resizing.downsample_image(item.image(), refining.SIDE), item.mask()
        if true_mask.shape != rgb.shape[:2]:
            continue
        if index % 5:
            yield rgb, next(fast.batch([rgb], methods[index % len(methods)], workers=1)), true_mask
        else:
            yield (
                rgb,
                ndimage.gaussian_filter(true_mask.astype(np.float32), 2).clip(0, 1),
                true_mask,
            )


def main(directory, *methods):
    items, rng = datasets.load(Path(directory)).items, np.random.default_rng(0)
    mean, sigma = np.log(refining.TUNING), np.full(len(refining.TUNING), 0.3)

    def compute_mean_iou(log_parameters, cases):
        tuning = refining.Tuning(*np.exp(log_parameters).tolist())
        return np.mean(
            [compute_iou(refining.estimate_object_mask(*c[:2], tuning), c[2]) for c in cases]
        )

    for _ in range(GENERATION_COUNT):  # resample the images to avoid overfitting
        cases = list(
            generate_examples([items[i] for i in rng.choice(len(items), IMAGE_COUNT)], methods)
        )
        candidates = mean + sigma * rng.standard_normal((POPULATION_SIZE, len(mean)))
        candidates[0] = mean
        scores = list(
            parallel.map_ordered(
                lambda log_parameters, c=cases: compute_mean_iou(log_parameters, c),
                candidates,
                None,
            )
        )
        parents = candidates[np.argsort(scores)[-PARENT_COUNT:]]
        sigma = 0.75 * sigma + 0.25 * np.sqrt(((parents - mean) ** 2).mean(0))
        mean = parents.mean(0)
        print(f"IoU {scores[0]:.4f}, best {max(scores):.4f}", *(f"{v:.3g}" for v in np.exp(mean)))


if __name__ == "__main__":
    main(*sys.argv[1:])
