"""Model-labelled targets for the small network: from DINOv2, or from its own initial weights."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch

from colorsal._models import checkpoints, devices, subject
from colorsal._models.apnet import get_shipped_path
from colorsal._models.apnet import network as apnet
from colorsal._models.backbones.base import convert_to_batch
from colorsal._models.backbones.dino import Dino
from colorsal._models.layers import resize_grid
from colorsal._models.subject.network import SubjectNetwork
from colorsal._training import augmentation
from colorsal._training.augmentation import GAZE_SIDE_LENGTH, SIDE_LENGTH, Sample
from colorsal._training.feature_cache import FeatureCache, load_features
from colorsal._util import optional_dependencies
from colorsal.datasets import Item

COMPONENT_COUNT = 64  # principal components of DINOv2's last layer
_PCA_IMAGE_COUNT = 200
_GAZE_TEACHER = "apnet-dino"


class DinoFeatures:
    """DINOv2's features of square images, cached on disk."""

    def __init__(
        self, backbone_directory: Path | None, device: torch.device, cache_directory: Path
    ) -> None:
        optional_dependencies.require_extra("apnet")
        self.backbone = Dino(backbone_directory, subject.DINO_GRID_SIZE**2)
        devices.freeze_backbone(self.backbone, device)
        self._cache = FeatureCache(self.backbone, device, cache_directory)

    def store(self, item: Item) -> Path:
        return self._cache.store_features(convert_to_batch(item.image(), subject.DINO_INPUT_SIZE))


class DinoTeacher:
    """Labels an image with the gaze of `apnet-dino` and with DINOv2's principal components."""

    def __init__(self, features: DinoFeatures, items: Sequence[Item]) -> None:
        weights = checkpoints.read_model_weights(get_shipped_path(_GAZE_TEACHER), _GAZE_TEACHER)
        self._features = features
        self._gaze_head = apnet.build_model(_GAZE_TEACHER, features.backbone, weights).head.cpu()
        pca_items = items[:: math.ceil(len(items) / _PCA_IMAGE_COUNT)]
        grids = [_get_last_layer(self._load_features(item)) for item in pca_items]
        tokens = torch.cat([grid.flatten(0, 1) for grid in grids])
        self._mean = tokens.mean(0)
        eigenvalues, eigenvectors = torch.linalg.eigh(tokens.T.cov())
        # Partial whitening prevents a few components from dominating the cosine similarity.
        self._projection = (eigenvectors * eigenvalues.clamp(1e-6) ** -0.25)[:, -COMPONENT_COUNT:]

    def create_sample(self, item: Item) -> Sample:
        sample = augmentation.load_sample(item)
        if sample.gaze is not None:
            return sample
        features = self._load_features(item)
        with torch.no_grad():
            logits = self._gaze_head(features[None].permute(0, 3, 1, 2))
        gaze = apnet.compute_log_density(logits, (GAZE_SIDE_LENGTH, GAZE_SIDE_LENGTH))[0].exp()
        components = (_get_last_layer(features) - self._mean) @ self._projection
        return sample._replace(gaze=gaze, teacher_features=components.permute(2, 0, 1).half())

    def _load_features(self, item: Item) -> torch.Tensor:
        return load_features(self._features.store(item)).float()


def create_self_labeled_sample(network: SubjectNetwork, item: Item) -> Sample:
    """Use the output of `network` as the missing target, which keeps that head from drifting."""
    sample = augmentation.load_sample(item)
    image = augmentation.resize_sample(sample, 256).image
    with torch.no_grad():
        outputs = network.eval()(image.permute(1, 2, 0)[None])
    if sample.mask is None:
        probabilities = resize_grid(outputs.subject, (SIDE_LENGTH, SIDE_LENGTH))[0, 0].sigmoid()
        return sample._replace(mask=(255 * probabilities).round().byte())
    logits = resize_grid(outputs.gaze, (GAZE_SIDE_LENGTH, GAZE_SIDE_LENGTH))[0, 0]
    return sample._replace(gaze=logits.flatten().softmax(0).view_as(logits))


def _get_last_layer(features: torch.Tensor) -> torch.Tensor:
    return features.chunk(3, 2)[2]
