import sys
import types

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from mtair import choose_scan, four_way_scan
from mtair.scan import dispatch
from tests.support import DEVICE

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def reset_kernel_selection(monkeypatch):
    monkeypatch.setattr(dispatch, "_selected_kernels", {})
    monkeypatch.delenv(dispatch.KERNEL_ENV_VAR, raising=False)


def reference_scan(u, delta, a, b, c):
    """Compute the scan by its definition, one pixel at a time."""
    height, width = u.shape[1:3]
    rows = [(y, x) for y in range(height) for x in range(width)]
    columns = [(y, x) for x in range(width) for y in range(height)]
    out = dict.fromkeys(rows, 0)
    for k, order in enumerate([rows, columns, rows[::-1], columns[::-1]]):
        state = 0
        for y, x in order:
            dt = delta[:, y, x, k, None]
            state = (dt * a[k]).exp() * state + dt * u[:, y, x, None] * b[:, y, x, k, :, None]
            out[y, x] = out[y, x] + (state * c[:, y, x, k, :, None]).sum(1)
    return torch.stack([out[pixel] for pixel in rows], 1).view(u.shape)


def make_operands(batch_size, height, width, channels, states, delta_scale=1.0):
    torch.manual_seed(0)
    prefix = batch_size, height, width
    return [
        torch.randn(*prefix, channels),
        torch.rand(*prefix, 4, channels) * delta_scale,
        -torch.rand(4, states, channels) * 4,
        torch.randn(*prefix, 4, states),
        torch.randn(*prefix, 4, states),
    ]


def compute_output_and_gradients(scan, tensors, *to_args):
    tensors = [t.to(*to_args).detach().requires_grad_() for t in tensors]
    y = scan(*tensors)
    weights = torch.linspace(-1, 2, y.numel()).view(y.shape).to(y)
    return [y, *torch.autograd.grad((y * weights).sum(), tensors)]


def assert_matches_the_recurrence(shape, delta_scale, device):
    tensors = make_operands(*shape, delta_scale)
    expected = compute_output_and_gradients(reference_scan, tensors, torch.float64)
    results = compute_output_and_gradients(four_way_scan, tensors, device)
    for actual, reference in zip(results, expected, strict=True):
        tolerance = 1e-4 * reference.abs().max().item() + 1e-6
        torch.testing.assert_close(actual.double().cpu(), reference, atol=tolerance, rtol=0)


@pytest.mark.parametrize(("kernel", "device"), [("numba", CPU), ("torch", DEVICE)])
@given(
    shape=st.tuples(*(st.integers(1, max_size) for max_size in (2, 9, 9, 40, 5))),
    delta_scale=st.sampled_from([0.01, 1.0, 100.0]),
)
@example(shape=(1, 1, 1, 1, 1), delta_scale=1.0)
@example(shape=(1, 8, 8, 16, 16), delta_scale=0.01)
@example(shape=(1, 1, 129, 67, 2), delta_scale=0.01)
def test_scan_and_its_gradients_match_the_float64_recurrence(kernel, device, shape, delta_scale):
    assert choose_scan(device, kernel) == kernel
    assert_matches_the_recurrence(shape, delta_scale, device)


@pytest.mark.parametrize(
    ("shape", "delta_scale"),
    [((1, 5, 13, 3, 3), 0.01), ((2, 3, 2, 35, 8), 1.0), ((1, 1, 1, 2, 2), 100.0)],
)
def test_triton_kernel_matches_the_float64_recurrence(shape, delta_scale):
    """Without a GPU, this runs in Triton's interpreter."""
    pytest.importorskip("triton")
    assert choose_scan(DEVICE, "triton") == "triton"
    assert_matches_the_recurrence(shape, delta_scale, DEVICE)


def mock_mamba(monkeypatch, selective_scan_fn):
    interface = types.SimpleNamespace(selective_scan_fn=selective_scan_fn)
    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", interface)
    monkeypatch.setitem(sys.modules, "mtair.scan.mamba_backend", None)
    monkeypatch.delitem(sys.modules, "mtair.scan.mamba_backend")
    monkeypatch.setitem(dispatch.PREFERRED_KERNELS, "cpu", ("mamba", "numba"))


def mock_selective_scan(u, delta, a, b, c):
    """u, delta (batch, dim, L); a (dim, N); b, c (batch, groups, N, L); groups divides dim."""
    batch, dim, length = u.shape
    assert (delta.shape, a.shape) == (u.shape, (dim, b.shape[2]))
    assert b.shape == c.shape == (batch, 4, a.shape[1], length)
    assert all(t.stride(-1) == 1 for t in (u, delta, b, c))
    b, c = (t.repeat_interleave(dim // 4, 1) for t in (b, c))
    state = 0
    outputs = []
    for t in range(length):
        dt = delta[..., t, None]
        state = (dt * a).exp() * state + dt * u[..., t, None] * b[..., t]
        outputs.append((state * c[..., t]).sum(-1))
    return torch.stack(outputs, -1)


def test_the_mamba_adapter_follows_the_documented_contract(monkeypatch):
    mock_mamba(monkeypatch, mock_selective_scan)
    assert choose_scan(CPU) == "mamba"
    assert_matches_the_recurrence((2, 3, 5, 6, 4), 1.0, CPU)


@pytest.mark.parametrize("broken", [lambda *operands: 1 / 0, lambda u, *others: u])
def test_broken_kernel_is_skipped_unless_requested(monkeypatch, broken):
    mock_mamba(monkeypatch, broken)
    assert choose_scan(CPU) == "numba"
    monkeypatch.setenv("MTAIR_SCAN", "mamba")
    dispatch._selected_kernels.clear()
    with pytest.raises(dispatch.ScanError, match="mamba scan does not work"):
        choose_scan(CPU)


def test_unknown_kernel_raises_with_its_name():
    with pytest.raises(dispatch.ScanError, match="'fast'"):
        choose_scan(CPU, "fast")


@pytest.mark.parametrize("direction", range(4))
def test_each_direction_is_causal(direction):
    u, delta, a, b, c = make_operands(1, 3, 4, 2, 2, delta_scale=0.1)
    c = c * (torch.arange(4) == direction)[:, None]
    perturbed = u.clone()
    perturbed[0, 1, 2] += 1
    changed = (four_way_scan(perturbed, delta, a, b, c) != four_way_scan(u, delta, a, b, c)).any(
        -1
    )[0]
    order = torch.arange(12).view(3, 4) if direction % 2 == 0 else torch.arange(12).view(4, 3).T
    order = order if direction < 2 else -order
    assert torch.equal(changed, order >= order[1, 2])


@pytest.mark.parametrize("grad_enabled", [False, True])
@pytest.mark.parametrize(("mean", "std"), [(0, 3), (-12, 1), (0, 200)])
def test_scan_applies_softplus_to_delta(grad_enabled, mean, std):
    u, delta, a, b, c = make_operands(2, 3, 5, 20, 3)
    raw_delta = mean + std * torch.randn_like(delta)
    expected = reference_scan(u, torch.nn.functional.softplus(raw_delta), a, b, c)
    with torch.set_grad_enabled(grad_enabled):
        y = four_way_scan(u, raw_delta.requires_grad_(grad_enabled), a, b, c, softplus=True)
    assert y.requires_grad == grad_enabled
    torch.testing.assert_close(y, expected, rtol=0, atol=2e-5 * expected.abs().max().item())
