"""The optimisers and their learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from restorelab.models.hardware import has_fast_bfloat16
from train.recipe import OptimiserConfig

MIN_MATRIX_SIZE = 16


def orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of (N, rows, columns) near to 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise_matrices(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = (x.bfloat16() if has_fast_bfloat16(x.device) else x).contiguous()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum (Jordan et al. 2024), scaled to share AdamW's rate.

    PyTorch's own takes no convolution weights, and does not batch matrices of one shape.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})
        self.found_inf: Tensor | float = 0  # As in fused Adam: while it is 1, a step is skipped.

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            learning_rate = group["lr"] * (1 - self.found_inf)
            gradient_weight = (1 - group["momentum"]) * (1 - self.found_inf)
            torch._foreach_mul_(group["params"], 1 - learning_rate * group["weight_decay"])
            by_shape = defaultdict(list)
            for weight in group["params"]:
                by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                gradient = torch.stack([_view_as_matrix(weight.grad) for weight in weights])
                state = self.state[weights[0]]
                if not state:
                    state["momentum"] = torch.zeros_like(gradient)
                state["momentum"].lerp_(gradient, gradient_weight)
                updates = orthogonalise_matrices(
                    gradient.lerp_(state["momentum"], group["momentum"])
                )
                step_size = learning_rate * 0.2 * max(gradient.shape[1:]) ** 0.5
                rows = [weight.movedim(1, -1) for weight in weights]
                updates = (step_size * updates.float()).reshape(-1, *rows[0].shape).contiguous()
                torch._foreach_sub_(rows, updates.unbind())


def _view_as_matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).flatten(1)  # No copy for channels-last weights.


def make_optimisers(network: nn.Module, config: OptimiserConfig) -> list[torch.optim.Optimizer]:
    """Return the papers' Adam; or Muon for the hidden weight matrices and AdamW for the rest.

    Checkpoints store optimiser state by position, so the order of the parameters must not change.
    """
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if config.kind == "adam":
        decay = config.weight_decay
        return [torch.optim.Adam(trainable, config.rate, weight_decay=decay, fused=True)]
    matrices = [
        module.weight
        for module in network.modules()
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear)
        and module.weight.requires_grad
        and min(_view_as_matrix(module.weight).shape) >= MIN_MATRIX_SIZE
    ]
    # Amounts move the prompts' weights little, so the codebooks need a higher learning rate.
    codebooks = [
        parameter
        for name, parameter in network.named_parameters()
        if config.codebook_boost != 1 and name.endswith(("channel_codebooks", ".codebooks"))
    ]
    assigned = {*matrices, *codebooks}
    others = [parameter for parameter in trainable if parameter not in assigned]
    adam = torch.optim.AdamW(others, config.rate, (0.9, 0.99), weight_decay=0, fused=True)
    if codebooks:
        adam.add_param_group({"params": codebooks, "boost": config.codebook_boost})
    return [Muon(matrices, config.rate, config.weight_decay), adam] if matrices else [adam]


def get_learning_rate(progress: float, config: OptimiserConfig) -> float:
    """Return the rate at `progress` in 0..1: a warm-up, a plateau, then a decay to zero."""
    warm_up_factor = (progress + 1e-4) / (config.warm_up + 1e-4)
    decay_factor = min((1 - progress) / max(1 - config.decay_from, 1e-9), 1)
    if config.decay == "cosine":
        decay_factor = math.sin(decay_factor * math.pi / 2) ** 2
    return config.rate * min(warm_up_factor, decay_factor)
