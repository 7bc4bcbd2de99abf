import pytest
import torch
from torch.nn.functional import normalize

from dasl import SVAO, SVEO, decomposition_loss, orthogonality_loss
from dasl.airnet import DeformableConv
from dasl.blocks import CAB
from dasl.contrast import MomentumContrast
from dasl.losses import decompose_polar
from restorelab.presets import assemble
from tests.support import get_small_architecture

PATCHES = {
    "black": lambda: torch.zeros(2, 3, 16, 24),
    "flat": lambda: torch.full((2, 3, 24, 16), 0.4),
    "clipped": lambda: (torch.randn(2, 3, 16, 16) + 3).clamp(0, 1),
    "low rank": lambda: torch.rand(2, 3, 16, 1) * torch.rand(2, 3, 1, 16),
}


@pytest.mark.parametrize("patch_name", PATCHES)
@pytest.mark.parametrize("same_as_clean", [True, False])
def test_decomposition_loss_has_finite_gradients(patch_name, same_as_clean):
    image = PATCHES[patch_name]().requires_grad_()
    loss = decomposition_loss(image, image.detach() if same_as_clean else torch.rand_like(image))
    loss.backward()
    assert (loss.item() == 0) == same_as_clean
    assert image.grad.abs().max() < 1


def test_sveo_is_unshuffle_convolution_shuffle():
    sveo = SVEO(3)
    x = torch.randn(2, 3, 4, 6)
    # pixel_unshuffle orders channels (c, y, x), and the operator (y, x, c).
    weight = sveo.mix.weight.view(4, 3, 4, 3).permute(1, 0, 3, 2).reshape(12, 12, 1, 1)
    expected = torch.pixel_shuffle(torch.conv2d(torch.pixel_unshuffle(x, 2), weight), 2)
    torch.testing.assert_close(sveo(x), expected)


def test_orthogonal_sveo_preserves_singular_values_and_has_zero_loss():
    sveo = SVEO(3)
    x = torch.randn(1, 3, 8, 8)
    before, after = (
        torch.linalg.svdvals(torch.pixel_unshuffle(t, 2).flatten(2)) for t in (x, sveo(x))
    )
    torch.testing.assert_close(before, after)
    assert orthogonality_loss(sveo) < 1e-9
    sveo.mix.weight.data = torch.ones(12, 12)
    assert orthogonality_loss(sveo) == 12 * 11 * 12**2


@pytest.mark.parametrize("size", [(6, 8), (5, 7), (1, 1)])
def test_svao_preserves_the_phase(size):
    x = torch.randn(1, 16, *size)
    ratio = torch.fft.rfft2(SVAO(16)(x)) / torch.fft.rfft2(x)
    assert ratio.imag.abs().max() < 1e-3
    assert ratio.real.min() > -1e-4
    assert ratio.real.std() > 0.01


@pytest.mark.parametrize("shape", [(6, 6), (7, 4), (1, 5)])
def test_theorem_1_orthogonal_factors_preserve_singular_values(shape):
    x = torch.randn(shape, dtype=torch.float64)
    p, q = (torch.linalg.qr(torch.randn(n, n, dtype=torch.float64)).Q for n in shape)
    for product in (p @ x, x @ q, p @ x @ q):
        torch.testing.assert_close(decompose_polar(product)[1], decompose_polar(x)[1])
    torch.testing.assert_close(decompose_polar(p @ x @ q)[0], p @ decompose_polar(x)[0] @ q)


@pytest.mark.parametrize("ratio", [1, 2, 4])
def test_grouped_sveo_is_orthogonal_and_accepts_any_size(ratio):
    sveo = SVEO(6, ratio, groups=2)
    x = torch.randn(1, 6, 8, 8)
    torch.testing.assert_close(sveo(x).norm(), x.norm())
    assert orthogonality_loss(sveo) < 1e-9
    assert sveo(x[..., :5, :3]).shape == (1, 6, 5, 3)


def test_local_gates_ignore_distant_pixels():
    x = torch.randn(1, 8, 64, 9)
    changed = torch.cat([x[:, :, :40], x[:, :, 40:] + 3], 2)
    for spacing, expected in ((8, True), (0, False)):
        block = CAB(8, torch.nn.Identity(), bias=True, spacing=spacing)
        assert torch.allclose(block(x)[:, :, :16], block(changed)[:, :, :16]) == expected


@pytest.mark.parametrize("spacing", [1, 3, 8])
@pytest.mark.parametrize("size", [(1, 1), (16, 24), (21, 5)])
def test_local_gates_are_interpolated_from_triangular_means(spacing, size):
    def make_triangular_weights(length, radius):
        position = (torch.arange(length) + 0.5) / spacing - 0.5
        return (radius - (torch.arange(-(-length // spacing))[:, None] - position).abs()).relu()

    block = CAB(8, torch.nn.Identity(), bias=True, spacing=spacing)
    x = torch.randn(2, 8, *size)
    pool = [normalize(make_triangular_weights(length, 2), p=1, dim=1) for length in size]
    upsample = [normalize(make_triangular_weights(length, 1), p=1, dim=0) for length in size]
    gates = block.gate(torch.einsum("bchw,ih,jw->bijc", x, *pool))
    torch.testing.assert_close(block(x), x + x * torch.einsum("bijc,ih,jw->bchw", gates, *upsample))


def test_deformable_convolution_offsets_and_modulates_its_taps():
    deformable = DeformableConv(2)
    x = torch.randn(1, 2, 6, 7)
    with torch.no_grad():
        deformable.steer.weight.zero_()
        deformable.steer.bias.copy_(torch.tensor([1.0, -2, 0]).repeat(9))  # dy, dx, logit
    plain = torch.conv2d(x, deformable.taps.weight, padding=3)
    torch.testing.assert_close(deformable(x, x), plain[..., 3:9, :7] / 2)


def test_momentum_contrast_enqueues_its_keys_and_averages_the_encoder():
    encoder = torch.nn.Linear(4, 4)
    views = torch.randn(3, 4)
    contrast = MomentumContrast(encoder, 4)
    keys = encoder(views).detach()
    bias = encoder.bias.detach().clone()
    assert contrast(encoder, keys, views) < contrast(encoder, -keys, views)
    torch.testing.assert_close(contrast.queue[:6], keys.repeat(2, 1))
    encoder.bias.data += 1
    contrast(encoder, keys, views)
    torch.testing.assert_close(contrast.key_encoder.bias, bias + 0.001)


@pytest.mark.parametrize("preset", ["mprnet", "dgunet"])
def test_output_is_independent_of_grad_mode_and_batch_size(preset):
    network = assemble(get_small_architecture(preset)).eval()
    image = torch.rand(2, 3, 16, 24)
    with torch.no_grad():
        no_grad_output = network(image)
    torch.testing.assert_close(no_grad_output, network(image))
    torch.testing.assert_close(no_grad_output[1:], network(image[1:]), atol=1e-4, rtol=0)


def test_windowed_svao_equals_the_global_one_within_each_window():
    plain = SVAO(4)
    x = torch.randn(2, 4, 23, 9)
    windowed = SVAO(4, window=10)
    windowed.load_state_dict(plain.state_dict())
    torch.testing.assert_close(windowed(x)[:, :, :8], plain(x[:, :, :10])[:, :, :8])
    torch.testing.assert_close(windowed(x)[:, :, 18:], plain(x[:, :, 13:])[:, :, 5:])
