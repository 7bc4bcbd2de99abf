"""DASL's operators and losses, reimplemented in NumPy."""

import numpy as np
import pytest
import torch
from torch import nn

from dasl import DASL, SVAO, SVEO, decomposition_loss, orthogonality_loss
from dasl.blocks import OperatorConfig
from dasl.losses import decompose_polar
from tests.networks.reference import (
    assert_close,
    compute_equation_3,
    compute_equation_9,
    linear,
    randomise_parameters,
    relu,
    to_channels_last,
    to_numpy,
)


def test_equation_3_orthogonality_over_every_sveo():
    network = randomise_parameters(nn.Sequential(SVEO(2), nn.Conv2d(2, 3, 1), SVEO(3, ratio=1)))
    assert_close(orthogonality_loss(network), compute_equation_3(network))


def test_equation_3_leaves_row_norms_unconstrained():
    sveo = SVEO(2, ratio=1)
    sveo.mix.weight.data = torch.tensor([[3.0, 4], [-8, 6]])
    assert orthogonality_loss(sveo) == 0


@pytest.mark.parametrize("ratio", [1, 2, 3])
def test_figure_3_the_sveo_multiplies_each_cell_by_one_matrix(ratio):
    sveo = randomise_parameters(SVEO(2, ratio))
    x = torch.randn(2, 2, 6, 12)
    expected = to_channels_last(x).copy()
    for image, i, j in np.ndindex(2, 6 // ratio, 12 // ratio):
        cell = expected[image, i * ratio : (i + 1) * ratio, j * ratio : (j + 1) * ratio]
        cell[:] = (to_numpy(sveo.mix.weight) @ cell.ravel()).reshape(cell.shape)
    assert_close(sveo(x), expected)


@pytest.mark.parametrize(("height", "width"), [(4, 6), (5, 3)])
def test_equations_5_to_8_the_svao_changes_only_the_fourier_amplitudes(height, width):
    svao = randomise_parameters(SVAO(4))
    x = torch.randn(2, 4, height, width)
    u, v, m, n = np.ogrid[:height, :width, :height, :width]
    basis = np.exp(2j * np.pi * (u * m / height + v * n / width))
    g = np.einsum("bmnc,uvmn->buvc", to_channels_last(x), basis.conj())
    amplitude = np.abs(linear(svao.amplitude[2], relu(linear(svao.amplitude[0], np.abs(g)))))
    changed = amplitude * np.exp(1j * np.angle(g))
    assert_close(svao(x), np.einsum("buvc,uvmn->bmnc", changed, basis).real / (height * width))


def test_the_operators_are_added_to_the_features_where_they_replace_a_block():
    operators = OperatorConfig(["sveo", "svao"], 2)
    x = torch.randn(1, 4, 4, 4)
    for block in (operators.make_sveo_block(4), operators.make_svao_block(4)):
        assert_close(block(x), to_channels_last(x) + to_channels_last(block[0](x)))
    network = DASL(3, [4, 8], [2, 1])
    image = torch.rand(1, 3, 4, 4)
    downsampled = network.downs[0](network.encoders[0](network.stem(image)))
    assert_close(
        network(image).latent,
        to_channels_last(network.bottleneck(downsampled + network.svao(downsampled))),
    )


def test_an_sveo_is_in_every_second_block_above_the_bottleneck():
    network = DASL(3, [4, 8], [3, 2])
    for level, expected in [
        (network.encoders[0], [False, True, False]),
        (network.decoders[0], [False, True, False]),
        (network.bottleneck, [False, False]),
    ]:
        assert [isinstance(block.body[-1], SVEO) for block in level] == expected


@pytest.mark.parametrize("size", [(5, 5), (4, 7), (7, 4)])
def test_equation_9_decomposition(size):
    restored, clean = torch.rand(2, 2, 3, *size)
    assert_close(decomposition_loss(restored, clean), compute_equation_9(restored, clean))


def test_equation_9_separates_vectors_from_values():
    """Swapping two rows changes only U Vᵀ, by 1 in each entry. A gain changes only Σ."""
    clean = torch.tensor([[2.0, 0], [0, 1]]).expand(1, 3, 2, 2)
    assert decomposition_loss(clean.flip(2), clean).item() == pytest.approx(0.01)
    assert decomposition_loss(2 * clean, clean).item() == pytest.approx(1.5)


@pytest.mark.parametrize("shape", [(5, 5), (7, 4), (4, 7)])
def test_decomposition_gradient_is_exact_without_damping(shape):
    matrices = torch.randn(2, *shape, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: decompose_polar(x, epsilon=0), matrices)
