import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mtair import prompt_weights
from mtair.prompts import amounts_to_logits
from restorelab.models.attribution import get_paper_name
from restorelab.models.factory import build_network
from restorelab.models.guided_correction import (
    GLOBAL_PARAMETER_COUNT,
    WHITE_POINT,
    GuidedCorrection,
    apply_gain,
)
from restorelab.models.steering import AUTO, compute_amounts, make_detail_condition
from restorelab.presets import PRESETS, assemble
from tests.support import get_small_architecture
from train.engine.looks import looks_loss
from train.recipe_files import read_recipe

SCENE_PRESETS = [preset for preset in PRESETS if "scene" in preset]


@pytest.mark.parametrize("preset", SCENE_PRESETS)
def test_a_corrected_crop_matches_the_whole_image_and_amount_zero_is_identity(preset):
    stage = assemble(get_small_architecture(preset)).eval()
    image = torch.rand(1, 3, 70, 50)
    thumbnail = torch.rand(1, 3, 96, 96)
    on, off = (stage.predict(thumbnail, torch.full((1, 2), a)).correction for a in (1.0, 1e-8))
    crop = on.apply(image[..., 20:45, 8:], (70, 50), (20, 8))
    torch.testing.assert_close(crop, on.apply(image)[..., 20:45, 8:])
    assert not torch.allclose(on.apply(image), image, atol=0.01)
    torch.testing.assert_close(off.apply(image), image)


@given(gain=st.floats(1, 150))
def test_apply_gain_is_monotonic_and_does_not_clip(gain):
    tones = torch.linspace(0, 1, 256, dtype=torch.float64)
    brightened = apply_gain(tones, torch.tensor(gain, dtype=torch.float64))
    assert (brightened.diff() > 0).all()
    assert (brightened >= tones - 1e-9).all()
    assert (brightened <= tones.clamp(min=WHITE_POINT) + 1e-9).all()
    assert apply_gain(torch.tensor(1e-5), torch.tensor(gain)) == pytest.approx(
        1e-5 * gain, rel=1e-3
    )


def test_a_coarse_map_follows_an_edge_at_full_size():
    """A dark half is brightened beside a bright one. A smooth map would leave halos."""
    photo = torch.full((1, 3, 64, 512), 0.6)
    photo[..., :256] = 0.03
    means = photo[..., ::8, ::32]
    maps = torch.full((1, 2, 8, 16), -20.0)
    maps[:, 1, :, :8] = 0.3
    correction = GuidedCorrection.from_outputs(
        means,
        maps,
        0 * maps[:, :1],
        torch.zeros(1, GLOBAL_PARAMETER_COUNT),
        torch.tensor([[0.0, 1]]),
    )
    dark, bright = correction.apply(photo)[0, 0, 0].chunk(2)
    assert dark.min() > 0.95 * dark.max() > 0.14
    assert bright.max() < 0.62


@pytest.mark.parametrize(
    ("preset", "variants", "paper"),
    [
        ("mtair-scene", [], "MTAIR"),
        ("dasl-scene", [], "DASL"),
        ("mtair-scene", ["plain"], None),
        ("dasl-scene", ["plain"], None),
        ("scene", [], None),
        ("mtair", ["no-scan"], None),
        ("dasl", [], "DASL"),
    ],
)
def test_only_a_papers_own_network_is_credited_to_it(preset, variants, paper):
    with torch.device("meta"):
        assert (
            get_paper_name(build_network(read_recipe(preset, variants=variants).network_config))
            == paper
        )


def test_automatic_amounts_rise_linearly_and_overrides_replace_them():
    logits = torch.tensor([[0.4, 0.6, 0.9, 0.9, 0.1]]).logit()
    amounts = compute_amounts(logits, torch.tensor([[AUTO, AUTO, AUTO, 0, 1.5]]), (0.5, 0.7))
    torch.testing.assert_close(amounts, torch.tensor([[0, 0.5, 1, 0, 1.5]]))


@pytest.mark.parametrize("index", range(5))
def test_each_prompt_weight_rises_with_its_amount_whatever_the_others_are(index):
    others = torch.cartesian_prod(*[torch.tensor([0, 0.1, 1])] * 5)
    weights = [
        prompt_weights(amounts_to_logits(make_detail_condition(amounts, 0.25)))[:, index]
        for amounts in (others.index_fill(1, torch.tensor(index), a) for a in (0, 0.5, 1, 1.5))
    ]
    assert (torch.stack(weights).diff(dim=0) > 5e-4).all()


def test_five_amounts_of_one_give_the_prompts_of_the_three_detail_amounts():
    amounts = torch.tensor([[1.0, 1, 1, 1, 1], [1, 1, 0, 1, 0]])
    five, three = prompt_weights(amounts_to_logits(make_detail_condition(amounts, 0.25)))
    torch.testing.assert_close(five, three, atol=1e-4, rtol=0)
    assert make_detail_condition(amounts, None).tolist() == [[1, 1, 1, 1, 0], [1, 1, 0, 1, 0]]


def test_the_prompts_weights_are_a_softmax_of_half_the_amounts():
    amounts = torch.tensor([[0, 0.5, 1, 2, 0]])
    weights = prompt_weights(amounts_to_logits(amounts))
    torch.testing.assert_close(weights, (amounts / 2).softmax(1), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda x: x * torch.tensor([1.2, 1, 0.8])[:, None, None],
        lambda x: x.where(x < 0.7, 1),
        lambda x: x.where(x > 0.1, -0.1),
        lambda x: x * 0.6,
    ],
    ids=["colour-cast", "clipped-highlights", "clipped-shadows", "underexposed"],
)
def test_the_appearance_loss_penalises_each_artefact(corrupt):
    target = 0.85 * torch.rand(1, 1, 16, 16).expand(1, 3, 16, 16)
    image = 0.5 * target + 0.4
    assert looks_loss(image, target, target) == 0
    assert looks_loss(image, corrupt(target), target) > 0.05


def test_confidence_can_differ_per_degradation():
    logits = torch.logit(torch.tensor([[0.7, 0.7], [0.9, 0.6]]))
    amounts = compute_amounts(logits, None, [[0.8, 0.6], [1.0, 0.8]])
    torch.testing.assert_close(amounts, torch.tensor([[0, 0.5], [0.5, 0]]))
    amounts = compute_amounts(logits, None, [0.6, [1.0, 0.8]])
    torch.testing.assert_close(amounts, torch.tensor([[0.25, 0.5], [0.75, 0]]))
