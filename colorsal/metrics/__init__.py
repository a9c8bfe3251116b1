"""Saliency metrics, against object masks and against eye fixations.

A ``prediction`` or ``density`` is an (H, W) array of finite numbers, in any range. A ``mask`` is
bool, 0 and 1, or 0 and 255. In a graded mask, the foreground is every value above 128 of 255.
``fixations`` are an (n, 2) array of x and y (zero-based), or a map that has one value at fixated
pixels and 0 elsewhere. The object scores first scale the prediction to span 0..1. No score is
random.
"""

from colorsal.metrics._distributions import cc, emd, kl, mutual_information, sim
from colorsal.metrics._fixations import (
    auc_borji,
    auc_judd,
    density_map,
    information_gain,
    log_likelihood,
    nss,
    roc_area,
    roc_curve,
    shuffled_auc,
)
from colorsal.metrics._objects import (
    ObjectScores,
    dice,
    e_adaptive,
    e_max,
    e_mean,
    f_adaptive,
    f_max,
    f_mean,
    iou,
    mae,
    object_scores,
    precision_recall_curve,
    s_measure,
    weighted_f,
)

__all__ = [
    "ObjectScores",
    "auc_borji",
    "auc_judd",
    "cc",
    "density_map",
    "dice",
    "e_adaptive",
    "e_max",
    "e_mean",
    "emd",
    "f_adaptive",
    "f_max",
    "f_mean",
    "information_gain",
    "iou",
    "kl",
    "log_likelihood",
    "mae",
    "mutual_information",
    "nss",
    "object_scores",
    "precision_recall_curve",
    "roc_area",
    "roc_curve",
    "s_measure",
    "shuffled_auc",
    "sim",
    "weighted_f",
]
