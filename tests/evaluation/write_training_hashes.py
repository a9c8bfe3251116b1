"""Regenerate colorsal/evaluation/training_images.npz.

Usage: python -m tests.evaluation.write_training_hashes DUTS_TR_DIRECTORY OSIE_DIRECTORY
"""

import sys

import numpy as np

from colorsal import datasets
from colorsal.evaluation._training_images import HASH_FILE, compute_perceptual_hash

if __name__ == "__main__":
    duts, osie = map(datasets.load, sys.argv[1:])
    hashes = {
        name: np.array([compute_perceptual_hash(item.image()) for item in dataset])
        for name, dataset in {"DUTS-TR": duts, "OSIE": osie.between("1101", "1700")}.items()
    }
    np.savez(HASH_FILE, **hashes)
