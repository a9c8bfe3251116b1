"""Fit the mask confidence: python -m benchmarks.calibrate_confidence DUTS-TR METHOD..."""

import json
import sys

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import colorsal
from colorsal import datasets
from colorsal._editing import confidence
from tests.support import compute_iou

VALIDATION_COUNT = 500  # the images that `colorsal train` holds out with its default seed
L2_WEIGHT = 0.3


def iter_examples(directory):
    """Yield each validation image, and a dim, noisy crop of it for more examples of failure."""
    items, rng = datasets.load(directory), np.random.default_rng(0)
    for index in rng.permutation(len(items))[:VALIDATION_COUNT]:
        rgb, mask = items[index].image(), items[index].mask()
        yield rgb, mask
        spans = tuple(slice(*np.intp(n * (rng.random(2) * 0.25 + (0, 0.75)))) for n in mask.shape)
        degraded = rgb[spans] * rng.uniform(0.3, 1) + rng.normal(20, 8, rgb[spans].shape)
        yield degraded.clip(0, 255).astype(np.uint8), mask[spans]


def fit_coefficients(features, ious):
    def compute_loss(coefficients):
        logits = features @ coefficients
        log_likelihood = ious @ log_expit(logits) + (1 - ious) @ log_expit(-logits)
        return L2_WEIGHT * coefficients[1:] @ coefficients[1:] - log_likelihood

    return minimize(compute_loss, np.zeros(features.shape[1])).x


def main(directory, *methods):
    for method in methods:
        rows, ious = [], []
        for rgb, truth in iter_examples(directory):
            analysis = colorsal.analyze_image(rgb, method)
            _, saliency, foreground = analysis._foreground
            if (row := confidence.compute_features(saliency, foreground)) is not None:
                rows.append(row)
                ious.append(compute_iou(analysis.get_mask(), truth))
        coefficients = fit_coefficients(np.array(rows), np.array(ious))
        error = np.abs(expit(rows @ coefficients) - ious).mean()
        print(f"{method}: mean IoU {np.mean(ious):.3f}, mean absolute error {error:.3f}")
        table = json.loads(confidence.COEFFICIENTS_PATH.read_bytes())
        table[method] = coefficients.round(4).tolist()
        lines = (f'  "{name}": {values}' for name, values in table.items())
        confidence.COEFFICIENTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
