"""DASL's two losses."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dasl.operators import SVEO


def orthogonality_loss(model: nn.Module) -> Tensor:
    """Return Eq. 3, the squared off-diagonal terms of W Wᵀ, summed over the SVEOs in `model`."""
    total = next(model.parameters()).new_zeros(())
    for module in model.modules():
        if isinstance(module, SVEO):
            gram = module.get_group_matrices() @ module.get_group_matrices().mT
            total = total + 2 * gram.triu(1).float().square().sum()
    return total


class _PolarDecomposition(torch.autograd.Function):
    """Maps X to its polar factor U Vᵀ and its singular values Σ.

    The separate gradients of U and V divide by σi² - σj², which is zero on flat patches. That of
    their product divides only by σi + σj, to which `epsilon` is added.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
        u, s, vh = torch.linalg.svd(x, full_matrices=False)
        ctx.save_for_backward(u, s, vh)
        ctx.epsilon = epsilon
        return u @ vh, s

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        grad_polar, grad_values = grads
        u, s, vh = ctx.saved_tensors
        inner = u.mT @ grad_polar @ vh.mT
        rotation = (inner - inner.mT) / (s[..., :, None] + s[..., None, :] + ctx.epsilon)
        grad = u @ (rotation + grad_values.diag_embed()) @ vh
        # A rectangular matrix also has a component orthogonal to the span of U or of V.
        if u.shape[-2] > vh.shape[-1]:
            grad += (grad_polar @ vh.mT - u @ inner) / (s[..., None, :] + ctx.epsilon) @ vh
        elif u.shape[-2] < vh.shape[-1]:
            grad += u @ ((u.mT @ grad_polar - inner @ vh) / (s[..., :, None] + ctx.epsilon))
        return grad, None


def decompose_polar(x: Tensor, epsilon: float = 1e-2) -> tuple[Tensor, Tensor]:
    """Return U Vᵀ and Σ of each matrix in `x` (...,M,N), with finite gradients at any rank."""
    return _PolarDecomposition.apply(x, epsilon)


def decomposition_loss(restored: Tensor, clean: Tensor, beta: float = 0.01) -> Tensor:
    """Return Eq. 9 for (B,3,H,W) images, with L1 norms as means. `beta` weights the U Vᵀ term."""
    # The SVD raises on NaN. A diverged step shows in the other losses, and is skipped there.
    vectors, values = decompose_polar(restored.float().nan_to_num(0, 1, 0))
    clean_vectors, clean_values = decompose_polar(clean.float())
    return beta * F.l1_loss(vectors, clean_vectors) + F.l1_loss(values, clean_values)
