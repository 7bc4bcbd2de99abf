import functools

import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st

import restorelab
from dasl import SVAO, SVEO
from mtair import prompt_weights
from restorelab.names import SCENE_INDICES
from restorelab.presets import PRESETS, assemble
from tests.support import ROOT, get_small_architecture
from train.engine.objectives import Criterion, sum_losses
from train.engine.optimiser import make_optimisers
from train.recipe import LossConfig, OptimiserConfig
from train.synthesis.examples import Batch

# A deformable 3x3 and its 27 offset and mask maps, four 1x1s, and a 3x3.
GUIDED_UNIT_PARAMETERS = 9 * 64 * 64 + (9 * 128 + 1) * 27 + 4 * 64 * 64 + (9 * 64 + 1) * 64
# AirNet, with 25 SVEOs in place of such units, and one SVAO.
DASL_AIRNET_PARAMETERS = 8_930_313 + 25 * (256 * 256 - GUIDED_UNIT_PARAMETERS) + 2 * 64 * 64


@functools.cache
def get_small_network(preset):
    return assemble(get_small_architecture(preset)).eval()


def assert_keeps_shape_and_range(network, image):
    with torch.no_grad():
        restored = network(image)
    assert restored.shape == image.shape
    assert 0 <= restored.min() <= restored.max() <= 1


@pytest.mark.parametrize("preset", PRESETS)
@given(height=st.integers(1, 40), width=st.integers(1, 40))
@example(height=1, width=1)
def test_any_size_maps_to_the_same_shape_and_range(preset, height, width):
    assert_keeps_shape_and_range(get_small_network(preset), torch.rand(2, 3, height, width))


@pytest.mark.parametrize(
    ("preset", "min_count", "max_count"),
    [
        ("mtair", 1e6, 4e6),
        ("dasl", 1e6, 4e6),
        ("mtair-paper", 28e6, 29e6),
        ("mprnet", 15_741_025, 15_741_025),
        ("dgunet", 0.99 * 17_331_512, 17_331_512),
        ("airnet", 8_930_313, 8_930_313),
        ("dasl-mprnet", 14.8e6, 15.2e6),
        ("dasl-dgunet", 16.9e6, 17.1e6),
        ("dasl-airnet", DASL_AIRNET_PARAMETERS, DASL_AIRNET_PARAMETERS),
    ],
)
def test_presets_have_their_documented_sizes_and_run(preset, min_count, max_count):
    network = restorelab.build(preset).eval()
    parameter_count = sum(p.numel() for p in network.backbone.parameters())
    assert min_count <= parameter_count <= max_count
    assert f"| `{preset}` | {parameter_count:,} |" in (ROOT / "docs/papers.md").read_text("utf-8")
    operators = {type(module) for module in network.modules()} & {SVEO, SVAO}
    assert len(operators) == (2 if preset.startswith("dasl") else 0)
    assert_keeps_shape_and_range(network, torch.zeros(1, 3, 1, 1))


@pytest.mark.parametrize("preset", PRESETS)
def test_every_parameter_gets_a_gradient_and_one_batch_can_be_fitted(preset):
    network = assemble(get_small_architecture(preset))
    size = 96 if "scene" in preset else 32
    target = F.interpolate(torch.rand(2, 3, 4, 4), (size, size), mode="bilinear")
    image = 0.6 * target + 0.3
    labels = torch.tensor([[0.0, 0, 1, 0, 1], [0, 0, 1, 0, 0]])
    batch = Batch(image, image, target, labels, labels)
    losses = LossConfig(
        orthogonality=1e-4, decomposition=0.1, contrastive=0.01 * ("airnet" in preset)
    )
    criterion = Criterion(network, losses)
    optimisers = make_optimisers(network, OptimiserConfig(rate=3e-3))

    def run_step():
        """Return the names of the parameters whose gradient is not zero."""
        sum_losses(criterion(batch, size, 0).values()).backward()
        names = {name for name, p in parameters.items() if p.grad.any()}
        for optimiser in optimisers:
            optimiser.step()
        network.zero_grad()
        return names

    parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
    assert set().union(*(run_step() for _ in range(40))) == parameters.keys()
    if preset.endswith("-scene"):  # Their preset applies a whole correction only at 95%.
        for _ in range(80):
            run_step()
        torch.testing.assert_close(network.predict(image).amounts, labels[:, SCENE_INDICES])
    assert F.mse_loss(network(image), target) < F.mse_loss(image, target) / 2


def test_a_paper_networks_classifier_does_not_train_its_backbone():
    network = assemble(get_small_architecture("mprnet"))
    image = torch.rand(1, 3, 8, 8)
    network.predict(image, image).degradation_logits.sum().backward()
    assert all(p.grad is None for p in network.backbone.parameters())


def test_an_unknown_preset_is_named():
    with pytest.raises(restorelab.ModelError, match="'unet'"):
        restorelab.build("unet")


def test_prompt_weights_stay_within_their_bounds():
    weights = prompt_weights(torch.randn(500, 5) * 30)
    torch.testing.assert_close(weights.sum(1), torch.ones(500))
    assert weights.min().item() == pytest.approx(0.084, abs=1e-3)
    assert weights.max().item() == pytest.approx(0.405, abs=1e-3)
