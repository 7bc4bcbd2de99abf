"""Validates a run, and logs it to the terminal and to TensorBoard."""

from pathlib import Path

import torch

from train.engine.event_log import EventLog
from train.engine.objectives import Losses, compute_mse, restore_batch, sum_losses
from train.engine.run import TrainState
from train.synthesis.sampling import Sampler
from train.synthesis.tasks import get_dataset_name

MAX_VALIDATION_EXAMPLES = 32
LOGGED_IMAGE_COUNT = 4
LOG_DIRECTORY = "tensorboard"


class Monitor:
    def __init__(self, state: TrainState, sampler: Sampler, output_directory: Path) -> None:
        """`sampler` provides one fixed validation batch for each task that has targets."""
        self.state = state
        stage = state.recipe.stages[-1]
        batch_size = min(4 * stage.batch, MAX_VALIDATION_EXAMPLES)  # No memory goes on gradients.
        self.batches = {
            task: sampler.sample_batches({task: 1}, 1, batch_size, stage.patch, seed=0)[0]
            for task in state.recipe.mix
            if get_dataset_name(task) in sampler.datasets
        }
        self.event_log = EventLog(output_directory / LOG_DIRECTORY, state.stats.steps + 1)

    def log_losses(self, losses: Losses, learning_rate: float) -> None:
        values = {f"terms/{name}": loss.item() for name, loss in losses.items()}
        values |= {
            "training/loss": sum_losses(losses.values()).item(),
            "training/rate": learning_rate,
        }
        for tag, value in values.items():
            self.event_log.add_scalar(tag, value, self.state.stats.steps)

    def run_validation(self) -> None:
        """Record the EMA model's mean PSNR on each task, with each image's capped at 60 dB."""
        stats = self.state.stats
        scores = {}
        for task, batch in self.batches.items():
            result = restore_batch(self.state.ema_model, batch)
            errors = compute_mse(result, batch.target)
            scores[task] = round(-10 * errors.clamp(min=1e-6).log10().mean().item(), 3)
            self.event_log.add_scalar(f"psnr/{task}", scores[task], stats.steps)
            rows = (batch.original, result, batch.target)
            grid = torch.cat([torch.cat([*row[:LOGGED_IMAGE_COUNT]], 2) for row in rows], 1)
            self.event_log.add_image(f"input, result, target/{task}", grid, stats.steps)
        stats.validation.append({"step": stats.steps} | scores)
        summary = "".join(f"  {task} {psnr:.2f}" for task, psnr in scores.items())
        print(f"step {stats.steps}, {stats.seconds / 60:.1f} min{summary}", flush=True)
