"""Distillation: a trained model whose outputs replace the true targets.

On small batches, noisy gradients from the true targets make a trained network drift. Its own
earlier outputs give no such gradient, so it retains old tasks while it learns new ones.
"""

from collections.abc import Sequence

import torch

from restorelab.errors import ModelError
from train.engine.objectives import restore_batch
from train.engine.run import TrainState
from train.synthesis.examples import Batch
from train.synthesis.purposes import get_purpose
from train.synthesis.tasks import has_degradation


class Teacher:
    def __init__(self, state: TrainState) -> None:
        config = state.recipe.teacher
        assert config and state.teacher
        if type(get_purpose(state.teacher)) is not type(state.purpose):
            raise ModelError(f"{config.model} cannot teach a {state.recipe.preset} model.")
        self.network = state.teacher.to(state.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.new_names = set(config.new)

    def replace_targets(self, batch: Batch, tasks: Sequence[str]) -> None:
        """Change `batch.target` in place. `tasks` has the task of each example."""
        indices = [
            index
            for index, task in enumerate(tasks)
            if has_degradation(task) and self.new_names.isdisjoint([task, *task.split("+")])
        ]
        if indices:
            subset = Batch(*(field[indices] for field in batch))
            # The teacher may be unsteered, so examples with randomised amounts keep their targets.
            has_default_amounts = (subset.amounts == subset.labels).all(1)[:, None, None, None]
            output = restore_batch(self.network, subset)
            batch.target[indices] = output.where(has_default_amounts, subset.target)
