"""NumPy references for the papers' equations: layers on (B,H,W,C) arrays, and DASL's losses."""

import numpy as np
import torch
from scipy.linalg import polar, svdvals
from scipy.special import erf, expit

from dasl import SVEO


def to_numpy(tensor):
    return tensor.detach().double().numpy()


def to_channels_last(tensor):
    return to_numpy(tensor).transpose(0, 2, 3, 1)


def randomise_parameters(module):
    """Overwrite every parameter, since an initial 0 or 1 would hide a missing term."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.normal_(0, 0.4)
    return module


def assert_close(tensor, expected):
    actual = to_channels_last(tensor) if tensor.ndim == 4 else to_numpy(tensor)
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=5e-5)


def linear(layer, x):
    """Apply a linear layer or a 1x1 convolution."""
    y = x @ to_numpy(layer.weight.flatten(1)).T
    return y if layer.bias is None else y + to_numpy(layer.bias)


def separable_conv(layers, x):
    height, width = x.shape[1:3]
    padded = np.pad(linear(layers[0], x), [(0, 0), (1, 1), (1, 1), (0, 0)])
    kernel = to_numpy(layers[1].weight)[:, 0]
    return sum(
        padded[:, i : i + height, j : j + width] * kernel[:, i, j] for i, j in np.ndindex(3, 3)
    )


def layer_norm(layer, x):
    normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return normed * to_numpy(layer.weight) + to_numpy(layer.bias)


def relu(x):
    return np.maximum(x, 0)


def silu(x):
    return x * expit(x)


def gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def compute_equation_3(network):
    matrices = [to_numpy(m.mix.weight) for m in network.modules() if isinstance(m, SVEO)]
    return sum(np.linalg.norm(w @ w.T * (1 - np.eye(len(w))), "fro") ** 2 for w in matrices)


def compute_equation_9(restored, clean):
    """U Vᵀ is the orthogonal factor of the polar decomposition. Norms and the sum are means."""
    pairs = zip(*(to_numpy(t.flatten(0, 1)) for t in (restored, clean)), strict=True)
    return np.mean(
        [
            0.01 * np.abs(polar(a)[0] - polar(b)[0]).mean() + np.abs(svdvals(a) - svdvals(b)).mean()
            for a, b in pairs
        ]
    )
