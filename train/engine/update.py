"""Updates the weights from a loss, without synchronising with the device."""

import torch
from torch import Tensor

from train.engine.distributed import DistributedContext
from train.engine.optimiser import get_learning_rate
from train.engine.run import TrainState
from train.errors import TrainingError

UPDATES_BEFORE_CAPTURE = 2
MAX_CONSECUTIVE_SKIPS = 20


class Updater:
    """Averages gradients across processes, clips them, and updates the weights and their EMA.

    If the gradient is not finite, the weights, buffers, EMA and optimiser state stay unchanged.
    On CUDA the update is hundreds of small kernels, so it is captured as a graph and replayed.
    """

    def __init__(self, state: TrainState, context: DistributedContext) -> None:
        self.state = state
        self.context = context
        self.parameters = [p for p in state.network.parameters() if p.requires_grad]
        sizes = [parameter.numel() for parameter in self.parameters]
        self.gradient = torch.zeros(sum(sizes), device=state.device)
        self.gradient_views = [
            view.as_strided(parameter.shape, parameter.stride())
            for view, parameter in zip(self.gradient.split(sizes), self.parameters, strict=True)
        ]
        for parameter, view in zip(self.parameters, self.gradient_views, strict=True):
            parameter.grad = view
        self.learning_rate = torch.zeros((), device=state.device)
        self.ema_weight = torch.zeros((), device=state.device)
        self.found_inf = torch.zeros((), device=state.device)
        self.consecutive_skips = torch.zeros((), device=state.device)
        self.skipped_steps = torch.tensor(state.stats.skipped_steps, device=state.device)
        self.param_groups = []
        for optimiser in state.optimisers:
            # GradScaler's protocol: a fused optimiser skips its step while this tensor is 1.
            optimiser.found_inf = self.found_inf  # type: ignore[attr-defined]
            self.param_groups += optimiser.param_groups
        for group in self.param_groups:
            group.update(lr=self.learning_rate.clone(), capturable=state.device.type == "cuda")
        self.buffers = list(state.network.buffers())
        self.update_count = 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def step(self, loss: Tensor, progress: float) -> None:
        """Take one step on the scalar `loss`, at the learning rate for `progress` in 0..1."""
        config = self.state.recipe.optimiser
        steps = self.state.stats.steps
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        torch._foreach_copy_(self.gradient_views, gradients)
        self.context.all_reduce_mean(self.gradient)
        self.context.broadcast(self.buffers)
        self.learning_rate.fill_(get_learning_rate(progress, config))
        self.ema_weight.fill_(1 - min(config.ema, steps / (steps + 20)))

        if self.gradient.is_cuda and self.update_count == UPDATES_BEFORE_CAPTURE:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):
                self._update_weights()
        (self.graph.replay if self.graph else self._update_weights)()
        self.update_count += 1

    def check_skipped_steps(self) -> None:
        """Copy the skip count to the run's statistics, and raise if the run has diverged."""
        self.state.stats.skipped_steps = int(self.skipped_steps)
        if self.consecutive_skips >= MAX_CONSECUTIVE_SKIPS:
            raise TrainingError("The loss is no longer finite. Try a lower optimiser.rate.")

    @torch.no_grad()
    def _update_weights(self) -> None:
        state = self.state
        norm = self.gradient.norm()
        is_finite = norm.isfinite()
        clipped = self.gradient * (state.recipe.optimiser.clip_norm / norm).clamp(max=1)
        self.gradient.copy_(clipped.where(is_finite, 0))
        for group in self.param_groups:
            group["lr"].copy_(self.learning_rate * group.get("boost", 1))
        self.found_inf.copy_(~is_finite)
        self.skipped_steps.add_(~is_finite)
        self.consecutive_skips.add_(1).mul_(~is_finite)
        for optimiser in state.optimisers:
            optimiser.step()

        ema_parameters: list[Tensor] = list(state.ema_model.parameters())
        deltas = torch._foreach_sub(list(state.network.parameters()), ema_parameters)
        torch._foreach_mul_(deltas, self.ema_weight * is_finite)
        torch._foreach_add_(ema_parameters, deltas)
        # The EMA model's buffers are the last finite ones.
        for buffer, ema_buffer in zip(self.buffers, state.ema_model.buffers(), strict=True):
            buffer.copy_(ema_buffer.copy_(buffer.where(is_finite & buffer.isfinite(), ema_buffer)))
