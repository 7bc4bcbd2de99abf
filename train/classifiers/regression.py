"""Fits one degradation's logistic regression, then calibrates it and chooses its bounds."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_ITERATIONS = 120
CALIBRATION_L2 = 2e-4  # Keeps the slope finite if the validation photos are separable.
ROUNDING_MARGIN = 1e-3
MIN_LOWER_BOUND = -1.0  # Nothing counts as found under a probability of 27%.
MIN_UPPER_BOUND = 1.8  # No amount reaches 1 under a probability of 86%.


class Regression(NamedTuple):
    weight: Tensor  # (F,)
    bias: Tensor  # ()

    def compute_logits(self, features: Tensor) -> Tensor:
        return features @ self.weight + self.bias


def fit_regression(
    features: Tensor,
    labels: Tensor,
    l2: float,
    differences: Tensor | None = None,
    weights: Tensor | None = None,
) -> Regression:
    """Minimise the cross-entropy of (N,) `labels`, 0 or 1. Both classes weigh the same in all.

    `l2` applies to the weights of the standardised (N,F) `features`. The logit's mean squared
    response to the (M,F) `differences` is penalised too. `weights` (N,) are relative,
    within a class.
    """
    std, mean = torch.std_mean(features, 0)
    std = std + 1e-6
    standardised = (features - mean) / std
    weights = torch.ones_like(labels) if weights is None else weights
    sample_weights = weights / torch.where(labels > 0, weights @ labels, weights @ (1 - labels)) / 2
    weight = torch.zeros(features.shape[1], requires_grad=True)
    bias = torch.zeros((), requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weight, bias], max_iter=MAX_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        optimiser.zero_grad()
        logits = standardised @ weight + bias
        loss = F.binary_cross_entropy_with_logits(logits, labels, sample_weights, reduction="sum")
        loss = loss + l2 * weight.square().sum()
        if differences is not None and len(differences):
            loss = loss + (differences @ (weight / std)).square().mean()
        loss.backward()
        return loss

    optimiser.step(compute_loss)
    unscaled = weight.detach() / std
    return Regression(unscaled, bias.detach() - mean @ unscaled)


def calibrate_regression(regression: Regression, features: Tensor, labels: Tensor) -> Regression:
    """Rescale and shift the logit to fit held-out `labels` (Platt scaling), at equal priors."""
    logits = regression.compute_logits(features)[:, None]
    scale, offset = fit_regression(logits, labels, CALIBRATION_L2)
    return Regression(scale * regression.weight, scale[0] * regression.bias + offset)


def choose_bounds(negative_logits: Tensor, false_positive_rate: float, ramp_width: float) -> Tensor:
    """Return the (2,) logits at which the amount is 0 and 1. At most `false_positive_rate` of the
    `negative_logits` exceed the first."""
    quantile = negative_logits.quantile(1 - false_positive_rate, interpolation="higher")
    lower = (quantile + ROUNDING_MARGIN).clamp(min=MIN_LOWER_BOUND)
    return torch.stack([lower, (lower + ramp_width).clamp(min=MIN_UPPER_BOUND)])
