"""The epoch loop of every model."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from colorsal._models import checkpoints
from colorsal._outputs import manifest, overwrite_policy
from colorsal._training import run_state
from colorsal._training.checkpoint_writer import write_checkpoint
from colorsal._training.run_state import Epoch, RunState
from colorsal._training.tasks import ProgressCallback, Task, ignore_progress
from colorsal._util import files


@dataclass
class TrainingRun:
    """Trains `task`, and resumes the run in `output_directory` if it has the same settings."""

    task: Task
    output_directory: Path
    command: str = ""  # stored in the checkpoint
    overwrite: bool = False
    progress_callback: ProgressCallback = ignore_progress
    report_names: Sequence[str] = ()  # files that the caller writes between epochs
    state: RunState = field(init=False)

    @property
    def checkpoint_path(self) -> Path:
        return self.output_directory / self.task.checkpoint_name

    def iter_epochs(self) -> Iterator[Epoch]:
        """Yield the losses of each epoch, those of an interrupted run first.

        The output directory is locked until the iterator is exhausted or closed.
        """
        task, state_path = self.task, self.output_directory / run_state.FILE_NAME
        label = f"--model {task.settings['model']} --epochs {task.epoch_count} --seed {task.seed}"
        settings_text = json.dumps(task.settings, sort_keys=True)
        job = manifest.Run("train", (manifest.Origin.from_content(label, settings_text.encode()),))
        with overwrite_policy.claim_outputs(
            self.output_directory,
            job.command,
            [state_path.name, task.checkpoint_name, *self.report_names],
            origins=job.origins,
            inputs=[task.start_path] if task.start_path else [],
            overwrite=self.overwrite,
        ):
            has_checkpoint = self._load_state(state_path, job)
            yield from self.state.history.copy()
            if has_checkpoint and len(self.state.history) == task.epoch_count:
                return
            yield from self._train_remaining_epochs(state_path)

    def _load_state(self, path: Path, job: manifest.Run) -> bool:
        """Set `state`. Return whether the directory has an unmodified checkpoint of `job`."""
        records = manifest.read_manifest(self.output_directory)
        has_state, has_checkpoint = (
            (record := records.get(file.name)) is not None
            and job.is_rerun_of(record.run)
            and record.digest == files.hash_file(file)
            for file in (path, self.checkpoint_path)
        )
        tensors, metadata = checkpoints.read_tensors(path) if has_state else ({}, {})
        if metadata.get("settings", self.task.settings) != self.task.settings:
            # Releases up to 0.2.0 wrote no manifest, so only the state identifies their run.
            stored_job = "`train` with different settings or data"
            overwrite_policy.validate_overwrite(
                path, "other_job", f"`{job}`", self.overwrite, stored_job
            )
            tensors, metadata, has_checkpoint = {}, {}, False
        self.state = RunState(self.task, tensors, metadata, has_checkpoint)
        return has_checkpoint

    def _train_remaining_epochs(self, state_path: Path) -> Iterator[Epoch]:
        task, state = self.task, self.state
        task.prepare(len(state.history), self.progress_callback)
        if task.start_path and state.initial_loss is None:
            state.initial_loss = self._compute_validation_loss()
            self._update_best(0)
        state.restore_training_state()
        for epoch_index in range(len(state.history), task.epoch_count):
            losses = Epoch(self._train_epoch(epoch_index), self._compute_validation_loss())
            if not math.isfinite(sum(losses)):
                raise ValueError(f"training diverged in epoch {epoch_index + 1}: got {losses}")
            state.history.append(losses)
            self._update_best(epoch_index + 1)
            state.save(state_path)
            yield losses
        if state.best_weights:
            task.model.load_state_dict(state.best_weights, strict=False)
            self._write_checkpoint()

    def _train_epoch(self, epoch_index: int) -> float:
        task, rng = self.task, np.random.default_rng([self.task.seed, epoch_index])
        torch.manual_seed(int(rng.integers(2**63)))
        batches, loss_sum = task.create_training_batches(epoch_index, rng), 0.0
        task.set_training_mode(True)
        for step, batch in enumerate(self.progress_callback(batches, f"Epoch {epoch_index + 1}")):
            progress = (epoch_index + task.get_epoch_fraction(step, batches)) / task.epoch_count
            task.model.zero_grad()
            for losses in task.iter_losses(batch, rng, progress):
                (losses.sum() / task.get_loss_divisor(batch)).backward()
                loss_sum += losses.sum().item()
            if task.max_gradient_norm:
                parameters = task.model.parameters()
                torch.nn.utils.clip_grad_norm_(parameters, task.max_gradient_norm, foreach=True)
            for optimizer in task.optimizers:
                for group in optimizer.param_groups:
                    peak_learning_rate = group.setdefault("initial_lr", group["lr"])
                    group["lr"] = peak_learning_rate * task.get_learning_rate_factor(progress)
                optimizer.step()
        return loss_sum / sum(map(len, batches))

    def _compute_validation_loss(self) -> float:
        self.task.set_training_mode(False)
        batches = self.task.create_validation_batches()
        with torch.no_grad():
            losses = [loss for batch in batches for loss in self.task.iter_losses(batch, None, 1)]
        return float(torch.cat(losses).mean())

    def _update_best(self, epoch: int) -> None:
        if self.state.update_best(epoch) and self.task.exports_each_epoch:
            self._write_checkpoint()

    def _write_checkpoint(self) -> None:
        settings, state = self.task.settings, self.state
        metadata = {"model": settings["model"], "command": self.command, "settings": settings}
        metadata |= {"epoch": state.best_epoch, "initial_validation_loss": state.initial_loss}
        metadata["validation_loss"] = state.get_validation_loss(state.best_epoch)
        write_checkpoint(self.checkpoint_path, self.task.export_model(), metadata)
