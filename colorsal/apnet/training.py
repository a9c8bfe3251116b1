"""Resumable training of a fixation model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from colorsal._models.checkpoints import OptionalPath
from colorsal._training.loop import TrainingRun
from colorsal._training.run_state import Epoch
from colorsal._training.tasks import ProgressCallback, ignore_progress
from colorsal._training.tasks.apnet import RECIPES, ApnetTask, Recipe
from colorsal.datasets import FixationItem

__all__ = ["CHECKPOINT", "RECIPES", "Recipe", "train"]

CHECKPOINT = ApnetTask.checkpoint_name


def train(
    name: str,
    training: Sequence[FixationItem],
    validation: Sequence[FixationItem],
    out: Path,
    *,
    recipe: str = "frozen",
    epochs: int = 12,
    mirror: bool = False,
    seed: int = 0,
    backbone: OptionalPath = None,
    cache: Path | None = None,
    backend: str = "auto",
    command: str = "",
    watch: ProgressCallback = ignore_progress,
    start: OptionalPath = None,
    overwrite: bool = False,
) -> Iterator[Epoch]:
    """Train a fixation model, one epoch for each step of the returned iterator.

    The weights of the best epoch so far are kept in ``out/checkpoint.safetensors``. The same call
    resumes an interrupted run. ``out`` is locked until the iterator is exhausted or closed.

    Parameters
    ----------
    name : {"apnet-dino", "apnet", "n-apnet"}
        The model.
    training, validation : sequence of FixationItem
        The training images, and the disjoint images on which the best epoch is selected.
    out : pathlib.Path
        The output directory, for the checkpoint and the run state.
    recipe : {"frozen", "paper"}
        "frozen" trains only the head. "paper" also trains the backbone of "apnet" or "n-apnet".
    epochs : int
        The number of passes over the training images.
    mirror : bool
        Whether to flip half of the images horizontally.
    seed : int
        The seed for weight initialization and shuffling.
    backbone : path, optional
        A directory with the files of the pretrained network, as for `colorsal.apnet.load`.
    cache : pathlib.Path, optional
        The feature cache directory of the "frozen" recipe. The default is ``out/features``.
    backend : {"auto", "cpu", "cuda"}
        The device. "auto" uses a GPU if torch has one.
    command : str
        A note on how the run was started, which is stored in the checkpoint.
    watch : callable, optional
        A progress callback. It takes the steps and the name of a stage, and returns the steps.
    start : "shipped" or path, optional
        The checkpoint to fine-tune. Its weights are kept if no epoch has a lower validation loss.
    overwrite : bool
        Whether to replace modified files, and the files of a run with other settings, in ``out``.

    Returns
    -------
    iterator of (float, float)
        The mean KL divergence of each epoch on the training and the validation images. The epochs
        of an interrupted run come first.

    References
    ----------
    Wang, Li, Wu and Ding (2022). Bio-driven visual saliency detection with color factor. Frontiers
    in Bioengineering and Biotechnology 10, 946084. doi:10.3389/fbioe.2022.946084

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import numpy as np
    >>> from PIL import Image
    >>> from colorsal.apnet.training import train
    >>> from colorsal.datasets import FixationItem, Fixations
    >>> fixations = Fixations(np.array([[30, 20]]), None)
    >>> with tempfile.TemporaryDirectory() as root:
    ...     items = [FixationItem(n, Path(root, f"{n}.png"), lambda _: fixations) for n in "ab"]
    ...     for item in items:
    ...         Image.new("RGB", (64, 48), "teal").save(item.path)
    ...     losses = list(train("apnet-dino", items[:1], items[1:], Path(root), epochs=1))
    ...     len(losses), Path(root, "checkpoint.safetensors").exists()
    (1, True)
    """
    task = ApnetTask(
        name,
        training,
        validation,
        cache=cache or out / "features",
        start=start,
        recipe=recipe,
        epochs=epochs,
        mirror=mirror,
        seed=seed,
        backbone=backbone,
        backend=backend,
    )
    yield from TrainingRun(task, out, command, overwrite, watch).iter_epochs()
