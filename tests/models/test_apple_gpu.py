"""The selection of an Apple GPU, with a second CPU device as its mock."""

import pytest
import torch

from dasl import SVAO
from mtair.blocks import VisionStateSpace
from restorelab.models import apple_gpu, hardware
from restorelab.presets import assemble
from tests.support import get_small_architecture

MOCK_GPU = torch.device("cpu", 1)


@pytest.fixture(autouse=True)
def mock_apple_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(hardware, "APPLE_GPU", MOCK_GPU)
    monkeypatch.setattr(apple_gpu, "build", lambda preset: assemble(get_small_architecture(preset)))
    monkeypatch.delenv("RESTORELAB_APPLE_GPU", raising=False)
    yield
    apple_gpu.matches_cpu.cache_clear()


def test_a_correct_gpu_is_used_for_inference_unless_disabled_and_never_for_training(monkeypatch):
    rng_state = torch.get_rng_state()
    assert hardware.get_inference_device() == MOCK_GPU
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert hardware.get_training_device() == torch.device("cpu")
    monkeypatch.setenv("RESTORELAB_APPLE_GPU", "0")
    assert hardware.get_inference_device() == torch.device("cpu")


def raise_not_implemented(result):
    raise NotImplementedError("no such kernel")


@pytest.mark.parametrize(
    ("module", "corrupt", "reason"),
    [
        (SVAO, lambda result: result.flip(2), "differs"),
        (VisionStateSpace, lambda result: result.flip(2), "differs"),
        (SVAO, lambda result: result * torch.nan, "differs"),
        (SVAO, raise_not_implemented, "no such kernel"),
    ],
)
def test_a_gpu_with_one_incorrect_module_is_rejected(module, corrupt, reason, monkeypatch):
    original_forward = module.forward
    run_on_cpu = set()

    def forward(self, x):
        if self in run_on_cpu:
            return corrupt(original_forward(self, x))
        run_on_cpu.add(self)
        return original_forward(self, x)

    monkeypatch.setattr(module, "forward", forward)
    with pytest.warns(UserWarning, match=f"Using the CPU.*{reason}"):
        assert hardware.get_inference_device() == torch.device("cpu")
