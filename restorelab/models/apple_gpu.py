"""Checks an Apple GPU against the CPU, since its correct operations vary with the release."""

import functools
import warnings

import torch
from torch import Tensor

from restorelab.models.restorer import Restorer
from restorelab.names import BUNDLED_MODELS
from restorelab.presets import build

IMAGE_SIZE = (168, 36)  # It needs padding, and more than one of the SVAO's windows.
AMOUNTS = [[1, 0.5, 0, 1, 0]]
MAX_RELATIVE_ERROR = 1e-3


@functools.cache
def matches_cpu(device: torch.device) -> bool:
    """Return whether both bundled architectures give the CPU's results on `device`, or warn."""
    try:
        errors = torch.cat([_compute_relative_errors(preset, device) for preset in BUNDLED_MODELS])
        if errors.max() <= MAX_RELATIVE_ERROR:
            return True
        reason = "its result differs from the CPU's"
    except Exception as error:  # A missing operation can raise nearly anything.
        reason = repr(error)
    warnings.warn(f"Using the CPU in place of {device}: {reason}.", stacklevel=2)
    return False


@torch.no_grad()
def _compute_relative_errors(preset: str, device: torch.device) -> Tensor:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = build(preset).eval()
        image = torch.rand(1, 3, *IMAGE_SIZE)
    assert isinstance(network, Restorer)
    expected = _run_network(network, image)
    actual = _run_network(network, image.to(device))
    pairs = zip(actual, expected, strict=True)
    return torch.stack([(x.cpu() - reference).norm() / reference.norm() for x, reference in pairs])


def _run_network(network: Restorer, image: Tensor) -> tuple[Tensor, ...]:
    network.to(image.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    features, logits = network.encode(image, image)
    output = network.unet.decode(features, image.new_tensor(AMOUNTS))
    # In an untrained network, a wrong latent hardly shows in the residual.
    return logits, output.latent, output.residuals[-1]
