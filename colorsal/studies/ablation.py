"""How much a classifier needs color, and how much edges (Eghdam et al. 2020, figure 14)."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from colorsal._image import reading
from colorsal._util import optional_dependencies, parameters
from colorsal._util.jit import import_scipy_module
from colorsal._util.types import Array

optional_dependencies.require_extra("apnet")

import torch  # noqa: E402
from torch import nn  # noqa: E402

from colorsal._models.backbones import base, vgg  # noqa: E402

CONDITIONS = ("intact", "gray", "blur 7", "blur 13", "blur 15")

_BATCH_SIZE = 8
_WEIGHT_PENALTY = 1e-3
_LEARNING_RATE = 1e-4

ProgressCallback = Callable[[Sequence[int], str], Iterable[int]]


@dataclass(frozen=True)
class Ablation:
    """The result of `ablate`.

    Attributes
    ----------
    classes : list of str
        The names of the classes.
    paths : list of pathlib.Path
        The photos.
    labels : ndarray
        The true class of each photo, as an index into `classes`.
    predictions : dict of str to ndarray
        The predicted class of each photo under each condition. Every prediction comes from a model
        that was not trained on that photo.
    """

    classes: list[str]
    paths: list[Path]
    labels: Array
    predictions: dict[str, Array]  # by condition; out-of-fold predictions

    def correct(self, condition: str) -> Array:
        """Return which photos were classified correctly under one condition.

        Parameters
        ----------
        condition : str
            "intact", "gray", "blur 7", "blur 13" or "blur 15".

        Returns
        -------
        ndarray
            One bool for each photo. Its mean is the accuracy.

        Examples
        --------
        >>> import numpy as np
        >>> from colorsal.studies.ablation import Ablation
        >>> result = Ablation(["cat", "dog"], [], np.array([0, 1]), {"gray": np.array([0, 0])})
        >>> result.correct("gray").tolist()
        [True, False]
        """
        return np.asarray(self.predictions[condition] == self.labels)


def degraded(rgb: Array, condition: str) -> Array:
    """Remove the color of a photo, or blur its edges.

    Parameters
    ----------
    rgb : ndarray
        The photo, as uint8 (H, W, 3).
    condition : str
        "intact", "gray", "blur 7", "blur 13" or "blur 15". The number is the width of a box blur in
        pixels.

    Returns
    -------
    ndarray
        The changed photo, as uint8 (H, W, 3).

    References
    ----------
    Eghdam, Ebrahimpour, Zabbah and Zabbah (2020). Inherent importance of early visual features in
    attraction of human attention. Computational Intelligence and Neuroscience 2020, 3496432.
    doi:10.1155/2020/3496432

    Examples
    --------
    >>> import numpy as np
    >>> from colorsal.studies.ablation import degraded
    >>> degraded(np.array([[[255, 0, 0]]], np.uint8), "gray").tolist()
    [[[76, 76, 76]]]
    """
    if parameters.validate_choice("condition", condition, CONDITIONS) == "intact":
        return rgb
    if condition == "gray":
        return np.asarray(Image.fromarray(rgb).convert("L").convert("RGB"))
    kernel_size = int(condition.split()[1])
    blurred = import_scipy_module("ndimage").uniform_filter(
        rgb.astype(np.float32), (kernel_size, kernel_size, 1), mode="nearest"
    )
    return np.array(np.rint(blurred), np.uint8)


def ablate(
    folder: str | Path,
    model: nn.Module | None = None,
    *,
    folds: int = 5,
    epochs: int = 0,
    size: int = 224,
    seed: int = 0,
    watch: ProgressCallback = lambda steps, stage: steps,
) -> Ablation:
    """Measure how much a classifier needs color, and how much it needs sharp edges.

    The classifier is fine-tuned on intact photos and tested on gray and on blurred ones, with
    cross-validation. This is the experiment of the paper's figure 14.

    Parameters
    ----------
    folder : path
        A directory with one subdirectory of photos for each class.
    model : torch.nn.Module, optional
        A classifier that takes batches normalized as for ImageNet, and whose last linear layer
        gives the scores. It runs on its own device and is not changed. The default is VGG-16.
    folds : int
        The number of folds of the cross-validation.
    epochs : int
        For how many epochs the whole network is trained after its last layer is refitted.
    size : int
        Photos are resized to a square of this side before they are degraded.
    seed : int
        The seed of the folds and of the training order.
    watch : callable, optional
        A progress callback. It receives the steps and the name of each stage, and returns an
        iterable over the steps.

    Returns
    -------
    Ablation
        The class of each photo, and what was predicted for it under each condition.

    References
    ----------
    Eghdam, Ebrahimpour, Zabbah and Zabbah (2020). Inherent importance of early visual features in
    attraction of human attention. Computational Intelligence and Neuroscience 2020, 3496432.
    doi:10.1155/2020/3496432

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from torch import nn
    >>> from colorsal.studies.ablation import ablate
    >>> model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     for color in ("red", "green"):
    ...         Path(directory, color).mkdir()
    ...         for name in ("a.png", "b.png"):
    ...             Image.new("RGB", (8, 8), color).save(Path(directory, color, name))
    ...     result = ablate(directory, model, folds=2, size=8)
    >>> [float(result.correct(condition).mean()) for condition in ("intact", "gray")]
    [1.0, 0.5]
    """
    parameters.validate_integer("epochs", epochs, 0)
    parameters.validate_integer("size", size, 1)
    rng = np.random.default_rng(parameters.validate_integer("seed", seed, 0))
    classes, paths, labels = _index_classes(
        Path(folder), parameters.validate_integer("folds", folds, 2)
    )
    fold_indices = np.empty(len(paths), int)
    fold_indices[np.lexsort((rng.random(len(paths)), labels))] = np.arange(len(paths)) % folds
    if model is None:
        model = vgg.load_classifier()
    network = _FeatureExtractor(model, size, watch)

    path_array = np.array(paths, object)
    features = network.extract_features(
        path_array, CONDITIONS[: 1 if epochs else None], "Extracting features"
    )
    predictions = np.empty((len(CONDITIONS), len(paths)), int)
    for fold in range(folds):
        is_test, is_train = fold_indices == fold, fold_indices != fold
        head = _fit_linear_head(features[0, is_train], labels[is_train], len(classes))
        test_features = features[:, is_test]
        if epochs:
            tuned_network = _FeatureExtractor(model, size, watch)
            tuned_network.train_layers(
                head,
                path_array[is_train],
                labels[is_train],
                epochs,
                rng,
                f"Training fold {fold + 1}",
            )
            test_features = tuned_network.extract_features(
                path_array[is_test], CONDITIONS, f"Testing fold {fold + 1}"
            )
        predictions[:, is_test] = head(test_features).argmax(-1).cpu().numpy()
    return Ablation(classes, paths, labels, dict(zip(CONDITIONS, predictions, strict=True)))


def _index_classes(directory: Path, fold_count: int) -> tuple[list[str], list[Path], Array]:
    paths = [path for path in reading.iter_image_paths(directory) if path.parent != directory]
    names = [path.relative_to(directory).parts[0] for path in paths]
    classes, labels, counts = np.unique(names, return_inverse=True, return_counts=True)
    if len(classes) < 2:
        raise ValueError(f"{directory}: expected at least two subdirectories, one per class")
    if counts.min() < fold_count:
        smallest_class_directory = directory / classes[counts.argmin()]
        raise ValueError(
            f"{smallest_class_directory}: expected at least {fold_count} images (one per fold), "
            f"got {counts.min()}"
        )
    return classes.tolist(), paths, labels


def _fit_linear_head(features: torch.Tensor, labels: Array, class_count: int) -> nn.Linear:
    """Fit a logistic regression with an L2 penalty that is invariant to the feature scale."""
    scale = features.square().mean().sqrt().clamp(min=1e-12)
    targets = torch.as_tensor(labels, device=features.device)
    head = nn.Linear(features.shape[1], class_count, device="meta")
    head.weight = nn.Parameter(features.new_zeros(class_count, features.shape[1]))
    head.bias = nn.Parameter(features.new_zeros(class_count))
    optimizer = torch.optim.LBFGS(head.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(head(features / scale), targets)
        loss = loss + _WEIGHT_PENALTY * head.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    head.weight.data /= scale
    return head


class _FeatureExtractor:
    """A copy of a classifier without its last linear layer."""

    def __init__(self, model: nn.Module, size: int, progress_callback: ProgressCallback) -> None:
        names = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
        if not names or not names[-1]:
            raise ValueError("model must end in a torch.nn.Linear layer with layers before it")
        # Keep evaluation mode: these batches are too small for batch normalization statistics.
        self._backbone = copy.deepcopy(model).eval()
        self._backbone.set_submodule(names[-1], nn.Identity())
        self._device = next(model.parameters()).device
        self._size, self._progress_callback = size, progress_callback

    def extract_features(self, paths: Array, conditions: Sequence[str], stage: str) -> torch.Tensor:
        """Return features of shape (conditions, images, channels)."""
        feature_batches = []
        with torch.no_grad():
            for index in self._progress_callback(range(len(paths)), stage):
                image = self._load_image(paths[index])
                feature_batches.append(
                    self._run_backbone([degraded(image, condition) for condition in conditions])
                )
        return torch.stack(feature_batches, dim=1)

    def train_layers(
        self,
        head: nn.Linear,
        paths: Array,
        labels: Array,
        epochs: int,
        rng: np.random.Generator,
        stage: str,
    ) -> None:
        parameters = [*self._backbone.requires_grad_().parameters(), *head.parameters()]
        optimizer = torch.optim.SGD(parameters, _LEARNING_RATE, momentum=0.9, weight_decay=5e-4)
        order = np.concatenate([rng.permutation(len(paths)) for _ in range(epochs)])
        for start in self._progress_callback(range(0, len(order), _BATCH_SIZE), stage):
            batch = order[start : start + _BATCH_SIZE]
            logits = head(self._run_backbone([self._load_image(path) for path in paths[batch]]))
            optimizer.zero_grad()
            targets = torch.as_tensor(labels[batch], device=self._device)
            nn.functional.cross_entropy(logits, targets).backward()
            optimizer.step()

    def _load_image(self, path: Path) -> Array:
        size = self._size, self._size
        return np.asarray(
            Image.fromarray(reading.load_rgb(path)).resize(size, Image.Resampling.BILINEAR)
        )

    def _run_backbone(self, images: list[Array]) -> torch.Tensor:
        batch = torch.from_numpy(np.array(images)).to(self._device).permute(0, 3, 1, 2) / 255
        output = self._backbone(base.normalize_images(batch))
        return getattr(output, "logits", output).flatten(1)  # transformers wraps the logits
