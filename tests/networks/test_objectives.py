"""Each loss term of the training objectives, reimplemented in NumPy."""

import numpy as np
import pytest
import torch
from scipy.ndimage import correlate
from scipy.special import expit, logsumexp

from dasl import SVEO
from restorelab.presets import assemble
from tests.networks.reference import (
    assert_close,
    compute_equation_3,
    compute_equation_9,
    relu,
    to_channels_last,
    to_numpy,
)
from tests.support import get_small_architecture
from train.engine.looks import looks_loss
from train.engine.objectives import Criterion, sum_losses
from train.recipe import LossConfig
from train.recipe_files import read_recipe
from train.synthesis.examples import Batch

LABELS = torch.tensor([[1.0, 0, 1, 0, 0], [0, -1, 0, 1, 1], [0, 1, -1, 0, 1]])  # -1: unknown


def charbonnier(difference):
    return np.sqrt(difference**2 + 1e-6).mean()


def compute_laplacian(image):
    taps = np.array([0.05, 0.25, 0.4, 0.25, 0.05])
    kernel = np.outer(taps, taps)[None, None]
    mask = np.zeros(image.shape[2:])
    mask[::2, ::2] = 4
    return image - correlate(
        correlate(image, kernel, mode="nearest") * mask, kernel, mode="nearest"
    )


def log_mse(difference):
    return np.log((difference**2).mean((1, 2, 3)) + 2e-4).mean() / 2


def cross_entropy(logits, labels):
    p = expit(to_numpy(logits))
    labels = to_numpy(labels)
    return -np.where(labels < 0, 0, np.log(np.where(labels == 1, p, 1 - p))).mean()


def make_batch(size):
    image, target = torch.rand(2, 3, 3, size, size)
    return Batch(image, image, target, LABELS, LABELS.relu())


def make_network(preset, **overrides):
    """Build a small network with random SVEOs, since Eq. 3 is 0 at their orthogonal start."""
    network = assemble(get_small_architecture(preset) | overrides)
    for module in network.modules():
        if isinstance(module, SVEO):
            module.mix.weight.data.normal_(0, 0.05)
    return network


def assert_losses(losses, expected):
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=2e-4)
    assert sum_losses(losses.values()).item() == pytest.approx(sum(expected.values()), rel=2e-4)
    assert all(loss.requires_grad for loss in losses.values())


@pytest.mark.parametrize(("preset", "scale"), [("dasl-mprnet", 1), ("dasl", 1 / 8)])
def test_a_backbones_output_is_added_to_the_image(preset, scale):
    network = make_network(preset, steered=False)
    image = torch.rand(1, 3, 16, 16)
    residual = network.backbone(network.make_backbone_input(image, image)).residuals[-1]
    assert_close(network(image), to_channels_last(image) + scale * to_channels_last(residual))


def test_equation_10_with_the_papers_recipe_and_mprnets_own_loss():
    network = make_network("dasl-mprnet")
    batch = make_batch(16)
    weights = read_recipe("dasl-mprnet").loss
    prediction = network.predict(batch.image, batch.image)
    errors = [to_numpy(stage - batch.target) for stage in prediction.stages]
    assert len(errors) == 3
    expected = {
        "pixel": sum(map(charbonnier, errors)),
        "edge": 0.05 * sum(charbonnier(compute_laplacian(error)) for error in errors),
        "orthogonality": 1e-4 * compute_equation_3(network),
        "decomposition": 0.1 * compute_equation_9(prediction.image, batch.target),
        "diagnosis": weights.diagnosis * cross_entropy(prediction.degradation_logits, LABELS),
    }
    assert_losses(Criterion(network, weights, bfloat16=False)(batch, 16, 0.5), expected)


def test_the_bundled_objective_decomposes_only_a_part_of_the_batch():
    network = make_network("dasl")
    batch = make_batch(16)
    weights = LossConfig(
        orthogonality=0.02, decomposition=0.5, decomposed_patches=2, decomposed_side=6
    )
    prediction = network.predict(batch.image, batch.image, batch.amounts)
    expected = {
        "pixel": log_mse(to_numpy(prediction.image - batch.target)),
        "orthogonality": 0.02 * compute_equation_3(network),
        "decomposition": 0.5
        * compute_equation_9(prediction.image[:2, :, :6, :6], batch.target[:2, :, :6, :6]),
        "diagnosis": 0.3 * cross_entropy(prediction.degradation_logits, LABELS),
    }
    assert_losses(Criterion(network, weights, bfloat16=False)(batch, 16, 0.5), expected)


def test_mtair_l1_and_codebook_classification_term():
    network = make_network("mtair", steered=False)
    batch = make_batch(8)
    prediction = network.predict(batch.image, batch.image)
    expected = {
        "pixel": np.abs(to_numpy(prediction.image - batch.target)).mean(),
        "prompts": 0.7
        * np.mean([cross_entropy(x, LABELS) for x in prediction.prompt_logits.values()]),
        "diagnosis": 0.3 * cross_entropy(prediction.degradation_logits, LABELS),
    }
    criterion = Criterion(network, LossConfig(pixel="l1", prompts=0.7), bfloat16=False)
    assert_losses(criterion(batch, 8, 0.5), expected)


@pytest.mark.parametrize(("progress", "weight"), [(0.05, 1), (0.5, 0.1)])
def test_airnets_contrastive_term_is_the_only_one_during_warm_up(progress, weight):
    network = make_network("airnet")
    batch = make_batch(12)
    backbone = network.backbone
    queries = to_numpy(backbone.encoder(batch.image[..., :8, :8]))
    # The key encoder starts as a copy of the encoder.
    keys = to_numpy(backbone.encoder(batch.image[..., 4:, 4:]))
    positive = (queries * keys).sum(1) / 0.07
    negatives = queries @ to_numpy(backbone.contrast.queue).T / 0.07
    info_nce = np.mean(logsumexp(np.column_stack([positive, negatives]), axis=1) - positive)
    losses = Criterion(network, read_recipe("airnet").loss, bfloat16=False)(batch, 8, progress)
    assert losses["contrastive"].item() == pytest.approx(weight * info_nce, rel=1e-3)
    assert ("pixel" in losses) == (progress > 0.1)


def test_scene_stage_terms():
    stage = make_network("dasl-scene")
    batch = make_batch(32)
    stage.settle[-1].bias.data[0] = -5  # Saturates the optical depth's activation.
    labels = LABELS[:, [2, 4]]
    output = stage.predict(batch.image, labels.relu())
    image = batch.image[..., 1::3, 1::3]
    target = batch.target[..., 1::3, 1::3]
    corrected = output.correction.apply(image)
    expected = {
        "pixel": log_mse(to_numpy(corrected - target)),
        "orthogonality": 0.02 * compute_equation_3(stage),
        "looks": 0.4 * looks_loss(image, corrected, target).item(),
        "dying_maps": relu(-4 - to_numpy(output.maps)).mean(),
        "diagnosis": 0.3 * cross_entropy(output.logits, labels),
    }
    assert min(map(abs, expected.values())) > 1e-4
    criterion = Criterion(stage, LossConfig(orthogonality=0.02, looks=0.4), bfloat16=False)
    assert_losses(criterion(batch, 32, 0.5), expected)


@pytest.mark.parametrize(
    ("colour", "expected"),
    [
        ([0.6, 0.5, 0.4], 2 * (np.sqrt(0.02) - 1e-3)),
        ([1.0] * 3, 20 * 0.03),
        ([0.3] * 3, 2 * 0.1),
        ([-0.1] * 3, 10 * 0.1 + 2 * 0.5),
    ],
    ids=["colour cast", "clipped highlights", "dark", "clipped shadows"],
)
def test_the_looks_term_on_flat_colours(colour, expected):
    grey = torch.full((1, 3, 8, 8), 0.5)
    result = torch.tensor(colour).view(1, 3, 1, 1)
    assert_close(looks_loss(grey, result.expand_as(grey), grey), expected)
